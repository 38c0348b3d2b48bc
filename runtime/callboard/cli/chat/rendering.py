"""Renders calls and questions as styled lines. This module does no I/O.

All text is passed as `Text`, so none is parsed as markup.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json
from rich.text import Text

from callboard_actors.protocol.events import FinishedEvent, QuestionEvent

from ...formatting.hints import question_text
from ...formatting.text import brief, count, plain
from ..display.call_tree import STATUS_SYMBOLS, CallNode
from ..display.live import COLOURS, duration, spinner

_RESULT_LINES = 5
_DIFF = {"+": "green", "-": "red", "@": "cyan"}


def one_line(text: str, style: str = "") -> Text:
    return Text(plain(text).expandtabs(4), style, no_wrap=True, overflow="ellipsis")


def main_arguments(input: Any) -> str:
    """Return the most informative arguments of a call, such as its command, path or query."""
    input = _parse_truncated(input)
    values = input.values() if isinstance(input, dict) else ()
    texts = [value for value in values if isinstance(value, str) and value not in ("", ".")]
    if not texts:
        return brief(input)
    is_pair = len(texts) == 2 and len(texts[1]) < 60 and "\n" not in texts[1]
    return brief(" ".join(texts) if is_pair else texts[0])


def _parse_truncated(value: Any) -> Any:
    """Parse a long value, which an event holds as the start of its JSON text."""
    if isinstance(value, str) and value.startswith("{") and value.endswith("…"):
        with suppress(ValueError):
            return from_json(value, allow_partial="trailing-strings")
    return value


def call_line(call: CallNode, width: int, guide: str = "") -> Text:
    symbol = spinner() if call.status == "running" else STATUS_SYMBOLS[call.status]
    line = one_line("").append(guide, "dim").append(f"{symbol} ", COLOURS.get(call.status, "dim"))
    line.append(call.name, "bold").append(f" {call.subject}".rstrip())
    took = f"  {duration(call, time.time())}"
    line.truncate(max(width - len(took), 20), overflow="ellipsis")
    return line.append(took, "dim")


def result_lines(finished: FinishedEvent) -> Iterator[Text]:
    """Yield the first lines of a call's result or error."""
    value = _parse_truncated(finished["error"] or finished.get("answer", finished.get("value")))
    status = 0
    if isinstance(value, dict) and isinstance(value.get("output"), str):  # A shell's result.
        value, status = value["output"], value.get("exit_code", 0)
    text = (value if isinstance(value, str) else brief(value, 500)).strip("\n")
    lines = text.split("\n") if text else []
    style = "red" if finished["status"] in ("failed", "lost") else "dim"
    is_cut = len(lines) > _RESULT_LINES + 1  # One more line takes no more room than a count.
    for line in lines[:_RESULT_LINES] if is_cut else lines:
        yield one_line(f"  {line[:500]}", style)
    if is_cut:
        more = count(len(lines) - _RESULT_LINES, "more line")
        yield one_line("  …" if text.endswith("…") else f"  … {more}", "dim")
    if status:
        yield one_line(f"  exit status {brief(status)}", "red")


def question_lines(question: QuestionEvent, subagents: str) -> Iterator[Text]:
    """Yield the whole question. It is never cut, because users must see all that they approve."""
    first, *rest = plain(question_text(question)).split("\n")
    yield Text.assemble(
        ("? ", "bold yellow"), (subagents and f"{subagents}: ", "yellow"), (first, "bold")
    )
    in_preview = False
    for line in rest:
        in_preview |= line == "  preview:"
        is_diff = in_preview and line.startswith("    | ")
        yield Text(line, _DIFF.get(line[6:7], "") if is_diff else "", overflow="fold")
