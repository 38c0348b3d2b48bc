"""Reads the calls to make: one tool with its arguments, or a weighted mix from a file or rows."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, ValidationError

from callboard_actors.config.documents import MAX_BYTES
from callboard_bus import Data
from callboard_bus.codec import explain

from .errors import BenchError

MAX_ENTRIES = 10_000
_EXAMPLE = '{"tool": "add", "args": {"a": 1}, "weight": 3}'


class MixEntry(Data, extra="forbid"):
    """One call of a mix. Its share of all calls is proportional to `weight`."""

    tool: str = Field(min_length=1)
    args: dict[str, Any] = Field(default={}, validation_alias=AliasChoices("args", "arguments"))
    weight: float = Field(default=1, ge=0, le=1e12)


def read_mix(file: Path) -> tuple[MixEntry, ...]:
    """Read a mix from a JSON Lines file. Raises `BenchError`, which names the invalid line."""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise _invalid(file, f"it is larger than {MAX_BYTES >> 20} MiB. Use fewer lines.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise _invalid(file, f"{error.strerror}. Name a file of lines like {_EXAMPLE}") from None
    except UnicodeDecodeError:
        raise _invalid(file, "it is not UTF-8 text. Save it as UTF-8.") from None
    return _mix(file, _lines(file, text))


def mix_of(rows: Iterable[Any], name: str = "The mix") -> tuple[MixEntry, ...]:
    return _mix(name, ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1)))


def _lines(file: Path, text: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(re.split("\r\n?|\n", text), 1):
        if line.strip():
            where = f"{file}, line {number}"
            try:
                yield where, json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise _invalid(where, f"{cause}. Write one object a line: {_EXAMPLE}") from None


def _mix(name: object, rows: Iterable[tuple[str, Any]]) -> tuple[MixEntry, ...]:
    entries = []
    for number, (where, row) in enumerate(rows):
        if number == MAX_ENTRIES:
            raise _invalid(name, f"it has over {MAX_ENTRIES:,} calls. Use fewer, with weights.")
        if (entry := _entry(where, row)).weight:
            entries.append(entry)
    if not entries:
        raise _invalid(name, f"it has no call with a weight above 0. Add one like {_EXAMPLE}")
    return tuple(entries)


def _entry(where: str, row: Any) -> MixEntry:
    if not isinstance(row, Mapping):
        raise _invalid(where, f"each call must be one object, like {_EXAMPLE}")
    fields = {str(key).strip().lower(): value for key, value in row.items()}
    try:
        return MixEntry.model_validate(fields)
    except ValidationError as error:
        raise _invalid(where, f"{explain(error)}. Write it like {_EXAMPLE}") from None


def _invalid(where: object, problem: str) -> BenchError:
    return BenchError(f"{where}: {problem}", "mix_invalid")
