"""What people, through Python or the command line, ask of the supervisor about tasks."""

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
    """The task is not in a state to be asked that, or the answer does not fit its question."""


class Opened(Data):
    """The id of what was started, or what stands in its way."""

    id: str = ""
    problems: tuple[Problem, ...] = ()


class ReserveId(Message[str]):
    """An id for `StartTask`. Whoever notes it first can tell, after a crash, if the task began."""

    conversation: str = ""
    """For `Send` instead, to this conversation."""


class StartTask(Message[Opened]):
    setup: Setup
    input: bytes
    id: str = ""


class OpenConversation(Message[Opened]):
    setup: Setup


class ListTasks(Message[list[Summary]]):
    pass


class Prune(Message[list[str]]):
    """Replies with the ids of the tasks that were deleted."""

    older_than: float
    everything: bool = False
    """Also what could still be resumed or continued."""


class Close(Message[None]):
    """End all work, resumably, and give the journals up."""


class TaskRequest(BaseModel):
    """A request about one task or conversation, for whichever process owns its journal."""

    model_config = Message.model_config

    id: str
    forwarded: bool = False
    """It comes from another process, which takes the journal itself if this one is done with it."""


class Send(TaskRequest, Message[Opened]):
    input: bytes
    job: dict[str, Any] = {}
    """What differs from the conversation's own job."""
    limits: dict[str, Any] = {}
    task: str = ""
    """An id from `ReserveId`."""


class ChangePlugins(TaskRequest, Message[Opened]):
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()


class Configure(TaskRequest, Message[None]):
    """Change a conversation's own job and limits, for its later messages."""

    job: dict[str, Any] = {}
    limits: dict[str, Any] = {}


class GetTaskRecording(TaskRequest, Message[Recording]):
    pass


class Transcript(TaskRequest, Message[Turns]):
    start: int = 0


class GetCall(TaskRequest, Message[Record]):
    """A call's input and outcome, with nothing shortened."""


class Questions(TaskRequest, Message[Unchecked[list[QuestionEvent]]]):
    """Replies with the `question` events of a task's tree that are still open."""


class GetSetup(TaskRequest, Message[Setup]):
    """What a conversation's next message will run with."""


class GetTaskResolution(TaskRequest, Message[Resolution]):
    """One of the resolutions that a journal keeps."""

    checksum: str


class TaskReport(Data):
    status: Status
    kind: Kind = "flow"
    reason: str = ""
    outcome: Outcome | None = None
    usage: Usage = Usage()
    questions: Unchecked[list[QuestionEvent]] = []


class Wait(TaskRequest, Message[TaskReport]):
    """Replies once the task has ended, is stopped, or is not being run by anyone."""

    unattended: bool = False
    """Reply too once it can do nothing more without an answer."""


class Cursor(Data):
    row: int = 0
    text: int = 0


class Batch(Data):
    events: Unchecked[list[Event]]
    numbers: list[int] = []
    """For each event, its row; for a `text` or a `gap`, the last piece of text that it covers."""
    cursor: Cursor
    report: TaskReport | None = None
    """Set in the last batch."""


class Watch(TaskRequest, Message[Batch]):
    """Replies as soon as there are events after `cursor`, or `Wait` would reply."""

    cursor: Cursor = Cursor()
    unattended: bool = False


class Show(TaskRequest, Message[Unchecked[TaskInfo]]):
    pass


class Pause(TaskRequest, Message[None]):
    pass


class Cancel(TaskRequest, Message[None]):
    """Replies once all its work has really stopped."""


class Answer(TaskRequest, Message[str]):
    """Replies with the id of the top-level task if nobody is running that."""

    value: Any


class Resume(TaskRequest, Message[str]):
    """Replies with the id of the task to wait for."""

    retry_lost: bool = False
    limits: dict[str, Any] = {}


class Summaries(TaskRequest, Message[list[Summary]]):
    """The top-level tasks of a journal."""


class Snapshots(TaskRequest, Message[list[str]]):
    """The snapshots and overlays that the tasks of a journal run from."""


Steering = Answer | Cancel | ChangePlugins | Configure | Resume | Send | Pause
Listing = Snapshots | Summaries
Reading = Questions | GetCall | GetTaskResolution | GetSetup
Looking = GetTaskRecording | Listing | Reading | Show | Transcript | Wait | Watch
AnyTaskRequest = Steering | Looking
"""All that is `TaskRequest` a task, a conversation or a journal."""


class Closed(Refusal):
    """This runtime is closing, or is giving the journal up."""
