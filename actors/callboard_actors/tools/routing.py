"""Finds the actor that serves a tool, and its node, without importing the host classes."""

import hashlib
import math
import os
from collections.abc import Sequence
from typing import Any

from callboard_bus import Message

from ..core import Node, Ref, Supervision, System, SystemActor, handler
from ..core.nodes.pool import CALLER
from ..mcp.routing import server_for
from ..protocol.specs import Code, ServerSpec, ToolSpec

MAIN = Node(name="main")
"""The node of the process that opened the runtime. Tools with the placement `CALLER` run there."""

_TOOL_HOST = "callboard_actors.tools.host:ToolHost"
_CALLER_HOST = "callboard_actors.tools.local_functions:LocalToolHost"

# A host runs no plugin code until it is called, so a crash says little about the next call.
# Only a host that cannot start at all, as when its workspace is deleted, exceeds this limit.
_HOST_SUPERVISION = Supervision(max_restarts=60, window=10, backoff=0.005, max_backoff=0.1)


class _HostNames:
    """A cache of the service name and the node of each plugin host that this node has used."""

    def __init__(self, system: System) -> None:
        self.known: dict[tuple[str, str, str, str], tuple[str, Node]] = {}


async def host_for(
    system: System, tool: ToolSpec, servers: Sequence[ServerSpec], workspace: str
) -> Ref[Any]:
    """Return the actor that answers `Check` and `Execute` for `tool`, and start it if needed.

    Raises:
        ActorLost: The actor cannot start, or has exceeded its restart limit.
    """
    code = tool.code
    if code is None:
        for server in servers:
            if server.name == tool.server:
                return await server_for(system, server, workspace)
        raise LookupError(f"The tool {tool.name} has neither code nor a known MCP server.")
    if tool.placement == CALLER:
        return await caller_host(system, MAIN)
    if not code.root and tool.placement.startswith("node:"):
        return await caller_host(system, Node(name=tool.placement.removeprefix("node:")))
    return await plugin_host(system, "tools", _TOOL_HOST, tool.plugin, code, workspace)


async def caller_host(system: System, node: Node) -> Ref[Any]:
    """Return the host of the functions that code on `node` passed as `tools=`."""
    return await system.service(
        f"caller:{node.name}", _CALLER_HOST, node=node, supervision=_HOST_SUPERVISION
    )


async def plugin_host(
    system: System, role: str, cls: str, plugin: str, code: Code, workspace: str
) -> Ref[Any]:
    """Return the single `cls` actor for `code`'s snapshot, on the workspace's node for `role`."""
    known = system.attached(_HostNames).known
    key = role, code.root, code.site, workspace
    if key not in known:
        names: Ref[Any] = await system.service("node-names", NodeNames, node=MAIN)
        node = await names.ask(NodeFor(role=role, cwd=workspace, site=code.site))
        known[key] = _service_name(node, plugin, code), node
    name, node = known[key]
    return await system.service(name, cls, node.cwd, node=node, supervision=_HOST_SUPERVISION)


async def placed_host(
    system: System, worker: Node, plugin: str, code: Code, workspace: str
) -> Ref[Any]:
    """Return the host of a plugin's tools on `worker`'s machine, in that machine's workspace."""
    if not worker.machine:
        return await plugin_host(system, "tools", _TOOL_HOST, plugin, code, workspace)
    site = code.site and f"-{os.path.basename(code.site)[:8]}"
    node = worker.model_copy(update={"name": f"{worker.machine}/tools{site}"})
    name = _service_name(node, plugin, code)
    return await system.service(
        name, _TOOL_HOST, node.cwd, node=node, supervision=_HOST_SUPERVISION
    )


def _service_name(node: Node, plugin: str, code: Code) -> str:
    return f"{node.name}:{plugin}:{hashlib.sha256(os.fsencode(code.root)).hexdigest()[:12]}"


class NodeFor(Message[Node]):
    """Asks for the node of a role, given its working directory and its installed requirements."""

    role: str
    cwd: str
    site: str


class NodeNames(SystemActor):
    """The actor that names the nodes of each role (`tools`, `tools-2`), so that all nodes agree."""

    kind = "registry"
    concurrency = math.inf

    def __init__(self) -> None:
        self._numbers: dict[str, dict[tuple[str, str], int]] = {}

    @handler
    async def node_for(self, message: NodeFor) -> Node:
        numbers = self._numbers.setdefault(message.role, {})
        # The path is resolved here, because the asker may be on another machine.
        cwd = os.path.realpath(message.cwd)
        number = numbers.setdefault((cwd, message.site), len(numbers) + 1)
        name = message.role if number == 1 else f"{message.role}-{number}"
        return Node(name=name, cwd=cwd)
