"""The tasks that a supervisor is working on, in memory.

Every change of a task goes through `LiveTask.record` or `LiveTask.close`. They check it against the
state machine, append its row and apply it, with no `await` in between. So the tasks in memory are
always what a fold of the journal would give.

There are two fault boundaries. `LiveTask.guard` turns an unexpected exception into the failure of
one call. `TaskTree.guard` turns one into a resumable failure of the whole tree.
"""

from __future__ import annotations

import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import trio

from callboard_actors.core.signal import ChangeSignal
from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.messages import FencingToken, StepPermit
from callboard_actors.protocol.tasks import (
    STEPS,
    Intent,
    Limits,
    Outcome,
    Reason,
    cancellation,
    failure,
)
from callboard_bus import Delivery, RemoteError
from callboard_bus.codec import encode
from callboard_bus.requests import waiting

from ..journal.records import JournalError, Row, RowKind, Transition, TransitionName
from ..journal.state import TaskState
from .failpoints import reached

if TYPE_CHECKING:
    from .open_journals import OpenJournal
    from .run_flow import FlowRun
    from .tracing.spans import TaskSpan, Tracer

log = logging.getLogger("callboard.supervisor")

_MAX_TEXTS = 4096
_STORED_FIELDS = {*vars(TaskState), "started"}


class TextPiece(NamedTuple):
    """A piece of a model's streamed reply."""

    number: int
    after_row: int
    task: str
    text: str | None


class TaskTree:
    """A top-level task and the unfinished tasks below it."""

    root: LiveTask
    nursery: trio.Nursery
    """That of the tree's `TaskSupervisor`, once it has started."""

    def __init__(
        self, store: OpenJournal, id: str, limits: Limits, tracer: Tracer | None, *, resumed: bool
    ) -> None:
        self.store, self.journal, self.id = store, store.journal, id
        self.limits, self.tracer, self.resumed = limits, tracer, resumed
        self.tasks: dict[str, LiveTask] = {}
        self.attempts: dict[FencingToken, FlowRun] = {}
        """The attempts that may make calls. Removing a token fences its attempt."""
        self.usage: dict[str, Usage] = {}
        """For each flow, what it and all the tasks below it have used."""
        self.descendants = 0
        self.clock_zero = trio.current_time()
        """When the tree would have started, if it had run without a break."""
        self.time_limit = trio.CancelScope()
        self.suspension: Outcome | None = None
        """Once this is set, nothing new starts, and the tree ends resumably with this outcome."""
        self.closing = trio.Event()
        """Set when the tree is suspended or its root has ended."""
        self.idle_possible = trio.Event()
        """Set when the tree first asks a question, is paused, or ends. Until then it is busy."""
        self.last_row = self.journal.last
        """No row of this tree has a higher number."""
        self.changes, self.version = ChangeSignal(), 0
        self.watched = False
        self.texts: deque[TextPiece] = deque(maxlen=_MAX_TEXTS)

    def changed(self) -> None:
        self.version += 1
        self.changes.notify()

    def append(self, kind: RowKind, intent: Intent, body: bytes, **more: Any) -> Row:
        """Append a row about one of this tree's tasks."""
        row = self.journal.append(kind, self.id, intent.parent, intent.id, body, **more)
        self.last_row = row.number
        self.changed()
        return row

    def set_limits(self, limits: Limits) -> None:
        self.limits = limits
        self.time_limit.deadline = self.clock_zero + (limits.seconds or math.inf)
        self.root.record("limited", limits=limits, seconds=trio.current_time() - self.clock_zero)

    def add_text(self, task: str, text: str | None) -> None:
        number = self.texts[-1].number + 1 if self.texts else 1
        self.texts.append(TextPiece(number, self.last_row, task, text))
        self.changed()

    @property
    def is_removed(self) -> bool:
        return self.store.trees.get(self.id) is not self

    async def wait_removed(self) -> None:
        """Wait until all of the tree's work has stopped, and it could be resumed."""
        while not self.is_removed:
            await self.changes.wait()

    def suspend(self, outcome: Outcome) -> None:
        """End the tree resumably, once the calls that are running have been recorded."""
        if self.suspension is None:
            log.info("Task %s is being suspended: %s.", self.id, outcome.reason)
            self.suspension = outcome
            self.closing.set()
            self.changed()

    def fail(self, error: Exception) -> None:
        """Suspend the tree because of an exception in its supervision."""
        if isinstance(error, JournalError):
            self.suspend(failure("journal", str(error)))
            return
        log.error("The supervision of task %s raised an exception.", self.id, exc_info=error)
        self.suspend(_internal_failure("interrupted", f"supervising task {self.id}", error))

    def guard(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call `function`. An exception fails this tree, and no other."""
        try:
            function(*arguments)
        except Exception as error:
            self.fail(error)

    def start_soon(self, function: Callable[..., Awaitable[object]], *arguments: Any) -> None:
        """Run `function` in a trio task. An exception fails this tree, and no other."""

        async def run() -> None:
            waiting.set(None)
            try:
                await function(*arguments)
            except Exception as error:
                self.fail(error)

        self.nursery.start_soon(run)


class LiveTask(TaskState):
    """One task, from its admission until none of its work is running."""

    stop_work: Callable[[], None] | None = None
    """Starts to stop its work. Whoever runs the work then calls `close`."""
    on_close: Callable[[], None] | None = None
    """Releases what its work held."""
    run: FlowRun | None = None
    """What runs it, if it is a flow."""
    caller: Delivery | None = None
    """The ask of its parent that waits for its outcome, or for a step's permit."""
    ending = False
    """Its work is being stopped. It then gets `final_outcome`, or is left unfinished."""
    final_outcome: Outcome | None = None
    delivered = False
    """Its work may have started. Unlike `in_doubt`, this is not set before the disk is synced."""
    closed = False
    span: TaskSpan | None = None

    def __init__(self, tree: TaskTree, intent: Intent, parent: LiveTask | None, at: float) -> None:
        super().__init__(intent, parent, at)
        self.tree = tree
        self.depth: int = parent.depth + 1 if parent else 0
        tree.tasks[intent.id] = self
        if intent.kind == "question":
            tree.idle_possible.set()
            tree.changed()

    @classmethod
    def admit(
        cls,
        tree: TaskTree,
        intent: Intent,
        parent: LiveTask | None,
        node: str | None = None,
        ago: float = 0,
    ) -> LiveTask:
        """Record a new task. With `node`, the same row records its first attempt."""
        row = tree.append("intent", intent, encode(intent), at=ago and time.time() - ago, node=node)
        task = cls(tree, intent, parent, row.time)
        if node is not None:
            task.start_attempt(node, row.time)
        if tree.tracer:
            tree.guard(task._open_span, node)
        return task

    @classmethod
    def restore(cls, tree: TaskTree, state: TaskState, parent: LiveTask | None) -> LiveTask:
        """Continue a task that the journal already has."""
        task = cls(tree, state.intent, parent, state.started)
        vars(task).update({k: v for k, v in vars(state).items() if k in _STORED_FIELDS})
        task.delivered = state.in_doubt
        if tree.tracer:
            tree.guard(task._open_span, None)
        return task

    def _open_span(self, node: str | None) -> None:
        assert self.tree.tracer
        self.span = self.tree.tracer.open(self)
        if self.span and node is not None and self.intent.kind not in STEPS:
            self.span.add_transition("attempt", node)

    def record(self, name: TransitionName, text: str = "", **more: Any) -> None:
        """Record a transition, and apply it."""
        self.check(name)
        transition = Transition(name=name, text=text, **more)
        self.apply(transition, self.tree.append("mark", self.intent, encode(transition)).time)
        if self.span:
            self.span.add_transition(name, text)

    def guard(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call `function`, at a moment when none of this call's work is running.

        An exception fails this call, and no other.
        """
        try:
            function(*arguments)
        except JournalError as error:
            self.tree.fail(error)
            self.close(None)
        except Exception as error:
            self.close(self.failure_for(error))

    def failure_for(self, error: Exception) -> Outcome:
        """Log an unexpected exception in the handling of this call, and return it as an outcome."""
        intent = self.intent
        log.error("The handling of call %s raised an exception.", intent.id, exc_info=error)
        outcome = _internal_failure("error", f"handling the call of {intent.target}", error)
        return outcome.model_copy(update={"uncertain": self.delivered and not intent.repeatable})

    def when_durable(self, deliver: Callable[[], None]) -> None:
        """Call `deliver` once a crash could neither repeat this call nor lose what led to it.

        A side effect waits until its intent is on disk. A step that has none waits only for
        earlier work that was paid for, so at most one model turn is ever uncommitted. A read-only
        tool does not wait: it runs while the turn that asked for it is committed.
        """
        journal, intent = self.tree.journal, self.intent

        def proceed() -> None:
            if self.ending or self.closed:
                self.close(self.final_outcome)
                return
            journal.require_writable()
            reached("before_delivery", intent)
            self.delivered = True
            deliver()

        if not intent.read_only or (journal.needs_sync and intent.kind != "tool"):
            journal.after_sync(lambda: self.guard(proceed))
            return
        if journal.needs_sync:
            journal.commit_soon()
        self.guard(proceed)

    def cancel(self, why: str) -> None:
        """Stop this task and all the tasks below it, permanently."""
        log.info("Task %s is being cancelled: %s.", self.intent.id, why)
        self.record("cancelling")
        self.end(cancellation(why))

    def end(self, outcome: Outcome | None) -> None:
        """Stop this task and all the tasks below it. Unless cancelled, they stay resumable."""
        below = outcome if outcome and outcome.status == "cancelled" else None
        family = self.family()
        for task in family:
            if not task.ending:
                task.ending, task.final_outcome = True, outcome if task is self else below
            elif below and task.final_outcome is None:
                task.final_outcome = below
        for task in family:
            if task.stop_work and not task.closed:
                self.tree.guard(task.stop_work)
        self.tree.changed()

    def close(self, outcome: Outcome | None) -> None:
        """Record how the task ended, now that none of its work is running. This never raises.

        With no outcome the task stays resumable. Its caller then gets no reply, because the
        caller's attempt is being ended too.
        """
        if self.closed:
            return
        self.closed, tree, parent = True, self.tree, self.parent
        tree.guard(self._record_end, outcome)
        if outcome and not (self.outcome or self.caller) and parent and parent.run:
            parent.run.revoke_attempt()  # The flow ran this call itself, and has seen the outcome.
        if self.on_close:
            tree.guard(self.on_close)
        self.stop_work = self.on_close = self.caller = None
        del tree.tasks[self.intent.id]
        if parent is None:
            tree.closing.set()
        else:
            parent.children.pop(self.intent.id, None)
            if parent.run:
                parent.run.child_closed(self)
        tree.changed()

    def _record_end(self, outcome: Outcome | None) -> None:
        intent = self.intent
        if outcome is None:
            self.record("interrupted" if self.delivered else "unstarted")
        else:
            try:
                body = encode(outcome)
            except Exception as error:
                body = encode(outcome := self.failure_for(error))
            reached("before_outcome", intent)
            self.check(outcome.status)
            paid_for = intent.kind == "model" or not (intent.read_only or intent.kind == "note")
            self.finish(outcome, self.tree.append("outcome", intent, body, must_sync=paid_for).time)
            reached("after_outcome", intent)
            if self.caller and intent.kind in STEPS:
                self.caller.reply(StepPermit(outcome=outcome))
            elif self.caller:
                self.caller.reply_encoded(body)
        if self.span:
            self.span.close(outcome)

    async def wait_closed(self) -> None:
        while not (self.closed or self.tree.is_removed):
            await self.tree.changes.wait()


def _internal_failure(reason: Reason, doing: str, error: Exception) -> Outcome:
    cause = RemoteError.of(error)
    text = f"Callboard met an unexpected error while {doing}: {cause}"
    return failure(reason, text, traceback=cause.traceback)
