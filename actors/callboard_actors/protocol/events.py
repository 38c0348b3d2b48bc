"""The types of the JSON that describes a task: its events, and its tree of calls.

All of these are plain dicts at run time. A type checker narrows an `Event` by its `type` key.
"""

from typing import Annotated, Any, Literal, NotRequired, TypeVar

from pydantic import GetPydanticSchema
from pydantic_core.core_schema import any_schema
from typing_extensions import TypedDict  # pydantic rejects typing.TypedDict before Python 3.12.

from .tasks import Kind, Status

Value = TypeVar("Value")

Unchecked = Annotated[Value, GetPydanticSchema(lambda *_: any_schema())]
"""Marks a field or a reply of a message that pydantic copies without validating it.

Callboard builds events and trees itself, and a message can hold thousands of them.
"""


class UsageDict(TypedDict):
    """A `Usage` as JSON."""

    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    calls: int
    cached_tokens: int | None
    cache_write_tokens: int | None


class Returned(TypedDict, total=False):
    """What a call returned. A call that is done has one of these keys, and others have neither."""

    answer: Any
    """The answer of an agent or a flow."""
    value: Any
    """The value of any other call. A long value is shortened, except for a model's reply."""


class JournalEvent(TypedDict):
    """The keys of every event that comes from a row of the journal."""

    task: str
    """The id of the call that the event is about."""
    time: float
    """When the row was written, in seconds since the epoch."""


class CallDescription(TypedDict):
    """What was called, and with what."""

    kind: Kind
    target: str
    input: Any
    """A long input is shortened to the start of its text."""


class CallStatus(TypedDict):
    """The status that a call has from this event on."""

    status: Status
    reason: NotRequired[str]
    """Why the call is not running."""
    paused: NotRequired[bool]
    """Present, and true, if the call is a flow that waits to be resumed."""


class StartedEvent(JournalEvent, CallDescription, CallStatus):
    """The top-level task was created. This is the first event."""

    type: Literal["started"]


class CallEvent(JournalEvent, CallDescription, CallStatus):
    """The task `parent` made a call."""

    type: Literal["call"]
    parent: str
    label: str
    node: NotRequired[str]
    """The parent's node, if the call runs inside its parent."""


class StatusEvent(JournalEvent, CallStatus):
    """The status of a call changed. Every change has an event, so a client needs no rules."""

    type: Literal["status"]
    node: NotRequired[str]
    """The node that the call runs on. It is present when an attempt starts."""


class TextEvent(TypedDict):
    """A model streamed a piece of its reply. These events are not stored."""

    type: Literal["text"]
    task: str
    text: str | None
    """None means that the model starts again, so the earlier pieces must be discarded."""


class GapEvent(TypedDict):
    """The reader was too slow, and missed some `text` events."""

    type: Literal["gap"]
    missed: int


class QuestionEvent(TypedDict):
    """A question, or a request for approval, that is waiting for an answer.

    `on_question` receives one, and `Result.questions` lists those that are still open.

        await runtime.task(question["task"]).answer("yes")
    """

    type: Literal["question"]
    task: str
    """The id to answer."""
    parent: str
    """The id of the task that asks."""
    text: str
    schema: dict[str, Any]
    """The JSON Schema that the answer must match."""
    options: list[str]
    """The allowed answers. If it is empty, any answer that matches the schema is allowed."""
    reason: str
    """Why the question is asked. It may be empty."""
    approves: str
    """The name of the tool, if this is a request for approval. Otherwise it is empty."""
    time: NotRequired[float]
    """When it was asked. Only questions in a stream of events have this key."""


class CustomEvent(JournalEvent):
    """A flow recorded an event of its own."""

    type: Literal["event"]
    data: Any


class ViewEvent(JournalEvent):
    """A flow published a view."""

    type: Literal["view"]
    data: Any


class SurfaceEvent(JournalEvent):
    """A surface was shown, changed or deleted."""

    type: Literal["surface"]
    data: dict[str, Any]
    """The surface's `id`, and the `surface` itself, which is None if it was deleted."""


class WarningEvent(JournalEvent):
    """Something went wrong that does not end the task."""

    type: Literal["warning"]
    text: str


class FinishedEvent(JournalEvent, Returned):
    """A call ended."""

    type: Literal["finished"]
    status: Status
    error: str


class ResultEvent(TypedDict):
    """The fields of a `Result`, as JSON. This is the last event."""

    type: Literal["result"]
    task: str
    status: Status
    answer: Any
    output: Any
    outputs: dict[str, Any]
    usage: UsageDict
    error: str
    reason: str
    details: dict[str, Any]
    traceback: str
    uncertain: bool
    questions: list[QuestionEvent]


Event = (
    StartedEvent
    | CallEvent
    | StatusEvent
    | TextEvent
    | GapEvent
    | QuestionEvent
    | CustomEvent
    | ViewEvent
    | SurfaceEvent
    | WarningEvent
    | FinishedEvent
    | ResultEvent
)
"""Any event that `Task.events()` yields. Compare `event["type"]` to tell which one it is."""


class AttemptInfo(TypedDict):
    """One delivery of a call to a node."""

    node: str
    started: float
    ended: float | None
    """None while it runs, and if its supervisor was killed before it ended."""
    error: str
    """Why the attempt ended early, if it did."""


class TaskInfo(CallDescription, Returned):
    """A task and all the calls below it, as `Task.show()` returns them.

    Each of the `children` is a `TaskInfo` too:

        for call in (await task.show())["children"]:
            print(call["target"], call["status"])
    """

    id: str
    status: Status
    node: str
    """The node that it last ran on, if any."""
    reason: str
    """Why it failed, or why it is not running."""
    label: str
    started: float
    ended: float | None
    attempts: list[AttemptInfo]
    children: list["TaskInfo"]
    delegate: NotRequired[str]
    """The subagent or other agent that the work was delegated to."""
    background: NotRequired[bool]
    """Present, and true, if its parent started it in the background."""
    usage: NotRequired[UsageDict]
    """Present if it, or a call below it, used a model."""
