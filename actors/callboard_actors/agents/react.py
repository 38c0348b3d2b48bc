"""The agent loop: ask the model, run the calls that it requests, and repeat until it answers."""

import json
from functools import partial
from typing import Any

import trio

from ..execution.serialization import text_of
from ..flows.calls import CallRequest
from ..flows.context import Context, running_flow
from ..flows.errors import CallFailed, CallRefused, FlowLimitExceeded
from ..flows.flow import Flow
from ..flows.running import RunningFlow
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
from .typed_output import check_answer, strip_code_fence

MAX_CORRECTIONS = 3
"""How often an answer of the wrong type is sent back, and how often `stop` hooks may refuse."""

_GOAL = {
    "type": "object",
    "properties": {"goal": {"type": "string", "description": "The task, with all that it needs."}},
    "required": ["goal"],
}
_CORRECTION = "That answer is not valid: {}. Answer again with only JSON of this schema: {}"
_TASK_CONTROLS = ("query_tasks", "wait_tasks", "get_task_result", "cancel_tasks")


class React(Flow):
    """Read the conversation, call tools, and decide each next step until there is an answer."""

    async def forward(self, task: Any, ctx: Context) -> Any:
        return await _AgentLoop(running_flow(ctx)).run(task)


class _AgentLoop:
    """The state of the agent loop while it answers one message."""

    def __init__(self, running: RunningFlow) -> None:
        self._running, self._fire = running, running.pipeline.fire
        self._messages: list[ChatMessage] = []
        self._compactor, self._loops = Compactor(running, self._messages), LoopDetector()
        self._targets: dict[str, ToolSpec | SubagentSpec] = {}
        self._corrections = self._stop_refusals = self._added_messages = 0
        resolution, job = running.resolution, running.job
        definitions = []
        for tool in resolution.tools:
            self._targets[name := tool.alias or tool.name] = tool
            if tool.permission != "deny" and not tool.hidden and _is_usable(tool, resolution):
                definitions.append(ToolDefinition(name, tool.description, tool.parameters))
        for subagent in resolution.subagents:
            if not subagent.internal:
                self._targets[name := tool_name(subagent)] = subagent
                definitions.append(ToolDefinition(name, subagent.description, _GOAL))
        self._output = job.output or _declared_output(resolution.outputs)
        system = "\n\n".join(filter(None, (resolution.system_prompt(), job.instructions)))
        schema = self._output.json_schema if self._output else None
        self._request = ModelRequest(system, self._messages, definitions, job.settings, schema)

    async def run(self, task: Any) -> Any:
        running = self._running
        self._messages += await earlier_messages(running)
        self._messages.append(UserMessage(text=text_of(task)))
        turns = min(running.request.turns, running.resolution.max_turns or running.request.turns)
        for turn in range(turns):
            await self._receive_updates(turn, wait=False)
            reply = await self._ask_model(turn)
            if reply.calls:
                await self._call_tools(turn, reply.calls)
            elif not await self._receive_updates(turn, wait=True) and (
                result := await self._finish(turn, reply)
            ):
                return result
        raise FlowLimitExceeded(
            f"{running.resolution.agent} reached its limit of {turns} turns without an answer",
            details={"limit": "turns"},
        )

    async def _ask_model(self, turn: int) -> AssistantMessage:
        name = f"turn {turn}"
        if self._running.pipeline.wants("before_model"):
            messages = [as_dict(message) for message in self._messages]
            about = {"turn": turn, "model": self._running.model, "messages": messages}
            if (verdict := await self._fire(name, "before_model", payload=about)).refused:
                raise CallRefused(verdict.reason)
        self._messages += (UserMessage(text=text) for text in self._running.pipeline.take_context())
        reply = await self._compactor.take_turn(turn, self._request)
        self._messages.append(reply)
        if self._running.pipeline.wants("after_model"):
            payload = {"turn": turn, "calls": [call.model_dump() for call in reply.calls]}
            await self._fire(name, "after_model", answer=reply.text, payload=payload)
        return reply

    async def _call_tools(self, turn: int, calls: tuple[ToolCall, ...]) -> None:
        """Run the calls concurrently, and add a result for each in order, even if some fail."""
        results: list[Any] = [None] * len(calls)

        async def make(index: int) -> None:
            results[index] = await self._call_tool(f"turn {turn} call {index}", calls[index])

        async with trio.open_nursery() as nursery:
            for index in range(len(calls)):
                nursery.start_soon(make, index)
        self._messages += results
        if self._running.pipeline.wants("tool_batch"):
            batch = [
                {"tool": call.name, "result": result.text, "is_error": result.is_error}
                for call, result in zip(calls, results, strict=True)
            ]
            await self._fire(f"turn {turn}", "tool_batch", payload={"calls": batch})
        match self._loops.add(calls, results):
            case "warn":
                await self._add_user_message(turn, WARNING)
            case "stop":
                agent = self._running.resolution.agent
                raise FlowLimitExceeded(
                    f"{agent} was stopped in a loop: it repeated the same "
                    f"calls {STOP_AT} times with the same results, the last being {calls[-1].name}",
                    details={"limit": "loop"},
                )

    async def _call_tool(self, name: str, call: ToolCall) -> ChatMessage | None:
        recorder, part = self._running.recorder, f"tool:{call.id}"
        target, arguments = self._targets.get(call.name), call.arguments
        if target is None:
            offered = ", ".join(tool.name for tool in self._request.tools) or "none"
            problem = failure("unknown_target", f"There is no tool {call.name}. Tools: {offered}.")
        elif call.problem:
            problem = failure("arguments", call.problem)
        elif isinstance(target, SubagentSpec) and not arguments.get("goal"):
            problem = failure("arguments", f"{call.name} needs a `goal`.")
        else:
            given = arguments["goal"] if isinstance(target, SubagentSpec) else arguments
            request = CallRequest(target, given, name, key=name, by_model=True, part=part)
            prepared = self._running.caller.prepare(request)
            return message_of(prepared.intent, await prepared.run())
        intent = recorder.intent(name, "tool", call.name, place=name, part=part)
        return message_of(intent, await recorder.record(intent, problem))

    async def _receive_updates(self, turn: int, *, wait: bool) -> bool:
        """Add background results and mail to the conversation. Return whether there were any."""
        if not (self._running.request.mail or self._running.uses_background):
            return False
        updates = await self._running.background.take_updates(f"turn {turn}", wait=wait)
        return await self._add_user_message(turn, updates)

    async def _add_user_message(self, turn: int, text: str) -> bool:
        """Record `text` and add it to the conversation. Return False if it is empty."""

        async def given() -> str:
            return text

        if text:
            name = f"turn {turn} message {self._added_messages}"
            self._added_messages += 1
            await self._running.recorder.observe(name, "message", given, part="user")
            self._messages.append(UserMessage(text=text))
        return bool(text)

    async def _finish(self, turn: int, reply: AssistantMessage) -> dict[str, Any] | None:
        """Return the flow's result, or None after telling the model why its answer fails."""
        result: dict[str, Any] = {"answer": reply.text}
        if reply.truncated:
            result["truncated"] = True
        if output := self._output:
            text = strip_code_fence(reply.text)
            read = partial(check_answer, self._running, output, text)
            if problem := await self._running.recorder.observe(
                f"turn {turn} output", "output", read
            ):
                self._corrections += 1
                if self._corrections > MAX_CORRECTIONS:
                    raise CallFailed(f"the model's answer does not have the right type: {problem}")
                await self._add_user_message(
                    turn, _CORRECTION.format(problem, json.dumps(output.json_schema))
                )
                return None
            data = json.loads(text)
            result |= {"output": data} if self._running.job.output else data
        if self._stop_refusals < MAX_CORRECTIONS:
            payload = {
                "refusals": self._stop_refusals,
                "delegated": bool(self._running.request.intent.parent),
            }
            verdict = await self._fire(f"turn {turn}", "stop", answer=reply.text, payload=payload)
            if verdict.refused:
                self._stop_refusals += 1
                await self._add_user_message(turn, verdict.reason)
                return None
        return result


def _is_usable(tool: ToolSpec, resolution: Resolution) -> bool:
    """Return False for a task control if no tool can start a task, which requires `ctx`."""
    if tool.plugin == "core" and tool.name in _TASK_CONTROLS:
        return any(other.in_flow and other.plugin != "core" for other in resolution.tools)
    return True


def _declared_output(names: tuple[str, ...]) -> Output | None:
    if not names:
        return None
    properties: dict[str, Any] = {"answer": {"type": "string"}} | {name: {} for name in names}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return Output(json_schema=schema)
