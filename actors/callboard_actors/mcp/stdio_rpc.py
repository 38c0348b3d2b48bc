"""JSON-RPC over a process's pipes, as a dispatcher for the MCP SDK's session.

The SDK's own dispatcher uses a channel, a span, a cancel scope and several task switches for each
request. Here a request costs two dictionary entries, and the requests of one scheduler pass share
one write. Output of the server that is not JSON-RPC is skipped.

Invariants:

- A caller is in `_waiting` exactly while it is suspended. Its reply, its deadline or its
  cancellation removes it, so it is woken only once.
- An abandoned request that is still in `_outbox` is never written. One that was written is followed
  by `notifications/cancelled`, and its late reply is dropped.
- One timer serves all deadlines. It never fires after the earliest one, but may fire when nothing
  is due.
- When the connection ends, `run` returns, and its owner cancels the callers that still wait.
"""

import itertools
import json
import logging
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import outcome
import trio
from mcp.shared.dispatcher import (
    CallOptions,
    OnNotify,
    OnNotifyIntercept,
    OnRequest,
    as_request_id,
    coerce_request_id,
    run_notify_intercept,
)
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, PARSE_ERROR, ErrorData
from pydantic import ValidationError
from pydantic_core import from_json, to_json
from trio.lowlevel import Abort, Task

logger = logging.getLogger(__name__)

MAX_MESSAGE = 16 * 2**20
"""The most bytes in one message from a server, on any transport."""

_EDGE = 256
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID = rb'"id"\s*:\s*"?(\d{1,18})"?'
_ID_FIRST = re.compile(
    rb'^\s*\{\s*(?:%b\s*,\s*)?%b\s*,\s*"(?:jsonrpc|result|error)"' % (_VERSION, _ID)
)
_ID_LAST = re.compile(rb"%b\s*(?:,\s*%b\s*)?\}\s*$" % (_ID, _VERSION))


class PipeDispatcher:
    """The SDK's `Dispatcher` for stdio. It calls `on_end` when either pipe has closed."""

    def __init__(
        self,
        stdin: trio.abc.SendStream,
        stdout: trio.abc.ReceiveStream,
        on_end: Callable[[], None],
    ) -> None:
        self._stdin, self._stdout, self._on_end = stdin, stdout, on_end
        self._ids = itertools.count(1)
        self._waiting: dict[int | str, tuple[Task, float]] = {}
        self._timer = trio.CancelScope()
        self._outbox: dict[int | str, bytes] = {}
        self._idle_writer = trio.lowlevel.ParkingLot()

    async def request(
        self,
        method: str,
        params: Mapping[str, Any],
        deadline: float = math.inf,
        cancellable: bool = True,
        number: int | str | None = None,
    ) -> dict[str, Any]:
        """Wait for a request's result.

        Raises:
            MCPError: The reply is an error, or cannot be read.
            trio.TooSlowError: `deadline` has passed.
        """
        number = number or next(self._ids)
        self._queue(number, {"id": number, "method": method, "params": params})
        self._waiting[number] = trio.lowlevel.current_task(), deadline
        if deadline < self._timer.deadline:
            self._timer.deadline = deadline

        def abort(_: object) -> Abort:
            self._abandon(number, cancellable)
            return Abort.SUCCEEDED

        result: dict[str, Any] = await trio.lowlevel.wait_task_rescheduled(abort)
        return result

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        """Send a request of the session itself. The caller limits the wait with a cancel scope."""
        opts = opts or {}
        cancellable, number = opts.get("cancel_on_abandon", True), opts.get("request_id")
        return await self.request(method, params or {}, cancellable=cancellable, number=number)

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        self._send({"method": method, "params": params or {}})

    async def run(
        self,
        on_request: OnRequest,
        on_notify: OnNotify,
        on_notify_intercept: OnNotifyIntercept | None = None,
        *,
        task_status: Any = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Read and write until the server's stdout ends."""
        framer = Framer()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._write)
            nursery.start_soon(self._enforce_deadlines)
            task_status.started()
            async for data in self._stdout:
                for message in framer.feed(data):
                    if isinstance(message, Unreadable):
                        logger.info("Skipped a line from an MCP server that %s", message.problem)
                        self._wake(message.answers, _bad_reply(message.problem))
                    elif "method" not in message:
                        self._wake(message.get("id"), _outcome(message))
                    elif "id" in message:
                        await self._answer(on_request, message)
                    else:
                        method, params = str(message["method"]), message.get("params")
                        if not run_notify_intercept(on_notify_intercept, method, params):
                            await on_notify(_context(message), method, params)
            nursery.cancel_scope.cancel()
        self._on_end()

    async def _answer(self, on_request: OnRequest, request: dict[str, Any]) -> None:
        # The session answers a ping and declines all else, at once: no task is needed.
        reply: dict[str, Any]
        try:
            method, params = str(request["method"]), request.get("params")
            reply = {"result": await on_request(_context(request), method, params)}
        except MCPError as error:
            reply = {"error": {"code": error.code, "message": error.message}}
        except ValidationError:
            reply = {"error": {"code": INVALID_PARAMS, "message": "Invalid params"}}
        self._send({"id": request["id"], **reply})

    def _wake(self, wire_id: object, result: outcome.Outcome[Any]) -> None:
        number = as_request_id(wire_id)
        if number is not None and (waiter := self._waiting.pop(coerce_request_id(number), None)):
            trio.lowlevel.reschedule(waiter[0], result)

    def _abandon(self, number: int | str, tell_server: bool = True) -> None:
        del self._waiting[number]
        if self._outbox.pop(number, None) is None and tell_server:
            self._send({"method": "notifications/cancelled", "params": {"requestId": number}})

    async def _enforce_deadlines(self) -> None:
        while True:
            with self._timer:
                await trio.sleep_forever()
            now, self._timer = trio.current_time(), trio.CancelScope()
            for number, (task, deadline) in list(self._waiting.items()):
                if deadline <= now:
                    self._abandon(number)
                    trio.lowlevel.reschedule(task, outcome.Error(trio.TooSlowError()))
                elif deadline < self._timer.deadline:
                    self._timer.deadline = deadline

    def _send(self, message: dict[str, Any]) -> None:
        self._queue(next(self._ids), message)

    def _queue(self, number: int | str, message: dict[str, Any]) -> None:
        self._outbox[number] = to_json({"jsonrpc": "2.0", **message}, inf_nan_mode="null") + b"\n"
        if self._idle_writer:
            self._idle_writer.unpark()

    async def _write(self) -> None:
        with suppress(trio.BrokenResourceError):
            while True:
                while not self._outbox:
                    await self._idle_writer.park()
                lines, self._outbox = self._outbox, {}
                await self._stdin.send_all(b"".join(lines.values()))
        self._on_end()


def _outcome(reply: dict[str, Any]) -> outcome.Outcome[Any]:
    if isinstance(result := reply.get("result"), dict):
        return outcome.Value(result)
    try:
        error = ErrorData.model_validate(reply.get("error"))
    except ValidationError:
        return _bad_reply("holds neither a result nor an error")
    return outcome.Error(MCPError.from_error_data(error))


def _bad_reply(problem: str) -> outcome.Error:
    return outcome.Error(MCPError(PARSE_ERROR, f"its reply {problem}"))


def _context(message: dict[str, Any]) -> Any:
    """Return the part of a `DispatchContext` that a client's session reads."""
    return SimpleNamespace(request_id=message.get("id") or 0)


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A line that is not a message."""

    problem: str
    answers: int | None = None
    """The id of the request that the line answers, if its start or its end shows that."""


class Framer:
    """A parser that splits a stream into messages, and buffers about `limit` bytes at most."""

    def __init__(self, limit: int = MAX_MESSAGE) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._overflowed = False

    def feed(self, data: bytes | bytearray) -> list[dict[str, Any] | Unreadable]:
        """Return the messages of the lines that `data` completes. Blank lines are skipped."""
        *lines, rest = data.split(b"\n")
        found: list[dict[str, Any] | Unreadable] = []
        for line in lines:
            if self._partial:
                line, self._partial = self._partial + line, bytearray()
            if self._overflowed or len(line) > self._limit:
                self._overflowed = False
                found.append(_unreadable(f"is over the limit of {self._limit} bytes", line))
            elif line and not line.isspace():
                found.append(_decode(line))
        self._partial += rest
        if len(self._partial) > self._limit:
            self._overflowed = True
            del self._partial[_EDGE:-_EDGE]
        return found


def _decode(line: bytes | bytearray) -> dict[str, Any] | Unreadable:
    try:
        message = from_json(line)
    except ValueError:
        # Recover a message despite a leading banner, an invalid byte or a lone surrogate.
        try:
            text = line[max(line.find(b"{"), 0) :].decode(errors="replace")
            message = from_json(
                json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
            )
        except (ValueError, RecursionError):
            return _unreadable("is not valid JSON, or is nested too deeply", line)
    if isinstance(message, dict) and "jsonrpc" in message:
        return message
    return Unreadable("is not JSON-RPC")


def _unreadable(problem: str, line: bytes | bytearray) -> Unreadable:
    head, tail = line[:_EDGE], line[-_EDGE:]
    found = _ID_FIRST.match(head) or _ID_LAST.search(tail)
    is_reply = found and b'"jsonrpc"' in head + tail
    return Unreadable(problem, int(found[1]) if found and is_reply else None)
