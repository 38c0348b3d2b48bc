"""Ways to show a task's events as they come."""

from __future__ import annotations

import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from ...formatting.text import brief, plain
from ..output import note, print_json
from .call_tree import MARKS, CallNode, CallTree

if TYPE_CHECKING:
    from callboard_actors.protocol.events import (
        Event,
        SurfaceEvent,
    )


class Display:
    """Shows warnings and surfaces, and nothing else. A `result` is its caller's to show."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        yield

    def show(self, event: Event) -> None:
        if event["type"] == "warning":
            self.say(f"warning: {event['text']}")
        elif event["type"] == "surface":
            self.say("\n".join(surface_lines(event)))

    def say(self, text: str) -> None:
        note(text)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the terminal to a prompt."""
        yield


class JsonLines(Display):
    def show(self, event: Event) -> None:
        print_json(event)


class Log(Display):
    """A plain line on stderr as each call starts and ends, but none for those before `since`."""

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
        elif "node" in event or event["type"] == "question":
            note(_line(call, call.subject))
        elif event["type"] == "event" or event["type"] == "view":
            note(f"  {call.name}: {brief(event['data'])}")


def _line(call: CallNode, detail: str) -> str:
    node = f" [{call.node}]" * bool(call.node)
    return f"{MARKS[call.status]} {call.name}{node} {call.status}" + f": {detail}" * bool(detail)


def surface_lines(event: SurfaceEvent) -> list[str]:
    """The text that a surface carries for terminals, ruled off so that it cannot pass for ours."""
    name, surface = brief(event["data"]["id"]), event["data"]["surface"]
    if surface is None:
        return [f"The surface {name} is gone."]
    return [f"╭ {name}", *(f"│ {line}" for line in plain(surface["text"]).splitlines()), "╰"]


def choose_display(as_json: bool, since: float = 0) -> Display:
    if as_json:
        return JsonLines()
    if sys.stdout.isatty() and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from .live import LiveTree

        return LiveTree()
    return Log(since)
