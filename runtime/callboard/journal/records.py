"""The rows of a journal, and the state of each task that they add up to. No I/O.

A journal is only ever appended to. A task is its `intent` row, any number of `mark` rows, and an
`outcome` row; a resume can take an outcome back with a later mark.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from callboard_actors.protocol.specs import Resolve
from callboard_actors.protocol.tasks import STEPS, Intent, Job, Limits, Outcome, Record
from callboard_bus import Data, Refusal
from callboard_bus.codec import decode

RowKind = Literal["intent", "outcome", "mark", "resolution", "conversation", "turn", "exemption"]


class JournalError(Refusal):
    """A journal cannot be read or written. The text names the file, the cause and the cure."""


class UnknownTask(Refusal):
    """No journal has a task with that id."""


class Row(NamedTuple):
    number: int
    time: float
    kind: RowKind
    root: str
    parent: str
    """For a resolution, its checksum; for a conversation and its turns, the conversation's id."""
    task: str
    body: bytes


TransitionName = Literal[
    "attempt",  # It is being delivered to the node in `text`.
    "unplaced",  # No node can take it. It waits for what `text` says.
    "unstarted",  # It was never delivered.
    "interrupted",  # Its work was ended, with no outcome.
    "cancelling",
    "withdrawn",  # Its parent stopped waiting for it.
    "dropped",  # The same, but only because something else in its parent raised.
    "restored",  # That is taken back, along with its cancellation.
    "stopped",
    "resumed",  # It is no longer stopped, and a failure of its flow is taken back.
    "retried",  # Its failure is taken back, and it may run again.
    "limited",
    "mail",
    "warning",
]


class Transition(Data):
    name: TransitionName
    text: str = ""
    limits: Limits | None = None
    seconds: float = 0
    """With `limits`, how long the tree had run by then."""


class Setup(Data):
    """An agent and what to run it with: for one task, or for each message to a conversation."""

    key: str = ""
    resolve: Resolve
    job: Job
    limits: Limits = Limits()
    chosen: tuple[str, ...] = ()
    """The job's fields and the limits that the caller set, which no configuration replaces."""


@dataclass(slots=True)
class State:
    """All that the journal says of one task."""

    intent: Intent
    started: float
    outcome: Outcome | None = None
    ended: float | None = None
    order: int = 0
    """The number of its outcome's row."""
    node: str = ""
    unplaced: str = ""
    limits: Limits | None = None
    clock_zero: float = 0
    """When its tree would have started, had it run without a break until its limits were set."""
    interrupted: float = 0
    mail: list[str] = field(default_factory=list)
    in_doubt: bool = False
    """Unless it has an outcome, nobody knows whether it has run."""
    stopped: bool = False
    cancelling: bool = False
    withdrawn: bool = False
    dropped: bool = False
    retried: bool = False
    endings: int = 0
    """How often its work has ended, with an outcome or without."""
    since: float = 0
    """When its work began after the last of those, if it has."""

    def record(self) -> Record:
        return Record(
            intent=self.intent, outcome=self.outcome, withdrawn=self.withdrawn, retried=self.retried
        )

    def count_ending(self) -> None:
        self.endings, self.since = self.endings + 1, 0

    def apply(self, mark: Transition) -> None:
        self.limits = mark.limits or self.limits
        match mark.name:
            case "attempt":
                self.node, self.in_doubt, self.unplaced = mark.text, True, ""
            case "unplaced":
                self.node, self.unplaced = "", mark.text
            case "unstarted":
                self.in_doubt = False
            case "cancelling":
                self.cancelling = True
            case "withdrawn" | "dropped":
                self.withdrawn = self.cancelling = True
                self.dropped = mark.name == "dropped"
            case "restored":
                self.withdrawn = self.cancelling = self.dropped = False
                if self.outcome and self.outcome.status == "cancelled":
                    self.outcome = self.ended = None
            case "stopped":
                self.stopped = True
            case "resumed" | "retried":
                self.retried |= self.outcome is not None
                self.outcome, self.ended, self.stopped = None, None, False
                self.in_doubt &= mark.name == "resumed"
            case "mail":
                self.mail.append(mark.text)


def fold(rows: Iterable[Row], states: dict[str, State]) -> dict[str, State]:
    """Bring `states` up to date with `rows`. Each task comes after its parent."""
    for row in rows:
        if (state := states.get(row.task)) is None:
            if row.kind == "intent":
                intent = decode(Intent, row.body)
                # A step starts on its intent alone; anything else has an `attempt` mark first.
                in_doubt = intent.kind in STEPS
                states[row.task] = State(intent, row.time, in_doubt=in_doubt, since=row.time)
        elif row.kind == "outcome":
            state.outcome, state.ended = decode(Outcome, row.body), row.time
            state.order, state.retried = row.number, False
            state.count_ending()
        elif row.kind == "mark":
            mark = decode(Transition, row.body)
            state.apply(mark)
            if mark.name == "limited":
                state.clock_zero = row.time - mark.seconds
            elif mark.name == "interrupted":
                state.interrupted = row.time
            elif mark.name == "attempt":
                state.since = state.since or row.time
            if mark.name in ("interrupted", "unstarted"):
                state.count_ending()
            if mark.name == "retried" and state.intent.kind == "hooks":
                del states[row.task]
    return states


def history(states: Iterable[State]) -> list[Record]:
    """The records of a flow's children, in the order of their outcomes."""
    return [state.record() for state in sorted(states, key=lambda state: state.order)]


def journal_of(task: str) -> str:
    return task.partition("-")[0]
