"""Starting, following and steering tasks."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveInt

from callboard_actors.execution.serialization import jsonable
from callboard_actors.flows.workflow.model import Workflow, WorkflowError
from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.events import (
    QuestionEvent,
)
from callboard_actors.protocol.tasks import FLOWS, Kind, Status
from callboard_bus.codec import unpack

from ...client.service_client import client_of
from ...client.task import start
from ...journal.projections import Summary
from ...supervisor.messages import GetCall, Questions, WrongRequest
from .. import recovery
from ..endpoints import ApiRoutes
from ..errors import Refused
from ..service import Service
from ..streams import EVENT_ID, EventStream, Position
from .options import Body, Created, Options, require

api = ApiRoutes()


class NewTask(Options):
    task: Any = None
    """Text or data. Only a flow or a workflow can do without."""
    workflow: dict[str, Any] | None = None
    """Steps to run in place of the agent's own flow."""


@api.post("/tasks")
async def start_task(service: Service, body: NewTask) -> Created:
    """Start a task. It is on disk by the time its id is returned."""
    options, task = service.options(body.given()), "" if body.task is None else body.task
    if body.workflow is not None:
        if body.flow:
            raise Refused(400, "input_invalid", "Give either `flow` or `workflow`, not both.")
        task = {"workflow": _workflow(body.workflow).to_dict(), "task": task}
        options["flow"] = "workflow"
    elif not body.flow:
        require(task, "task")
    started = await start(service.runtime, task, options, await recovery.reserve(service.runtime))
    return Created(id=started.id)


class Tasks(BaseModel):
    tasks: list[Summary]


@api.get("/tasks")
async def list_tasks(service: Service, last: PositiveInt | None = None) -> Tasks:
    """List the top-level tasks, oldest first, whichever process runs them."""
    tasks = await service.runtime.tasks()
    return Tasks(tasks=tasks[-last:] if last else tasks)


class TaskTree(BaseModel):
    id: str
    kind: Kind
    target: str
    status: Status
    node: str
    reason: str
    label: str
    input: Any
    started: float
    ended: float | None
    answer: Any = None
    value: Any = None
    usage: Usage | None = None
    children: list["TaskTree"]


@api.get("/tasks/{id}", TaskTree)
async def show_task(service: Service, id: str) -> dict[str, Any]:
    """Show a task and every call below it. Long inputs and values are shortened."""
    return {"answer": None, **await service.runtime.task(id).show()}


class CallDetail(BaseModel):
    id: str
    parent: str
    conversation: str
    input: Any
    value: Any = None
    error: str = ""
    traceback: str = ""


@api.get("/tasks/{id}/call")
async def show_call(service: Service, id: str) -> CallDetail:
    """Show one call, with nothing shortened."""
    record = await client_of(service.runtime).request(GetCall(id=id))
    intent, outcome = record.intent, record.outcome
    conversation = intent.job.conversation if intent.job else ""
    call = CallDetail(
        id=id, parent=intent.parent, conversation=conversation, input=jsonable(unpack(intent.input))
    )
    if outcome:
        call.value = jsonable(unpack(outcome.value))
        call.error, call.traceback = outcome.error, outcome.traceback
    return call


@api.get("/tasks/{id}/events")
async def follow_task(
    service: Service, id: str, last_event_id: Annotated[str, Field(pattern=EVENT_ID)] = ""
) -> EventStream:
    """Follow the events of a task's tree, from its start or after a given one.

    They are those of `callboard run --json`, and end with a `result`.
    """
    await client_of(service.runtime).request(
        GetCall(id=id)
    )  # Once the stream has begun, it cannot refuse.
    return EventStream(service.runtime, id, Position.parse(last_event_id))


class OpenQuestions(BaseModel):
    questions: list[QuestionEvent]


@api.get("/tasks/{id}/questions")
async def list_questions(service: Service, id: str) -> OpenQuestions:
    """List the questions and approvals that are open in a task's tree."""
    return OpenQuestions(questions=await client_of(service.runtime).request(Questions(id=id)))


class GraphStep(BaseModel):
    id: str
    target: str
    description: str
    after: list[str]


class Graph(BaseModel):
    steps: list[GraphStep]


@api.get("/tasks/{id}/graph")
async def show_graph(service: Service, id: str) -> Graph:
    """Show a workflow's steps, each with all that it waits for. A step's calls have it as label."""
    intent = (await client_of(service.runtime).request(GetCall(id=id))).intent
    given = unpack(intent.input)
    if intent.kind not in FLOWS or intent.target != "workflow" or not isinstance(given, dict):
        raise WrongRequest(f"{id} is not a workflow")
    workflow = _workflow(given.get("workflow", given))
    after = workflow.dependencies()
    steps = (
        GraphStep(
            id=step.id, target=step.target, description=step.description, after=after[step.id]
        )
        for step in workflow.steps
    )
    return Graph(steps=list(steps))


def _workflow(data: Any) -> Workflow:
    try:
        return Workflow.from_dict(data)
    except WorkflowError as error:
        raise Refused(400, "workflow_invalid", str(error)) from None


class Steered(BaseModel):
    task: str
    status: Status
    reason: str


@api.post("/tasks/{id}/stop")
async def stop_task(service: Service, id: str) -> Steered:
    """Pause a task: nothing new starts until it is resumed."""
    await service.runtime.task(id).stop()
    return await _steered(service, id)


@api.post("/tasks/{id}/cancel")
async def cancel_task(service: Service, id: str) -> Steered:
    """End a task and all below it, for good. Replies once their work has really stopped."""
    await service.runtime.task(id).cancel()
    return await _steered(service, id)


class Resumption(Body):
    retry_lost: bool = False
    """Repeat calls that may already have taken effect."""
    limits: dict[str, float | None] = {}


@api.post("/tasks/{id}/resume")
async def resume_task(service: Service, id: str, body: Resumption) -> Steered:
    """Go on with a task that was stopped, was interrupted, or failed."""
    task = await service.runtime.resume(id, retry_lost=body.retry_lost, limits=body.limits)
    await recovery.take_on(task.id)
    return await _steered(service, id)


class AnswerBody(Body):
    value: Any
    """For an approval: true, false or "always"."""


@api.post("/tasks/{id}/answer")
async def answer_question(service: Service, id: str, body: AnswerBody) -> Steered:
    """Answer a question, or the only one that is open below a task.

    If nobody is running the task, this server goes on with it.
    """
    if idle := await service.runtime.task(id).answer(body.value):
        await recovery.take_on(idle)
        await service.runtime.resume(idle)
    return await _steered(service, id)


async def _steered(service: Service, id: str) -> Steered:
    shown = await service.runtime.task(id).show()
    return Steered(task=id, status=shown["status"], reason=shown["reason"])
