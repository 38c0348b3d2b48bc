"""The processes behind the nodes, as the supervisor sees them: started, retired, dead."""

from __future__ import annotations

import logging
import os
import signal
from collections.abc import Callable
from contextlib import suppress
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
    NodesLost,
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

_BRIEFLY = 1.0
"""The wait for something that takes milliseconds unless a node is stuck."""


@dataclass(eq=False)
class NodeProcess:
    """One life of a node."""

    system: System
    machine: Machine
    node: Node
    serial: int
    pid: int = 0
    address: str = ""
    exit_reason: str = ""
    """Why it takes no more actors, once it has died or been retired."""
    actors: dict[Child, None] = field(default_factory=dict)
    settled: trio.Event = field(default_factory=trio.Event)
    """Set once it has joined, or has died trying."""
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
    def __init__(self, system: System, forks: Machine) -> None:
        self.on_loss: Callable[[NodeProcess, bool], None]
        self.on_leaving: Callable[[], None]
        self.machines = {"": forks}
        self.followers: dict[str, list[str]] = {}
        self._system = system
        self._local = NodeProcess(system, forks, system.local, 0, os.getpid(), system.address)
        self._local.settled.set()
        self._declared = {node.name: node for node in (system.local, *system.nodes)}
        self._current = {system.local.name: self._local}
        self._living: dict[int, NodeProcess] = {}
        self._by_address: dict[str, NodeProcess] = {}
        self._serials = count(1)
        self._closing = False

    def declare(self, node: Node) -> Node:
        """The node of that name, as it was first described."""
        if node.machine not in self.machines:
            return node
        return self._declared.setdefault(node.name, node)

    def is_alive(self, address: str) -> bool:
        """Whether the node at `address` may still act: it is retired at worst."""
        process = self._by_address.get(address)
        return process is not None and process.serial in self._living

    def current(self) -> list[NodeProcess]:
        return [process for process in self._current.values() if process.address]

    async def running(self, node: Node) -> NodeProcess:
        """The node's process, started if it has none. Raises `Gone` if it dies while starting."""
        process = self._current.get(node.name) or self.launch(node)
        if not process.address:
            await process.settled.wait()
        if process.exit_reason:
            raise Gone(process.exit_reason)
        return process

    def launch(self, node: Node) -> NodeProcess:
        if self._closing:
            raise Gone("the runtime has closed")
        if (machine := self.machines.get(node.machine)) is None:
            raise Gone(f"the machine {node.machine} has left")
        system, serial, members = self._system, next(self._serials), self._members()
        orders = machine.complete(
            NodeConfig(serial=serial, node=node, supervisor=system.address, **dict(members))
        )
        process = NodeProcess(system, machine, node, serial)
        self._current[node.name] = self._living[serial] = process
        system.host.nursery.start_soon(self._live, process, orders)
        return process

    async def _live(self, process: NodeProcess, orders: NodeConfig) -> None:
        process.pid = await process.machine.fork(orders)
        code = await process.machine.wait(process.serial)
        self._living.pop(process.serial, None)
        how = f"was killed by {_signal_name(-code)}" if code < 0 else f"exited with status {code}"
        self._give_up(process, f"the node {process.node.name} {how}", retired=False)
        process.settled.set()
        process.dead.set()
        for topic in [t for t, addresses in self.followers.items() if process.address in addresses]:
            await self.follow(topic, process.address, False)

    def joined(self, serial: int, address: str) -> None:
        process = self._living.get(serial)
        if process is None or process.address:
            raise Gone(f"node {serial} is not expected: it has joined already, or was given up")
        process.address = address
        self._by_address[address] = process
        self._system.retired.discard(address)
        link = self._system.bus.link(address)  # The one that `Start` takes, so these come first.
        for topic, addresses in self.followers.items():
            link.tell_control(NODE_CONTROLLER, Subscribers(topic=topic, addresses=addresses))
        if self._system.bus.credential:
            link.tell_control(NODE_CONTROLLER, self._members())
        process.settled.set()

    def enlist(self, name: str, machine: Machine, nodes: list[Node]) -> None:
        """Take in a machine, and start its worker nodes."""
        self.machines[name] = machine
        for node in nodes:
            self.launch(self.declare(node))
        self._system.pool.replace(name, nodes)
        self._system.host.nursery.start_soon(self.announce)

    def withdraw(self, name: str) -> None:
        """Place nothing more on a machine, and have what was placed there move."""
        self._system.pool.replace(name, [])
        if not self._closing:
            self.on_leaving()
            self._system.host.nursery.start_soon(self.announce)

    def lose(self, name: str, reason: str) -> None:
        """Give up a machine's nodes without hearing of their death. It counts against no actor."""
        machine = self.machines.pop(name)
        self._declared = {key: node for key, node in self._declared.items() if node.machine != name}
        self._system.pool.replace(name, [])
        lost = [process for process in self._living.values() if process.machine is machine]
        for process in lost:
            del self._living[process.serial]
            self._give_up(process, reason, retired=True)
        news = NodesLost(addresses=[p.address for p in lost if p.address], reason=reason)
        self._system.give_up(news)
        if not self._closing:
            self._system.host.nursery.start_soon(self.broadcast, news)
            self._system.host.nursery.start_soon(self.announce)

    async def announce(self) -> None:
        """Tell every node who the members are now."""
        await self.broadcast(self._members(), skipping=self._local)

    def _members(self) -> Members:
        return Members(nodes=self._system.nodes, admitted=list(self._system.bus.router.admitted))

    def _give_up(self, process: NodeProcess, exit_reason: str, *, retired: bool) -> None:
        if process.exit_reason:
            return
        process.exit_reason = exit_reason
        del self._current[process.node.name]
        if not self._closing:
            self.on_loss(process, retired)
        process.actors.clear()

    def retire(self, address: str, reason: str) -> None:
        """Send new work to a replacement, let the node's other calls finish, then kill it."""
        process = self._by_address.get(address)
        if process is not None and not process.exit_reason:
            exit_reason = f"the node {process.node.name} was retired: {reason}"
            log.info(exit_reason)
            self._system.retired.add(address)
            self._give_up(process, exit_reason, retired=True)
            self._system.host.nursery.start_soon(self.broadcast, NodeDraining(address=address))
            self._system.host.nursery.start_soon(self._end, process, Drain(), DRAIN_TIMEOUT)

    async def stop(self, name: str) -> None:
        process = self._current.get(name)
        if process is not None and process is not self._local:
            self._give_up(process, f"the node {name} was stopped", retired=True)
            self._declared.pop(name, None)
            self._system.host.nursery.start_soon(self._end, process, Shutdown(), STOP_GRACE)
            await process.dead.wait()

    async def kill(self, name: str) -> None:
        """Kill a node on purpose, unless it is this one. It counts against none of its actors."""
        process = self._current.get(name)
        if process is not None and process is not self._local:
            self._give_up(process, f"the node {name} was killed on purpose", retired=True)
            self._system.host.nursery.start_soon(process.machine.kill, process.serial)
            await process.dead.wait()

    async def close(self) -> None:
        """Let every actor clean up. The fork server kills whatever is left when it is closed."""
        self._closing = True
        with trio.move_on_after(STOP_GRACE):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._system.host.shut_down)
                for process in self._living.values():
                    if process.address and not process.exit_reason:
                        nursery.start_soon(_ask_quietly, process, Shutdown())

    def abandon(self) -> None:
        """Wait for no node any more. A stuck one would keep whoever asked it from ever leaving."""
        addresses = [process.address for process in self._living.values() if process.address]
        self._system.give_up(NodesLost(addresses=addresses, reason="the runtime has closed"))

    async def _end(
        self, process: NodeProcess, shutdown_message: Message[None], seconds: float
    ) -> None:
        if process.address:
            with trio.move_on_after(seconds):
                await _ask_quietly(process, shutdown_message)
        await process.machine.kill(process.serial)

    async def exit_reason_of(self, address: str) -> str:
        if (process := self._by_address.get(address)) is None:
            return ""
        if not process.exit_reason:
            with trio.move_on_after(_BRIEFLY):
                await process.dead.wait()
        return process.exit_reason

    async def follow(self, topic: str, address: str, following: bool) -> None:
        others = [other for other in self.followers.pop(topic, ()) if other != address]
        if addresses := others + [address] * following:
            self.followers[topic] = addresses
        await self.broadcast(Subscribers(topic=topic, addresses=addresses))

    async def broadcast(self, message: Message[None], skipping: NodeProcess | None = None) -> None:
        """Tell every node, and wait until each has heard, or is evidently too busy to."""
        links = [self._system.bus.link(p.address) for p in self.current() if p is not skipping]
        receipts = [link.tell_control(NODE_CONTROLLER, message) for link in links]
        with trio.move_on_after(_BRIEFLY):
            for receipt in receipts:
                await receipt.wait()


async def _ask_quietly(process: NodeProcess, message: Message[None]) -> None:
    with suppress(CallboardError):
        await process.ask(message)


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
