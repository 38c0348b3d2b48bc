"""Tools that search for files by name and by content."""

import itertools
import os
import time
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from callboard.sdk import tool

from ..disk import real_path

MAX_NAMES = 1000
TIMEOUT = 30


@tool(kind="read", paths="path")
def fs_glob(pattern: str, path: str = ".") -> str:
    """Find files by name, such as **/*.py or src/*.{c,h}. Ignored files are left out."""
    from ..walking import files

    workspace = os.path.join(real_path("."), "")
    found = itertools.islice(files(real_path(path), pattern), MAX_NAMES + 1)
    names = [name.removeprefix(workspace) for name in found]
    if len(names) > MAX_NAMES:
        names[-1] = f"[More than {MAX_NAMES:,} files match. Narrow the pattern or the path.]"
    return "\n".join(names) or "[No file matches. A pattern that starts with **/ looks deeper.]"


@tool(kind="read", paths="path")
def fs_search_text(
    path: str = ".",
    *,
    query: str,
    file_glob: str = "",
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100,
    context_lines: Annotated[int, Field(ge=0, le=100)] = 0,
    case_sensitive: bool = False,
) -> str:
    """Find lines in a file, or below a folder. Ignored and binary files are left out.

    Args:
        query: A regular expression.
        file_glob: Only files with such names, such as *.py.
    """
    pattern = f"**/{file_glob}" if file_glob and "/" not in file_glob else file_glob
    lines = _search(path, pattern, query, case_sensitive, context_lines, limit)
    return "\n".join(lines) or "[No line matches.]"


def _search(
    root: str, pattern: str, query: str, case_sensitive: bool, context: int, limit: int
) -> Iterator[str]:
    from ..patterns import regex
    from ..walking import blocks, files, lines_found

    compiled, remaining = regex(query, case_sensitive), limit
    workspace, deadline = os.path.join(real_path("."), ""), time.monotonic() + TIMEOUT
    for path in files(real_path(root), pattern):
        name, first, previous = path.removeprefix(workspace), 1, b""
        for block in blocks(path):
            first, previous = first + previous.count(b"\n"), block
            if time.monotonic() > deadline:
                yield f"[Stopped after {TIMEOUT} s, in {name}. Narrow the path or file_glob.]"
                return
            for line in lines_found(block, compiled, context, remaining + 1):
                if (remaining := remaining - line.matches) < 0:
                    yield f"[More than {limit:,} lines match. Narrow the search, or raise limit.]"
                    return
                separator = ":" if line.matches else "-"
                yield f"{name}{separator}{first + line.number}{separator}{line.text}"
