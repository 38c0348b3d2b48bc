"""The displays that print a task's events line by line, and the choice of a display."""

from __future__ import annotations

import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from ...formatting.text import brief, plain
from ..output import note, print_json
from .call_tree import STATUS_SYMBOLS, CallNode, CallTree

if TYPE_CHECKING:
    from callboard_actors.protocol.events import Event, SurfaceEvent


class Display:
    """The base display, which shows only warnings and surfaces. The caller shows the `result`."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Keep the display active for the duration of the block."""
        yield

    def show(self, event: Event) -> None:
        if event["type"] == "warning":
            self.notify(f"warning: {event['text']}")
        elif event["type"] == "surface":
            self.notify("\n".join(surface_lines(event)))

    def notify(self, text: str) -> None:
        """Show a message that is not an event."""
        note(text)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop drawing for the duration of the block, so that a prompt can use the terminal."""
        yield


class JsonDisplay(Display):
    """Prints each event as one line of JSON."""

    def show(self, event: Event) -> None:
        print_json(event)


class LogDisplay(Display):
    """Prints a line on stderr when a call starts or ends. It skips events before `since`."""

    def __init__(self, since: float = 0) -> None:
        self._tree, self._since = CallTree(), since

    def show(self, event: Event) -> None:
        super().show(event)
        if event["type"] == "started":
            note(f"task {event['task']}")
        call = self._tree.apply(event)
        if call is None or event["type"] == "text" or event["type"] == "gap":
            return
        if event["type"] == "result" or event["time"] < self._since:
            return
        if event["type"] == "finished":
            note(_line(call, call.outcome if call.parent else ""))
        elif event["type"] == "question" or (event["type"] == "status" and "node" in event):
            note(_line(call, call.subject))
        elif event["type"] == "event" or event["type"] == "view":
            note(f"  {call.name}: {brief(event['data'])}")


def _line(call: CallNode, detail: str) -> str:
    node = f" [{call.node}]" if call.node else ""
    suffix = f": {detail}" if detail else ""
    return f"{STATUS_SYMBOLS[call.status]} {call.name}{node} {call.status}{suffix}"


def surface_lines(event: SurfaceEvent) -> list[str]:
    """Return a surface's text with a border, so that it cannot be mistaken for our own output."""
    name, surface = brief(event["data"]["id"]), event["data"]["surface"]
    if surface is None:
        return [f"The surface {name} is gone."]
    return [f"╭ {name}", *(f"│ {line}" for line in plain(surface["text"]).splitlines()), "╰"]


def choose_display(as_json: bool, since: float = 0) -> Display:
    """Return the display that suits `--json` and the terminal."""
    if as_json:
        return JsonDisplay()
    if sys.stdout.isatty() and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from .live import LiveTree

        return LiveTree()
    return LogDisplay(since)
