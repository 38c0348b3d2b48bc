"""The supervisor's management of node processes: starting, draining and killing them."""

from __future__ import annotations

import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any

import trio

from callboard_bus import CallboardError, Message

from ..messages import (
    DRAIN_TIMEOUT,
    NODE_CONTROLLER,
    STOP_GRACE,
    Drain,
    Gone,
    Members,
    Node,
    NodeDraining,
    NodeInfo,
    NodesRemoved,
    Shutdown,
    Subscribers,
)
from ..ref import current_chain
from ..system import System
from .forkserver_client import Machine
from .main import NodeConfig

if TYPE_CHECKING:
    from ..supervision.tree import Child

log = logging.getLogger("callboard")

UNRESPONSIVE = 30.0
"""For how many seconds a node that runs flows may be silent before it is replaced."""

_SHORT_TIMEOUT = 1.0
"""The timeout, in seconds, for operations that take milliseconds unless a node is stuck."""


@dataclass(eq=False)
class NodeProcess:
    """One process of a node. A node that is replaced gets a new `NodeProcess`."""

    system: System
    machine: Machine
    node: Node
    serial: int
    pid: int = 0
    address: str = ""
    exit_reason: str = ""
    """Why the process takes no more actors. It is set when the process dies or starts to drain."""
    actors: dict[Child, None] = field(default_factory=dict)
    settled: trio.Event = field(default_factory=trio.Event)
    """Set once the process has reported that it is ready, or has died before that."""
    dead: trio.Event = field(default_factory=trio.Event)

    async def ask(self, message: Message[Any], *, until_stopped: bool = False) -> Any:
        link = self.system.bus.link(self.address)
        return await link.ask(NODE_CONTROLLER, message, current_chain(), until_stopped)

    def describe(self) -> NodeInfo:
        name, labels, host = self.node.name, self.node.labels, self.machine.host
        load = self.system.pool.load[name]
        return NodeInfo(
            name=name, host=host, pid=self.pid, labels=labels, load=load, address=self.address
        )


class NodeManager:
    """Tracks the machines and node processes of a system, and broadcasts changes to them."""

    def __init__(self, system: System, forks: Machine) -> None:
        self.on_exit: Callable[[NodeProcess, bool], None]
        """Called when a process goes out of service, with True if that was planned."""
        self.machines = {"": forks}
        self.subscribers: dict[str, list[str]] = {}
        self._system = system
        self._local = NodeProcess(system, forks, system.local, 0, os.getpid(), system.address)
        self._local.settled.set()
        self._declared = {node.name: node for node in (system.local, *system.nodes)}
        self._current = {system.local.name: self._local}
        self._stopping: dict[str, trio.Event] = {}
        self._living: dict[int, NodeProcess] = {}
        self._by_address: dict[str, NodeProcess] = {}
        self._serials = count(1)
        self.closing = False
        system.pool.on_spare_idle = self._stop_spare

    def declare(self, node: Node) -> Node:
        """Register a node, and return the first description that was given for its name."""
        if node.machine not in self.machines:
            return node
        return self._declared.setdefault(node.name, node)

    def is_alive(self, address: str) -> bool:
        """Return whether the node at `address` can still act. A draining node can."""
        process = self._by_address.get(address)
        return process is not None and process.serial in self._living

    def current(self) -> list[NodeProcess]:
        return [process for process in self._current.values() if process.address]

    async def running(self, node: Node) -> NodeProcess:
        """Return the node's process, starting one if needed. Raises `Gone` if that fails."""
        while node.name in self._stopping:
            await self._stopping[node.name].wait()
        process = self._current.get(node.name) or self.launch(node)
        if not process.address:
            await process.settled.wait()
        if process.exit_reason:
            raise Gone(process.exit_reason)
        return process

    def launch(self, node: Node) -> NodeProcess:
        if self.closing:
            raise Gone("the runtime has closed")
        if (machine := self.machines.get(node.machine)) is None:
            raise Gone(f"the machine {node.machine} has left")
        system, serial, members = self._system, next(self._serials), self._members()
        config = machine.complete(
            NodeConfig(serial=serial, node=node, supervisor=system.address, **dict(members))
        )
        process = NodeProcess(system, machine, node, serial)
        self._current[node.name] = self._living[serial] = process
        system.local_node.nursery.start_soon(self._run_process, process, config)
        return process

    async def _run_process(self, process: NodeProcess, config: NodeConfig) -> None:
        process.pid = await process.machine.fork(config)
        code = await process.machine.wait(process.serial)
        self._living.pop(process.serial, None)
        how = f"was killed by {_signal_name(-code)}" if code < 0 else f"exited with status {code}"
        self._take_out_of_service(process, f"the node {process.node.name} {how}", planned=False)
        process.settled.set()
        process.dead.set()
        for topic in [
            t for t, addresses in self.subscribers.items() if process.address in addresses
        ]:
            await self.set_subscribed(topic, process.address, False)

    def joined(self, serial: int, address: str) -> None:
        process = self._living.get(serial)
        if process is None or process.address:
            raise Gone(f"node {serial} is not expected: it has joined already, or was removed")
        process.address = address
        self._by_address[address] = process
        self._system.unavailable.discard(address)
        # `StartCell` uses the same link, so these messages arrive before any actor starts.
        link = self._system.bus.link(address)
        for topic, addresses in self.subscribers.items():
            link.tell_control(NODE_CONTROLLER, Subscribers(topic=topic, addresses=addresses))
        if self._system.bus.credential:
            link.tell_control(NODE_CONTROLLER, self._members())
        process.settled.set()

    def add_machine(self, name: str, machine: Machine, nodes: list[Node]) -> None:
        """Add a machine, and start its worker nodes."""
        self.machines[name] = machine
        for node in nodes:
            self.launch(self.declare(node))
        self._system.pool.replace(name, nodes)
        self._system.local_node.nursery.start_soon(self.broadcast_members)

    def drain_machine(self, name: str) -> None:
        """Stop placing work on a machine, and move the actors that were placed there."""
        self._system.pool.replace(name, [])
        if not self.closing:
            self._system.local_node.nursery.start_soon(self.broadcast_members)

    def remove_machine(self, name: str, reason: str) -> None:
        """Remove a machine without waiting for its nodes to exit.

        The resulting restarts do not count towards any actor's restart limit.
        """
        machine = self.machines.pop(name)
        self._declared = {key: node for key, node in self._declared.items() if node.machine != name}
        removed = [process for process in self._living.values() if process.machine is machine]
        for process in removed:
            del self._living[process.serial]
            self._take_out_of_service(process, reason, planned=True)
        self._system.pool.replace(name, [])
        notice = NodesRemoved(addresses=[p.address for p in removed if p.address], reason=reason)
        self._system.disconnect_nodes(notice)
        if not self.closing:
            self._system.local_node.nursery.start_soon(self.broadcast, notice)
            self._system.local_node.nursery.start_soon(self.broadcast_members)

    def _stop_spare(self, node: Node) -> None:
        if not self.closing:
            self._system.local_node.nursery.start_soon(self.stop, node.name)

    async def replace_unresponsive_nodes(self) -> None:
        """Drain each watched node that has not responded for too long, until cancelled."""
        while True:
            await trio.sleep(1)
            for name in +self._system.pool.watched:
                process = self._current.get(name)
                if process and process.address and self._is_silent(process):
                    self.drain(process.address, f"it was unresponsive for {UNRESPONSIVE:g} s")

    def _is_silent(self, process: NodeProcess) -> bool:
        return self._system.bus.silence(process.address) > UNRESPONSIVE

    async def broadcast_members(self) -> None:
        """Send the current list of members to every other node."""
        await self.broadcast(self._members(), exclude=self._local)

    def _members(self) -> Members:
        return Members(nodes=self._system.nodes, admitted=list(self._system.bus.router.admitted))

    def _take_out_of_service(
        self, process: NodeProcess, exit_reason: str, *, planned: bool
    ) -> None:
        if process.exit_reason:
            return
        process.exit_reason = exit_reason
        del self._current[process.node.name]
        if not self.closing:
            self.on_exit(process, planned)
        process.actors.clear()

    def drain(self, address: str, reason: str) -> None:
        """Send new work to a replacement node, let running calls finish, then kill the node."""
        process = self._by_address.get(address)
        if process is not None and not process.exit_reason:
            exit_reason = f"the node {process.node.name} was drained: {reason}"
            log.info(exit_reason)
            self._system.unavailable.add(address)
            self._take_out_of_service(process, exit_reason, planned=True)
            self._system.local_node.nursery.start_soon(
                self.broadcast, NodeDraining(address=address)
            )
            self._system.local_node.nursery.start_soon(self._end, process, Drain(), DRAIN_TIMEOUT)

    @contextmanager
    def stopping(self, name: str) -> Iterator[None]:
        """Make new actors of a node wait until the block ends, and so start in its next process."""
        stopped = self._stopping[name] = trio.Event()
        try:
            yield
        finally:
            if self._stopping.get(name) is stopped:
                del self._stopping[name]
            stopped.set()

    async def stop(self, name: str) -> None:
        process = self._current.get(name)
        if process is not None and process is not self._local:
            self._take_out_of_service(process, f"the node {name} was stopped", planned=True)
            self._declared.pop(name, None)
            self._system.local_node.nursery.start_soon(self._end, process, Shutdown(), STOP_GRACE)
            await process.dead.wait()

    async def kill(self, name: str) -> None:
        """Kill a node other than this one. It does not count towards any restart limit."""
        process = self._current.get(name)
        if process is not None and process is not self._local:
            self._take_out_of_service(
                process, f"the node {name} was killed on purpose", planned=True
            )
            self._system.local_node.nursery.start_soon(process.machine.kill, process.serial)
            await process.dead.wait()

    async def close(self) -> None:
        """Let every actor clean up. Closing the fork server later kills the remaining nodes."""
        self.closing = True
        with trio.move_on_after(STOP_GRACE):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._system.local_node.shut_down)
                for process in self._living.values():
                    if process.address and not process.exit_reason:
                        nursery.start_soon(_ask_ignoring_errors, process, Shutdown())

    def abandon(self) -> None:
        """Disconnect from all nodes, so that an ask to a stuck node cannot block the shutdown."""
        addresses = [process.address for process in self._living.values() if process.address]
        self._system.disconnect_nodes(
            NodesRemoved(addresses=addresses, reason="the runtime has closed")
        )

    async def _end(
        self, process: NodeProcess, shutdown_message: Message[None], seconds: float
    ) -> None:
        if process.address:
            with trio.move_on_after(seconds):
                await _ask_ignoring_errors(process, shutdown_message)
        await process.machine.kill(process.serial)

    async def exit_reason_of(self, address: str) -> str:
        """Return why a node exited, after a short wait. Return "" if it is alive or unknown."""
        if (process := self._by_address.get(address)) is None:
            return ""
        if not process.exit_reason:
            with trio.move_on_after(_SHORT_TIMEOUT):
                await process.dead.wait()
        return process.exit_reason

    async def set_subscribed(self, topic: str, address: str, subscribed: bool) -> None:
        addresses = [other for other in self.subscribers.pop(topic, ()) if other != address]
        if subscribed:
            addresses.append(address)
        if addresses:
            self.subscribers[topic] = addresses
        await self.broadcast(Subscribers(topic=topic, addresses=addresses))

    async def broadcast(self, message: Message[None], exclude: NodeProcess | None = None) -> None:
        """Tell every node, and wait until each has taken the message or a short timeout ends."""
        links = [self._system.bus.link(p.address) for p in self.current() if p is not exclude]
        receipts = [link.tell_control(NODE_CONTROLLER, message) for link in links]
        with trio.move_on_after(_SHORT_TIMEOUT):
            for receipt in receipts:
                await receipt.wait()


async def _ask_ignoring_errors(process: NodeProcess, message: Message[None]) -> None:
    with suppress(CallboardError):
        await process.ask(message)


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
