"""Where an MCP server's actor lives, and how to learn its tools. Does not import the MCP SDK."""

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

KEPT_LIST_LASTS = 24 * 3600.0

_ACTOR = "callboard_actors.mcp.client:McpClient"


class ToolList(Data):
    tools: tuple[ToolSpec, ...] = ()
    warnings: tuple[Problem, ...] = ()


class ListTools(Message[ToolList]):
    """Ask a running server for the tools that it has now."""


async def server_for(system: System, spec: ServerSpec, workspace: str) -> Ref[Any]:
    """The one actor for this server in this workspace, started if this is the first need of it.

    Raises:
        CallboardError: The server cannot start, or has been parked. The text says why.
    """
    name = f"server:{spec.name}:{_identity(spec, workspace)}"
    return await system.service(name, _ACTOR, spec, workspace, node=Node(name="servers"))


async def restart_servers(system: System, workspace: str) -> None:
    """Give each server that is running for this workspace a new process, or a new session."""
    for actor in (await system.ps()).actors:
        if actor.kind == "tool_server" and actor.name.endswith(_digest(workspace)):
            with suppress(CallboardError):  # One that has gone meanwhile is started anew anyway.
                await (await system.lookup(actor.name)).restart()


async def tools_of(system: System, spec: ServerSpec, workspace: str) -> ToolList:
    """A server's tools. A stdio server that has listed them lately is not started for this.

    Raises what `server_for` raises.
    """
    with suppress(OSError, ValidationError):
        file = _listing_file(spec, workspace)
        if file.stat().st_mtime > max(time.time() - KEPT_LIST_LASTS, _last_edit(spec, workspace)):
            return ToolList.model_validate_json(file.read_bytes())
    server = await server_for(system, spec, workspace)
    listing: ToolList = await server.ask(ListTools())
    return listing


def remember(spec: ServerSpec, workspace: str, listing: ToolList) -> None:
    """Keep a listing for `tools_of`. One that is not written whole is simply asked for again."""
    with suppress(OSError):
        _listing_file(spec, workspace).write_text(listing.model_dump_json(), encoding="utf-8")


def forget(spec: ServerSpec, workspace: str) -> None:
    with suppress(OSError):
        _listing_file(spec, workspace).unlink()


def _last_edit(spec: ServerSpec, workspace: str) -> float:
    """When the program, or a file that its arguments name, last changed."""
    words = (shutil.which(spec.command) or spec.command, *spec.args)
    paths = (os.path.join(workspace, spec.cwd, word) for word in words)
    return max((os.path.getmtime(path) for path in paths if os.path.isfile(path)), default=0)


def _listing_file(spec: ServerSpec, workspace: str) -> Path:
    return state_dir("servers") / f"{_identity(spec, workspace)}.json"


def _identity(spec: ServerSpec, workspace: str) -> str:
    # Through JSON first, where a timeout of 30 and one of 30.0 are the same.
    return _digest(json.loads(spec.model_dump_json())) + _digest(workspace)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]
