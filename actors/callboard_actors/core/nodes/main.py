"""The entry point of a worker node, which runs right after the fork."""

import faulthandler
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import trio

from callboard_bus import CallboardError, Data
from callboard_bus.keys import KeyPair

from .. import imports
from ..gc_settings import raised_gc_thresholds
from ..messages import Node, NodeReady
from ..system import System
from .reaper import NODE_VARIABLE, reap


class NodeConfig(Data):
    """The settings of a new node.

    The supervisor sets the required fields, and the node's machine fills in the others.
    """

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


def run_node(config: NodeConfig, tag: str) -> None:
    """Run this process as a node until the connection to the supervisor is lost."""
    os.environ.clear()
    os.environ.update(config.environment, **{NODE_VARIABLE: tag})
    os.chdir(config.cwd)
    sys.path[:], sys.argv[:] = config.path, config.argv
    imports.script = config.script
    faulthandler.enable()
    with raised_gc_thresholds():
        trio.run(_serve, config, tag)


async def _serve(config: NodeConfig, tag: str) -> None:
    def exit_now() -> None:
        reap({os.getpid(): tag})  # The fork server cannot do this if it was killed too.
        os._exit(1)

    system: System = imports.find(config.system)(config.node, config.nodes)
    keys = config.credential and KeyPair.generate()
    async with system.online(
        config.listen, config.supervisor, keys, config.credential, config.folder
    ):
        system.bus.admit(config.admitted)
        await serve_supervisor(system, config, exit_now)


async def serve_supervisor(system: System, config: NodeConfig, exit: Callable[[], None]) -> None:
    """Report to the supervisor, and call `exit` at the moment when the link to it breaks.

    Messages are lost with a link. If a flow ran even one step further, it could open a new link and
    record a call that follows from records which never arrived. No replay could reach that call.
    """
    system.on_supervisor_lost = exit
    with suppress(CallboardError):
        await system.supervisor.ask(NodeReady(serial=config.serial, address=system.address))
        await trio.sleep_forever()
    exit()
