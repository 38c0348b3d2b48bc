"""Finds an MCP server's actor and its cached list of tools, without importing the MCP SDK."""

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from callboard_bus import CallboardError, Data, Message

from ..config.home import state_dir
from ..core import Node, Ref, System
from ..protocol.specs import Problem, ServerSpec, ToolSpec

CACHED_LIST_TTL = 24 * 3600.0

_ACTOR = "callboard_actors.mcp.client:McpClient"


class ToolList(Data):
    """The tools of one server, and warnings about its list."""

    tools: tuple[ToolSpec, ...] = ()
    warnings: tuple[Problem, ...] = ()


class ListTools(Message[ToolList]):
    """Asks a running server for its current tools."""


async def server_for(system: System, spec: ServerSpec, workspace: str) -> Ref[Any]:
    """Return the single actor for this server in this workspace, and start it if needed.

    Raises:
        CallboardError: The server cannot start, or has exceeded its restart limit.
    """
    name = f"server:{spec.name}:{_identity(spec, workspace)}"
    return await system.service(name, _ACTOR, spec, workspace, node=Node(name="servers"))


async def restart_servers(system: System, workspace: str) -> None:
    """Give each running server of this workspace a new process or a new session."""
    for actor in (await system.ps()).actors:
        if actor.kind == "tool_server" and actor.name.endswith(_digest(workspace)):
            with suppress(CallboardError):  # A server that has ended starts again on its next use.
                await (await system.lookup(actor.name)).restart()


async def tools_of(system: System, spec: ServerSpec, workspace: str) -> ToolList:
    """Return a server's tools. A stdio server is not started if its cached list is recent.

    Raises:
        CallboardError: The server cannot start, or has exceeded its restart limit.
    """
    with suppress(OSError, ValidationError):
        file = _listing_file(spec, workspace)
        if file.stat().st_mtime > max(time.time() - CACHED_LIST_TTL, _last_edit(spec, workspace)):
            return ToolList.model_validate_json(file.read_bytes())
    server = await server_for(system, spec, workspace)
    listing: ToolList = await server.ask(ListTools())
    return listing


def cache_tool_list(spec: ServerSpec, workspace: str, listing: ToolList) -> None:
    """Cache a list for `tools_of`. After a partial write, `tools_of` asks the server again."""
    with suppress(OSError):
        _listing_file(spec, workspace).write_text(listing.model_dump_json(), encoding="utf-8")


def invalidate_tool_list(spec: ServerSpec, workspace: str) -> None:
    with suppress(OSError):
        _listing_file(spec, workspace).unlink()


def _last_edit(spec: ServerSpec, workspace: str) -> float:
    """Return when the program, or a file that its arguments name, last changed."""
    words = (shutil.which(spec.command) or spec.command, *spec.args)
    paths = (os.path.join(workspace, spec.cwd, word) for word in words)
    return max((os.path.getmtime(path) for path in paths if os.path.isfile(path)), default=0)


def _listing_file(spec: ServerSpec, workspace: str) -> Path:
    return state_dir("servers") / f"{_identity(spec, workspace)}.json"


def _identity(spec: ServerSpec, workspace: str) -> str:
    # The round trip through JSON gives timeouts of 30 and 30.0 the same hash.
    return _digest(json.loads(spec.model_dump_json())) + _digest(workspace)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]
