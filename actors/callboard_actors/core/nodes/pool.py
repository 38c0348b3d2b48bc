"""Placement: choosing the worker node for a piece of work, by label and then by load."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..messages import Gone, Node
from ..signal import ChangeSignal

CALLER = "caller"
"""The placement that runs work on the node that requests it."""
ANYWHERE = "*"
"""The placement that lets even a top-level task leave the supervisor's machine."""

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


class NodePool:
    """The worker nodes that accept new work, and the load of each."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.load = Counter[str]()
        self.may_grow = False
        """Whether machines can join."""
        self._changed = ChangeSignal()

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

    def has_left(self, node: Node) -> bool:
        """Return whether the node's machine has left, or started to, since `choose` returned it.

        Nodes are compared by identity, because a machine may join again with the same names.
        """
        return bool(node.machine) and not any(node is other for other in self.nodes)

    @contextmanager
    def occupying(self, node: Node) -> Iterator[None]:
        """Count one unit of load on `node` for the duration of the block."""
        self.load[node.name] += 1
        try:
            yield
        finally:
            self.load[node.name] -= 1

    def replace(self, machine: str, nodes: Iterable[Node]) -> None:
        """Replace the nodes of one machine, and wake the tasks in `wait_for_change`."""
        self.nodes[:] = [node for node in self.nodes if node.machine != machine] + list(nodes)
        self._changed.notify()

    async def wait_for_change(self) -> None:
        await self._changed.wait()
