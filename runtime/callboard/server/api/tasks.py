"""Routes that start, inspect, follow and control tasks."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveInt

from callboard_actors.execution.serialization import jsonable
from callboard_actors.flows.workflow.model import Workflow, WorkflowError
from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.events import QuestionEvent
from callboard_actors.protocol.tasks import FLOWS, Kind, Status
from callboard_bus.codec import unpack

from ...client.service_client import client_of
from ...client.task import start
from ...journal.projections import Summary
from ...supervisor.messages import GetCall, Questions, WrongRequest
from .. import recovery
from ..errors import ApiError
from ..routing import ApiRoutes
from ..service import Service
from ..streams import EVENT_ID, EventStream, StreamPosition
from .options import Created, RequestBody, RunOptionsBody, require_value

api = ApiRoutes()


class NewTask(RunOptionsBody):
    """A task to start, with its options."""

    task: Any = None
    """The task, as text or as any JSON value. It is required unless `flow` or `workflow` is set."""
    workflow: dict[str, Any] | None = None
    """A workflow to run instead of the agent's own flow."""


@api.post("/tasks")
async def start_task(service: Service, body: NewTask) -> Created:
    """Start a task. The task is stored on disk before its id is returned."""
    options, task = service.options(body.given()), "" if body.task is None else body.task
    if body.workflow is not None:
        if body.flow:
            raise ApiError(400, "input_invalid", "Give either `flow` or `workflow`, not both.")
        task = {"workflow": _parse_workflow(body.workflow).to_dict(), "task": task}
        options["flow"] = "workflow"
    elif not body.flow:
        require_value(task, "task")
    started = await start(service.runtime, task, options, await recovery.reserve(service.runtime))
    return Created(id=started.id)


class TaskList(BaseModel):
    """The top-level tasks, oldest first."""

    tasks: list[Summary]


@api.get("/tasks")
async def list_tasks(service: Service, last: PositiveInt | None = None) -> TaskList:
    """List the top-level tasks of all processes, oldest first."""
    tasks = await service.runtime.tasks()
    return TaskList(tasks=tasks[-last:] if last else tasks)


class TaskWithCalls(BaseModel):
    """A task or a call, with all of the calls below it."""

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
    children: list["TaskWithCalls"]


@api.get("/tasks/{id}", TaskWithCalls)
async def show_task(service: Service, id: str) -> dict[str, Any]:
    """Show a task and every call below it. Long inputs and values are shortened."""
    return {"answer": None, **await service.runtime.task(id).show()}


class CallDetail(BaseModel):
    """One call, with its complete input and outcome."""

    id: str
    parent: str
    conversation: str
    input: Any
    value: Any = None
    error: str = ""
    traceback: str = ""


@api.get("/tasks/{id}/call")
async def show_call(service: Service, id: str) -> CallDetail:
    """Show one call, with its complete input and outcome."""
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
    """Stream the events of a task's tree, from the start or after the event in Last-Event-ID.

    The events are the same as those of `callboard run --json`. The last one is a `result`.
    """
    # Check that the task exists first, because a stream that has started cannot return an error.
    await client_of(service.runtime).request(GetCall(id=id))
    return EventStream(service.runtime, id, StreamPosition.parse(last_event_id))


class OpenQuestions(BaseModel):
    """The questions and approvals that are waiting for an answer."""

    questions: list[QuestionEvent]


@api.get("/tasks/{id}/questions")
async def list_questions(service: Service, id: str) -> OpenQuestions:
    """List the questions and approvals that are open in a task's tree."""
    return OpenQuestions(questions=await client_of(service.runtime).request(Questions(id=id)))


class GraphStep(BaseModel):
    """A step of a workflow. `after` lists all of the steps that it waits for."""

    id: str
    target: str
    description: str
    after: list[str]


class WorkflowGraph(BaseModel):
    """The steps of a workflow."""

    steps: list[GraphStep]


@api.get("/tasks/{id}/graph")
async def show_graph(service: Service, id: str) -> WorkflowGraph:
    """Show a workflow's steps and their dependencies. A step's calls have its id as their label."""
    intent = (await client_of(service.runtime).request(GetCall(id=id))).intent
    given = unpack(intent.input)
    if intent.kind not in FLOWS or intent.target != "workflow" or not isinstance(given, dict):
        raise WrongRequest(f"Task {id} is not a workflow, so it has no graph.")
    workflow = _parse_workflow(given.get("workflow", given))
    after = workflow.dependencies()
    steps = (
        GraphStep(
            id=step.id, target=step.target, description=step.description, after=after[step.id]
        )
        for step in workflow.steps
    )
    return WorkflowGraph(steps=list(steps))


def _parse_workflow(data: Any) -> Workflow:
    try:
        return Workflow.from_dict(data)
    except WorkflowError as error:
        raise ApiError(400, "workflow_invalid", str(error)) from None


class ControlResult(BaseModel):
    """The status of a task after a request to control it."""

    task: str
    status: Status
    reason: str


@api.post("/tasks/{id}/stop")
async def stop_task(service: Service, id: str) -> ControlResult:
    """Pause a task. No new call starts until the task is resumed."""
    await service.runtime.task(id).stop()
    return await _control_result(service, id)


@api.post("/tasks/{id}/cancel")
async def cancel_task(service: Service, id: str) -> ControlResult:
    """Cancel a task and all calls below it permanently. Responds once their work has stopped."""
    await service.runtime.task(id).cancel()
    return await _control_result(service, id)


class ResumeBody(RequestBody):
    """The options for resuming a task."""

    retry_lost: bool = False
    """Whether to repeat lost calls, which may already have taken effect."""
    limits: dict[str, float | None] = {}


@api.post("/tasks/{id}/resume")
async def resume_task(service: Service, id: str, body: ResumeBody) -> ControlResult:
    """Resume a task that was paused, was interrupted, or failed."""
    task = await service.runtime.resume(id, retry_lost=body.retry_lost, limits=body.limits)
    await recovery.record_task(task.id)
    return await _control_result(service, id)


class AnswerBody(RequestBody):
    """The answer to a question or an approval."""

    value: Any
    """The answer. For an approval, it is true, false or "always"."""


@api.post("/tasks/{id}/answer")
async def answer_question(service: Service, id: str, body: AnswerBody) -> ControlResult:
    """Answer a question, given its id or the id of a task that has only one open question.

    If no process is running the task, this server resumes it.
    """
    if unowned := await service.runtime.task(id).answer(body.value):
        await recovery.record_task(unowned)
        await service.runtime.resume(unowned)
    return await _control_result(service, id)


async def _control_result(service: Service, id: str) -> ControlResult:
    shown = await service.runtime.task(id).show()
    return ControlResult(task=id, status=shown["status"], reason=shown["reason"])
