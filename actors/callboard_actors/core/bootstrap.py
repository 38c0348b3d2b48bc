"""Starts and shuts down an actor system, or connects to a running one."""

import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Literal

import trio

from callboard_bus.keys import KeyPair
from callboard_bus.messages import wire_name

from .gc_settings import raised_gc_thresholds
from .imports import refuse_while_importing_main
from .messages import SUPERVISOR, Node
from .nodes.forkserver_client import ForkServerClient, Machine, Network
from .nodes.manager import NodeManager
from .supervision.policy import Supervision
from .supervision.supervisor import Supervisor
from .system import System

DESCRIPTORS = 10_240
"""The limit on open files: enough for thousands of connections, and the maximum on macOS."""


@asynccontextmanager
async def open_system(
    nodes: int = 0,
    *,
    supervision: Supervision | None = None,
    transport: Literal["ipc", "tcp"] = "ipc",
    network: Network | None = None,
    stdout: int | None = None,
    node_system: type[System] = System,
) -> AsyncIterator[System]:
    """Run a supervisor in this process, and `nodes` worker nodes, until the block ends.

    `supervision` applies to actors that have no parent, and `stdout` is the file descriptor that
    nodes print to. With the `tcp` transport, nodes communicate over loopback as they would between
    machines. With a `network`, every node also listens there, so that other machines can join.
    Each node that is started here runs an instance of `node_system`.
    """
    refuse_while_importing_main()
    raise_descriptor_limit()
    if transport == "tcp" and network is None:
        network = Network("127.0.0.1", KeyPair.generate(), shortcuts=False)
    with (
        raised_gc_thresholds(),
        closing(ForkServerClient(wire_name(node_system), stdout, network)) as forks,
    ):
        if nodes:
            forks.boot()
        workers = [Node(name=f"worker-{number}") for number in range(1, nodes + 1)]
        keys = network.credential if network else None
        control_address = f"ipc://{forks.folder}/{SUPERVISOR}"
        listen = f"tcp://{network.host}:{network.port}" if network else control_address
        folder = forks.folder if network and network.shortcuts else ""
        async with System(Node(name="main"), workers).online(
            listen, "", keys, keys, folder
        ) as system:
            system.control_address = (
                system.bus.listen(control_address) if network else control_address
            )
            system.supervision = supervision or system.supervision
            system.local_node.nursery.start_soon(forks.run)
            async with supervising(system, forks):
                yield system


@asynccontextmanager
async def supervising(system: System, machine: Machine) -> AsyncIterator[None]:
    """Run the supervisor in `system`, and its worker nodes on `machine`, until the block ends."""
    processes = system.processes = NodeManager(system, machine)
    supervisor = Supervisor(system, processes)
    system.local_node.install(SUPERVISOR, supervisor)
    system.create = supervisor.create
    system.local_node.nursery.start_soon(processes.replace_unresponsive_nodes)
    for worker in system.nodes:
        processes.launch(worker)
    try:
        yield
    finally:
        system.create = system.supervisor.ask  # It reports that the runtime has closed.
        if not system.local_node.nursery.cancel_scope.cancel_called:
            with trio.CancelScope(shield=True):
                await system.bus.wait_taken(2)
                await processes.close()
        processes.abandon()


@asynccontextmanager
async def connect(control_address: str) -> AsyncIterator[System]:
    """Connect as a client to the system of another process on this machine."""
    async with System(Node(name="client"), []).online(supervisor=control_address) as system:
        yield system


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, DESCRIPTORS)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
