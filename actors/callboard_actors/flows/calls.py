"""Turns a flow's request for a call into an intent, and the call's outcome into a result."""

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
from .errors import CallFailed, FlowOutcome
from .flow import Flow, choice_of, locate
from .recorder import child_id, digest
from .results import CallResult, content, error_of, failure_of, result_of
from .targets import Target, Targets, label_of, tool_name
from .tool_calls import HostedTool, InlineTool, acting_for_model

if TYPE_CHECKING:
    from .running import RunningFlow

REACT = "react"


@dataclass
class CallRequest:
    """The arguments of `ctx.call`, and the place in the code where it was called."""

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
    """True if a model chose the target."""
    background: bool = False
    part: str = ""


@dataclass
class PreparedCall:
    """A call that has an id and has not started. Nothing is recorded until `run` is called."""

    intent: Intent
    run: Callable[[], Awaitable[Outcome]]


class Caller:
    """Prepares the calls of one running flow."""

    def __init__(self, running: RunningFlow, code: Code, relays: bool) -> None:
        self._running, self._code = running, code
        self._recorder, self._pipeline = running.recorder, running.pipeline
        self.targets = Targets(running.resolution, running.model)
        self._needs_approval = relays and running.request.intent.by_model
        self.relaying = self._needs_approval and running.request.intent.kind == "flow"
        """True if a model chose this flow's targets. An author chooses those of a subagent."""

    def check(self, target: Target, model: str = "") -> None:
        """Raise the error that calling `target` would give, if it is invalid or forbidden."""
        self.targets.check(target, model, by_model=self.relaying or acting_for_model.get())

    def prepare(self, call: CallRequest) -> PreparedCall:
        """Give the call its id. If the call is invalid, the error becomes its recorded outcome."""
        target = call.target() if isinstance(call.target, type) else call.target
        label = label_of(target)
        options = choice_of(target).options if isinstance(target, Flow) else {}
        packed, about, problem = pack(None), label.encode(errors="replace"), None
        try:
            about = pack([label, options, call.model, call.instructions, call.conversation])
            found = self.targets.find(target, call.model, by_model=call.by_model or self.relaying)
            packed = pack(self._input(call, found), "the input")
            if call.placement and isinstance(found, ToolSpec):
                found = _with_placement(found, call.placement)
        except CodecError as error:
            problem = failure("arguments", str(error))
        except FlowOutcome as error:
            problem = failure_of(error)
        fingerprint = digest(about + packed)
        name = self._recorder.name(call.place, fingerprint, call.key)
        make_intent = partial(
            self._recorder.intent,
            name,
            target=label,
            input=packed,
            place=call.place,
            digest=fingerprint,
            label=call.label,
            part=call.part,
            by_model=call.by_model or self._needs_approval or acting_for_model.get(),
            background=call.background,
        )
        if problem:
            intent = make_intent("tool")
            return PreparedCall(intent, partial(self._recorder.record, intent, problem))
        if isinstance(found, ToolSpec):
            return self._prepare_tool(found, name, make_intent)
        return self._prepare_flow(call, found, name, make_intent)

    def _input(self, call: CallRequest, target: Target) -> Any:
        given = content(call.input)
        if not isinstance(target, ToolSpec):
            return self._running.task if call.input is None else given
        if not isinstance(given, dict | None):
            problem = f"{target.name} takes a dict of arguments, not a {type(given).__name__}"
            raise CallFailed(problem, reason="arguments")
        return given or {}

    def _prepare_tool(
        self, tool: ToolSpec, name: str, make_intent: Callable[..., Intent]
    ) -> PreparedCall:
        repeatable = tool.read_only or tool.idempotent
        intent = make_intent(
            "tool", read_only=tool.read_only, repeatable=repeatable, timeout=tool.timeout
        )
        running = self._running
        hosted = HostedTool(
            self._recorder,
            tool,
            running.resolution.servers,
            running.job.workspace,
            running.job.overlay,
        )
        callee = InlineTool(running, tool, name) if tool.in_flow else hosted
        return PreparedCall(intent, partial(self._pipeline.call_tool, name, intent, tool, callee))

    def _prepare_flow(
        self,
        call: CallRequest,
        target: str | Flow | SubagentSpec,
        name: str,
        make_intent: Callable[..., Intent],
    ) -> PreparedCall:
        parent = self._running.job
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
            job["flow"] = choice_of(target)
            job["code"] = None if type(target) is Flow else locate(type(target), self._code)
        timeout = subagent.timeout if subagent else None
        intent = make_intent(
            kind, job=parent.model_copy(update=job), repeatable=True, timeout=timeout
        )
        return PreparedCall(intent, partial(self._call_flow, name, intent, call, subagent))

    def _job_changes(
        self, call: CallRequest, name: str, subagent: SubagentSpec | None
    ) -> dict[str, Any]:
        """Return the fields in which the job of any kind of child differs from its parent's."""
        parent = self._running.job
        settings = parent.settings
        if call.settings:
            settings = Settings(**(settings.model_dump() | call.settings))
        if settings.seed is not None and "seed" not in (call.settings or ()):
            settings = settings.model_copy(update={"seed": derive_seed(settings.seed, name)})
        job: dict[str, Any] = {
            "code": None,
            "delegate": "",
            "model": call.model or self._running.model,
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
            evidence = [await self._resolve_evidence(item) for item in items]
            task = {"task": unpack(intent.input), "evidence": content(evidence)}
            intent = intent.model_copy(update={"input": pack(task)})
        if subagent is None or not self._running.resolution.hooks:
            return await self._recorder.submit(intent)
        tool, arguments = tool_name(subagent), {"goal": unpack(intent.input)}
        if refusal := await self._pipeline.run_call_hooks(
            name, intent, tool, arguments, subagent=subagent.id
        ):
            return refusal
        outcome = await self._recorder.submit(intent)
        await self._pipeline.run_result_hooks(
            name, intent, tool, arguments, outcome, subagent=subagent.id
        )
        return outcome

    async def _resolve_evidence(self, item: Any) -> Any:
        """Return the result for a handle or a finished task's id, and any other item unchanged."""
        if isinstance(item, str):
            record = await self._recorder.task_supervisor.ask(
                GetRecord(token=self._recorder.token, task=item)
            )
            return unwrap(record.intent, record.outcome) if record and record.outcome else item
        return await item if inspect.isawaitable(item) else item


def _with_placement(tool: ToolSpec, placement: str) -> ToolSpec:
    if placement != tool.placement and (tool.in_flow or not (tool.code and tool.code.root)):
        problem = f"{tool.name} takes no placement: only a plugin's Python tool with no `ctx` does"
        raise CallFailed(problem, reason="arguments")
    return tool.model_copy(update={"placement": placement})


def unwrap(intent: Intent, outcome: Outcome, output: Any = None) -> CallResult:
    """Return the result of a call, or raise its error if it did not succeed."""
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
    """Return a seed that differs between calls and is the same in every run."""
    return int(digest(f"{seed} {name}".encode(errors="replace")), 16) % 2**31
