"""Which actor serves a tool, and on which node. Imports no host, and none of what hosts need."""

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
"""The node of the process that opened the runtime, where a tool placed with its `CALLER` runs."""

_TOOL_HOST = "callboard_actors.tools.host:ToolHost"
_CALLER_HOST = "callboard_actors.tools.local_functions:LocalToolHost"

# A host runs no plugin code until it is called, so its death says little about the next call.
# This budget parks only one that cannot start at all, as when its workspace has been deleted.
_OFTEN = Supervision(max_restarts=60, window=10, backoff=0.005, max_backoff=0.1)


class _HostNames:
    """The service name and node of each plugin host that this node has used."""

    def __init__(self, system: System) -> None:
        self.known: dict[tuple[str, str, str, str], tuple[str, Node]] = {}


async def host_for(
    system: System, tool: ToolSpec, servers: Sequence[ServerSpec], workspace: str
) -> Ref[Any]:
    """The actor that answers `Check` and `Execute` for `tool`, started on first need.

    Raises:
        ActorLost: It cannot start, or has been parked. The text says why.
    """
    code = tool.code
    if code is None:
        for server in servers:
            if server.name == tool.server:
                return await server_for(system, server, workspace)
        raise LookupError(f"the tool {tool.name} has neither code nor a known server")
    if tool.placement == CALLER:
        return await caller_host(system, MAIN)
    if not code.root and tool.placement.startswith("node:"):
        return await caller_host(system, Node(name=tool.placement.removeprefix("node:")))
    return await plugin_host(system, "tools", _TOOL_HOST, tool.plugin, code, workspace)


async def caller_host(system: System, node: Node) -> Ref[Any]:
    """The host of the functions that code on `node` passed as `tools=`."""
    return await system.service(f"caller:{node.name}", _CALLER_HOST, node=node, supervision=_OFTEN)


async def plugin_host(
    system: System, role: str, cls: str, plugin: str, code: Code, workspace: str
) -> Ref[Any]:
    """The one `cls` for the snapshot that holds `code`, on the workspace's node for `role`."""
    homes = system.attached(_HostNames).known
    key = role, code.root, code.site, workspace
    if key not in homes:
        names: Ref[Any] = await system.service("node-names", NodeNames, node=MAIN)
        node = await names.ask(NodeFor(role=role, cwd=workspace, site=code.site))
        homes[key] = _service_name(node, plugin, code), node
    name, node = homes[key]
    return await system.service(name, cls, node.cwd, node=node, supervision=_OFTEN)


async def placed_host(
    system: System, worker: Node, plugin: str, code: Code, workspace: str
) -> Ref[Any]:
    """The host of a plugin's tools on the machine of `worker`, in that machine's workspace."""
    if not worker.machine:
        return await plugin_host(system, "tools", _TOOL_HOST, plugin, code, workspace)
    site = code.site and f"-{os.path.basename(code.site)[:8]}"
    node = worker.model_copy(update={"name": f"{worker.machine}/tools{site}"})
    name = _service_name(node, plugin, code)
    return await system.service(name, _TOOL_HOST, node.cwd, node=node, supervision=_OFTEN)


def _service_name(node: Node, plugin: str, code: Code) -> str:
    return f"{node.name}:{plugin}:{hashlib.sha256(os.fsencode(code.root)).hexdigest()[:12]}"


class NodeFor(Message[Node]):
    role: str
    cwd: str
    site: str


class NodeNames(SystemActor):
    """Numbers the nodes of a role as they are needed (`tools`, `tools-2`), alike for all askers."""

    kind = "registry"
    concurrency = math.inf

    def __init__(self) -> None:
        self._numbers: dict[str, dict[tuple[str, str], int]] = {}

    @handler
    async def node_for(self, message: NodeFor) -> Node:
        numbers = self._numbers.setdefault(message.role, {})
        cwd = os.path.realpath(message.cwd)  # Here, since the asker may be on another machine.
        number = numbers.setdefault((cwd, message.site), len(numbers) + 1)
        name = message.role if number == 1 else f"{message.role}-{number}"
        return Node(name=name, cwd=cwd)
