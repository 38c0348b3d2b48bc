"""The `System` class: one process's interface to all actors, nodes and topics."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypedDict, TypeVar, Unpack

import trio

from callboard_bus import DeadLetter, Delivery, Link, Message, background
from callboard_bus.bus import Bus, open_bus
from callboard_bus.codec import pack
from callboard_bus.keys import KeyPair
from callboard_bus.messages import wire_name
from callboard_bus.router import OpenTransport, Router

from .actor import BaseActor
from .local_node import LocalNode
from .messages import (
    DEAD_LETTERS,
    NODE_CONTROLLER,
    SUPERVISOR,
    DrainNode,
    Gone,
    ListActors,
    Lookup,
    Node,
    NodeOf,
    NodesRemoved,
    Spawn,
    StopNode,
    SystemStatus,
)
from .nodes.pool import CALLER, NodePool
from .ref import ActorLost, Ref, Spawned, current_system
from .supervision.policy import Restart, Supervision
from .topics import Subscription, Topics

if TYPE_CHECKING:
    from .nodes.manager import NodeManager
    from .supervision.tree import ActorTree

log = logging.getLogger("callboard")

State = TypeVar("State")


class SpawnOptions(TypedDict, total=False):
    """The keyword options of `spawn`."""

    node: Node | None
    """The node that runs the actor. The default is the node that calls `spawn`."""
    placement: str
    """An alternative to `node`: a label, `node:NAME`, `caller`, or "" for any worker node.

    The actor runs on the least loaded matching node, waits until there is one, and moves if that
    node's machine leaves.
    """
    name: str
    """The name for `lookup`. `spawn` raises `NameTaken` if a live actor already has it."""
    restart: Restart
    """When the actor restarts. The default is `transient`: only after a crash."""
    supervision: Supervision | None
    """The restart rules for this actor, which replace those of its parent."""


class System:
    """One process's connection to an actor system. `open_system` and `connect` create it."""

    bus: Bus
    local_node: LocalNode
    supervisor: Ref[Any]
    address = ""
    control_address = ""
    """The address that `connect` takes. It is set only in the supervisor's process."""
    processes: NodeManager
    """The manager of node processes. It exists only in the supervisor's process."""
    actor_tree: ActorTree
    """The supervisor's record of every actor. It exists only in the supervisor's process."""
    supervision = Supervision()
    """The restart rules of actors that have no parent, and of agents and flows."""
    transport: OpenTransport = Router
    create: Callable[[Spawn], Awaitable[list[str]]]
    """Asks the supervisor to start an actor. In the supervisor's process it is a direct call."""
    ignores_sigterm: ClassVar[bool] = False
    """Whether nodes ignore SIGTERM, which schedulers send to a whole job, for the node agent."""

    def __init__(self, local: Node, nodes: list[Node]) -> None:
        self.local = local
        """This process's node."""
        self.nodes = nodes
        """The worker nodes. The list changes as machines join and leave."""
        self.pool = NodePool(nodes)
        """The placement of work. It is used only in the supervisor's process."""
        self.topics = Topics(self)
        self.unavailable: set[str] = set()
        """The addresses of draining and removed nodes, which must get no new messages."""
        self.supervisor_lost = trio.Event()
        self.on_supervisor_lost: Callable[[], None] = lambda: None
        """Called as soon as the link to the supervisor breaks, before any other code runs."""
        self._services: dict[str, Ref[Any]] = {}
        self._attached: dict[object, Any] = {}

    def attached(self, cls: Callable[[System], State]) -> State:
        """Return this node's single instance of `cls`, created as `cls(system)` on first use.

        Higher layers keep their per-node state here, so that it ends with the system.
        """
        if (state := self._attached.get(cls)) is None:
            state = self._attached[cls] = cls(self)
        return state

    @asynccontextmanager
    async def online(
        self,
        listen: str = "",
        supervisor: str = "",
        keys: KeyPair | None = None,
        credential: KeyPair | None = None,
        folder: str = "",
    ) -> AsyncIterator[Self]:
        """Connect to the bus. If `supervisor` is empty, the supervisor runs in this process."""
        current_system.set(self)
        async with (
            open_bus(self, keys, credential, self.transport) as self.bus,
            background() as nursery,
        ):
            self.local_node = LocalNode(self, nursery)
            self.address = self.bus.listen(listen, folder) if listen else ""
            self.supervisor = Ref(SUPERVISOR, supervisor or self.address, self)
            self.create = self.supervisor.ask
            try:
                yield self
            finally:  # The bus outlives the nursery, and must not start more tasks in it.
                self.local_node.cells.clear()
                self.topics.subscribers.clear()

    async def spawn(
        self,
        cls: type[BaseActor[Spawned]] | str,
        *arguments: Any,
        parent: Ref[Any] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Ref[Spawned]:
        """Start `cls(*arguments)`, and return once it has started. `cls` may be `module:Class`.

        The arguments are encoded like the fields of a message. Raises `RemoteError` if the actor
        raises while it starts.
        """
        return await self._spawn(cls, arguments, options, parent=parent.id if parent else "")

    async def service(
        self,
        name: str,
        cls: type[BaseActor[Spawned]] | str,
        *arguments: Any,
        node: Node | None = None,
        supervision: Supervision | None = None,
    ) -> Ref[Spawned]:
        """Return the shared actor called `name`, starting it if needed. It has no parent.

        Raises `ActorLost`, with the cause, during the cooldown after the actor has failed to start
        or has exceeded its restart limit.
        """
        if (ref := self._services.get(name)) is None:
            options = SpawnOptions(name=name, node=node, supervision=supervision)
            ref = self._services[name] = await self._spawn(cls, arguments, options, shared=True)
        return ref

    async def _spawn(
        self, cls: type | str, arguments: tuple[Any, ...], options: SpawnOptions, **how: Any
    ) -> Ref[Any]:
        name = cls if isinstance(cls, str) else wire_name(cls)
        given: dict[str, Any] = {**options, "node": options.get("node") or self.local}
        if unknown := given.keys() - SpawnOptions.__optional_keys__:
            raise TypeError(
                f"`spawn` has no option {min(unknown)}. Pass the actor's arguments by position."
            )
        if options.get("node") and "placement" in options:
            raise TypeError("`spawn` takes either `node` or `placement`, not both.")
        if options.get("placement") == CALLER:
            del given["placement"]
        packed = pack(list(arguments), f"the arguments of {name}")
        return await self._find(self.create(Spawn(cls=name, arguments=packed, **given, **how)))

    async def lookup(self, name: str) -> Ref[Any]:
        """Return the actor called `name`. Raises `ActorLost` if there is none."""
        return await self._find(self.supervisor.ask(Lookup(name=name)))

    async def _find(self, location: Awaitable[list[str]]) -> Ref[Any]:
        try:
            id, address = await location
        except Gone as gone:
            raise ActorLost(str(gone), possibly_handled=False) from None
        return Ref(id, address, self)

    async def node_of(self, ref: Ref[Any]) -> str:
        """Return the name of the actor's node, or "" if the actor no longer exists."""
        name: str = await self.supervisor.ask(NodeOf(id=ref.id))
        return name

    async def stop_node(self, node: Node) -> None:
        """Stop the actors of a node permanently, and end its process."""
        await self.supervisor.ask(StopNode(name=node.name))

    def drain(self, address: str, reason: str) -> None:
        """Replace the node at `address`, and kill it once its calls have had time to finish.

        This returns at once. It has no effect on the supervisor's node or on a dead node.
        """
        self.notify(DrainNode(address=address, reason=reason))

    async def ps(self) -> SystemStatus:
        status: SystemStatus = await self.supervisor.ask(ListActors())
        return status

    async def publish(self, topic: str, message: Message[Any]) -> None:
        """Send `message` to every current subscriber of `topic`, without waiting for any."""
        await trio.lowlevel.checkpoint_if_cancelled()
        self.topics.publish(topic, message)
        await trio.lowlevel.cancel_shielded_checkpoint()

    def subscribe(self, topic: str) -> Subscription:
        return Subscription(self.topics, topic)

    # Methods for the rest of the core.

    def route(self, address: str) -> Link | None:
        """Return the link to a node, or None if that node is unavailable."""
        if self.bus.closed:
            raise ActorLost(
                "The runtime has closed. Use actors only inside its `async with` block.",
                possibly_handled=False,
            )
        return None if address in self.unavailable else self.bus.link(address)

    def disconnect_nodes(self, removed: NodesRemoved) -> None:
        self.unavailable.update(removed.addresses)
        for address in removed.addresses:
            self.bus.hang_up(address, removed.reason)

    def forget(self, id: str) -> None:
        """Remove an actor from this node's cache of services."""
        self._services = {name: ref for name, ref in self._services.items() if ref.id != id}

    def notify(self, message: Message[None]) -> None:
        """Send `message` to the supervisor without waiting for room in its mailbox."""
        if not self.bus.closed:
            self.bus.link(self.supervisor.address).tell_control(SUPERVISOR, message)

    def undeliverable(self, mailbox: str, message: Message[Any] | str, reason: str) -> None:
        name = message if isinstance(message, str) else wire_name(type(message))
        self.dead_letter(DeadLetter(mailbox=mailbox, message_type=name, reason=reason))

    # Callbacks from the bus.

    def deliver(self, delivery: Delivery) -> None:
        self.local_node.deliver(delivery)

    def dead_letter(self, letter: DeadLetter) -> None:
        is_control = letter.mailbox in (NODE_CONTROLLER, SUPERVISOR)
        if is_control or letter.message_type == wire_name(DeadLetter):
            return
        if DEAD_LETTERS in self.topics.subscribers:
            self.topics.publish(DEAD_LETTERS, letter)
        else:
            log.warning("dead letter %s: %s", letter.message_type, letter.reason)

    def overdue(self, address: str, mailbox: str) -> None:
        self.drain(address or self.address, f"{mailbox} did not stop when it was cancelled")

    def link_lost(self, address: str) -> None:
        if address == self.supervisor.address:
            self.supervisor_lost.set()
            self.on_supervisor_lost()
