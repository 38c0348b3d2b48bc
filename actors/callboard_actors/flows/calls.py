"""From what a flow asks for to a task, and from the task's outcome back to a result."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from callboard_bus import CodecError
from callboard_bus.codec import explain, pack, unpack
from callboard_bus.messages import adapter

from ..execution.serialization import typed
from ..protocol.chat import Settings
from ..protocol.messages import GetRecord
from ..protocol.specs import Code, FlowChoice, SubagentSpec, ToolSpec
from ..protocol.tasks import FLOWS, Intent, Kind, Outcome, Output, failure
from .flow import Flow, locate
from .recorder import child_id, digest
from .results import CallFailed, CallResult, FlowOutcome, content, error_of, failure_of, result_of
from .targets import Target, Targets, label_of, tool_name
from .tool_calls import HostedTool, InlineTool, acting_for_model

if TYPE_CHECKING:
    from .context import Context

REACT = "react"


@dataclass
class CallRequest:
    """What `ctx.call` was given."""

    target: Target | type[Flow]
    input: Any
    place: str
    key: str = ""
    evidence: Sequence[Any] | None = None
    model: str = ""
    label: str = ""
    placement: str = ""
    instructions: str = ""
    output: Any = None
    settings: dict[str, Any] | None = None
    conversation: str = ""
    by_model: bool = False
    """A model named the target."""
    background: bool = False
    part: str = ""


@dataclass
class Prepared:
    """A call that has its name. Nothing has happened yet."""

    intent: Intent
    run: Callable[[], Awaitable[Outcome]]


class Caller:
    def __init__(self, ctx: Context, code: Code, relays: bool) -> None:
        self._ctx, self._code = ctx, code
        self._attempt, self._path = ctx.attempt, ctx.path
        self.targets = Targets(ctx.resolution, ctx.model)
        self._governed = relays and ctx.run.intent.by_model
        self.relaying = self._governed and ctx.run.intent.kind == "flow"
        """A model names this flow's targets. A subagent's flow has them from its author."""

    def prepare(self, call: CallRequest) -> Prepared:
        """Name the call. Whatever is wrong with it becomes its recorded outcome."""
        target = call.target() if isinstance(call.target, type) else call.target
        label = label_of(target)
        options = target.choice.options if isinstance(target, Flow) else {}
        packed, about, problem = pack(None), label.encode(errors="replace"), None
        try:
            about = pack([label, options, call.model, call.instructions, call.conversation])
            found = self.targets.find(target, call.model, chosen=call.by_model or self.relaying)
            packed = pack(self._input(call, found), "the input")
            if call.placement and isinstance(found, ToolSpec):
                found = _placed(found, call.placement)
        except CodecError as error:
            problem = failure("arguments", str(error))
        except FlowOutcome as error:
            problem = failure_of(error)
        fingerprint = digest(about + packed)
        name = self._attempt.name(call.place, fingerprint, call.key)
        make = partial(
            self._attempt.intent,
            name,
            target=label,
            input=packed,
            place=call.place,
            digest=fingerprint,
            label=call.label,
            part=call.part,
            by_model=call.by_model or self._governed or acting_for_model.get(),
            background=call.background,
        )
        if problem:
            intent = make("tool")
            return Prepared(intent, partial(self._attempt.record, intent, problem))
        if isinstance(found, ToolSpec):
            return self._prepare_tool(found, name, make)
        return self._prepare_flow(call, found, name, make)

    def _input(self, call: CallRequest, target: Target) -> Any:
        given = content(call.input)
        if not isinstance(target, ToolSpec):
            return self._ctx.task if call.input is None else given
        if not isinstance(given, dict | None):
            problem = f"{target.name} takes a dict of arguments, not a {type(given).__name__}"
            raise CallFailed(problem, reason="arguments")
        return given or {}

    def _prepare_tool(self, tool: ToolSpec, name: str, make: Callable[..., Intent]) -> Prepared:
        repeatable = tool.read_only or tool.idempotent
        intent = make("tool", read_only=tool.read_only, repeatable=repeatable, timeout=tool.timeout)
        ctx = self._ctx
        hosted = HostedTool(
            self._attempt, tool, ctx.resolution.servers, ctx.job.workspace, ctx.job.overlay
        )
        callee = InlineTool(ctx, tool, name) if tool.in_flow else hosted
        return Prepared(intent, partial(self._path.call_tool, name, intent, tool, callee))

    def _prepare_flow(
        self,
        call: CallRequest,
        target: str | Flow | SubagentSpec,
        name: str,
        make: Callable[..., Intent],
    ) -> Prepared:
        parent = self._ctx.job
        subagent = target if isinstance(target, SubagentSpec) else None
        job = self._job_changes(call, name, subagent)
        kind: Kind = "flow"
        if isinstance(target, SubagentSpec):
            kind, job["delegate"] = "subagent", target.id
        elif target == "self":
            kind, job["flow"] = "agent", FlowChoice(id=REACT)
            job["instructions"] = "\n\n".join(
                filter(None, (parent.instructions, call.instructions))
            )
        elif isinstance(target, str):
            kind, job["delegate"] = "agent", target
        else:
            job["flow"] = target.choice
            job["code"] = None if type(target) is Flow else locate(type(target), self._code)
        timeout = subagent.timeout if subagent else None
        intent = make(kind, job=parent.model_copy(update=job), repeatable=True, timeout=timeout)
        return Prepared(intent, partial(self._call_flow, name, intent, call, subagent))

    def _job_changes(
        self, call: CallRequest, name: str, subagent: SubagentSpec | None
    ) -> dict[str, Any]:
        """How a child's job differs from its parent's, whatever kind of flow it is."""
        parent = self._ctx.job
        settings = parent.settings
        if call.settings:
            settings = Settings(**(settings.model_dump() | call.settings))
        if settings.seed is not None and "seed" not in (call.settings or ()):
            settings = settings.model_copy(update={"seed": derive_seed(settings.seed, name)})
        job: dict[str, Any] = {
            "code": None,
            "delegate": "",
            "model": call.model or self._ctx.model,
            "pinned_model": bool(call.model),
            "settings": settings,
            "instructions": call.instructions,
            "output": call.output and self._output(call.output),
            "conversation": call.conversation and f"{parent.scope}/{call.conversation}",
            "placement": call.placement or (subagent.placement if subagent else ""),
        }
        if parent.replays:
            job["replays"] = child_id(parent.replays, name)
        if faults := parent.faults:
            job["faults"] = faults.model_copy(update={"seed": derive_seed(faults.seed, name)})
        return job

    def _output(self, cls: Any) -> Output:
        reachable = inspect.isclass(cls) and "<" not in cls.__qualname__
        code = locate(cls, self._code) if reachable else None
        return Output(json_schema=adapter(cls).json_schema(), code=code)

    async def _call_flow(
        self, name: str, intent: Intent, call: CallRequest, subagent: SubagentSpec | None
    ) -> Outcome:
        if call.evidence:
            is_one = isinstance(call.evidence, str | CallResult | Awaitable)
            items = [call.evidence] if is_one else call.evidence
            evidence = [await self._exhibit(item) for item in items]
            task = {"task": unpack(intent.input), "evidence": content(evidence)}
            intent = intent.model_copy(update={"input": pack(task)})
        if subagent is None or not self._ctx.resolution.hooks:
            return await self._attempt.submit(intent)
        tool, arguments = tool_name(subagent), {"goal": unpack(intent.input)}
        if refusal := await self._path.guard(name, intent, tool, arguments, subagent=subagent.id):
            return refusal
        outcome = await self._attempt.submit(intent)
        await self._path.report(name, intent, tool, arguments, outcome, subagent=subagent.id)
        return outcome

    async def _exhibit(self, item: Any) -> Any:
        """The result that a handle or a finished task's id stands for. Anything else is itself."""
        if isinstance(item, str):
            record = await self._attempt.task_supervisor.ask(
                GetRecord(token=self._attempt.token, task=item)
            )
            return unwrap(record.intent, record.outcome) if record and record.outcome else item
        return await item if inspect.isawaitable(item) else item


def _placed(tool: ToolSpec, placement: str) -> ToolSpec:
    if placement != tool.placement and (tool.in_flow or not (tool.code and tool.code.root)):
        problem = f"{tool.name} takes no placement: only a plugin's Python tool with no `ctx` does"
        raise CallFailed(problem, reason="arguments")
    return tool.model_copy(update={"placement": placement})


def unwrap(intent: Intent, outcome: Outcome, output: Any = None) -> CallResult:
    """The result of a call. Raises its error if it has none."""
    if outcome.status != "done":
        raise error_of(outcome, intent.id)
    model = outcome.details.get("model", "")
    about = {"handle": intent.id, "target": intent.target, "model": model}
    result = result_of(outcome, intent.kind in FLOWS, **about)
    if output is None:
        return result
    try:
        return replace(result, value=typed(output, result.value))
    except ValidationError as error:
        problem = f"the answer of {intent.target} has the wrong type: {explain(error)}"
        raise error_of(failure("error", problem), intent.id) from None


def derive_seed(seed: int, name: str) -> int:
    """A seed that differs between calls, and is the same in a rerun."""
    return int(digest(f"{seed} {name}".encode(errors="replace")), 16) % 2**31
