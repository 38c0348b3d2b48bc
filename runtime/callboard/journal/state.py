"""The state machine of a task's life. This module does no I/O.

The supervisor moves its live tasks through `TaskState`, and `fold` moves stored tasks through the
same class, so both reach the same state. Every interface shows what `TaskState.status` returns.

    PENDING <-> UNPLACED, RUNNING --> DONE, FAILED, LOST
        |            |
        +------------+--> CANCELLING --> CANCELLED, or the outcome that arrived first

A resume moves a task that has ended back to `PENDING`. `TRANSITIONS` has every allowed step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import NamedTuple, Self

from callboard_actors.protocol.tasks import FLOWS, STEPS, Intent, Limits, Outcome, Record, Status
from callboard_bus.codec import decode

from .records import Row, Transition

PAUSED = "it was stopped"
"""The reason of a flow that waits to be resumed."""
INTERRUPTED = "it was interrupted"
"""The reason of a task that no supervisor is working on."""
FOR_AN_ANSWER = "for an answer"
"""The reason of a task that waits for an answer to a question."""


class Phase(Enum):
    """Where a task is in its life."""

    PENDING = "pending"
    """It is recorded, and no node is working on it."""
    UNPLACED = "unplaced"
    """It waits for a node that can take it."""
    RUNNING = "running"
    """It was delivered to a node."""
    CANCELLING = "cancelling"
    """It was asked to stop permanently, and its work has not yet stopped."""
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    LOST = "lost"

    __hash__ = object.__hash__  # The hash of `Enum` is written in Python, and is slower.


def _table() -> dict[tuple[Phase, str], Phase]:
    pending, unplaced, running, cancelling, done, failed, cancelled, lost = Phase
    active, ended = [pending, unplaced, running], [done, failed, cancelled, lost]
    unfinished, same = [*active, cancelling], None
    rules: list[tuple[str, list[Phase], Phase | None]] = [
        # Events                                 From                           To
        ("attempt",                              active,                        running),
        ("unplaced",                             active,                        unplaced),
        ("attempt_lost unstarted interrupted",   active,                        pending),
        ("attempt_lost unstarted interrupted",   [cancelling],                  same),
        ("cancelling withdrawn dropped",         unfinished,                    cancelling),
        ("withdrawn dropped",                    ended,                         same),
        ("restored",                             [cancelling, cancelled],       pending),
        ("restored",                             [*active, done, failed, lost], same),
        ("stopped resumed limited mail warning", unfinished,                    same),
        ("resumed",                              [failed],                      pending),
        ("retried",                              [*active, *ended],             pending),
        ("retried",                              [cancelling],                  same),
        ("done",                                 unfinished,                    done),
        ("failed",                               unfinished,                    failed),
        ("lost",                                 unfinished,                    lost),
        ("cancelled",                            [*unfinished, failed],         cancelled),
    ]  # fmt: skip
    return {
        (before, event): after or before
        for events, phases, after in rules
        for event in events.split()
        for before in phases
    }


TRANSITIONS = _table()
"""The next phase, for a phase and an event. An event is a transition or an outcome."""


class InvalidTransition(Exception):
    """The supervisor tried to record an event that cannot happen in the task's phase."""


class Attempt(NamedTuple):
    """One delivery of a call to a node."""

    node: str
    started: float
    ended: float | None = None
    error: str = ""
    """Why the attempt ended early, if it did."""


class TaskState:
    """All that is known about one task, with links to its parent and its unfinished children."""

    phase = Phase.PENDING
    outcome: Outcome | None = None
    ended: float | None = None
    attempts: tuple[Attempt, ...] = ()
    in_doubt = False
    """It was delivered. If it has no outcome, nobody knows whether it took effect."""
    waiting_for = ""
    """What it waits for while it is `UNPLACED`."""
    paused = False
    cancel_requested = False
    """The request stays in force if the task fails instead, and is then resumed."""
    withdrawn = False
    """Its parent stopped waiting for it, and so never saw its outcome."""
    dropped = False
    """It was withdrawn only because other code in its parent raised an exception."""
    retried = False
    """A resume undid its outcome."""
    mail: tuple[str, ...] = ()
    endings = 0
    """How often its work has ended, with an outcome or without."""
    since: float = 0
    """When its work started after the last of those endings, if it has."""

    # Only a top-level task has these.
    limits: Limits | None = None
    clock_zero: float = 0
    """When its tree would have started, if it had run without a break."""
    interrupted: float = 0
    """When its work was last interrupted."""

    # Only `fold` sets these.
    outcome_row = 0
    partial_rows: tuple[int, ...] = ()
    """The rows that were read without their large values. `JournalReader.complete` reads them."""

    parent: Self | None
    children: dict[str, Self]
    """The children that have no outcome, and the failed flows that left unfinished calls."""

    def __init__(self, intent: Intent, parent: Self | None, started: float) -> None:
        self.intent, self.parent, self.started, self.since = intent, parent, started, started
        self.children = {}
        if intent.kind in STEPS:  # A step starts in its flow's process once its intent is stored.
            self.in_doubt = True
        if parent:
            parent.children[intent.id] = self

    # Changing the state

    def check(self, event: str) -> None:
        """Raise `InvalidTransition` unless `event` is allowed in the current phase."""
        if (self.phase, event) not in TRANSITIONS:
            raise InvalidTransition(
                f"Task {self.intent.id} is {self.phase.value}, so {event!r} cannot happen to it."
            )

    def start_attempt(self, node: str, time: float) -> None:
        """Apply the event `attempt`."""
        self.phase = TRANSITIONS.get((self.phase, "attempt"), self.phase)
        self._end_attempt(None, "its supervisor was killed")
        self.attempts += (Attempt(node, time),)
        self.in_doubt, self.since = True, self.since or time

    def apply(self, transition: Transition, time: float) -> None:
        """Apply a transition.

        One that the table does not allow leaves the phase as it is. Format 1 was written without
        the table, and no stored row may make a journal unreadable.
        """
        name = transition.name
        if name == "attempt":
            self.start_attempt(transition.text, time)
            return
        self.phase = TRANSITIONS.get((self.phase, name), self.phase)
        match name:
            case "attempt_lost":
                self._end_attempt(time, transition.text)
            case "unplaced":
                self.waiting_for = transition.text
            case "unstarted":
                self.in_doubt = False
                self._end_work(time, "it was interrupted before it started")
            case "interrupted":
                self.interrupted = time
                self._end_work(time, INTERRUPTED)
            case "cancelling":
                self.cancel_requested = True
            case "withdrawn" | "dropped":
                self.withdrawn = self.cancel_requested = True
                self.dropped = name == "dropped"
            case "restored":
                self.withdrawn = self.cancel_requested = self.dropped = False
                self._reopen()
            case "stopped":
                self.paused = True
            case "resumed" | "retried":
                self.retried |= self.outcome is not None
                self.paused = False
                self.in_doubt &= name == "resumed"
                self._reopen()
            case "limited":
                self.limits, self.clock_zero = transition.limits, time - transition.seconds
            case "mail":
                self.mail += (transition.text,)

    def finish(self, outcome: Outcome, time: float) -> None:
        """Apply an outcome."""
        status = outcome.status
        self.phase = TRANSITIONS.get((self.phase, status)) or Phase(status)
        self.outcome, self.ended, self.retried = outcome, time, False
        ended_early = outcome.reason in ("cancelled", "lost", "timeout", "interrupted")
        self._end_work(time, outcome.error if ended_early else "")
        if self.parent and not (self.phase is Phase.FAILED and self.children):
            self.parent.children.pop(self.intent.id, None)

    def _end_work(self, time: float, error: str) -> None:
        self._end_attempt(time, error)
        self.endings, self.since = self.endings + 1, 0

    def _end_attempt(self, time: float | None, error: str) -> None:
        if self.attempts and not ((last := self.attempts[-1]).ended or last.error):
            self.attempts = (*self.attempts[:-1], Attempt(last.node, last.started, time, error))

    def _reopen(self) -> None:
        """Forget the outcome, if the last event has moved the task back to `PENDING`."""
        if self.phase is Phase.PENDING:
            self.partial_rows = tuple(n for n in self.partial_rows if n != self.outcome_row)
            self.outcome = self.ended = None
            if self.parent:
                self.parent.children[self.intent.id] = self  # type: ignore[assignment]
            if self.cancel_requested:
                self.phase = TRANSITIONS[self.phase, "cancelling"]

    # Reading the state

    @property
    def is_flow(self) -> bool:
        return self.intent.kind in FLOWS

    @property
    def node(self) -> str:
        """The node of its latest attempt. It is empty while the task waits for a node."""
        return self.attempts[-1].node if self.attempts and self.phase is not Phase.UNPLACED else ""

    @property
    def is_paused(self) -> bool:
        """Whether it or a flow above it was paused. Background work ignores its parent's pause."""
        task: TaskState | None = self
        while task and not task.paused:
            task = None if task.intent.background else task.parent
        return task is not None

    def ancestry(self) -> Iterator[Self]:
        """Yield this task, and then each task above it."""
        task: Self | None = self
        while task:
            yield task
            task = task.parent

    def family(self) -> list[Self]:
        """Return this task and all unfinished tasks below it, each after its parent."""
        found = [self]
        for task in found:
            found.extend(task.children.values())
        return found

    def as_record(self) -> Record:
        """Return what a replay of its parent needs to know."""
        return Record(
            intent=self.intent, outcome=self.outcome, withdrawn=self.withdrawn, retried=self.retried
        )

    def status(self, is_live: Callable[[TaskState], bool]) -> tuple[Status, str]:
        """Return the status that people see, and the reason why the task is not running.

        `is_live` tells whether a supervisor is working on a task. A flow is `waiting` if all the
        unfinished work below it is.
        """
        if self.outcome:
            return self.outcome.status, self.outcome.error
        for task in self.ancestry():
            if task.phase is Phase.CANCELLING:
                return ("cancelling" if is_live(self) else "cancelled"), ""
            if task.outcome and task.phase is not Phase.FAILED:
                return "cancelled", "its parent ended"
        if reason := self._own_wait(is_live) or self._wait_below(is_live):
            return "waiting", reason
        return ("running", "") if is_live(self) else ("pending", INTERRUPTED)

    def _own_wait(self, is_live: Callable[[TaskState], bool]) -> str:
        if self.intent.kind == "question":
            return FOR_AN_ANSWER
        if self.is_flow and self.is_paused:
            return PAUSED
        return self.waiting_for if self.phase is Phase.UNPLACED and is_live(self) else ""

    def _wait_below(self, is_live: Callable[[TaskState], bool]) -> str:
        """Return what the unfinished tasks below wait for, or nothing if any of them is busy."""
        found, levels = "", [iter(self.children.values())]
        while levels:
            if (task := next(levels[-1], None)) is None:
                levels.pop()
            elif task.outcome or task.phase is Phase.CANCELLING:
                continue
            elif reason := task._own_wait(is_live):
                if reason == PAUSED:
                    reason = f"for the stopped task {task.intent.id}"
                found = reason if reason == FOR_AN_ANSWER else found or reason
            elif task.children:
                levels.append(iter(task.children.values()))
            else:
                return ""
        return found


def always_live(task: TaskState) -> bool:
    """The argument of `TaskState.status` for the tasks in a supervisor's memory."""
    return True


def never_live(task: TaskState) -> bool:
    """The argument of `TaskState.status` for a tree that no supervisor is running."""
    return False


def fold(rows: Iterable[Row], states: dict[str, TaskState]) -> dict[str, TaskState]:
    """Apply `rows` to `states`, and return `states`. Each task comes after its parent."""
    for row in rows:
        state = states.get(row.task)
        if state is None:
            if row.kind != "intent":
                continue
            state = TaskState(decode(Intent, row.body), states.get(row.parent), row.time)
            states[row.task] = state
            if row.node is not None:
                state.start_attempt(row.node, row.time)
        elif row.kind == "outcome":
            state.finish(decode(Outcome, row.body), row.time)
            state.outcome_row = row.number
        elif row.kind == "mark":
            state.apply(transition := decode(Transition, row.body), row.time)
            if transition.name == "retried" and state.intent.kind == "hooks":
                del states[row.task]  # The hooks that see a flow end are recorded anew.
                if state.parent:
                    state.parent.children.pop(row.task, None)
        else:
            continue
        if row.partial:
            state.partial_rows += (row.number,)
    return states


def in_order_of_outcomes(states: Iterable[TaskState]) -> list[TaskState]:
    """Return a flow's children in the order in which its replay must see them."""
    return sorted(states, key=lambda state: state.outcome_row)
