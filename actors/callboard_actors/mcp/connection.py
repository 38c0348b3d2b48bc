"""Opens a session with an MCP server, and negotiates the protocol revision.

From revision 2026-07-28, a client starts with `server/discover`. In legacy revisions it starts with
`initialize`. A legacy server may answer `server/discover` with an error, ignore it, or crash.
Silence can also mean a slow start, so the client first tries `initialize` on the same connection.
Only if that fails does it start the server again and skip `server/discover`.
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
_NULL_HANDLER = logging.NullHandler()


@asynccontextmanager
async def open_session(
    spec: ServerSpec, workspace: str, on_tools_changed: Callable[[], None]
) -> AsyncIterator[Session]:
    """Open a session. One task must enter and leave the block, but any task may use the session.

    Raises:
        ServerFailed: The server did not start, its connection ended, or the block raised. The
            message names the server and contains none of its secrets.
    """
    # Silence the SDK's log. Its failures are raised here, and its tracebacks may quote a request.
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(_NULL_HANDLER)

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
                    # The timeout moves inside the transport, which adds details to the error.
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
    # The SSE transport was removed from the protocol before revision 2026-07-28.
    return ("legacy",) if spec.transport == "sse" else ("auto", "legacy")


async def _negotiate(session: Session, protocol: str, spec: ServerSpec) -> None:
    if protocol == "legacy":
        await session.initialize()
        return
    if protocol == "auto":
        # Over HTTP every request gets a response, so silence says little about the revision.
        timeout = PROBE_TIMEOUT if spec.transport == "stdio" else math.inf
        with trio.move_on_after(min(timeout, spec.startup_timeout / 3)), suppress(*_DECLINED):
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
