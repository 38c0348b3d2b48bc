"""Tools that read a file and list a folder."""

import io
import os
from typing import Annotated

from pydantic import Field

from callboard.sdk import tool

from ..disk import BINARY_CHECK_BYTES, display_path, is_binary, open_file, real_path

MAX_PAGE = 60_000
"""The maximum number of characters that one call returns, unless its first line is longer."""
MAX_LINE = 1 << 20


@tool(kind="read", paths="filepath")
def fs_read_file(
    filepath: str,
    offset: Annotated[int, Field(ge=0)] = 1,
    limit: Annotated[int, Field(ge=1)] = 2000,
) -> str:
    """Read a text file. Each line comes after its number and a tab.

    Args:
        offset: The first line, counted from 1.
        limit: The most lines to read.
    """
    with open_file(path := real_path(filepath)) as file:
        if is_binary(file.peek(BINARY_CHECK_BYTES)):
            return (
                f"[{display_path(path)} is binary, not UTF-8 text: {path.stat().st_size:,} bytes.]"
            )
        with io.TextIOWrapper(file, "utf-8-sig", errors="replace", newline="\n") as text:
            return _page(text, max(offset, 1), limit)


def _page(file: io.TextIOWrapper, first: int, limit: int) -> str:
    """Return up to `limit` numbered lines from line `first` on, with a notice if more follow."""
    number, size = 1, 0
    while number < first and (piece := file.readline(MAX_LINE)):
        number += piece.endswith("\n")
    lines: list[str] = []
    while line := file.readline(MAX_LINE):
        entry = f"{number}\t" + line.removesuffix("\n").removesuffix("\r")
        size += len(entry) + 1
        if len(lines) == limit or (lines and size > MAX_PAGE):
            return "\n".join([*lines, f"[The file goes on: read from offset={number}.]"])
        if len(line) == MAX_LINE and not line.endswith("\n"):
            return f"{entry}\n[Cut at {MAX_LINE:,} characters. The next line is {number + 1}.]"
        lines.append(entry)
        number += 1
    if not lines:
        return f"[The file ends before line {first}.]" if first > 1 else "[The file is empty.]"
    return "\n".join(lines)


@tool(kind="read", paths="path")
def fs_list_directory(path: str = ".", limit: Annotated[int, Field(ge=1)] = 500) -> str:
    """List a folder. Folders end in /, and symbolic links in @."""
    if not (folder := real_path(path)).is_dir():
        raise NotADirectoryError(f"There is no folder {display_path(folder)}.")
    with os.scandir(folder) as entries:
        names = sorted(map(_entry_name, entries))
    if len(names) > limit:
        names[limit:] = [f"[{len(names) - limit:,} more. Raise limit, or use fs_glob.]"]
    return os.fsencode("\n".join(names)).decode(errors="replace") or "[The folder is empty.]"


def _entry_name(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return f"{entry.name}@"
    return f"{entry.name}/" if entry.is_dir() else entry.name
