"""The codec for all messages, within a node or between machines, and for the journal.

Values are encoded as msgpack, with extension types for those that msgpack would reject or silently
change. Decoding never runs code from the data.
"""

import datetime as dt
import sys
import threading
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

import msgpack
from pydantic import AnyUrl, BaseModel, TypeAdapter, ValidationError
from pydantic_core import SchemaSerializer, core_schema

from .errors import CodecError

MAX_BYTES = 64 * 2**20
"""The maximum size of an encoded message."""
MAX_NESTING = 32
"""The maximum nesting depth of tuples and sets. Lists and dicts may nest 255 deep."""

Model = TypeVar("Model", bound=BaseModel)
Buffer = bytes | memoryview


class _Extension(NamedTuple):
    """A msgpack extension type, and the functions that convert its values."""

    code: int
    cls: type
    dump: Callable[[Any], Any]
    load: Callable[[Any], Any]


_by_class: dict[type, _Extension] = {}
_by_code: dict[int, _Extension] = {}


def register_extension(
    code: int, cls: type, dump: Callable[[Any], Any], load: Callable[[Any], Any]
) -> None:
    """Register an extension type for `cls`. Journals store `code`, so it must never change."""
    _by_class[cls] = _by_code[code] = _Extension(code, cls, dump, load)


def _dump_array(array: Any) -> list[Any]:
    from numpy.lib.format import dtype_to_descr

    if array.dtype.hasobject:
        raise TypeError("an array of Python objects")
    return [dtype_to_descr(array.dtype), list(array.shape), array.tobytes()]


def _load_array(parts: list[Any]) -> Any:
    import numpy
    from numpy.lib.format import descr_to_dtype

    descr, shape, data = parts
    return numpy.frombuffer(bytearray(data), descr_to_dtype(descr)).reshape(shape)


class _Array:
    """A placeholder for `numpy.ndarray`, so that NumPy is imported only when arrays are used."""


register_extension(1, tuple, list, tuple)
register_extension(2, set, list, set)
register_extension(3, frozenset, list, frozenset)
register_extension(4, int, hex, partial(int, base=16))
register_extension(5, PurePath, str, Path)
register_extension(6, dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat)
register_extension(7, dt.date, dt.date.isoformat, dt.date.fromisoformat)
register_extension(8, dt.time, dt.time.isoformat, dt.time.fromisoformat)
register_extension(
    9, dt.timedelta, lambda t: [t.days, t.seconds, t.microseconds], lambda t: dt.timedelta(*t)
)
register_extension(10, Decimal, str, Decimal)
register_extension(11, UUID, str, UUID)
register_extension(12, complex, lambda z: [z.real, z.imag], lambda z: complex(*z))
register_extension(13, _Array, _dump_array, _load_array)

_EMPTY_TUPLE = msgpack.ExtType(_by_class[tuple].code, msgpack.packb([]))
_PLAIN: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    float: float,
    bytes: bytes,
    dict: dict,
    list: list,
    deque: list,
    AnyUrl: str,
}


def _extend(depth: int, value: Any) -> Any:
    """Convert a value whose exact type msgpack does not know into one that it can write."""
    cls = type(value)
    if cls is tuple and not value:  # Most records have a field that defaults to it.
        return _EMPTY_TUPLE
    if isinstance(value, Enum):
        return value.value
    if cls is not tuple and (numpy := sys.modules.get("numpy")):
        if isinstance(value, numpy.generic):
            value = value.item()
            cls = type(value)
            if value is None or cls in (bool, float, str, bytes):
                return value
        elif cls in (numpy.ndarray, numpy.memmap):
            cls = _Array
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return int(value)
    for base in cls.__mro__:
        if extension := _by_class.get(base):
            inner = _packer(depth + 1)(extension.dump(value))
            return msgpack.ExtType(extension.code, inner)
        if base in _PLAIN:
            return _PLAIN[base](value)
    raise TypeError(f"a value of type {cls.__name__}")


def _restore(depth: int, code: int, data: bytes) -> Any:
    if (code, data) == _EMPTY_TUPLE:
        return ()
    return _by_code[code].load(_unpackers[depth + 1](data))


class _Packers(threading.local):
    """One packer for each thread and depth, as a packer is neither re-entrant nor thread-safe."""

    def __init__(self) -> None:
        self.by_depth: list[Callable[[Any], bytes]] = []


_packers = _Packers()
_unpackers = [
    partial(
        msgpack.unpackb,
        ext_hook=partial(_restore, depth),
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )
    for depth in range(MAX_NESTING + 1)
]
_plain_data = SchemaSerializer(core_schema.any_schema()).to_python


def _packer(depth: int) -> Callable[[Any], bytes]:
    packers = _packers.by_depth
    if depth == len(packers):
        if depth > MAX_NESTING:
            raise ValueError(f"tuples or sets nested more than {MAX_NESTING} deep")
        default = partial(_extend, depth)
        packer = msgpack.Packer(default=default, strict_types=True, unicode_errors="surrogatepass")
        packers.append(packer.pack)
    return packers[depth]


def _write(dump: Callable[..., Any], value: Any, name: str) -> bytes:
    data = None
    try:
        data = dump(value, round_trip=True, warnings=False)
        body = _packer(0)(data)
    except Exception as error:
        raise CodecError(f"{name}{_unpackable_path(data)} cannot be carried: {error}") from error
    if len(body) > MAX_BYTES:
        raise CodecError(
            f"{name} is {len(body) / 2**20:.1f} MiB, over the limit of {MAX_BYTES >> 20} MiB: "
            "send it in parts, or send the path of a file"
        )
    return body


def _unpackable_path(data: Any) -> str:
    """Return the path to the first part of `data` that cannot be encoded."""
    path = ""
    while isinstance(data, dict | list | tuple) and len(path) < 200:
        for key, part in data.items() if isinstance(data, dict) else enumerate(data):
            try:
                _packer(0)(part)
            except Exception:
                path += f".{key}" if isinstance(key, str) else f"[{key!r}]"
                data = part
                break
        else:
            break
    return path


def pack(value: Any, name: str = "the value") -> bytes:
    """Encode any value, with models and dataclasses as dicts. Raises `CodecError` on failure."""
    return _write(_plain_data, value, name)


def unpack(body: Buffer) -> Any:
    try:
        return _unpackers[0](body)
    except Exception as error:
        raise CodecError(
            f"The bytes cannot be decoded, because they are not a Callboard value ({error!r})."
        ) from error


def encode(model: BaseModel) -> bytes:
    name = type(model).__name__
    try:
        dump = model.__pydantic_serializer__.to_python
    except AttributeError:
        raise CodecError(
            f"A {name} cannot be sent by itself. Make it a field of a Message."
        ) from None
    return _write(dump, model, name)


def decode(cls: type[Model], body: Buffer) -> Model:
    """Validate `body` as a `cls`. `CodecError` names each field that does not fit."""
    try:
        model: Model = cls.__pydantic_validator__.validate_python(unpack(body), by_name=True)
    except ValidationError as error:
        raise CodecError(f"The data is not a valid {cls.__name__}: {explain(error)}") from None
    except CodecError:
        raise
    except Exception as error:
        raise CodecError(f"A validator of {cls.__name__} raised {error!r}.") from error
    return model


def decode_as(adapter: TypeAdapter[Any], body: Buffer, name: str) -> Any:
    try:
        return adapter.validator.validate_python(unpack(body), by_name=True)
    except ValidationError as error:
        raise CodecError(f"{name} is not valid: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """Describe a validation error in one line, omitting the values, which may be secret or huge."""
    problems = error.errors(include_url=False, include_input=False)[:10]
    places = (".".join(map(str, problem["loc"])) for problem in problems)
    return "; ".join(
        f"{place}: {problem['msg']}" if place else problem["msg"]
        for place, problem in zip(places, problems, strict=True)
    )
