"""The actor that owns one connection to an MCP server.

The actor lives exactly as long as its connection. When that ends the actor crashes, so its calls
in flight are lost and never sent again, and the supervisor decides whether it starts once more.
"""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio
from mcp_types import InputRequiredResult

from ..config import file_store  # noqa: F401  It registers `File` with the codec.
from ..core import SystemActor, handler
from ..protocol.specs import ServerSpec
from ..protocol.tools import Check, Execute, ToolResult
from . import results
from .connection import open_session
from .errors import ServerFailed, explain, redact
from .routing import ListTools, ToolList, forget, remember
from .tool_list import ToolCatalog, read_catalog, subscribe

LIST_LASTS = 60.0
"""Seconds after which a new task gets a new list, since not every server announces changes."""
_CONTINUE_AFTER = 0.05
_SUBSCRIBING = 1.0


class McpClient(SystemActor):
    """Serves the tools of one MCP server, under the server's own names for them."""

    kind = "tool_server"
    concurrency = math.inf

    def __init__(self, spec: ServerSpec, workspace: str) -> None:
        self._spec, self._workspace = spec, workspace
        self._catalog: ToolCatalog
        self._changes = self._changes_listed = 0
        self._listed_at = 0.0
        self._listing = trio.Lock()
        self._gone = trio.Event()
        self._gone_because = ""

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with (
            open_session(self._spec, self._workspace, self._on_tools_changed) as self._session,
            trio.open_nursery() as nursery,
        ):
            subscribed = trio.Event()
            nursery.start_soon(subscribe, self._session, self._on_tools_changed, subscribed)
            with trio.move_on_after(_SUBSCRIBING):  # A later answer costs only a second listing.
                await subscribed.wait()
            self._changes_listed = self._changes
            await self._list()
            nursery.start_soon(self._crash_when_gone)
            yield
            nursery.cancel_scope.cancel()

    @handler
    async def list_tools(self, message: ListTools) -> ToolList:
        if trio.current_time() - self._listed_at >= LIST_LASTS:
            self._changes += 1
            self._listed_at = trio.current_time()
        return (await self._current_catalog()).listing

    @handler
    async def check(self, message: Check) -> dict[str, Any]:
        (await self._current_catalog()).check(message.tool, message.arguments)
        return message.arguments

    @handler
    async def execute(self, message: Execute) -> ToolResult:
        """Every failure is a result with a `fault`, but for the loss of the server itself."""
        try:
            result = await self._call(message.tool, message.arguments)
        except Exception as error:
            result = results.from_error(error, self._spec)
        if not result.fault:
            return result
        if result.fault == "transport":
            await self._confirm_alive()
        return result.model_copy(update={"error": redact(result.error, self._spec)})

    async def _call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        (await self._current_catalog()).check(tool, arguments)
        state, deadline = None, trio.current_time() + self._spec.tool_timeout
        while True:
            reply = await self._session.call(tool, arguments, state, deadline)
            if not isinstance(reply, InputRequiredResult) or reply.input_requests:
                return results.from_reply(reply)
            # The server wants no input, only to be called again with the state that it gave.
            state = reply.request_state
            await trio.sleep(_CONTINUE_AFTER)

    async def _confirm_alive(self) -> None:
        """Tell one broken HTTP request from a server that is gone. The new era has no `ping`."""
        try:
            await self._list()
        except ServerFailed as error:
            self._gone_because = str(error)
            self._gone.set()
            # Were the asker answered now, its next call could be lost in this same crash.
            await trio.sleep_forever()

    async def _crash_when_gone(self) -> None:
        await self._gone.wait()
        raise ServerFailed(self._gone_because)

    def _on_tools_changed(self) -> None:
        self._changes += 1
        forget(self._spec, self._workspace)

    async def _current_catalog(self) -> ToolCatalog:
        """The tools, listed again if they have changed. If that fails, the last list serves."""
        if self._changes_listed != self._changes:
            async with self._listing:
                if (changes := self._changes) != self._changes_listed:
                    with suppress(ServerFailed):
                        await self._list()
                    self._changes_listed = changes
        return self._catalog

    async def _list(self) -> None:
        changes, self._listed_at = self._changes, trio.current_time()
        try:
            with trio.fail_after(self._spec.startup_timeout):
                self._catalog = await read_catalog(self._session, self._spec)
        except trio.TooSlowError:
            raise ServerFailed("it did not list its tools within its `startup_timeout`") from None
        except Exception as error:
            raise ServerFailed(f"cannot list its tools: {explain(error)}") from None
        if self._spec.transport == "stdio" and changes == self._changes:
            remember(self._spec, self._workspace, self._catalog.listing)
