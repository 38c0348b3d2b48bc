"""Having a tool's host execute a call, and trying again after a crash if that is safe."""

from typing import Any

from callboard_actors.core import ActorLost, Node, Ref, System
from callboard_actors.protocol.messages import SubmitCall
from callboard_actors.protocol.tasks import Outcome, Reason, failure, loss
from callboard_actors.protocol.tools import Execute, ToolResult
from callboard_actors.tools.routing import placed_host
from callboard_bus import CallboardError
from callboard_bus.codec import pack, unpack

from ..journal.records import JournalError
from .placement import place
from .task_tree import LiveTask

TOOL_ATTEMPTS = 5
"""A call also loses an attempt when it is another that brings their node down."""

_KILLED = ToolResult(fault="transport", error="its node was killed (an injected fault)")


class ToolDispatcher:
    def __init__(self, system: System) -> None:
        self._system = system
        self._node_names: dict[str, str] = {}

    async def run(self, entry: LiveTask, submit: SubmitCall) -> Outcome:
        assert entry.parent and entry.parent.intent.job
        workspace = entry.parent.intent.job.workspace
        if (mishap := entry.intent.mishap) and (error := await mishap.strike(entry.intent.target)):
            return failure("error", error)
        if submit.placement:
            return await self._run_placed(entry, submit, workspace)
        if submit.host is None:
            return failure("unavailable", submit.unavailable)
        return await self._run_on(submit.host, entry, submit, workspace)

    async def _run_placed(self, entry: LiveTask, submit: SubmitCall, workspace: str) -> Outcome:
        """Run the call on a machine that fits, and on another if that one leaves before it has."""
        pool, target = self._system.pool, entry.intent.target
        assert submit.code
        while True:
            node: Node | None = None
            try:
                node = await place(pool, entry, submit.placement)
                with pool.occupying(node):
                    host = await placed_host(
                        self._system, node, submit.plugin, submit.code, workspace
                    )
                    outcome = await self._run_on(host, entry, submit, node.cwd or workspace)
            except CallboardError as error:
                if isinstance(error, JournalError):
                    raise
                outcome = failure("unavailable", f"{target} is not available: {error}")
            unfinished = outcome.reason in ("unavailable", "interrupted")
            if not (unfinished and node and pool.has_left(node)):
                return outcome

    async def _run_on(
        self, host: Ref[Any], entry: LiveTask, submit: SubmitCall, workspace: str
    ) -> Outcome:
        assert entry.parent and entry.parent.intent.job
        intent = entry.intent
        execute = Execute(
            tool=submit.tool,
            arguments=unpack(intent.input),
            code=submit.code,
            key=intent.id,
            workspace=workspace,
            overlay=entry.parent.intent.job.overlay,
        )
        node = self._node_names.get(host.id) or await self._node_of(host)
        for attempt in range(TOOL_ATTEMPTS):
            entry.mark("attempt", node)
            await entry.wait_until_durable()
            try:
                result: ToolResult = await host.ask(execute, until_stopped=True)
            except ActorLost as lost:
                if not lost.possibly_handled:
                    return failure("unavailable", f"{intent.target} is not available: {lost}")
                why = str(lost)
            except CallboardError as error:
                return failure("error", str(error), uncertain=not intent.repeatable)
            else:
                if intent.mishap and intent.mishap.kill and not attempt:
                    await self._system.processes.kill(node)
                    result = _KILLED
                if result.fault != "transport":
                    return _outcome_of(result, intent.repeatable)
                why = result.error
            if not intent.repeatable:
                return loss(intent.target, why)
        return failure("interrupted", f"{intent.target} failed {TOOL_ATTEMPTS} times: {why}")

    async def _node_of(self, host: Ref[Any]) -> str:
        self._node_names[host.id] = name = await self._system.node_of(host)
        return name


def _outcome_of(result: ToolResult, repeatable: bool) -> Outcome:
    details: dict[str, Any] = {"metadata": result.metadata} if result.metadata else {}
    if not (result.error or result.fault):
        return Outcome(value=pack(result.value), text=result.text, details=details)
    if result.fault == "timeout":
        return failure("timeout", result.error, uncertain=not repeatable)
    reason: Reason = "arguments" if result.fault == "arguments" else "error"
    details |= {"fault": result.fault} if result.fault == "protocol" else {}
    return failure(reason, result.error, traceback=result.traceback, details=details)
