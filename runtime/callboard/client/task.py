"""`Task`, the handle to a task, and `Result`, which says how a task ended."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import trio
from pydantic import ValidationError

from callboard_actors.execution.serialization import jsonable, typed
from callboard_actors.protocol.chat import Usage
from callboard_actors.protocol.events import Event, QuestionEvent, ResultEvent, TaskInfo
from callboard_actors.protocol.tasks import FLOWS, Limits, Status
from callboard_bus import CallboardError
from callboard_bus.codec import explain, pack, unpack

from ..supervisor import messages
from ..supervisor.messages import Cursor, Opened, TaskReport
from .options import (
    LimitValues,
    ResolutionError,
    RunOptions,
    job_options,
    output_of,
    register_tools,
    setup_of,
    validate_option,
)
from .service_client import client_of

if TYPE_CHECKING:
    from .runtime import Runtime

QuestionHandler = Callable[[QuestionEvent], Any]
"""A plain or async function that takes a `question` event and returns the answer."""


@dataclass(frozen=True)
class Result:
    """How a task ended, or why it is not running.

    A task that fails does not raise an exception, so check `status`:

        result = await runtime.run("What is 2 + 3?")
        print(result.answer if result.status == "done" else result.error)
    """

    task: str
    """The id of the task."""
    status: Status
    """Usually `done`, `failed` or `cancelled`. `waiting` and `pending` tasks can be resumed."""
    answer: Any = None
    """The answer, if the status is `done`."""
    output: Any = None
    """The answer, converted to the type that was given as `output=`."""
    outputs: dict[str, Any] = field(default_factory=dict)
    """The other values that the flow returned with its answer."""
    usage: Usage = field(default_factory=Usage)
    """The tokens, model calls and cost of the task and of all the calls below it."""
    error: str = ""
    """Why the task failed, or why it is not running."""
    reason: str = ""
    """A short code for a failure, such as `limit`, `lost` or `mismatch`."""
    details: dict[str, Any] = field(default_factory=dict)
    """Data about a failure, such as the name of the limit that was reached."""
    traceback: str = ""
    """The traceback of the exception that made the task fail, if there was one."""
    uncertain: bool = False
    """True if the task ended on a call whose effect is unknown. See `Runtime.resume`."""
    questions: list[QuestionEvent] = field(default_factory=list)
    """The open questions that the task is waiting for."""


class Task:
    """A handle to a task, which is one run of an agent or a flow, or one call inside such a run.

    Get one from `Runtime.start`, `Runtime.resume` or `Runtime.task`. It works even if another
    process runs the task. Its methods raise `UnknownTask` if no journal has the `id`.

        task = await runtime.start("Summarise notes.txt.")
        result = await task.wait(on_question=lambda question: "yes")
    """

    def __init__(self, runtime: Runtime, id: str, output: Any = None) -> None:
        self.id = id
        self._runtime, self._output = runtime, output

    def __repr__(self) -> str:
        return f"<Task {self.id}>"

    async def wait(
        self, *, unattended: bool = False, on_question: QuestionHandler | None = None
    ) -> Result:
        """Wait until the task has ended or is stopped, and return its result.

        Cancelling this call does not cancel the task.

        Args:
            unattended: Also return when the task cannot continue without an answer.
            on_question: A plain or async function that answers each `question` event.

        Raises:
            WrongRequest: `on_question` returned an invalid answer. The question stays open.
        """
        if on_question:
            async with aclosing(self.events()) as events:
                async for event in events:
                    if event["type"] == "question":
                        await _ask(self._runtime.task(event["task"]), event, on_question)
        wait = messages.Wait(id=self.id, unattended=unattended or on_question is not None)
        return result_from(self.id, await client_of(self._runtime).request(wait), self._output)

    async def events(self, *, unattended: bool = False) -> AsyncGenerator[Event, None]:
        """Yield every event of the task's tree from its start. The last one is a `result`.

        The events end when `wait` would return, and `unattended` has the same meaning as there.

            async for event in task.events():
                if event["type"] == "call":
                    print(event["target"])
        """
        cursor = Cursor()
        while True:
            watch = messages.Watch(id=self.id, cursor=cursor, unattended=unattended)
            batch = await client_of(self._runtime).request(watch)
            for event in batch.events:
                yield event
            if batch.report:
                yield result_event(result_from(self.id, batch.report, self._output))
                return
            cursor = batch.cursor

    async def show(self) -> TaskInfo:
        """Return the task and all the calls below it, as JSON. Long values are shortened."""
        return await client_of(self._runtime).request(messages.Show(id=self.id))

    async def stop(self) -> None:
        """Pause the task until it is resumed.

        The model's current turn is dropped, and no new call starts. Running tools and background
        work continue.
        """
        await client_of(self._runtime).request(messages.Pause(id=self.id))

    async def cancel(self) -> None:
        """Cancel the task and all the calls below it, and wait until their work has stopped.

        A cancelled task cannot be resumed.
        """
        await client_of(self._runtime).request(messages.Cancel(id=self.id))

    async def answer(self, value: Any) -> str:
        """Answer this question, or the only open question below this task.

        Returns the id of the task to resume if no process is running it, and otherwise an empty
        string. Raises `WrongRequest` if there is not exactly one such question, or if `value` is
        not a valid answer to it.
        """
        return await client_of(self._runtime).request(messages.Answer(id=self.id, value=value))

    async def resume(
        self,
        *,
        retry_lost: bool = False,
        limits: LimitValues | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        output: Any = None,
    ) -> Task:
        """Resume the task, and return its top-level task. See `Runtime.resume` for the options."""
        validate_option(Limits, "limits", limits or {})
        await register_tools(self._runtime, tools)
        if output := output or self._output:
            await output_of(self._runtime, output)
        resume = messages.Resume(id=self.id, retry_lost=retry_lost, limits=dict(limits or {}))
        return Task(self._runtime, await client_of(self._runtime).request(resume), output)


async def _ask(asked: Task, question: QuestionEvent, on_question: QuestionHandler) -> None:
    """Pass a question to `on_question`, and answer the question with what that returns."""
    if question["approves"] and (await asked.show())["status"] != "waiting":
        return  # The answer "always" to an earlier approval has already answered this one.
    answer = on_question(question)
    try:
        await asked.answer(await answer if inspect.isawaitable(answer) else answer)
    except messages.WrongRequest:
        # The error does not matter if the question was answered elsewhere, or was cancelled.
        if (await asked.show())["status"] == "waiting":
            raise


async def wait_or_cancel(task: Task, on_question: QuestionHandler | None = None) -> Result:
    """Wait for a task as `Runtime.run` does: if the caller is cancelled, cancel the task too."""
    try:
        return await task.wait(unattended=True, on_question=on_question)
    except trio.Cancelled as cancelled:
        # Other sources mean that another trio task raised, as on Ctrl-C. Nobody chose to cancel
        # this task then, so it stays resumable.
        if cancelled.source in ("explicit", "deadline"):
            with trio.CancelScope(shield=True), suppress(CallboardError):
                await task.cancel()
        raise


def result_from(id: str, report: TaskReport, output: Any = None) -> Result:
    """Build the `Result` of the task `id`. `output` is the type that its answer must have."""
    fields: dict[str, Any] = {"status": report.status, "error": report.reason}
    if (outcome := report.outcome) and outcome.status != "done":
        names = ("reason", "details", "traceback", "uncertain")
        fields |= {name: getattr(outcome, name) for name in names}
    elif outcome and report.kind not in FLOWS:
        fields["answer"] = unpack(outcome.value)
    elif outcome:
        outputs = unpack(outcome.value)
        fields |= {"answer": outputs.pop("answer"), "outputs": outputs}
        fields["output"] = outputs.pop("output", None)
        if output is not None:
            value = fields["answer"] if fields["output"] is None else fields["output"]
            fields |= _typed_output(output, value)
    return Result(id, usage=report.usage, questions=report.questions, **fields)


def _typed_output(output: Any, value: Any) -> dict[str, Any]:
    """Return the fields of a `Result`: `value` as the type `output`, or else a failure."""
    try:
        return {"output": typed(output, value)}
    except ValidationError as error:
        problem = f"the answer does not have the right type: {explain(error)}"
        return {"status": "failed", "reason": "error", "error": problem, "output": None}


def result_event(result: Result) -> ResultEvent:
    """Convert a `Result` to the JSON event that ends a stream of events."""
    fields = {**vars(result), "usage": result.usage.model_dump()}
    return cast(ResultEvent, {"type": "result", **jsonable(fields)})


async def start(runtime: Runtime, task: Any, options: RunOptions, reserved: str = "") -> Task:
    """Start a top-level task. `reserved` is the id to give it, if one was reserved."""
    setup = await setup_of(runtime, options, await job_options(runtime, options))
    request = messages.StartTask(setup=setup, input=pack(task, "the task"), id=reserved)
    id = id_of(await client_of(runtime).request(request))
    if cluster_options := client_of(runtime).cluster_options:
        from ..cluster.saved_options import save_cluster_options

        save_cluster_options(id, cluster_options)
    return Task(runtime, id, options.get("output"))


def id_of(opened: Opened) -> str:
    """Return the id in the service's reply, or raise `ResolutionError` with its problems."""
    if not opened.id:
        raise ResolutionError(opened.problems)
    return opened.id
