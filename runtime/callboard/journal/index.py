"""A small file beside each journal that lists its top-level tasks, so listing opens no database.

Each line is a `Summary`, and the last line about a task is the current one. An owner that closes
the journal seals the file with a blank line. A file with no seal is rebuilt by the journal's next
owner. An owner does not read earlier owners' lines, so a long list does not slow down opening.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from .projections import Summary

_SEAL = b"\n\n"


def line_of(summary: Summary) -> bytes:
    return summary.model_dump_json().encode() + b"\n"


def unseal(path: Path) -> int:
    """Remove the seal, and return the file's length. Return 0 if it had no seal."""
    with suppress(OSError), path.open("r+b") as file:
        length = file.seek(-len(_SEAL), os.SEEK_END)
        if file.read() == _SEAL:
            return file.truncate(length)
    return 0


def add(path: Path, line: bytes) -> None:
    with suppress(OSError), path.open("ab") as file:
        file.write(line)


def rewrite(path: Path, kept: int, lines: Iterable[bytes], *, sealed: bool) -> None:
    """Replace all but the first `kept` bytes."""
    with suppress(OSError), path.open("ab") as file:
        file.truncate(kept)
        file.write(b"".join(lines) + _SEAL * sealed)


def read(path: str | Path, length: int | None = None) -> tuple[list[Summary], bool]:
    """Return the summaries in the file or its first `length` bytes, and whether they are all."""
    try:
        with open(path, "rb") as file:
            data = file.read(length)
    except FileNotFoundError:
        return [], False
    found: dict[str, Summary] = {}
    whole = data.endswith(_SEAL) if length is None else len(data) == length
    for line in filter(None, data.split(b"\n")):
        try:
            summary = Summary.model_validate_json(line)
        except ValidationError:
            whole = False
        else:
            found[summary.id] = summary
    return list(found.values()), whole
