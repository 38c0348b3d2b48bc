"""Finds files below a folder, and lines in a file. Symbolic links are not followed."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import rignore

from .disk import display_path, is_binary
from .patterns import glob

_READ_SIZE = 1 << 16
_BLOCK_SIZE = 1 << 20
_EXCERPT_WIDTH = 400


class ResultLine(NamedTuple):
    """A line of a search result, which is either a match or context around one."""

    number: int
    text: str
    matches: bool


def files(root: Path, pattern: str = "") -> Iterator[str]:
    """Yield the regular files below `root` that match a glob and are not ignored, by name."""
    if not root.exists():
        raise FileNotFoundError(f"There is no folder {display_path(root)}.")
    prefix = os.path.join(root, "")
    wanted = glob(pattern.removeprefix(prefix)) if pattern else None
    for path in sorted(_walk(root)):
        if wanted is None or wanted(path[len(prefix) :] or root.name):
            with suppress(OSError):
                if stat.S_ISREG(os.lstat(path).st_mode):
                    yield path


def _walk(root: Path) -> Iterator[str]:
    # In a repository, .gitignore files above its root do not apply. Outside one, all of them do.
    in_git = any(os.path.exists(folder / ".git") for folder in (root, *root.parents))
    walker = rignore.walk(root, ignore_hidden=False, require_git=in_git, overrides=["!.git"])
    while True:
        with suppress(OSError, ValueError):  # Skip unreadable folders and undecodable names.
            yield from map(str, walker)
            return


def blocks(path: str) -> Iterator[bytes]:
    """Yield a text file in blocks of whole lines with LF endings, or nothing if unreadable."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        data = file.read(_READ_SIZE).removeprefix(codecs.BOM_UTF8)
        if is_binary(data):
            return
        while more := file.read(_READ_SIZE):
            data += more
            if len(data) > _BLOCK_SIZE:
                end = data.rfind(b"\n") + 1 or len(data)
                yield data[:end].replace(b"\r\n", b"\n")
                data = data[end:]
        yield data.replace(b"\r\n", b"\n")


def lines_found(block: bytes, query: Any, context: int, limit: int) -> list[ResultLine]:
    """Return up to `limit` matching lines, numbered from 0, with `context` lines around each."""
    columns: dict[int, int] = {}
    start = number = 0
    while len(columns) < limit and start < len(block) and (found := query.search(block, start)):
        at = found.start()
        if at == len(block) and block.endswith(b"\n"):
            break
        number += block.count(b"\n", start, at)
        columns[number] = at - block.rfind(b"\n", 0, at) - 1
        start, number = block.find(b"\n", at) + 1 or len(block), number + 1
    if not columns:
        return []
    lines = block.removesuffix(b"\n").split(b"\n")
    near = {n for m in columns for n in range(max(m - context, 0), m + context + 1)}
    return [
        ResultLine(n, _excerpt(lines[n], columns.get(n, 0)), n in columns)
        for n in sorted(near)
        if n < len(lines)
    ]


def _excerpt(line: bytes, column: int) -> str:
    """Return the part of a line around `column`, with an ellipsis where it is cut."""
    start = max(min(column - _EXCERPT_WIDTH // 2, len(line) - _EXCERPT_WIDTH), 0)
    text = line[start : start + _EXCERPT_WIDTH].decode(errors="replace")
    before = "…" if start > 0 else ""
    after = "…" if start + _EXCERPT_WIDTH < len(line) else ""
    return before + text + after
