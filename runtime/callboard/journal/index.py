"""A short file beside each journal that lists its top-level tasks, so listing opens no database.

Each line is a `Summary`, and the last line about a task stands. An owner that closes the journal
seals the file with a blank line. Any other file is rebuilt from the journal when that has no owner.
An owner leaves earlier owners' lines as they are, so a long list makes no journal slow to open.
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
    """How many bytes a sealed file has once its seal is off; 0 for any other file."""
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
    """The summaries in the file, or in its first bytes, and whether they are certainly complete."""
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
