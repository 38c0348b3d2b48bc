"""The tasks that are being worked on, in memory. The journal has these and all the others."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import trio

from callboard_actors.core import Node, Ref
from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.messages import SetLimits
from callboard_actors.protocol.tasks import (
    FLOWS,
    STEPS,
    Intent,
    Limits,
    Outcome,
    Record,
    cancellation,
)
from callboard_bus.codec import encode

from ..journal.records import State, Transition, TransitionName
from .failpoints import reached

if TYPE_CHECKING:
    from .open_journals import OpenJournal
    from .tracing.spans import TaskSpan, Tracer

_TEXTS_KEPT = 4096


@dataclass(eq=False)
class TaskTree:
    """A task that a person started, with all below it."""

    book: OpenJournal
    id: str
    limits: Limits
    tracer: Tracer | None = None
    entries: dict[str, LiveTask] = field(default_factory=dict)
    usage: dict[str, Usage] = field(default_factory=dict)
    """For each flow, what it and all below it have used."""
    descendants: int = 0
    clock_zero: float = field(default_factory=trio.current_time)
    """When it would have started, had it run without a break."""
    alarm: trio.CancelScope = field(default_factory=trio.CancelScope)
    """Cancelled once its `seconds` are up."""
    suspension: Outcome | None = None
    """Set once the whole tree has to end, resumably, with this outcome."""
    idle_possible: trio.Event = field(default_factory=trio.Event)
    """Set once it has had a question or a stop, or has ended. Until then it is simply busy."""
    watched: bool = False
    texts: deque[tuple[int, int, str, str | None]] = field(
        default_factory=lambda: deque(maxlen=_TEXTS_KEPT)
    )
    """What models have streamed lately: its own number, the last row's, the task and the text."""
    version: int = 0
    _change: trio.Event | None = None

    def states(self) -> dict[str, State]:
        """Enough of the unfinished tasks to tell their statuses, without reading the journal."""
        return {
            id: State(
                entry.intent,
                0,
                stopped=entry.stopped,
                cancelling=entry.cancelling,
                unplaced=entry.unplaced,
            )
            for id, entry in self.entries.items()
        }

    def set_limits(self, limits: Limits) -> None:
        self.limits = limits
        self.alarm.deadline = self.clock_zero + (limits.seconds or math.inf)
        mark = Transition(
            name="limited", limits=limits, seconds=trio.current_time() - self.clock_zero
        )
        self.book.mark(self.id, self.entries[self.id].intent, mark)
        self.changed()

    def changed(self) -> None:
        self.version += 1
        if self._change is not None:
            self._change.set()
            self._change = None

    async def wait_for_change(self) -> None:
        if self._change is None:
            self._change = trio.Event()
        await self._change.wait()


class LiveTask:
    """One task, from its intent until it ends."""

    outcome: Outcome | None = None
    ending = False
    """Its work is being ended. It then gets `verdict` as its outcome, or is left unfinished."""
    verdict: Outcome | None = None
    delivered = False
    stopped = False
    scope: trio.CancelScope | None = None
    unplaced = ""
    """While no node can take it, what it is waiting for."""
    span: TaskSpan | None = None
    # For flows only.
    node: Node | None = None
    runner: Ref[Any] | None = None
    attempt: trio.CancelScope | None = None
    cap: SetLimits | None = None
    progressed = False
    dismissed = frozenset[str]()
    unsent: deque[Record] | None = None

    def __init__(self, tree: TaskTree, intent: Intent, parent: LiveTask | None) -> None:
        self.tree, self.intent, self.parent = tree, intent, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.generation = tree.book.journal.last
        """Which attempt may speak for it."""
        self.children: dict[str, LiveTask] = {}
        self.mail: list[str] = []
        self.ended = trio.Event()
        tree.entries[intent.id] = self
        if parent:
            parent.children[intent.id] = self
        if intent.kind == "question":
            tree.idle_possible.set()
            tree.changed()  # One that a resume asks again writes no row to wake a watcher.

    def restore(self, state: State) -> None:
        self.mail, self.stopped, self.delivered = state.mail, state.stopped, state.in_doubt
        if self.tree.tracer:
            self.span = self.tree.tracer.open(self, state.endings, state.since)

    @property
    def is_flow(self) -> bool:
        return self.intent.kind in FLOWS

    @property
    def cancelling(self) -> bool:
        return self.verdict is not None and self.verdict.status == "cancelled"

    @property
    def paused(self) -> bool:
        """Whether nothing new may start in it."""
        if self.stopped or self.tree.suspension:
            return True
        return self.parent is not None and not self.intent.background and self.parent.paused

    def ancestry(self) -> Iterator[LiveTask]:
        """This one, and then each above it."""
        entry: LiveTask | None = self
        while entry:
            yield entry
            entry = entry.parent

    def family(self) -> list[LiveTask]:
        """This one, and all below it."""
        found = [self]
        for entry in found:
            found.extend(entry.children.values())
        return found

    def mark(self, name: TransitionName, text: str = "", ago: float = 0) -> None:
        self.tree.book.mark(self.tree.id, self.intent, Transition(name=name, text=text), ago)
        if self.span:
            self.span.mark(name, text)
        self.tree.changed()

    def write_intent(self, ago: float = 0) -> None:
        self.tree.book.write_intent(self.tree.id, self.intent, ago)
        if self.tree.tracer:
            self.span = self.tree.tracer.open(self, since=ago and time.time() - ago)
        self.tree.changed()

    async def wait_until_durable(self) -> None:
        """Wait until a crash could neither repeat the task nor lose what led to it."""
        journal = self.tree.book.journal
        journal.check()
        if journal.needs_sync or not (self.intent.read_only or self.is_flow):
            await journal.sync()
        await trio.lowlevel.checkpoint_if_cancelled()
        reached("before_delivery", self.intent)
        self.delivered = True

    async def wait_for_steps(self) -> None:
        """Wait until ending this flow's attempt would lose none of its steps."""
        while any(
            c.intent.kind in STEPS and not c.intent.repeatable for c in self.children.values()
        ):
            await self.tree.wait_for_change()

    def cancel(self, why: str) -> None:
        self.mark("cancelling")
        self.end(cancellation(why))

    def end(self, verdict: Outcome | None) -> None:
        """Have this task and all below it stop. Without a `verdict` they stay resumable."""
        below = verdict if verdict and verdict.status == "cancelled" else None
        for entry in self.family():
            if not entry.ending:
                entry.ending, entry.verdict = True, verdict if entry is self else below
            elif below and entry.verdict is None:
                entry.verdict = below
            if entry.scope:
                entry.scope.cancel()
        self.tree.changed()

    def close(self, outcome: Outcome | None) -> None:
        """None of its work is running any more: record how it ended, and tell whoever waits."""
        intent, tree = self.intent, self.tree
        if outcome is None:
            self.mark("interrupted" if self.delivered else "unstarted")
        else:
            reached("before_outcome", intent)
            must_sync = intent.kind == "model" or not (intent.read_only or intent.kind == "note")
            body = encode(outcome)
            tree.book.journal.append("outcome", tree.id, intent.parent, intent.id, body, must_sync)
            reached("after_outcome", intent)
        if self.span:
            self.span.close(outcome)
        self.outcome = outcome
        del tree.entries[intent.id]
        if self.parent:
            del self.parent.children[intent.id]
            self.parent.progressed |= outcome is not None
        self.ended.set()
        tree.changed()
