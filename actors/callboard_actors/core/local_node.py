"""The actors that run in this process, and the controller that starts and stops them."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING

import trio

from callboard_bus import Delivery, Undelivered

from .actor import BaseActor, SystemActor, handler
from .imports import NotImportable, find
from .mailbox import Cell, TaskPool
from .messages import (
    NODE_CONTROLLER,
    Drain,
    ForgetService,
    GetMailboxSizes,
    Members,
    NodeDraining,
    NodesRemoved,
    Published,
    Shutdown,
    StartCell,
    StopCell,
    Subscribers,
)
from .signal import ChangeSignal

if TYPE_CHECKING:
    from .system import System


class LocalNode:
    """The mailboxes of this node, and the nursery and task pool that run its handlers."""

    def __init__(self, system: System, nursery: trio.Nursery) -> None:
        self.system, self.nursery = system, nursery
        self.task_pool = TaskPool(nursery)
        self.cells: dict[str, Cell] = {}
        self.actor_idle = ChangeSignal()
        """Notified whenever an actor of this node has handled its last message."""
        self.install(NODE_CONTROLLER, NodeController(self))

    def install(self, id: str, actor: BaseActor) -> None:
        """Give a mailbox to a built-in actor of this node. Such an actor is not supervised."""
        actor._cell = self.cells[id] = Cell(self, id)
        actor._cell.adopt(actor)

    def deliver(self, delivery: Delivery) -> None:
        if (cell := self.cells.get(delivery.mailbox)) is not None:
            cell.put(delivery)
        else:
            delivery.refuse(Undelivered(f"{delivery.mailbox} is not running"))

    def supervised(self) -> list[Cell]:
        return [cell for cell in self.cells.values() if cell.incarnation]

    async def shut_down(self) -> None:
        async with trio.open_nursery() as nursery:
            for cell in self.supervised():
                if cell.needs_stopping:
                    nursery.start_soon(cell.stop, "the runtime has closed")


class NodeController(SystemActor):
    """The built-in actor on every node that carries out the supervisor's commands."""

    concurrency = math.inf

    def __init__(self, node: LocalNode) -> None:
        self._node = node

    @handler
    async def start(self, message: StartCell) -> str:
        cls = find(message.cls)
        if not (isinstance(cls, type) and issubclass(cls, BaseActor)):
            raise NotImportable(
                f"{message.cls} cannot be spawned, because it is not a subclass of Actor."
            )
        cells = self._node.cells
        cell = cells[message.id] = cells.get(message.id) or Cell(self._node, message.id)
        await cell.start(cls, message.arguments, message.incarnation)
        return cls.kind

    @handler
    async def stop(self, message: StopCell) -> None:
        if (cell := self._node.cells.get(message.id)) is None:
            return
        if not message.keep_mailbox:
            del self._node.cells[message.id]
            cell.discard_mail(f"{message.id}: {message.reason}")
        # The supervisor cancels this ask after a timeout. The shield makes that cancellation
        # overdue, so the node is drained and the code that does not stop is killed with it.
        with trio.CancelScope(shield=True):
            await cell.stop(message.reason)

    @handler
    async def drain(self, message: Drain) -> None:
        cells = self._node.supervised()
        for cell in cells:
            del self._node.cells[cell.id]
        # An actor with a stuck handler never goes idle, so there is no event to wait for.
        while any(not s.cancel_called for cell in cells for s in (cell.running or {}).values()):
            await trio.sleep(0.02)
        for cell in cells:
            cell.discard_mail("its node was drained")

    @handler
    async def mailbox_sizes(self, message: GetMailboxSizes) -> dict[str, tuple[int, int]]:
        busy = (cell for cell in self._node.supervised() if cell.queue or cell.running)
        return {cell.id: (len(cell.queue or ()), len(cell.running or ())) for cell in busy}

    @handler
    async def shut_down(self, message: Shutdown) -> None:
        await self._node.shut_down()
        await self.system.bus.wait_taken(1)
        sys.stdout.flush()

    @handler
    async def node_draining(self, message: NodeDraining) -> None:
        self.system.unavailable.add(message.address)

    @handler
    async def nodes_removed(self, message: NodesRemoved) -> None:
        self.system.disconnect_nodes(message)

    @handler
    async def members(self, message: Members) -> None:
        self.system.nodes[:] = message.nodes
        self.system.bus.admit(message.admitted)

    @handler
    async def forget(self, message: ForgetService) -> None:
        self.system.forget(message.id)

    @handler
    async def subscribers(self, message: Subscribers) -> None:
        self.system.topics.set_subscribers(message.topic, message.addresses)

    @handler
    async def published(self, message: Published) -> None:
        self.system.topics.deliver(message)
