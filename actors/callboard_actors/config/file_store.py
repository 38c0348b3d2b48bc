"""`File`, and the store that keeps the contents of files under their checksums.

A message carries only the checksum, and a machine fetches the contents when it needs them. The
contents reach the supervisor's machine before the `File` is created, so a recorded `File` stays
readable after the machine that created it is gone.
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

from callboard_bus.codec import register_extension

from . import remote
from .atomic_write import sync_folder
from .home import state_dir

_TEXT_FORM = re.compile(r"file:([0-9a-f]{64})/(\S+)")


class File:
    """An immutable copy of a file, which any machine of a cluster can read.

    Its text form is `file:CHECKSUM/NAME`. A tool's parameter of type `File` accepts that text.

    Args:
        source: The contents as bytes, or the path of a file to copy.
        name: The file's name, without folders. The default is the name of `source`, or `file`.

    Attributes:
        checksum: The SHA-256 of the contents, in hexadecimal.
        name: The file's name.

    Raises:
        OSError: The contents cannot be read or stored.
        ValueError: `name` is not a plain file name.

    Example:
        file = File(b"a,b", "table.csv")
        text = file.path.read_text()
    """

    __slots__ = ("checksum", "name")

    def __init__(self, source: bytes | str | os.PathLike[str], name: str = "") -> None:
        self.name = _valid_name(
            name or ("file" if isinstance(source, bytes) else Path(source).name)
        )
        temporary = new_temporary_file()
        try:
            if isinstance(source, bytes):
                temporary.write_bytes(source)
            else:
                shutil.copyfile(source, temporary)
            self.checksum = store_file(temporary)
        finally:
            temporary.unlink(missing_ok=True)
        if remote.remote:
            remote.remote.send_file(self.checksum)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the file that `file:CHECKSUM/NAME` refers to. Raise ValueError for other text."""
        if not (found := _TEXT_FORM.fullmatch(text.strip())):
            raise ValueError("write a file as it was given to you: file:CHECKSUM/NAME")
        file = cls.__new__(cls)
        file.checksum, file.name = (
            found[1],
            _valid_name(unquote(found[2], errors="surrogateescape")),
        )
        return file

    @property
    def path(self) -> Path:
        """The path of a read-only copy on this machine, which is fetched if it is not here yet.

        Raises:
            FileNotFoundError: The supervisor's machine does not have the contents.
        """
        contents = stored_path(self.checksum)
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


register_extension(34, File, repr, File.parse)


def _valid_name(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise ValueError(f"{name!r} cannot be the name of a file: leave out its folders")
    return name


def is_checksum(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{64}", text) is not None


def stored_path(checksum: str) -> Path:
    """Return the path that this machine uses for the contents. The file may not exist."""
    if not is_checksum(checksum):
        raise ValueError(f"{checksum!r:.80} is not a checksum")
    return state_dir("files") / checksum


def new_temporary_file() -> Path:
    """Create an empty temporary file in the store, to be filled and passed to `store_file`."""
    descriptor, temporary = tempfile.mkstemp(dir=state_dir("files"), prefix=".draft-")
    os.close(descriptor)
    return Path(temporary)


def store_file(temporary: Path, expected: str = "") -> str:
    """Move a temporary file into the store durably, and return its checksum.

    Raises:
        OSError: `expected` is given and differs from the checksum.
    """
    with temporary.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if expected not in ("", checksum):
            raise OSError(
                f"The file {expected} arrived with the checksum {checksum}. "
                "Its stored copy on the sending machine was changed."
            )
        os.fsync(file.fileno())
    temporary.chmod(0o444)
    temporary.replace(stored_path(checksum))
    sync_folder(temporary.parent)
    return checksum
