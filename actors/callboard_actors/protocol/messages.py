"""What a running flow and the ledger, which keeps the journal, say to each other."""

from collections.abc import Awaitable, Callable
from typing import Any

from callboard_bus import Data, Message, Refusal

from ..core import Ref
from .specs import Code, Resolution
from .tasks import Intent, Outcome, Record

FencingToken = list[Any]
"""`[task id, supervisor's epoch, task's generation, root's id]`: one attempt at running a flow."""

PAGE_BYTES = 4 * 2**20
"""Records travel in pages of about this size, since no message could hold all of a long task's."""


class StaleAttempt(Refusal):
    """The attempt has been given up. Nothing that it asks for will happen."""


# From a flow to the ledger.


class SubmitCall(Message[Outcome]):
    """Record a call, have it carried out, and record its outcome.

    The call belongs to the ledger, not to this ask: it goes on if the asker dies, and submitting
    it `again` re-attaches to it.
    """

    token: FencingToken
    intent: Intent
    again: bool = False
    host: Ref[Any] | None = None
    """For a tool, the actor that runs it; None if that is `unavailable`."""
    unavailable: str = ""
    tool: str = ""
    code: Code | None = None
    plugin: str = ""
    placement: str = ""
    """For a tool that has one, the ledger chooses the host."""


class StepPermit(Data):
    outcome: Outcome | None = None
    """If there is one, the step must not run."""
    watched: bool = False


class BeginStep(Message[StepPermit]):
    """Record a step that the asker is about to run itself."""

    token: FencingToken
    intent: Intent
    again: bool = False


class FinishStep(Message[None]):
    token: FencingToken
    task: str
    outcome: Outcome


class RecordResult(Message[None]):
    """Record something that is over already."""

    token: FencingToken
    intent: Intent
    outcome: Outcome
    seconds: float = 0
    """How long it ran, if it is a tool that ran inside the flow."""


class AbandonCall(Message[None]):
    """The flow has stopped waiting for a child, which is to be cancelled."""

    token: FencingToken
    intent: Intent
    by_error: bool = False
    """Only because another of the flow's trio tasks raised."""


class CancelChild(Message[None]):
    """Cancel a child that the flow still waits for. Replies once it has stopped."""

    token: FencingToken
    task: str


class SetLimits(Message[None]):
    """Limits that a flow sets on itself and all below it. Zero sets none."""

    token: FencingToken
    depth: int
    calls: int
    tokens: int


class Barrier(Message[None]):
    """Replies once all that was told before it has been recorded."""


class RecordPage(Data):
    records: list[Record] = []
    more: bool = False


class NextPage(Message[RecordPage]):
    token: FencingToken


class GetChildren(Message[list[Record]]):
    """The finished children of any task in the same tree."""

    token: FencingToken
    task: str


class GetRecord(Message[Record | None]):
    """Any task of the same tree."""

    token: FencingToken
    task: str


class Turn(Data):
    """One message to a conversation, and all that came of it, as `abridged` leaves them."""

    task: Record
    parts: list[Record]


class Turns(Data):
    turns: list[Turn]
    next: int = 0
    """The `start` of the next page, if there is one."""


class GetTurns(Message[Turns]):
    """A page of the turns of a conversation, up to the task `before`."""

    conversation: str
    before: str = ""
    start: int = 0


async def all_turns(ask: Callable[[Any], Awaitable[Turns]], first: Message[Turns]) -> list[Turn]:
    """Ask for one page after another."""
    page = await ask(first)
    turns = list(page.turns)
    while page.next:
        page = await ask(first.model_copy(update={"start": page.next}))
        turns += page.turns
    return turns


class GetResolution(Message[Resolution]):
    token: FencingToken
    checksum: str


class Recording(Data):
    intent: Intent
    resolution: Resolution
    parts: list[Record]


class GetRecording(Message[Recording | None]):
    """A flow of any earlier run, with its children."""

    task: str


class SendMail(Message[str]):
    """Replies with what went wrong, if anything did."""

    token: FencingToken
    task: str
    text: str


class StreamedText(Message[None]):
    """A piece of a model's reply, or None if what came so far is discarded. It is not stored."""

    root: str
    task: str
    text: str | None


# From the ledger to a flow.


class RunFlow(Message[Outcome]):
    """Run a flow from the top, replaying what it has done already."""

    task_supervisor: Ref[Any]
    token: FencingToken
    intent: Intent
    depth: int
    turns: int
    page: RecordPage
    mail: list[str]


class Mail(Message[None]):
    """Every message that the task has been sent."""

    mail: list[str]


class Watched(Message[None]):
    """Somebody has begun to follow the task's events, and wants what its models are saying."""


class IsBlocked(Message[bool]):
    """Whether the flow can do nothing until one of its calls returns."""
