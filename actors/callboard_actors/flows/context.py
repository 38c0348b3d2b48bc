"""`Context`, the public interface that a flow receives as `ctx`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from callboard_bus.codec import pack, unpack
from callboard_bus.messages import adapter

from ..execution.serialization import typed
from ..protocol.messages import GetChildren
from ..protocol.specs import Resolution
from ..protocol.tasks import Question
from .background import Background
from .calls import CallRequest, unwrap
from .errors import FlowOutcome, GatherFailed
from .flow import Flow
from .handles import CallGroup, Completions, Handle, state_of
from .recorder import digest, place_of_caller
from .results import CallResult, content, error_of
from .surfaces import Surfaces
from .workspace import Workspace

if TYPE_CHECKING:
    from .running import RunningFlow


class CallOptions(TypedDict, total=False):
    """The keyword arguments of `ctx.call` and `ctx.start`."""

    key: str
    """A name that identifies the call in place of its position in the code. One key is one call."""
    evidence: Sequence[Any] | None
    """Handles, results or task ids. The child receives their values with its input."""
    model: str
    """The model that the child uses."""
    label: str
    """The name of the call in the task tree."""
    placement: str
    """The node that runs the call."""
    instructions: str
    """Text that is added to the child's prompt."""
    output: Any
    """The type that the answer must have. The typed answer is the result's `value`."""
    settings: dict[str, Any] | None
    """Model settings for the child, such as `temperature`."""
    conversation: str
    """Calls that have the same value here continue one conversation."""


class Context:
    """The interface through which a flow calls tools, agents and other flows.

    Callboard passes it to `Flow.forward`, and to a tool whose first parameter is `ctx`. Every call
    is recorded. After a crash the flow runs again from the top, and each finished call returns its
    recorded result.

        async def forward(self, task, ctx):
            rows = await ctx.gather([ctx.call("measure", {"sample": s}) for s in task.split()])
            return await ctx.call("self", {"rows": rows})
    """

    def __init__(self, running: RunningFlow) -> None:
        self._running = running

    @property
    def run_id(self) -> str:
        """The id of this flow's task."""
        return self._running.id

    @property
    def depth(self) -> int:
        """The number of levels between this flow and the top-level task."""
        return self._running.request.depth

    @property
    def task(self) -> Any:
        """The input of this flow."""
        return self._running.task

    @property
    def model(self) -> str:
        """The name of the model that this flow's calls use by default."""
        return self._running.model

    @property
    def resolution(self) -> Resolution:
        """The agent's tools, flows, subagents, skills and catalogs, as read-only data."""
        return self._running.resolution

    @property
    def workspace(self) -> Workspace:
        """The files of the task's workspace."""
        return self._running.workspace

    @property
    def background(self) -> Background:
        """The tasks that run while this agent's model continues its conversation."""
        return self._running.background

    @property
    def surfaces(self) -> Surfaces:
        """The surfaces that this flow and earlier messages of its conversation show to the user."""
        return self._running.surfaces

    def call(
        self, target: str | Flow | type[Flow], input: Any = None, **options: Unpack[CallOptions]
    ) -> Handle:
        """Call a flow, `"self"`, a subagent, a tool or another agent.

        The call starts when its handle is awaited or gathered. Awaiting the handle returns a
        `CallResult` or raises a `FlowOutcome`. For a tool, `input` is a dict of arguments and
        defaults to none. For any other target, it defaults to this flow's task.

            result = await ctx.call("measure", {"sample": "north"})
        """
        request = CallRequest(target, input, place_of_caller(), **_checked(options))
        return self._running.call(request)

    def start(
        self, target: str | Flow | type[Flow], input: Any = None, **options: Unpack[CallOptions]
    ) -> Handle:
        """Make a call as `call` does, and start it now. It is cancelled if this flow ends first."""
        request = CallRequest(target, input, place_of_caller(), **_checked(options))
        handle = self._running.call(request)
        state_of(handle).start(self._running.nursery)
        return handle

    def react(self, task: Any = None) -> Handle:
        """Let this agent work on `task` with its model and tools, as `call("self", task)` does."""
        return self._running.call(CallRequest("self", task, place_of_caller()))

    def check(self, target: str | Flow, model: str = "") -> None:
        """Validate a target without calling it.

        Raises `FlowTargetUnknown` if the target does not exist, `CallRefused` if a model chose it
        and is not allowed to, and `CallFailed` if it is a flow with invalid options.
        """
        self._running.caller.check(target, model)

    def gather(
        self,
        calls: Iterable[Awaitable[Any]],
        *,
        limit: int | None = None,
        return_when: Literal["all", "any"] = "all",
        return_exceptions: bool = False,
    ) -> Awaitable[list[Any]]:
        """Run calls or coroutines concurrently, and return their results in the order given.

        At most `limit` run at once. A failure does not cancel the others: `GatherFailed` is raised
        after all have ended, unless `return_exceptions` asks for the errors in the list. With
        `return_when="any"`, the calls that have not ended are None in the list and keep running.

            north, south = await ctx.gather([ctx.react("north"), ctx.react("south")])
        """
        if return_when not in ("all", "any"):
            raise ValueError(f'`return_when` is {return_when!r}; it must be "all" or "any".')
        group = CallGroup(self._running.recorder, place_of_caller(), calls, limit)
        return self._gather(group, return_when == "any", return_exceptions)

    async def _gather(self, group: CallGroup, first: bool, return_exceptions: bool) -> list[Any]:
        results: list[Any] = [None] * len(group.calls)
        ended: Iterable[int] = range(len(results))
        if first and results:
            group.start(self._running.nursery)
            ended = await Completions(self._running.recorder, group).take()
        else:
            await group.finish()
        for index in ended:
            results[index] = group.result(index)
        if not return_exceptions and any(isinstance(each, FlowOutcome) for each in results):
            raise GatherFailed(results)
        return results

    def as_completed(
        self, calls: Iterable[Awaitable[Any]], *, limit: int | None = None
    ) -> AsyncIterator[Any]:
        """Start the calls, at most `limit` at once, and yield each result or error as it arrives.

        The position of the call is a result's `index`, or an error's `details["index"]`.
        """
        group = CallGroup(self._running.recorder, place_of_caller(), calls, limit)
        group.start(self._running.nursery)
        return Completions(self._running.recorder, group)

    def ask(
        self,
        question: str,
        schema: Any = str,
        *,
        options: Sequence[str] | None = None,
        reason: str = "",
        key: str = "",
    ) -> Handle:
        """Ask the user a question. The question is saved until it is answered.

        `schema` is the type of the answer, or a JSON schema. With `options`, the answer is the
        chosen option in lower case. `reason` tells the user why, and `key` is as for `call`.

            if await ctx.ask("Save the summary?", schema=bool): ...
        """
        running = self._running
        json_schema = schema if isinstance(schema, dict) else adapter(schema).json_schema()
        asked = Question(
            text=question, json_schema=json_schema, options=tuple(options or ()), reason=reason
        )
        place, fingerprint = place_of_caller(), digest(pack(asked))
        name = running.recorder.name(place, fingerprint, key)
        id = running.recorder.id_of(name)

        async def work() -> Any:
            outcome = await running.pipeline.ask(name, asked, place=place, digest=fingerprint)
            if outcome.status != "done":
                raise error_of(outcome, id)
            answer = unpack(outcome.value)
            return answer if options or isinstance(schema, dict) else typed(schema, answer)

        return running.deduplicate(key, fingerprint, Handle(id, "question", work))

    def step(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Handle:
        """Run a plain or async function, and record its value.

        If the function raises, awaiting the handle raises `CallFailed`. A step that a crash
        interrupts is not run again unless the function is marked `@idempotent`.

            now = await ctx.step(time.time)
        """
        if not callable(function):
            raise TypeError(
                "`ctx.step` takes a function and its arguments: write ctx.step(f, x), not f(x)."
            )
        work = partial(function, *arguments, **keywords)
        return self._running.steps.handle(place_of_caller(), work)

    def observe(self, function: Callable[[], Awaitable[Any]], /) -> Awaitable[Any]:
        """Record the value of an async function that has no side effects.

        The function may wait or read a clock. If a crash interrupts it, it runs again.
        """
        recorder = self._running.recorder
        return recorder.observe(recorder.name(place_of_caller()), "observation", function)

    def record_event(self, event: Any) -> Awaitable[Any]:
        """Add `event` to the task's events when awaited. A replay does not add it again."""
        return self._emit("event", event, place_of_caller())

    def publish(self, view: Any) -> Awaitable[Any]:
        """Show `view`, the current state of the flow, to the task's watchers when awaited."""
        return self._emit("view", view, place_of_caller())

    def _emit(self, kind: str, data: Any, place: str) -> Awaitable[Any]:
        async def read() -> Any:
            return content(data)

        recorder = self._running.recorder
        return recorder.observe(recorder.name(place), kind, read)

    async def tool_results(self, handle: Handle | CallResult | str) -> list[CallResult]:
        """Return the results of a child's successful tool calls.

        `handle` is the child's handle, result or task id. A `Handle` is first run to its end.
        """
        if isinstance(handle, Handle):
            await state_of(handle).finish()
        task = handle if isinstance(handle, str) else handle.handle
        recorder = self._running.recorder
        records = await recorder.task_supervisor.ask(GetChildren(token=recorder.token, task=task))
        return [
            unwrap(record.intent, record.outcome)
            for record in records
            if record.intent.kind == "tool" and record.outcome and record.outcome.status == "done"
        ]


def running_flow(ctx: Context) -> RunningFlow:
    """Return the internal state behind `ctx`. This is for Callboard's own flows."""
    return ctx._running


def _checked(options: CallOptions) -> CallOptions:
    for name in options.keys() - CallOptions.__optional_keys__:
        raise TypeError(
            f"A call has no option {name!r}. A tool's arguments go in a dict: "
            f'ctx.call(tool, {{"{name}": ...}})'
        )
    return options
