"""Builds the tree of a task's calls from its events. This module does no I/O.

Of the children of a call that are done, only the latest are kept. Memory therefore grows only with
the number of unfinished and failed calls, and the cost of `rows` is bounded.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from ...formatting.text import brief, count, subject

if TYPE_CHECKING:
    from callboard_actors.protocol.events import CallEvent, Event, FinishedEvent, StartedEvent


STATUS_SYMBOLS = {
    "pending": "·",
    "running": "▸",
    "waiting": "?",
    "cancelling": "…",
    "done": "✓",
    "failed": "✗",
    "cancelled": "-",
    "lost": "!",
}

_DONE_KEPT = 14
_CHILDREN_SHOWN = 28
_ROWS_CONSIDERED = 500
_STREAM_KEPT = 1000


@dataclass(slots=True, eq=False)
class CallNode:
    """One call in a `CallTree`."""

    id: str
    kind: str
    name: str
    subject: str
    started: float
    parent: CallNode | None
    status: str
    node: str = ""
    ended: float | None = None
    outcome: str = ""
    streamed: str = ""
    children: dict[str, CallNode] = field(default_factory=dict)
    done: deque[CallNode] | None = None
    folded: int = 0
    """The number of children that are done and have been dropped from the tree."""


class TreeRow(NamedTuple):
    """One row of a displayed tree: a call, or a placeholder for several calls."""

    guide: str
    """The box-drawing characters that connect the row to its parent."""
    call: CallNode | None
    placeholder: str = ""
    """The text that replaces calls that are not shown."""


class CallTree:
    """The calls of one task, updated from its events."""

    def __init__(self) -> None:
        self.root: CallNode | None = None
        self._calls: dict[str, CallNode] = {}

    def apply(self, event: Event) -> CallNode | None:
        """Update the tree. Return the call that the event is about, unless it has been dropped."""
        if event["type"] == "gap":
            return None
        if event["type"] == "started" or event["type"] == "call":
            return self._add(event)
        if (call := self._calls.get(event["task"])) is None:
            return None
        if event["type"] == "status":
            call.status, call.node = event["status"], event.get("node", call.node)
            call.ended, call.outcome = None, ""
            if "node" in event and call.kind not in ("agent", "subagent", "flow"):
                call.started = event["time"]
        elif event["type"] == "text":
            text = event["text"]
            call.streamed = "" if text is None else (call.streamed + text)[-_STREAM_KEPT:]
        elif event["type"] == "finished":
            self._finish(call, event)
        return call

    def _add(self, event: StartedEvent | CallEvent) -> CallNode:
        parent, kind, node = self.root, event["kind"], ""
        name = "model" if kind == "model" else brief(event["target"], 40)
        if event["type"] == "call":
            parent, node = self._calls.get(event["parent"], self.root), event.get("node", "")
            if event["label"] and kind != "model":
                name = f"{brief(event['label'], 30)}: {name}"
        about = subject(kind, event["input"])
        call = CallNode(
            event["task"], kind, name, about, event["time"], parent, event["status"], node
        )
        self._calls[call.id] = call
        if parent is None:
            self.root = call
        else:
            parent.children[call.id] = call
        return call

    def _finish(self, call: CallNode, event: FinishedEvent) -> None:
        call.status, call.ended, call.streamed = event["status"], event["time"], ""
        call.outcome = brief(event["error"] or event.get("answer", event.get("value")))
        if call.status == "done" and (parent := call.parent):
            call.node = call.node or parent.node  # A tool that takes `ctx` runs in its caller.
            parent.done = parent.done or deque()
            parent.done.append(call)
            self._fold(parent, _DONE_KEPT)

    def fold_all_done(self) -> None:
        """Drop all the calls that are done. Use this after they have been printed permanently."""
        for call in list(self._calls.values()):
            self._fold(call, 0)

    def _fold(self, parent: CallNode, kept: int) -> None:
        while parent.done and len(parent.done) > kept:
            subtree = [oldest := parent.done.popleft()]
            parent.children.pop(oldest.id, None)
            parent.folded += 1
            for call in subtree:
                self._calls.pop(call.id, None)
                subtree += call.children.values()

    def rows(self, height: int) -> list[TreeRow]:
        """Return at most `height` rows. The earliest calls that are done are hidden first."""
        rows = list(islice(_rows(self.root, "", ""), _ROWS_CONSIDERED)) if self.root else []
        if len(rows) <= height:
            return rows
        done = (i for i, row in enumerate(rows) if i and row.call and row.call.status == "done")
        hidden = set(islice(done, len(rows) - height + 1))
        kept = [row for i, row in enumerate(rows) if i not in hidden][: height - 1]
        return [kept[0], TreeRow("├─ ", None, "more calls than fit here"), *kept[1:]]


def _rows(call: CallNode, guide: str, indent: str) -> Iterator[TreeRow]:
    yield TreeRow(guide, call)
    children = list(islice(call.children.values(), _CHILDREN_SHOWN))
    more = len(call.children) - len(children)
    if call.folded:
        branch = "├─ " if children else "└─ "
        yield TreeRow(indent + branch, None, f"{count(call.folded, 'earlier call')} done")
    for child in children:
        last = child is children[-1] and not more
        branch, trunk = ("└─ ", "   ") if last else ("├─ ", "│  ")
        yield from _rows(child, indent + branch, indent + trunk)
    if more:
        yield TreeRow(indent + "└─ ", None, count(more, "more call"))
