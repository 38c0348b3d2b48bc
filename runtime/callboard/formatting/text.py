"""Formats values as text that is safe to print on a terminal."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Escape every character that could control a terminal, except newlines and tabs."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def brief(value: Any, width: int = 200) -> str:
    """Format a JSON value as one line of at most `width` characters. A dict is `name=value`."""
    if isinstance(value, dict):
        text = " ".join(f"{name}={_text(item)[:width]}" for name, item in value.items())
    else:
        text = "" if value is None else _text(value)
    line = plain(" ".join(text[: 4 * width].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def count(number: int, noun: str) -> str:
    """Format a number and its noun, as in `1 task` or `1,200 tasks`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(*rows: Sequence[Any], widest: int = sys.maxsize) -> Iterator[str]:
    """Yield rows as aligned lines. A cell longer than `widest` shifts only the rest of its row."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [min(widest, max(map(len, column))) for column in zip(*cells, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def command(words: str) -> str:
    """Return a command line to suggest. It works even if `callboard` is not on the PATH."""
    by_path = Path(sys.argv[0]).name == "callboard" and not shutil.which("callboard")
    return f"{shlex.quote(sys.argv[0]) if by_path else 'callboard'} {words}"


def subject(kind: str, input: Any) -> str:
    """Summarise the input of a call on one line."""
    if kind == "question" and isinstance(input, dict):
        return brief(input["text"])
    return "" if kind == "model" else brief(input)
