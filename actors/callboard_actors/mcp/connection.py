"""Opening a session with a server, in whichever era of the protocol it speaks.

From revision 2026-07-28 a client opens with `server/discover`; before it, with `initialize`. An
old server may answer the probe with an error, ignore it, or be wrecked by it. Silence may also be
a slow start, so the handshake is first tried on the same connection, and only when that fails is
the server started afresh and spared the probe.
"""

import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import trio
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from ..protocol.specs import ServerSpec
from .errors import ServerFailed, explain, redact
from .http import BadResponse, address, open_remote
from .session import Session
from .stdio import open_stdio

PROBE_TIMEOUT = 3.0

_DECLINED = (MCPError, BadResponse, ValidationError, RuntimeError)
_QUIET = logging.NullHandler()


@asynccontextmanager
async def open_session(
    spec: ServerSpec, workspace: str, on_tools_changed: Callable[[], None]
) -> AsyncIterator[Session]:
    """A ready session. Enter and leave the block in one task; any task may use the session.

    Raises:
        ServerFailed: The server did not start, its connection ended, or the block raised.
            The text names the server and holds none of its secrets.
    """
    # What the SDK logs is reported as an error here, and its tracebacks may quote a request.
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(_QUIET)

    local = spec.transport == "stdio"
    attempts = _attempts(spec)
    for protocol in attempts:
        ready = False
        try:
            with trio.move_on_after(spec.startup_timeout) as startup:
                async with (
                    open_stdio(spec, workspace) if local else open_remote(spec) as dispatcher,
                    Session(dispatcher, on_tools_changed) as session,
                ):
                    # From here the wait is timed inside the transport, which can add what it knows.
                    deadline, startup.deadline = startup.deadline, math.inf
                    with trio.move_on_at(deadline):
                        await _negotiate(session, protocol, spec)
                        ready = True
                    if not ready:
                        raise _too_slow(spec)
                    yield session
                    return
            raise _too_slow(spec)
        except Exception as error:
            if ready or protocol == attempts[-1]:
                where = "" if local else f" at {address(spec)}"
                failed = "failed" if ready else "did not start"
                text = f"The MCP server {spec.name!r}{where} {failed}: {explain(error)}"
                raise ServerFailed(redact(text, spec)) from None


def _attempts(spec: ServerSpec) -> tuple[str, ...]:
    if spec.protocol != "auto":
        return (spec.protocol,)
    # The SSE transport was withdrawn before the new era began.
    return ("legacy",) if spec.transport == "sse" else ("auto", "legacy")


async def _negotiate(session: Session, protocol: str, spec: ServerSpec) -> None:
    if protocol == "legacy":
        await session.initialize()
        return
    if protocol == "auto":
        # Over HTTP every request gets a response, so silence there says little about the era.
        patience = PROBE_TIMEOUT if spec.transport == "stdio" else math.inf
        with trio.move_on_after(min(patience, spec.startup_timeout / 3)), suppress(*_DECLINED):
            await session.discover()
            return
        with suppress(MCPError):
            await session.initialize()
            return
        # A server that refuses the handshake may be a new one that was slow to start.
    await session.discover()


def _too_slow(spec: ServerSpec) -> ServerFailed:
    return ServerFailed(
        f"it gave no answer within its `startup_timeout` of {spec.startup_timeout:g} s"
    )
