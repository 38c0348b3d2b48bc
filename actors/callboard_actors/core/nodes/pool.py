"""Placement: choosing the worker node for a piece of work, by label and then by load."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count

import trio

from ..messages import Gone, Node
from ..signal import ChangeSignal

CALLER = "caller"
"""The placement that runs work on the node that requests it."""
ANYWHERE = "*"
"""The placement that lets even a top-level task leave the supervisor's machine."""

_SPARES = 4
"""Over how many spare nodes the suspects of one node are split."""
_DEFAULT_WORKER = Node(name="worker-1")
"""The node for unconstrained work in a system that was opened with no worker nodes."""


def matches(node: Node, placement: str) -> bool:
    """Return whether `node` satisfies `placement`.

    A placement is a label, `node:` followed by the name of a node or machine, or empty for any
    node.
    """
    if placement.startswith("node:"):
        return placement.removeprefix("node:") in (node.name, node.machine or node.name)
    return placement in ("", ANYWHERE) or placement in node.labels


def waiting_reason(placement: str) -> str:
    """Describe what work with this placement waits for, as a phrase that starts with "for"."""
    name = placement.removeprefix("node:")
    return f"for a node with the label {name}" if name == placement else f"for the node {name}"


class Slot:
    """One unit of load on a node, held by an actor, a flow or a tool call until `release`."""

    __slots__ = "_is_watched", "_pool", "node", "on_leaving"

    def __init__(self, pool: NodePool, node: Node, on_leaving: Callable[[], None] | None) -> None:
        self._pool, self.node, self._is_watched = pool, node, False
        self.on_leaving = on_leaving
        """Called when the node's machine starts to leave, so that the holder can move."""
        pool._add(self)

    @property
    def is_leaving(self) -> bool:
        """Whether the node's machine has left, or started to, since the slot was acquired.

        Nodes are compared by identity, because a machine may join again with the same names.
        """
        return bool(self.node.machine) and not any(self.node is n for n in self._pool.nodes)

    def watch_for_silence(self) -> None:
        """Have the node replaced if it stops responding. The holder must lose nothing by that."""
        self._is_watched = True
        self._pool.watched[self.node.name] += 1

    def move_to(self, node: Node) -> None:
        self._pool._remove(self)
        self.node = node
        self._pool._add(self)

    def release(self) -> None:
        self._pool._remove(self)


class NodePool:
    """The worker nodes that accept new work. It decides all placement, and counts all load."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.load = Counter[str]()
        self.watched = Counter[str]()
        """The nodes that are replaced if they stop responding."""
        self.may_grow = False
        """Whether machines can join."""
        self.on_spare_idle: Callable[[Node], None] = lambda node: None
        self._remote_slots: dict[Slot, None] = {}
        self._spares: dict[Node, Node] = {}
        """Each spare node, and the node that its work came from."""
        self._spare_numbers = count(1)
        self._changed = ChangeSignal()

    async def acquire(
        self,
        placement: str,
        *,
        on_wait: Callable[[str], None],
        on_leaving: Callable[[], None] | None = None,
        on_supervisor_machine: bool = False,
    ) -> Slot:
        """Return a slot on the node that `choose` gives, waiting for a machine to join if needed.

        `on_wait` is called once, with the reason, if there is a wait.
        """
        choose = partial(self.choose, placement, on_supervisor_machine=on_supervisor_machine)
        if (node := choose()) is None:
            await trio.lowlevel.checkpoint_if_cancelled()
            on_wait(waiting_reason(placement))
            while (node := choose()) is None:
                await self._changed.wait()
        return self.hold(node, on_leaving)

    def hold(self, node: Node, on_leaving: Callable[[], None] | None = None) -> Slot:
        """Return a slot on a given node."""
        return Slot(self, node, on_leaving)

    def choose(self, placement: str, *, on_supervisor_machine: bool = False) -> Node | None:
        """Return the least loaded node that matches `placement`.

        If no node matches, return None when machines can still join, and raise `Gone` otherwise.
        """
        fitting = (
            n
            for n in self.nodes
            if matches(n, placement) and not (on_supervisor_machine and n.machine)
        )
        spare = _DEFAULT_WORKER if matches(_DEFAULT_WORKER, placement) else None
        node = min(fitting, key=lambda node: self.load[node.name], default=spare)
        if node is None and not self.may_grow:
            raise Gone(
                f"The work would wait {waiting_reason(placement)}, and no machine can join. "
                "Change its placement, or start the supervisor with --listen (listen= in "
                "Python)."
            )
        return node

    def spare_for(self, origin: Node) -> Node:
        """Return the least loaded of the spare nodes over which suspects from `origin` are split.

        A spare node is stopped when its last slot is released.
        """
        spares = [spare for spare, source in self._spares.items() if source == origin]
        if len(spares) < _SPARES:
            spares.append(Node(name=f"worker-spare-{next(self._spare_numbers)}"))
            self._spares[spares[-1]] = origin
        return min(spares, key=lambda spare: self.load[spare.name])

    def replace(self, machine: str, nodes: Iterable[Node]) -> None:
        """Replace the nodes of one machine, and tell the holders of slots on the old ones."""
        self.nodes[:] = [node for node in self.nodes if node.machine != machine] + list(nodes)
        self._changed.notify()
        for slot in list(self._remote_slots):
            is_held = slot in self._remote_slots  # An earlier holder may have released it.
            if is_held and slot.node.machine == machine and slot.on_leaving and slot.is_leaving:
                slot.on_leaving()

    async def wait_for_change(self) -> None:
        await self._changed.wait()

    def _add(self, slot: Slot) -> None:
        self.load[slot.node.name] += 1
        if slot._is_watched:
            self.watched[slot.node.name] += 1
        if slot.node.machine:
            self._remote_slots[slot] = None

    def _remove(self, slot: Slot) -> None:
        node = slot.node
        self.load[node.name] -= 1
        if slot._is_watched:
            self.watched[node.name] -= 1
        self._remote_slots.pop(slot, None)
        if self._spares and not self.load[node.name] and node in self._spares:
            del self._spares[node]
            self.on_spare_idle(node)
