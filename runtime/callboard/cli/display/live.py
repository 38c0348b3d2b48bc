"""Draws the tree of calls in place. All text is passed as `Text`, so none is parsed as markup."""

import textwrap
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import trio
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from callboard_actors.protocol.events import Event
from callboard_bus import background

from ...formatting.text import plain
from .call_tree import STATUS_SYMBOLS, CallNode, CallTree, TreeRow
from .events import Display

_FRAME_SECONDS = 0.1
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STREAM_LINES = 3
_FINAL_HEIGHT = 60
COLOURS = {"done": "green", "failed": "red", "lost": "red", "running": "cyan", "waiting": "yellow"}


class LiveTree(Display):
    """A display that redraws the tree of calls on a terminal while the task runs."""

    def __init__(self) -> None:
        self._tree = CallTree()
        self._console = Console(stderr=True)
        self._live: Live | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        self._start()
        try:
            async with background(self._animate):
                yield
        finally:
            self._stop()

    def show(self, event: Event) -> None:
        super().show(event)
        self._tree.apply(event)
        if event["type"] == "started":
            self.notify(f"task {event['task']}")

    def notify(self, text: str) -> None:
        self._console.print(Text(plain(text)), soft_wrap=True)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._stop()
        self._tree.fold_all_done()
        try:
            yield
        finally:
            self._start()

    def _start(self) -> None:
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._live.start()
        self._console.show_cursor()  # A hidden cursor would stay hidden after a SIGKILL.

    def _stop(self) -> None:
        """Stop redrawing, and leave the current tree on the screen."""
        if self._live:
            self._live.stop()
            self._live = None
            if lines := list(self._lines(_FINAL_HEIGHT, animated=False)):
                self._console.print(Group(*lines), Text())

    async def _animate(self) -> None:
        while True:
            if self._live:
                height = max(self._console.height - 2, 2 + _STREAM_LINES)
                lines = list(self._lines(height - _STREAM_LINES, animated=True))
                self._live.update(Group(*lines[:height]), refresh=True)
            await trio.sleep(_FRAME_SECONDS)

    def _lines(self, height: int, *, animated: bool) -> Iterator[Text]:
        width, now = self._console.width, time.time()
        for row in self._tree.rows(height):
            yield _line(row, width, now, animated)
            if animated and row.call and row.call.streamed:
                yield from _streamed(row.guide, row.call.streamed, width)


def _line(row: TreeRow, width: int, now: float, animated: bool) -> Text:
    line = Text.assemble((row.guide, "dim"), no_wrap=True, overflow="ellipsis")
    if (call := row.call) is None:
        return line.append(f"⋯ {row.placeholder}", "dim")
    symbol = STATUS_SYMBOLS[call.status]
    if animated and call.status == "running":
        symbol = spinner()
    line.append(f"{symbol} ", COLOURS.get(call.status, "dim")).append(call.name, "bold")
    line.append_text(_detail(call))
    where = Text.assemble((f"  {call.node[:22]}", "blue"), (f" {duration(call, now):>6}", "dim"))
    line.truncate(max(width - where.cell_len, 20), overflow="ellipsis", pad=True)
    return line.append_text(where)


def spinner() -> str:
    return _SPINNER[int(time.time() / _FRAME_SECONDS) % len(_SPINNER)]


def _detail(call: CallNode) -> Text:
    if call.status in ("failed", "lost"):
        return Text(f" {call.outcome}", "red")
    if call.children or call.folded or not call.outcome:
        return Text(f" {call.subject}")
    subject = Text(f" {call.subject}".rstrip())
    subject.truncate(32, overflow="ellipsis")
    return subject.append(f" → {call.outcome}", "dim")


def duration(call: CallNode, now: float) -> str:
    seconds = max((call.ended or now) - call.started, 0)
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.1f}s"


def _streamed(guide: str, text: str, width: int) -> Iterator[Text]:
    indent = guide.replace("├─", "│ ").replace("└─", "  ") + "  "
    for line in textwrap.wrap(plain(text), max(width - len(indent), 20))[-_STREAM_LINES:]:
        yield Text.assemble((indent, "dim"), (line, "italic"), no_wrap=True, overflow="ellipsis")
