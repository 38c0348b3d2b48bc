"""The messages between a running flow and its `TaskSupervisor`."""

from collections.abc import Awaitable, Callable
from typing import Any, NewType

from callboard_bus import Data, Message, Refusal

from ..core import Ref
from .specs import Code, Resolution
from .tasks import Intent, Outcome, Record

TASK_SERVICE = "tasks"
"""The name of the actor that handles clients' requests about tasks."""

FencingToken = NewType("FencingToken", str)
"""Identifies one attempt at running a flow, across all supervisors that have owned its journal."""

PAGE_BYTES = 4 * 2**20
"""Records are sent in pages of about this size, because one message cannot hold a long task's."""


class StaleAttempt(Refusal):
    """A newer attempt has replaced this one, so its request has no effect."""


# From a flow to its task supervisor.


class SubmitCall(Message[Outcome]):
    """Record a call, have it run, and record its outcome.

    The call belongs to the task supervisor, and not to this ask. It continues if the asker dies,
    and submitting it `again` attaches to it.
    """

    token: FencingToken
    intent: Intent
    again: bool = False
    host: Ref[Any] | None = None
    """For a tool, the actor that runs it. If there is none, `unavailable` says why."""
    unavailable: str = ""
    tool: str = ""
    code: Code | None = None
    plugin: str = ""
    placement: str = ""
    """If a tool has a placement, the task supervisor chooses its host."""


class StepPermit(Data):
    """The reply to `BeginStep`."""

    outcome: Outcome | None = None
    """If there is one, the step must not run."""
    watched: bool = False
    """Whether a client is following the task's events."""


class BeginStep(Message[StepPermit]):
    """Record a step that the asker is about to run itself."""

    token: FencingToken
    intent: Intent
    again: bool = False


class FinishStep(Message[None]):
    """Record the outcome of a step."""

    token: FencingToken
    task: str
    outcome: Outcome


class RecordResult(Message[None]):
    """Record the intent and the outcome of work that has already ended."""

    token: FencingToken
    intent: Intent
    outcome: Outcome
    seconds: float = 0
    """How long it ran, if it is a tool that ran inside the flow."""


class AbandonCall(Message[None]):
    """Cancel a call, because the flow's own code has stopped waiting for it."""

    token: FencingToken
    intent: Intent
    by_error: bool = False
    """True if that was only because another trio task of the flow raised an exception."""


class CancelChild(Message[None]):
    """Cancel a call that the flow still waits for. The reply comes once it has stopped."""

    token: FencingToken
    task: str


class SetLimits(Message[None]):
    """Set the limits of a flow and all the tasks below it. Zero means no limit."""

    token: FencingToken
    depth: int
    calls: int
    tokens: int


class Barrier(Message[None]):
    """The reply comes once all the messages that were sent before this one have been handled."""


class RecordPage(Data):
    """Some of the records that a flow replays."""

    records: list[Record] = []
    more: bool = False


class NextPage(Message[RecordPage]):
    """Get the next records of the replay."""

    token: FencingToken


class GetChildren(Message[list[Record]]):
    """Get the calls of any task in the same tree or conversation."""

    token: FencingToken
    task: str


class GetRecord(Message[Record | None]):
    """Get any task of the same tree or conversation."""

    token: FencingToken
    task: str


class Turn(Data):
    """One message to a conversation and the calls that it led to, shortened by `abridged`."""

    task: Record
    parts: list[Record]


class Turns(Data):
    """One page of a conversation."""

    turns: list[Turn]
    next: int = 0
    """The `start` of the next page, if there is one."""


class GetTurns(Message[Turns]):
    """Get a page of the turns of a conversation, up to the task `before`."""

    conversation: str
    before: str = ""
    start: int = 0


async def all_turns(ask: Callable[[Any], Awaitable[Turns]], first: Message[Turns]) -> list[Turn]:
    """Ask for one page after another, and return the turns of all."""
    page = await ask(first)
    turns = list(page.turns)
    while page.next:
        page = await ask(first.model_copy(update={"start": page.next}))
        turns += page.turns
    return turns


class GetResolution(Message[Resolution]):
    """Get a resolution that the journal holds."""

    token: FencingToken
    checksum: str


class Recording(Data):
    """A flow of an earlier run, with its calls."""

    intent: Intent
    resolution: Resolution
    parts: list[Record]


class GetRecording(Message[Recording | None]):
    """Get a flow of any earlier run."""

    task: str


class SendMail(Message[str]):
    """Send text to a running agent of the same tree. The reply is the error, if there is one."""

    token: FencingToken
    task: str
    text: str


class StreamedText(Message[None]):
    """A piece of a model's reply, which is not stored. None discards the pieces so far."""

    task: str
    text: str | None


# From a task supervisor to a flow's runner.


class RunFlow(Message[Outcome]):
    """Run a flow from the top, replaying the calls that it has already made."""

    task_supervisor: Ref[Any]
    token: FencingToken
    intent: Intent
    depth: int
    turns: int
    page: RecordPage
    mail: list[str]


class Mail(Message[None]):
    """All the messages that the task has been sent."""

    mail: list[str]


class Watched(Message[None]):
    """A client has started to follow the task's events, so streamed text must be forwarded."""


class IsBlocked(Message[bool]):
    """Ask whether the flow can do nothing until one of its calls returns."""
