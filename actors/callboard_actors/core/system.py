"""One process's view of all the actors: what `open_system` gives."""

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

from .actor import AnyActor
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
    NodesLost,
    Spawn,
    StopNode,
    SystemStatus,
)
from .nodes.pool import CALLER, NodePool
from .ref import ActorLost, Ref, current_system
from .supervision.policy import Restart, Supervision
from .topics import Subscription, Topics

if TYPE_CHECKING:
    from .nodes.manager import NodeManager

log = logging.getLogger("callboard")

State = TypeVar("State")


class SpawnOptions(TypedDict, total=False):
    node: Node | None
    """Where the actor lives. By default, with whoever spawns it."""
    placement: str
    """Instead of `node`: a label, `node:NAME`, `caller`, or "" for any worker node. The actor
    goes to the least loaded node that fits, waits until there is one, and moves if it leaves."""
    name: str
    """Makes it known to `lookup`. Raises `NameTaken` if a live actor has it."""
    restart: Restart
    """`transient` by default."""
    supervision: Supervision | None
    """The rules that it is restarted by, in place of its parent's."""


class System:
    bus: Bus
    host: LocalNode
    supervisor: Ref[Any]
    address = ""
    control_address = ""
    """In the supervisor's process, the address that `connect` takes."""
    processes: NodeManager
    """In the supervisor's process."""
    create: Callable[[Spawn], Awaitable[list[str]]]
    """Has the supervisor start an actor. In its own process this is a call, which saves an ask."""
    ignores_sigterm: ClassVar[bool] = False
    """Whether its nodes leave SIGTERM, which a scheduler sends to a whole job, to their keeper."""

    def __init__(self, local: Node, nodes: list[Node]) -> None:
        self.local = local
        """This process's node."""
        self.nodes = nodes
        """The worker nodes. Those of other machines come and go."""
        self.pool = NodePool(nodes)
        """In the supervisor's process, where work is placed."""
        self.topics = Topics(self)
        self.retired: set[str] = set()
        self.supervisor_lost = trio.Event()
        self._services: dict[str, Ref[Any]] = {}
        self._attached: dict[object, Any] = {}

    def attached(self, cls: Callable[[System], State]) -> State:
        """This node's one instance of `cls`, which is made as `cls(system)` on first use.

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
        """Join the bus. With no `supervisor`, this process is where the supervisor lives."""
        current_system.set(self)
        async with open_bus(self, keys, credential) as self.bus, background() as nursery:
            self.host = LocalNode(self, nursery)
            self.address = self.bus.listen(listen, folder) if listen else ""
            self.supervisor = Ref(SUPERVISOR, supervisor or self.address, self)
            self.create = self.supervisor.ask
            try:
                yield self
            finally:  # The bus outlives the nursery, and must bring it no more work.
                self.host.cells.clear()
                self.topics.followers.clear()

    async def spawn(
        self,
        cls: type[AnyActor] | str,
        *arguments: Any,
        parent: Ref[Any] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> Ref[AnyActor]:
        """Start `cls(*arguments)`, and return once it has started. `cls` may be `module:Class`.

        The arguments are carried like a message's fields. If the start raises, so does this.
        """
        return await self._spawn(cls, arguments, options, parent=parent.id if parent else "")

    async def service(
        self,
        name: str,
        cls: type[AnyActor] | str,
        *arguments: Any,
        node: Node | None = None,
        supervision: Supervision | None = None,
    ) -> Ref[AnyActor]:
        """The one actor called `name`, started now if there is none. It belongs to no parent.

        Raises `ActorLost`, with the cause, for a while after it failed to start or was parked.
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
            raise TypeError(f"spawn has no option {min(unknown)}: pass arguments by position")
        if options.get("node") and "placement" in options:
            raise TypeError("spawn takes either node or placement, not both")
        if options.get("placement") == CALLER:
            del given["placement"]
        packed = pack(list(arguments), f"the arguments of {name}")
        return await self._find(self.create(Spawn(cls=name, arguments=packed, **given, **how)))

    async def lookup(self, name: str) -> Ref[Any]:
        """The actor called `name`. Raises `ActorLost` if there is none."""
        return await self._find(self.supervisor.ask(Lookup(name=name)))

    async def _find(self, location: Awaitable[list[str]]) -> Ref[Any]:
        try:
            id, address = await location
        except Gone as gone:
            raise ActorLost(str(gone), possibly_handled=False) from None
        return Ref(id, address, self)

    async def node_of(self, ref: Ref[Any]) -> str:
        """The name of the node that an actor lives on; empty if the actor is gone."""
        name: str = await self.supervisor.ask(NodeOf(id=ref.id))
        return name

    async def stop_node(self, node: Node) -> None:
        """Stop the actors of a node, for good, and end its process."""
        await self.supervisor.ask(StopNode(name=node.name))

    def retire(self, address: str, reason: str) -> None:
        """Have the node at `address` replaced, and killed once its calls have had time to finish.

        Returns at once. Does nothing to the supervisor's own node, or to one that has gone.
        """
        self.notify(DrainNode(address=address, reason=reason))

    async def ps(self) -> SystemStatus:
        roster: SystemStatus = await self.supervisor.ask(ListActors())
        return roster

    async def publish(self, topic: str, message: Message[Any]) -> None:
        """Send `message` to every present subscriber of `topic`, without waiting for any."""
        await trio.lowlevel.checkpoint_if_cancelled()
        self.topics.publish(topic, message)
        await trio.lowlevel.cancel_shielded_checkpoint()

    def subscribe(self, topic: str) -> Subscription:
        return Subscription(self.topics, topic)

    # For the rest of the core.

    def route(self, address: str) -> Link | None:
        if self.bus.closed:
            raise ActorLost("the runtime has closed", possibly_handled=False)
        return None if address in self.retired else self.bus.link(address)

    def give_up(self, lost: NodesLost) -> None:
        self.retired.update(lost.addresses)
        for address in lost.addresses:
            self.bus.hang_up(address, lost.reason)

    def forget(self, id: str) -> None:
        self._services = {name: ref for name, ref in self._services.items() if ref.id != id}

    def notify(self, message: Message[None]) -> None:
        """Tell the supervisor, from code that cannot wait."""
        if not self.bus.closed:
            self.bus.link(self.supervisor.address).tell_control(SUPERVISOR, message)

    def undeliverable(self, mailbox: str, message: Message[Any] | str, reason: str) -> None:
        name = message if isinstance(message, str) else wire_name(type(message))
        self.dead_letter(DeadLetter(mailbox=mailbox, message_type=name, reason=reason))

    # For the bus.

    def deliver(self, delivery: Delivery) -> None:
        self.host.deliver(delivery)

    def dead_letter(self, letter: DeadLetter) -> None:
        if letter.mailbox in (NODE_CONTROLLER, SUPERVISOR) or letter.message_type == wire_name(
            DeadLetter
        ):
            return
        if DEAD_LETTERS in self.topics.followers:
            self.topics.publish(DEAD_LETTERS, letter)
        else:
            log.warning("dead letter %s: %s", letter.message_type, letter.reason)

    def overdue(self, address: str, mailbox: str) -> None:
        self.retire(address or self.address, f"{mailbox} did not stop when it was cancelled")

    def lost(self, address: str) -> None:
        if address == self.supervisor.address:
            self.supervisor_lost.set()
