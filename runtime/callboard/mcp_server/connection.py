"""The SDK's stdio transport, with what a durable task needs to know of the client.

The SDK cancels a handler both when the client cancels its request and when the client leaves.
Only the first may cancel the task, so cancellations are noted here on their way in.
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


class Connection:
    def __init__(self) -> None:
        self._cancelled: dict[RequestId | None, trio.Event] = {}

    @contextmanager
    def watching(self, request: RequestId | None) -> Iterator[trio.Event]:
        """An event that is set, before its handler is cancelled, if the client cancels it."""
        try:
            yield self._cancelled.setdefault(_key(request), trio.Event())
        finally:
            self._cancelled.pop(_key(request), None)

    async def run(self, server: Server[Any]) -> None:
        """Serve until standard input ends. Whatever else is printed goes to standard error."""
        send, receive = anyio.create_memory_object_stream[SessionMessage | Exception]()
        lines = _Lines(open(0, encoding="utf-8", errors="replace", closefd=False))  # noqa: SIM115
        async with stdio_server(lines) as (incoming, outgoing), trio.open_nursery() as nursery:
            nursery.start_soon(
                server.run, receive, outgoing, server.create_initialization_options()
            )
            with send:
                async for item in incoming:
                    self._notice(item)
                    await send.send(item)

    def _notice(self, item: SessionMessage | Exception) -> None:
        match item:
            case SessionMessage(JSONRPCRequest(method="tools/call", id=request)):
                self._cancelled[_key(request)] = trio.Event()  # A cancel may outrun its handler.
            case SessionMessage(JSONRPCNotification(method="notifications/cancelled") as notice):
                if (id := _key(cancelled_request_id_from_params(notice.params))) in self._cancelled:
                    self._cancelled[id].set()


def _key(request: RequestId | None) -> RequestId | None:
    """To the SDK, a cancellation of "7" is one of 7."""
    return None if request is None else coerce_request_id(request)


class _Lines(anyio.AsyncFile[str]):
    """A signal need not wait for the client's next line, as it does with the SDK's own reader."""

    async def readline(self) -> str:
        return await trio.to_thread.run_sync(self.wrapped.readline, abandon_on_cancel=True)
