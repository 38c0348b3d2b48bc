"""A file as a value: it travels as a checksum, and its contents are fetched where they are used.

Each machine keeps contents under their checksum. The supervisor's machine has them all, from
before a `File` exists, so a recorded one outlives the machine that made it.
"""

import hashlib
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

from pydantic_core import CoreSchema, core_schema

from callboard_bus.codec import carry

from . import remote
from .atomic_write import sync_folder
from .home import state_dir

_TEXT = re.compile(r"file:([0-9a-f]{64})/(\S+)")


class File:
    """A frozen copy of a file, from its path or its bytes. Raises OSError if it cannot be made.

    As text it is `file:CHECKSUM/NAME`, which a tool's parameter of this type accepts.
    """

    __slots__ = ("checksum", "name")

    def __init__(self, source: bytes | str | os.PathLike[str], name: str = "") -> None:
        self.name = _checked(name or ("file" if isinstance(source, bytes) else Path(source).name))
        draft = new_draft()
        try:
            if isinstance(source, bytes):
                draft.write_bytes(source)
            else:
                shutil.copyfile(source, draft)
            self.checksum = keep(draft)
        finally:
            draft.unlink(missing_ok=True)
        if remote.remote:
            remote.remote.send_file(self.checksum)

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _TEXT.fullmatch(text.strip())):
            raise ValueError("write a file as it was given to you: file:CHECKSUM/NAME")
        file = cls.__new__(cls)
        file.checksum, file.name = found[1], _checked(unquote(found[2], errors="surrogateescape"))
        return file

    @property
    def path(self) -> Path:
        """A read-only copy on this machine, fetched now if need be. Raises FileNotFoundError."""
        contents = stored(self.checksum)
        if remote.remote and not contents.exists():
            remote.remote.fetch_file(self.checksum)
        if not contents.exists():
            raise FileNotFoundError(f"{self} is not among the supervisor's files")
        named = contents.with_suffix(".names") / self.name
        named.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            os.link(contents, named)
        return named

    def __fspath__(self) -> str:
        return str(self.path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.checksum)

    def __repr__(self) -> str:
        return f"file:{self.checksum}/{quote(self.name, errors='surrogateescape')}"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        def validate(value: Any) -> File:
            return value if isinstance(value, File) else cls.parse(str(value))

        return core_schema.no_info_plain_validator_function(
            validate,
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.to_string_ser_schema(),
        )


carry(34, File, repr, File.parse)


def _checked(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise ValueError(f"{name!r} cannot be the name of a file: leave out its folders")
    return name


def is_checksum(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{64}", text) is not None


def stored(checksum: str) -> Path:
    """Where this machine keeps those contents, if it has them."""
    if not is_checksum(checksum):
        raise ValueError(f"{checksum!r:.80} is not a checksum")
    return state_dir("files") / checksum


def new_draft() -> Path:
    descriptor, draft = tempfile.mkstemp(dir=state_dir("files"), prefix=".draft-")
    os.close(descriptor)
    return Path(draft)


def keep(draft: Path, expected: str = "") -> str:
    """Store a draft durably, and give its checksum. Raises OSError if that is not `expected`."""
    with draft.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if expected not in ("", checksum):
            raise OSError(f"the file {expected} arrived as {checksum}: its source has been changed")
        os.fsync(file.fileno())
    draft.chmod(0o444)
    draft.replace(stored(checksum))
    sync_folder(draft.parent)
    return checksum
