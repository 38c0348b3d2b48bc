"""The rows of a journal, and the records that are stored only there.

A task is one `intent` row, any number of `mark` rows, and an `outcome` row. A mark holds a
`Transition`. Rows are never changed: a resume undoes an outcome by appending a later mark.
"""

from typing import Literal, NamedTuple

from callboard_actors.protocol.specs import Resolve
from callboard_actors.protocol.tasks import Job, Limits
from callboard_bus import Data, Refusal

RowKind = Literal[
    "intent", "outcome", "mark", "resolution", "conversation", "turn", "exemption", "deleted"
]


class JournalError(Refusal):
    """A journal cannot be read or written. The message names the file, the cause and the fix."""


class UnknownTask(Refusal):
    """No journal has a task or a conversation with the given id."""

    @classmethod
    def of(cls, id: str) -> "UnknownTask":
        return cls(f"There is no task {id}. `callboard tasks list` shows all tasks.")


class Row(NamedTuple):
    """One row of a journal."""

    number: int
    time: float
    kind: RowKind
    root: str
    """The top-level task of its tree. It is empty in a row that belongs to no tree."""
    parent: str
    """For a resolution, its checksum. For a conversation and its turns, the conversation's id."""
    task: str
    body: bytes
    node: str | None = None
    """In an intent, the node of the call's first attempt, if that started at once."""
    partial: bool = False
    """True if the row was read without its large input or value."""


TransitionName = Literal[
    "attempt",  # The call is being delivered to the node that `text` names.
    "attempt_lost",  # That attempt ended early, for the reason in `text`. Another may follow.
    "unplaced",  # No node can take the call. `text` says what it waits for.
    "unstarted",  # Its work was ended before it was delivered.
    "interrupted",  # Its work was ended after it was delivered, with no outcome.
    "cancelling",  # It was asked to stop permanently.
    "withdrawn",  # Its parent stopped waiting for it, which cancels it.
    "dropped",  # The same, but only because other code in its parent raised an exception.
    "restored",  # A resume undid `withdrawn` or `dropped`, and the cancellation that followed.
    "stopped",  # A person paused the flow.
    "resumed",  # The flow is no longer paused, and its failure is undone.
    "retried",  # The call's outcome is undone, and it may run again.
    "limited",  # The limits of its tree were set.
    "mail",  # The agent was sent the message in `text`.
    "warning",  # `text` is a warning for the user.
]


class Transition(Data):
    """A change in the state of a task, other than its outcome."""

    name: TransitionName
    text: str = ""
    limits: Limits | None = None
    seconds: float = 0
    """With `limits`, how long the tree had run by then."""


class Setup(Data):
    """An agent and its options, for one task or for each message to a conversation."""

    key: str = ""
    resolve: Resolve
    job: Job
    limits: Limits = Limits()
    chosen: tuple[str, ...] = ()
    """The job's fields and the limits that the caller set. No configuration replaces these."""


def journal_of(task: str) -> str:
    """Return the id of the journal that holds a task or a conversation."""
    return task.partition("-")[0]
