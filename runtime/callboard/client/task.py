"""A task as a program holds it, and its result."""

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
from callboard_actors.protocol.events import (
    Event,
    QuestionEvent,
    ResultEvent,
    TaskInfo,
)
from callboard_actors.protocol.tasks import FLOWS, Limits, Status
from callboard_bus import CallboardError
from callboard_bus.codec import explain, pack, unpack

from ..supervisor import messages
from ..supervisor.messages import Cursor, Opened, TaskReport
from .options import (
    LimitValues,
    ResolutionError,
    RunOptions,
    checked,
    job_options,
    offer,
    output_of,
    setup_of,
)
from .service_client import client_of

if TYPE_CHECKING:
    from .runtime import Runtime

Answerer = Callable[[QuestionEvent], Any]
"""Given a `question` event, returns the answer, or an awaitable of it."""


@dataclass(frozen=True)
class Result:
    task: str
    status: Status
    answer: Any = None
    output: Any = None
    """The answer as the type that `output=` named."""
    outputs: dict[str, Any] = field(default_factory=dict)
    """Whatever else the flow returned beside its answer."""
    usage: Usage = field(default_factory=Usage)
    error: str = ""
    """Why it failed, or why it is not running."""
    reason: str = ""
    """A short code for a failure, such as `limit`, `lost` or `mismatch`."""
    details: dict[str, Any] = field(default_factory=dict)
    traceback: str = ""
    uncertain: bool = False
    """It ended on a call that may or may not have taken effect. See `retry_lost`."""
    questions: list[QuestionEvent] = field(default_factory=list)

    def event(self) -> ResultEvent:
        fields = {**vars(self), "usage": self.usage.model_dump()}
        return cast(ResultEvent, {"type": "result", **jsonable(fields)})


class Task:
    def __init__(self, runtime: Runtime, id: str, output: Any = None) -> None:
        self.id = id
        self._runtime, self._output = runtime, output

    def __repr__(self) -> str:
        return f"<Task {self.id}>"

    async def wait(self, *, unattended: bool = False) -> Result:
        """Wait until the task has ended or is stopped; if `unattended`, or needs an answer."""
        wait = messages.Wait(id=self.id, unattended=unattended)
        return self.result_of(await client_of(self._runtime).request(wait))

    async def events(self, *, unattended: bool = False) -> AsyncGenerator[Event, None]:
        """Every event of the task's tree from its start, ending with a `result` like `wait`'s."""
        cursor = Cursor()
        while True:
            watch = messages.Watch(id=self.id, cursor=cursor, unattended=unattended)
            batch = await client_of(self._runtime).request(watch)
            for event in batch.events:
                yield event
            if batch.report:
                yield self.result_of(batch.report).event()
                return
            cursor = batch.cursor

    async def show(self) -> TaskInfo:
        """The task and all below it, as JSON."""
        return await client_of(self._runtime).request(messages.Show(id=self.id))

    async def stop(self) -> None:
        """Pause: the model's turn ends and nothing new starts, while background work goes on."""
        await client_of(self._runtime).request(messages.Pause(id=self.id))

    async def cancel(self) -> None:
        """End the task and all below it, for good. Returns once their work has really stopped."""
        await client_of(self._runtime).request(messages.Cancel(id=self.id))

    async def answer(self, value: Any) -> str:
        """Answer this question, or the only one that is open below this task.

        Returns the id of the task to resume if nobody is running it, and otherwise nothing.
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
        """See `Runtime.resume`. Returns the top-level task."""
        checked(Limits, "limits", limits or {})
        await offer(self._runtime, tools)
        if output := output or self._output:
            await output_of(self._runtime, output)
        resume = messages.Resume(id=self.id, retry_lost=retry_lost, limits=dict(limits or {}))
        return Task(self._runtime, await client_of(self._runtime).request(resume), output)

    async def attend(self, on_question: Answerer | None = None) -> Result:
        """Wait, putting each question to `on_question` as it is asked.

        Without that, the wait ends once nothing but questions is left. An answer that does not fit
        raises `WrongRequest`, and leaves the question open.
        """
        if on_question:
            async with aclosing(self.events()) as events:
                async for event in events:
                    if event["type"] == "question":
                        await self._runtime.task(event["task"])._put(event, on_question)
        return await self.wait(unattended=True)

    async def _put(self, question: QuestionEvent, on_question: Answerer) -> None:
        if question["approves"] and (await self.show())["status"] != "waiting":
            return  # An "always" has answered it meanwhile.
        answer = on_question(question)
        try:
            await self.answer(await answer if inspect.isawaitable(answer) else answer)
        except messages.WrongRequest:
            if (await self.show())["status"] == "waiting":  # Or else it is no longer being asked.
                raise

    async def see_through(self, on_question: Answerer | None = None) -> Result:
        """Like `attend`, but cancelling this cancels the task."""
        try:
            return await self.attend(on_question)
        except trio.Cancelled as cancelled:
            # When another task has raised, as on Ctrl-C, nobody has chosen to give this one up.
            if cancelled.source in ("explicit", "deadline"):
                with trio.CancelScope(shield=True), suppress(CallboardError):
                    await self.cancel()
            raise

    def result_of(self, report: TaskReport) -> Result:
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
            if self._output is not None:
                fields |= self._typed(
                    fields["answer"] if fields["output"] is None else fields["output"]
                )
        return Result(self.id, usage=report.usage, questions=report.questions, **fields)

    def _typed(self, value: Any) -> dict[str, Any]:
        try:
            return {"output": typed(self._output, value)}
        except ValidationError as error:
            problem = f"the answer does not have the right type: {explain(error)}"
            return {"status": "failed", "reason": "error", "error": problem, "output": None}


async def start(runtime: Runtime, task: Any, options: RunOptions, reserved: str = "") -> Task:
    setup = await setup_of(runtime, options, await job_options(runtime, options))
    request = messages.StartTask(setup=setup, input=pack(task, "the task"), id=reserved)
    id = id_of(await client_of(runtime).request(request))
    if cluster_options := client_of(runtime).cluster_options:
        from ..cluster.saved_options import save_cluster_options

        save_cluster_options(id, cluster_options)
    return Task(runtime, id, options.get("output"))


def id_of(opened: Opened) -> str:
    if not opened.id:
        raise ResolutionError(opened.problems)
    return opened.id
