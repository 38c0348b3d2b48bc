"""The agent loop: ask the model, make the calls that it wants, and go on until it answers."""

import json
from functools import partial
from typing import Any

import trio

from ..execution.serialization import text_of
from ..flows.calls import CallRequest
from ..flows.context import Context
from ..flows.flow import Flow
from ..flows.results import CallFailed, CallRefused, FlowLimitExceeded
from ..flows.targets import tool_name
from ..flows.transcript import as_dict, earlier_messages, message_of
from ..protocol.chat import (
    AssistantMessage,
    ChatMessage,
    ModelRequest,
    ToolCall,
    ToolDefinition,
    UserMessage,
)
from ..protocol.specs import Resolution, SubagentSpec, ToolSpec
from ..protocol.tasks import Output, failure
from .compaction import Compactor
from .loop_detection import STOP_AT, WARNING, LoopDetector
from .typed_output import check, unfenced

MAX_CORRECTIONS = 3
"""How often an answer of the wrong type is sent back, and how often a `stop` hook may insist."""

_GOAL = {
    "type": "object",
    "properties": {"goal": {"type": "string", "description": "The task, with all that it needs."}},
    "required": ["goal"],
}
_TASK_CONTROLS = ("query_tasks", "wait_tasks", "get_task_result", "cancel_tasks")


class React(Flow):
    """Read the conversation, call tools, and decide each next step until there is an answer."""

    async def forward(self, task: Any, ctx: Context) -> Any:
        return await _Loop(ctx).run(task)


class _Loop:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._fire = ctx, ctx.path.fire
        self._messages: list[ChatMessage] = []
        self._compactor, self._loops = Compactor(ctx, self._messages), LoopDetector()
        self._targets: dict[str, ToolSpec | SubagentSpec] = {}
        self._corrections = self._insisted = self._said = 0
        resolution, job = ctx.resolution, ctx.job
        offers = []
        for tool in resolution.tools:
            self._targets[name := tool.alias or tool.name] = tool
            if tool.permission != "deny" and not tool.hidden and _is_of_use(tool, resolution):
                offers.append(ToolDefinition(name, tool.description, tool.parameters))
        for subagent in resolution.subagents:
            if not subagent.internal:
                self._targets[name := tool_name(subagent)] = subagent
                offers.append(ToolDefinition(name, subagent.description, _GOAL))
        self._output = job.output or _declared_output(resolution.outputs)
        system = "\n\n".join(filter(None, (resolution.system_prompt(), job.instructions)))
        schema = self._output.json_schema if self._output else None
        self._request = ModelRequest(system, self._messages, offers, job.settings, schema)

    async def run(self, task: Any) -> Any:
        ctx = self._ctx
        self._messages += await earlier_messages(ctx)
        self._messages.append(UserMessage(text=text_of(task)))
        turns = min(ctx.run.turns, ctx.resolution.max_turns or ctx.run.turns)
        for turn in range(turns):
            await self._hear(turn, wait=False)
            reply = await self._ask_model(turn)
            if reply.calls:
                await self._call_tools(turn, reply.calls)
            elif not await self._hear(turn, wait=True) and (
                result := await self._finish(turn, reply)
            ):
                return result
        raise FlowLimitExceeded(
            f"{ctx.resolution.agent} reached its limit of {turns} turns without an answer",
            details={"limit": "turns"},
        )

    async def _ask_model(self, turn: int) -> AssistantMessage:
        name = f"turn {turn}"
        if self._ctx.path.wants("before_model"):
            messages = [as_dict(message) for message in self._messages]
            about = {"turn": turn, "model": self._ctx.model, "messages": messages}
            if (verdict := await self._fire(name, "before_model", payload=about)).refused:
                raise CallRefused(verdict.reason)
        self._messages += (UserMessage(text=text) for text in self._ctx.path.take_context())
        reply = await self._compactor.take_turn(turn, self._request)
        self._messages.append(reply)
        if self._ctx.path.wants("after_model"):
            payload = {"turn": turn, "calls": [call.model_dump() for call in reply.calls]}
            await self._fire(name, "after_model", answer=reply.text, payload=payload)
        return reply

    async def _call_tools(self, turn: int, calls: tuple[ToolCall, ...]) -> None:
        """All at once. Each has a result, in the order of the calls, whatever befalls another."""
        results: list[Any] = [None] * len(calls)

        async def make(index: int) -> None:
            results[index] = await self._call_tool(f"turn {turn} call {index}", calls[index])

        async with trio.open_nursery() as nursery:
            for index in range(len(calls)):
                nursery.start_soon(make, index)
        self._messages += results
        if self._ctx.path.wants("tool_batch"):
            batch = [
                {"tool": call.name, "result": result.text, "is_error": result.is_error}
                for call, result in zip(calls, results, strict=True)
            ]
            await self._fire(f"turn {turn}", "tool_batch", payload={"calls": batch})
        match self._loops.add(calls, results):
            case "warn":
                await self._say(turn, WARNING)
            case "stop":
                raise FlowLimitExceeded(
                    f"{self._ctx.resolution.agent} was stopped in a loop: it repeated the same "
                    f"calls {STOP_AT} times with the same results, the last being {calls[-1].name}",
                    details={"limit": "loop"},
                )

    async def _call_tool(self, name: str, call: ToolCall) -> ChatMessage | None:
        attempt, part = self._ctx.attempt, f"tool:{call.id}"
        target, arguments = self._targets.get(call.name), call.arguments
        if target is None:
            offered = ", ".join(offer.name for offer in self._request.tools) or "none"
            problem = failure("unknown_target", f"There is no tool {call.name}. Tools: {offered}.")
        elif call.problem:
            problem = failure("arguments", call.problem)
        elif isinstance(target, SubagentSpec) and not arguments.get("goal"):
            problem = failure("arguments", f"{call.name} needs a `goal`.")
        else:
            given = arguments["goal"] if isinstance(target, SubagentSpec) else arguments
            chosen = CallRequest(target, given, name, key=name, by_model=True, part=part)
            prepared = self._ctx.caller.prepare(chosen)
            return message_of(prepared.intent, await prepared.run())
        intent = attempt.intent(name, "tool", call.name, place=name, part=part)
        return message_of(intent, await attempt.record(intent, problem))

    async def _hear(self, turn: int, *, wait: bool) -> bool:
        """Add the results of background work, and mail, to the conversation."""
        if not (self._ctx.run.mail or "background" in vars(self._ctx)):
            return False
        return await self._say(turn, await self._ctx.background.news(f"turn {turn}", wait=wait))

    async def _say(self, turn: int, text: str) -> bool:
        async def given() -> str:
            return text

        if text:
            name = f"turn {turn} message {self._said}"
            self._said += 1
            await self._ctx.attempt.observe(name, "message", given, part="user")
            self._messages.append(UserMessage(text=text))
        return bool(text)

    async def _finish(self, turn: int, reply: AssistantMessage) -> dict[str, Any] | None:
        """The result; or None, once the model has been told why its answer will not do."""
        result: dict[str, Any] = {"answer": reply.text}
        if reply.truncated:
            result["truncated"] = True
        if output := self._output:
            text = unfenced(reply.text)
            look = partial(check, self._ctx, output, text)
            if problem := await self._ctx.attempt.observe(f"turn {turn} output", "output", look):
                self._corrections += 1
                if self._corrections > MAX_CORRECTIONS:
                    raise CallFailed(f"the model's answer does not have the right type: {problem}")
                await self._say(turn, _CORRECTION.format(problem, json.dumps(output.json_schema)))
                return None
            data = json.loads(text)
            result |= {"output": data} if self._ctx.job.output else data
        if self._insisted < MAX_CORRECTIONS:
            payload = {"refusals": self._insisted, "delegated": bool(self._ctx.run.intent.parent)}
            verdict = await self._fire(f"turn {turn}", "stop", answer=reply.text, payload=payload)
            if verdict.refused:
                self._insisted += 1
                await self._say(turn, verdict.reason)
                return None
        return result


_CORRECTION = "That answer is not valid: {}. Answer again with only JSON of this schema: {}"


def _is_of_use(tool: ToolSpec, resolution: Resolution) -> bool:
    """Task controls need a tool that can start a task, which only one that takes `ctx` can."""
    if tool.plugin == "core" and tool.name in _TASK_CONTROLS:
        return any(other.in_flow and other.plugin != "core" for other in resolution.tools)
    return True


def _declared_output(names: tuple[str, ...]) -> Output | None:
    if not names:
        return None
    properties: dict[str, Any] = {"answer": {"type": "string"}} | {name: {} for name in names}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return Output(json_schema=schema)
