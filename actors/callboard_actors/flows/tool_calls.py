"""The two kinds of `Callee`: a tool that an actor hosts, and a tool that runs inside the flow."""

from __future__ import annotations

import inspect
import math
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import trio

from callboard_bus import CallboardError
from callboard_bus.codec import pack, unpack

from ..core import ActorLost, Ref
from ..core.nodes.pool import CALLER
from ..execution.loader import load
from ..protocol.messages import StaleAttempt, SubmitCall
from ..protocol.specs import ServerSpec, ToolSpec
from ..protocol.tasks import Intent, Outcome, failure
from ..protocol.tools import Check, InvalidArguments, Preview, ToolResult
from ..tools.routing import host_for
from ..tools.tool import ToolDeclaration, declared_tool
from .recorder import Recorder, branch
from .results import content, failure_of

if TYPE_CHECKING:
    from .running import RunningFlow

acting_for_model: ContextVar[bool] = ContextVar("acting_for_model", default=False)
"""True inside an inline tool that a model called. That tool's own calls then need approval."""


@dataclass
class HostedTool:
    """A tool that a host actor runs: a Python function or a tool of an MCP server."""

    recorder: Recorder
    tool: ToolSpec
    servers: tuple[ServerSpec, ...]
    workspace: str
    overlay: str = ""

    async def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        tool = self.tool
        message = Check(tool=tool.remote_name or tool.name, arguments=arguments, code=tool.code)
        for _ in range(2):
            with suppress(ActorLost):  # A check has no side effects, so it is safe to retry.
                return await (await self._host()).ask(message)
        return await (await self._host()).ask(message)

    async def preview(self, arguments: dict[str, Any]) -> ToolResult:
        tool = self.tool
        ask = Preview(tool=tool.name, arguments=arguments, code=tool.code, workspace=self.workspace)
        ask.overlay = self.overlay
        try:
            return await (await self._host()).ask(ask)
        except CallboardError as error:
            return ToolResult(error=str(error), fault="transport")

    async def deliver(self, intent: Intent) -> Outcome:
        return await self.recorder.submit(intent, self._route)

    async def _route(self, submit: SubmitCall) -> None:
        tool = self.tool
        submit.tool, submit.code = tool.remote_name or tool.name, tool.code
        if tool.code and tool.code.root and tool.placement not in ("", CALLER):
            submit.plugin, submit.placement = tool.plugin, tool.placement
            return
        try:
            submit.host = await self._host()
        except CallboardError as error:
            submit.unavailable = f"{tool.name} is not available: {error}"

    async def _host(self) -> Ref[Any]:
        return await host_for(self.recorder.system, self.tool, self.servers, self.workspace)


@dataclass
class InlineTool:
    """A tool that takes `ctx`. It acts only through `ctx`, so it is replayed with its flow."""

    running: RunningFlow
    tool: ToolSpec
    name: str

    @cached_property
    def _declaration(self) -> ToolDeclaration:
        assert self.tool.code is not None
        function = load(self.tool.code)
        return declared_tool(function) or ToolDeclaration(function, self.tool.name)

    async def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._declaration.normalize(arguments)

    async def preview(self, arguments: dict[str, Any]) -> ToolResult:
        return ToolResult(error="a tool that takes `ctx` has none", fault="tool")

    async def deliver(self, intent: Intent) -> Outcome:
        token, began = acting_for_model.set(intent.by_model), trio.current_time()
        try:
            with branch(self.name), trio.move_on_after(intent.timeout or math.inf) as scope:
                outcome = await self._inject_fault(intent) or await self._run(unpack(intent.input))
        finally:
            acting_for_model.reset(token)
        if scope.cancelled_caught:
            error = f"{intent.target} did not finish within {intent.timeout:g} s"
            outcome = failure("timeout", error, uncertain=not intent.repeatable)
        return await self.running.recorder.record(intent, outcome, trio.current_time() - began)

    async def _inject_fault(self, intent: Intent) -> Outcome | None:
        """Apply the intent's injected fault, and return the failure if it is an error.

        An inline tool has no node of its own to kill. A replay skips the delay.
        """
        if (fault := intent.mishap) is None:
            return None
        if self.running.recorder.is_recorded(self.name):
            fault = fault.model_copy(update={"delay": 0})
        return failure("error", error) if (error := await fault.inject(intent.target)) else None

    async def _run(self, arguments: dict[str, Any]) -> Outcome:
        try:
            value = self._declaration.function(
                self.running.context, **self._declaration.check(arguments)
            )
            value = await value if inspect.isawaitable(value) else value
            return Outcome(value=pack(content(value), "the result"))
        except InvalidArguments as error:
            return failure("arguments", str(error))
        except StaleAttempt:
            raise
        except (Exception, SystemExit) as error:
            return failure_of(error)
