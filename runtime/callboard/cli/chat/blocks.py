"""Splits streamed Markdown into complete blocks, which are drawn once. This module does no I/O.

Only the unfinished block is redrawn, and its size is bounded. A block that grows too long is cut,
and its code fence or table header is repeated. The time to draw a reply is therefore linear in its
length.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_BLOCK_LENGTH = 3000
"""A block or a line is cut when it has this many characters."""

_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,})")
_TABLE_RULE = re.compile(r"[ |:]*-[ |:-]*$")


class Block(NamedTuple):
    """A piece of Markdown that can be rendered by itself."""

    text: str
    continues: bool
    """True if this is the rest of a block that was cut. No blank line comes before it then."""


class BlockSplitter:
    """Takes Markdown in pieces, and yields each block when it is complete."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._size = 0
        self._partial = ""
        self._opening = self._fence = ""
        self._continues = False

    @property
    def unfinished(self) -> Block:
        closing = self._fence and self._fence.startswith(self._partial.strip())
        lines = self._lines if closing else [*self._lines, self._partial]
        return Block("\n".join(lines), self._continues)

    def feed(self, text: str) -> Iterator[Block]:
        """Add `text`, and yield the blocks that it completes."""
        for start in range(0, len(text), MAX_BLOCK_LENGTH):
            *lines, self._partial = (self._partial + text[start : start + MAX_BLOCK_LENGTH]).split(
                "\n"
            )
            if len(self._partial) > MAX_BLOCK_LENGTH:
                end = self._partial.rfind(" ") + 1 or len(self._partial)
                lines.append(self._partial[:end])
                self._partial = self._partial[end:]
            for line in lines:
                yield from self._add(line.removesuffix("\r"))

    def end(self) -> Iterator[Block]:
        """Yield the remaining blocks, at the end of the text."""
        if self._partial:
            yield from self.feed("\n")
        yield from self._take([], continues=False)

    def _add(self, line: str) -> Iterator[Block]:
        after_blank = bool(self._lines) and not self._lines[-1].strip()
        if after_blank and not self._fence and line[:1].strip():
            yield from self._take([], continues=False)
        elif self._size > MAX_BLOCK_LENGTH and self._may_cut_before(line):
            yield from self._take(self._heading(), continues=not after_blank or bool(self._fence))
        self._lines.append(line)
        self._size += len(line) + 1
        if self._closes(line):
            self._fence = ""
        elif not self._fence and (found := _FENCE.match(line)):
            self._fence = found[2]
            self._opening = line.strip()[:200]

    def _closes(self, line: str) -> bool:
        stripped = line.strip()
        return (
            bool(self._fence)
            and stripped.startswith(self._fence)
            and not stripped.strip(self._fence)
        )

    def _may_cut_before(self, line: str) -> bool:
        """Prefer a cut between two list items, or between two lines of code that are not blank."""
        if self._fence:
            fits = bool(self._lines[-1].strip() and line.strip()) and not self._closes(line)
        else:
            fits = bool(line[:1].strip())
        return fits or self._size > 2 * MAX_BLOCK_LENGTH

    def _heading(self) -> list[str]:
        """Return the code fence or table header that must be repeated after a cut."""
        if self._fence:
            return [self._opening]
        header = self._lines[:2]
        is_table = len(header) == 2 and "|" in header[1] and _TABLE_RULE.match(header[1])
        return header if is_table and sum(map(len, header)) < MAX_BLOCK_LENGTH // 2 else []

    def _take(self, start: list[str], *, continues: bool) -> Iterator[Block]:
        if (text := "\n".join(self._lines)).strip():
            yield Block(text, self._continues)
        self._lines, self._size, self._continues = start, sum(map(len, start)), continues
