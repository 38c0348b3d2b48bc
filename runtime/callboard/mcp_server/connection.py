"""Wraps the MCP SDK's stdio transport to tell a cancellation from a disconnect.

The SDK cancels a handler both when the client cancels its request and when the client disconnects.
Only the first may cancel the durable task, so this module records each cancellation before the SDK
receives it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import trio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.dispatcher import coerce_request_id
from mcp.shared.jsonrpc_dispatcher import cancelled_request_id_from_params
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCNotification, JSONRPCRequest, RequestId


class ClientConnection:
    """The connection to the client, which tracks the tool calls that the client has cancelled."""

    def __init__(self) -> None:
        self._cancelled: dict[RequestId | None, trio.Event] = {}

    @contextmanager
    def watch_cancellation(self, request: RequestId | None) -> Iterator[trio.Event]:
        """Yield an event that is set if the client cancels `request`.

        The event is set before the SDK cancels the request's handler.
        """
        try:
            yield self._cancelled.setdefault(_normalize_id(request), trio.Event())
        finally:
            self._cancelled.pop(_normalize_id(request), None)

    async def run(self, server: Server[Any]) -> None:
        """Serve until standard input ends. Any other output is redirected to standard error."""
        send, receive = anyio.create_memory_object_stream[SessionMessage | Exception]()
        lines = _CancellableReader(open(0, encoding="utf-8", errors="replace", closefd=False))  # noqa: SIM115
        async with stdio_server(lines) as (incoming, outgoing), trio.open_nursery() as nursery:
            nursery.start_soon(
                server.run, receive, outgoing, server.create_initialization_options()
            )
            with send:
                async for item in incoming:
                    self._track_cancellation(item)
                    await send.send(item)

    def _track_cancellation(self, item: SessionMessage | Exception) -> None:
        match item:
            case SessionMessage(JSONRPCRequest(method="tools/call", id=request)):
                # A cancellation can arrive before the handler starts.
                self._cancelled[_normalize_id(request)] = trio.Event()
            case SessionMessage(JSONRPCNotification(method="notifications/cancelled") as notice):
                if (
                    id := _normalize_id(cancelled_request_id_from_params(notice.params))
                ) in self._cancelled:
                    self._cancelled[id].set()


def _normalize_id(request: RequestId | None) -> RequestId | None:
    """Normalize a request id as the SDK does, which treats "7" and 7 as the same id."""
    return None if request is None else coerce_request_id(request)


class _CancellableReader(anyio.AsyncFile[str]):
    """A line reader that can be cancelled.

    With the SDK's own reader, a signal would have no effect until the client sent its next line.
    """

    async def readline(self) -> str:
        return await trio.to_thread.run_sync(self.wrapped.readline, abandon_on_cancel=True)
