"""The actor that owns one connection to an MCP server.

The actor lives exactly as long as its connection. When the connection ends, the actor crashes. Its
calls in flight are then lost and never sent again, and the supervisor decides on a restart.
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
from .routing import ListTools, ToolList, cache_tool_list, invalidate_tool_list
from .tool_list import ToolCatalog, read_catalog, subscribe

TOOL_LIST_TTL = 60.0
"""The seconds until a new task lists the tools again, since some servers report no changes."""
_CONTINUE_AFTER = 0.05
_SUBSCRIBE_TIMEOUT = 1.0


class McpClient(SystemActor):
    """The actor that serves the tools of one MCP server, under the server's names for them."""

    kind = "tool_server"
    concurrency = math.inf

    def __init__(self, spec: ServerSpec, workspace: str) -> None:
        self._spec, self._workspace = spec, workspace
        self._catalog: ToolCatalog
        self._changes = self._changes_listed = 0
        self._listed_at = 0.0
        self._listing = trio.Lock()
        self._disconnected = trio.Event()
        self._disconnect_reason = ""

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with (
            open_session(self._spec, self._workspace, self._on_tools_changed) as self._session,
            trio.open_nursery() as nursery,
        ):
            subscribed = trio.Event()
            nursery.start_soon(subscribe, self._session, self._on_tools_changed, subscribed)
            with trio.move_on_after(
                _SUBSCRIBE_TIMEOUT
            ):  # A later answer costs only a second listing.
                await subscribed.wait()
            self._changes_listed = self._changes
            await self._list()
            nursery.start_soon(self._crash_when_disconnected)
            yield
            nursery.cancel_scope.cancel()

    @handler
    async def list_tools(self, message: ListTools) -> ToolList:
        if trio.current_time() - self._listed_at >= TOOL_LIST_TTL:
            self._changes += 1
            self._listed_at = trio.current_time()
        return (await self._current_catalog()).listing

    @handler
    async def check(self, message: Check) -> dict[str, Any]:
        (await self._current_catalog()).check(message.tool, message.arguments)
        return message.arguments

    @handler
    async def execute(self, message: Execute) -> ToolResult:
        """Call a tool. Every failure except the loss of the server is a result with a `fault`."""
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
        """Crash the actor if the server is gone, and return if only one request failed.

        This lists the tools, because protocol revision 2026-07-28 has no `ping`.
        """
        try:
            await self._list()
        except ServerFailed as error:
            self._disconnect_reason = str(error)
            self._disconnected.set()
            # If the caller got a reply now, its next call could be lost in the same crash.
            await trio.sleep_forever()

    async def _crash_when_disconnected(self) -> None:
        await self._disconnected.wait()
        raise ServerFailed(self._disconnect_reason)

    def _on_tools_changed(self) -> None:
        self._changes += 1
        invalidate_tool_list(self._spec, self._workspace)

    async def _current_catalog(self) -> ToolCatalog:
        """Return the tools, listing them again after a change. If that fails, use the last list."""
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
            cache_tool_list(self._spec, self._workspace, self._catalog.listing)
