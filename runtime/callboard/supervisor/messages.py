"""The requests that clients send to the `TaskService`, and its replies."""

from typing import Any

from pydantic import BaseModel

from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.events import (
    Event,
    QuestionEvent,
    TaskInfo,
    Unchecked,
)
from callboard_actors.protocol.messages import Recording, Turns
from callboard_actors.protocol.specs import Problem, Resolution
from callboard_actors.protocol.tasks import Kind, Outcome, Record, Status
from callboard_bus import Data, Message, Refusal

from ..journal.projections import Summary
from ..journal.records import Setup


class WrongRequest(Refusal):
    """The task's state does not allow the request, or an answer does not fit its question."""


class Opened(Data):
    """The id of what was started, or the problems that prevented it."""

    id: str = ""
    problems: tuple[Problem, ...] = ()


class ReserveId(Message[str]):
    """Get an id for `StartTask`. A client that saves it can tell after a crash if it started."""

    conversation: str = ""
    """If set, the id is for a `Send` to this conversation."""


class StartTask(Message[Opened]):
    """Start a top-level task. The reply comes once it is on disk."""

    setup: Setup
    input: bytes
    id: str = ""


class OpenConversation(Message[Opened]):
    """Find the conversation with the key of `setup`, or create it."""

    setup: Setup


class ListTasks(Message[list[Summary]]):
    """List the top-level tasks of every journal."""


class Prune(Message[list[str]]):
    """Delete old journals. The reply lists the tasks that were deleted."""

    older_than: float
    everything: bool = False
    """Also delete what could still be resumed or continued."""


class Close(Message[None]):
    """End all work resumably, and close the journals."""


class TaskRequest(BaseModel):
    """A request about one task or conversation, for whichever process owns its journal."""

    model_config = Message.model_config

    id: str
    forwarded: bool = False
    """True if it comes from another process, which opens the journal if this one releases it."""


class Send(TaskRequest, Message[Opened]):
    """Start a task that is the next message of a conversation."""

    input: bytes
    job: dict[str, Any] = {}
    """What differs from the conversation's own job."""
    limits: dict[str, Any] = {}
    task: str = ""
    """An id from `ReserveId`."""


class ChangePlugins(TaskRequest, Message[Opened]):
    """Add and remove plugins for a conversation's later messages."""

    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()


class Configure(TaskRequest, Message[None]):
    """Change a conversation's own job and limits, for its later messages."""

    job: dict[str, Any] = {}
    limits: dict[str, Any] = {}


class GetTaskRecording(TaskRequest, Message[Recording]):
    """Get a flow with its calls, for the `replay:` model."""


class Transcript(TaskRequest, Message[Turns]):
    """Get one page of a conversation."""

    start: int = 0


class GetCall(TaskRequest, Message[Record]):
    """Get a call's input and outcome, with nothing shortened."""


class Questions(TaskRequest, Message[Unchecked[list[QuestionEvent]]]):
    """Get the `question` events of the open questions in a task's tree."""


class GetSetup(TaskRequest, Message[Setup]):
    """Get what a conversation's next message will run with."""


class GetTaskResolution(TaskRequest, Message[Resolution]):
    """Get one of the resolutions that a journal holds."""

    checksum: str


class TaskReport(Data):
    """The status of a task at the end of a wait."""

    status: Status
    kind: Kind = "flow"
    reason: str = ""
    outcome: Outcome | None = None
    usage: Usage = Usage()
    questions: Unchecked[list[QuestionEvent]] = []


class Wait(TaskRequest, Message[TaskReport]):
    """Wait until the task has ended, is paused, or is not being run by any process."""

    unattended: bool = False
    """Also end the wait once it can do nothing more without an answer."""


class Cursor(Data):
    """The last row and the last piece of streamed text that a watcher has seen."""

    row: int = 0
    text: int = 0


class Batch(Data):
    """The reply to `Watch`."""

    events: Unchecked[list[Event]]
    numbers: list[int] = []
    """The row of each event. For a `text` or a `gap`, the last piece of text that it covers."""
    cursor: Cursor
    report: TaskReport | None = None
    """It is set only in the last batch, whose events come from no row and have no `numbers`."""


class Watch(TaskRequest, Message[Batch]):
    """Wait until there are events after `cursor`, or until `Wait` would end."""

    cursor: Cursor = Cursor()
    unattended: bool = False


class Show(TaskRequest, Message[Unchecked[TaskInfo]]):
    """Get a task and all the calls below it."""


class Pause(TaskRequest, Message[None]):
    """Pause a flow."""


class Cancel(TaskRequest, Message[None]):
    """Cancel a task. The reply comes once all its work has stopped."""


class Answer(TaskRequest, Message[str]):
    """Answer a question. The reply is the id of its top-level task if nobody is running that."""

    value: Any


class Resume(TaskRequest, Message[str]):
    """Resume a task's tree. The reply is the id of its top-level task."""

    retry_lost: bool = False
    limits: dict[str, Any] = {}


class Summaries(TaskRequest, Message[list[Summary]]):
    """List the top-level tasks of one journal."""


class Snapshots(TaskRequest, Message[list[str]]):
    """List the snapshots and overlays that the tasks of a journal run from."""


Listing = Snapshots | Summaries
_Control = Answer | Cancel | ChangePlugins | Configure | Pause | Resume | Send
_Lookup = GetCall | GetSetup | GetTaskRecording | GetTaskResolution | Questions | Transcript
AnyTaskRequest = Listing | _Control | _Lookup | Show | Wait | Watch
"""Every `TaskRequest`."""


class Closed(Refusal):
    """This runtime is closing, or is releasing the journal."""
