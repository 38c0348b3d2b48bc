"""`ctx`: everything that a flow can do. All of it is recorded, and replayed after a crash."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, Literal, TypedDict, Unpack

import trio

from callboard_bus.codec import pack, unpack
from callboard_bus.messages import adapter

from ..execution.serialization import typed
from ..protocol.messages import GetChildren, RunFlow
from ..protocol.specs import Code, Resolution
from ..protocol.tasks import Job, Question
from .background import Background
from .calls import Caller, CallRequest, unwrap
from .flow import Flow
from .handles import Arrivals, Group, Handle
from .pipeline import CallPipeline
from .recorder import Recorder, digest, place_of_caller
from .results import CallResult, FlowOutcome, FlowReplayMismatch, GatherFailed, content, error_of
from .steps import Steps
from .surfaces import Surfaces
from .tool_calls import acting_for_model
from .workspace import Workspace


class CallOptions(TypedDict, total=False):
    key: str
    """Names the call in place of its position in the code. One key is one call."""
    evidence: Sequence[Any] | None
    """Handles, results or task ids, whose values the child is given beside its input."""
    model: str
    label: str
    placement: str
    instructions: str
    output: Any
    """The type that the answer must have. It is then the result's `value`."""
    settings: dict[str, Any] | None
    conversation: str
    """Calls with the same key continue one conversation."""


def _known(options: CallOptions) -> CallOptions:
    for name in options.keys() - CallOptions.__optional_keys__:
        raise TypeError(
            f"a call has no option {name!r}. A tool's arguments go in a dict: "
            f'ctx.call(tool, {{"{name}": ...}})'
        )
    return options


class Context:
    def __init__(
        self,
        run: RunFlow,
        attempt: Recorder,
        resolution: Resolution,
        flow: Flow,
        code: Code,
        nursery: trio.Nursery,
    ) -> None:
        assert run.intent.job is not None
        self.job: Job = run.intent.job
        self.run, self.attempt, self.resolution = run, attempt, resolution
        self.run_id, self.depth = run.intent.id, run.depth
        self.task = unpack(run.intent.input)
        self.model = self.job.model if self.job.pinned_model else flow.model or self.job.model
        self.workspace = Workspace(self.job.workspace)
        self.path = CallPipeline(attempt, self.job, resolution)
        self.caller = Caller(self, code, flow.relays)
        self._nursery = nursery
        self._keyed: dict[str, tuple[str, Handle]] = {}

    def call(
        self, target: str | Flow | type[Flow], input: Any = None, **options: Unpack[CallOptions]
    ) -> Handle:
        """Call a flow, `"self"`, a subagent, a tool or another agent. It starts when awaited.

        The input defaults to this flow's task, and for a tool to no arguments. Awaiting gives a
        `CallResult`, or raises a `FlowOutcome`.
        """
        return self.handle(CallRequest(target, input, place_of_caller(), **_known(options)))

    def start(
        self, target: str | Flow | type[Flow], input: Any = None, **options: Unpack[CallOptions]
    ) -> Handle:
        """Like `call`, but the call starts now. It is cancelled if this flow ends first."""
        return self.launch(CallRequest(target, input, place_of_caller(), **_known(options)))

    def react(self, task: Any = None) -> Handle:
        """Have this agent work on `task` with its model and tools."""
        return self.handle(CallRequest("self", task, place_of_caller()))

    def check(self, target: str | Flow, model: str = "") -> None:
        """Raise now what calling `target` would, if it is unknown, forbidden or has bad options."""
        chosen = self.caller.relaying or acting_for_model.get()
        self.caller.targets.check(target, model, chosen=chosen)

    def launch(self, call: CallRequest) -> Handle:
        return self.handle(call).start(self._nursery)

    def handle(self, call: CallRequest) -> Handle:
        prepared = self.caller.prepare(call)
        intent = prepared.intent

        async def work() -> CallResult:
            return unwrap(intent, await prepared.run(), call.output)

        return self._once(call.key, intent.digest, Handle(intent.id, intent.target, work))

    def _once(self, key: str, fingerprint: str, handle: Handle) -> Handle:
        if not key:
            return handle
        first, handle = self._keyed.setdefault(key, (fingerprint, handle))
        if first != fingerprint:
            raise FlowReplayMismatch(f"the key {key!r} was given to two different calls")
        return handle

    def gather(
        self,
        calls: Iterable[Awaitable[Any]],
        *,
        limit: int | None = None,
        return_when: Literal["all", "any"] = "all",
        return_exceptions: bool = False,
    ) -> Awaitable[list[Any]]:
        """Run calls or coroutines together, and give their results in the order of the calls.

        One failure cancels nothing: `GatherFailed` is raised once all have ended. With `"any"`,
        those that have not ended are None, and keep running.
        """
        if return_when not in ("all", "any"):
            raise ValueError(f'`return_when` is {return_when!r}; it must be "all" or "any"')
        group = Group(self.attempt, place_of_caller(), calls, limit)
        return self._gather(group, return_when == "any", return_exceptions)

    async def _gather(self, group: Group, first: bool, return_exceptions: bool) -> list[Any]:
        results: list[Any] = [None] * len(group.handles)
        ended: Iterable[int] = range(len(results))
        if first and results:
            group.start(self._nursery)
            ended = await Arrivals(self.attempt, group).take()
        else:
            await group.finish()
        for index in ended:
            results[index] = group.result(index)
        if not return_exceptions and any(isinstance(each, FlowOutcome) for each in results):
            raise GatherFailed(results)
        return results

    def as_completed(
        self, calls: Iterable[Awaitable[Any]], *, limit: int | None = None
    ) -> Arrivals:
        """Yield each result, with its `index`, or error, with `details["index"]`, as it comes."""
        group = Group(self.attempt, place_of_caller(), calls, limit)
        group.start(self._nursery)
        return Arrivals(self.attempt, group)

    def ask(
        self,
        question: str,
        schema: Any = str,
        *,
        options: Sequence[str] | None = None,
        reason: str = "",
        key: str = "",
    ) -> Handle:
        """Ask the person, who may answer on another day. A chosen option comes in lower case."""
        json_schema = schema if isinstance(schema, dict) else adapter(schema).json_schema()
        asked = Question(
            text=question, json_schema=json_schema, options=tuple(options or ()), reason=reason
        )
        place, fingerprint = place_of_caller(), digest(pack(asked))
        name = self.attempt.name(place, fingerprint, key)
        id = self.attempt.id_of(name)

        async def work() -> Any:
            outcome = await self.path.ask(name, asked, place=place, digest=fingerprint)
            if outcome.status != "done":
                raise error_of(outcome, id)
            answer = unpack(outcome.value)
            return answer if options or isinstance(schema, dict) else typed(schema, answer)

        return self._once(key, fingerprint, Handle(id, "question", work))

    def step(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Handle:
        """Run a plain or async function, and record its value. If it raises, `CallFailed` does.

        After a crash in the middle it is not run again, unless it is marked `@idempotent`.
        """
        if not callable(function):
            raise TypeError("pass the function and its arguments: ctx.step(f, x), not f(x)")
        return self._steps.handle(place_of_caller(), partial(function, *arguments, **keywords))

    def observe(self, look: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        """Record what `look`, which must have no effect, gives: it may wait, or read a clock."""
        return self.attempt.observe(self.attempt.name(place_of_caller()), "observation", look)

    def record_event(self, event: Any) -> Awaitable[Any]:
        """Add an event of your own to the task's events, once."""
        return self._announce("event", event, place_of_caller())

    def publish(self, view: Any) -> Awaitable[Any]:
        """Show watchers the present state of the flow."""
        return self._announce("view", view, place_of_caller())

    def _announce(self, kind: str, data: Any, place: str) -> Awaitable[Any]:
        async def look() -> Any:
            return content(data)

        return self.attempt.observe(self.attempt.name(place), kind, look)

    async def tool_results(self, handle: Handle | CallResult | str) -> list[CallResult]:
        """What the tools that a child called gave it. Waits for a child that is still running."""
        if isinstance(handle, Handle):
            await handle.finish()
        task = handle if isinstance(handle, str) else handle.handle
        records = await self.attempt.task_supervisor.ask(
            GetChildren(token=self.attempt.token, task=task)
        )
        return [
            unwrap(record.intent, record.outcome)
            for record in records
            if record.intent.kind == "tool" and record.outcome and record.outcome.status == "done"
        ]

    @cached_property
    def background(self) -> Background:
        """The work that this agent's model has started and goes on without."""
        return Background(self)

    @cached_property
    def surfaces(self) -> Surfaces:
        """What this flow, and earlier messages of its conversation, have shown the person."""
        return Surfaces(self.attempt, self.job.conversation)

    @cached_property
    def _steps(self) -> Steps:
        return Steps(self.attempt, self.workspace)
