"""The life of a worker node, from the moment it is forked."""

import faulthandler
import os
import sys
from contextlib import suppress

import trio

from callboard_bus import CallboardError, Data
from callboard_bus.keys import KeyPair

from .. import imports
from ..gc_settings import raised_gc_thresholds
from ..messages import Node, NodeReady
from ..system import System
from .reaper import MARK, reap


class NodeConfig(Data):
    """Who a new node is, as the supervisor says, and its surroundings, as its machine adds."""

    serial: int
    node: Node
    nodes: list[Node]
    supervisor: str
    admitted: list[str]
    system: str = ""
    listen: str = ""
    folder: str = ""
    credential: KeyPair | None = None
    cwd: str = ""
    environment: dict[str, str] = {}
    path: list[str] = []
    argv: list[str] = []
    script: imports.MainScript | None = None


def run_node(orders: NodeConfig, mark: str) -> None:
    """Serve until the supervisor has gone."""
    os.environ.clear()
    os.environ.update(orders.environment, **{MARK: mark})
    os.chdir(orders.cwd)
    sys.path[:], sys.argv[:] = orders.path, orders.argv
    imports.script = orders.script
    faulthandler.enable()
    with raised_gc_thresholds():
        trio.run(_serve, orders, mark)


async def _serve(orders: NodeConfig, mark: str) -> None:
    system: System = imports.find(orders.system)(orders.node, orders.nodes)
    keys = orders.credential and KeyPair.generate()
    async with system.online(
        orders.listen, orders.supervisor, keys, orders.credential, orders.folder
    ):
        system.bus.admit(orders.admitted)
        with suppress(CallboardError):
            await system.supervisor.ask(NodeReady(serial=orders.serial, address=system.address))
            await system.supervisor_lost.wait()
        reap({os.getpid(): mark})  # Should the fork server have been killed too, nobody else will.
        os._exit(1)
