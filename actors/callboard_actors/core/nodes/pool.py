"""Which node takes a piece of work: by label, then by load."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..messages import Gone, Node
from ..signal import ChangeSignal

CALLER = "caller"
"""The placement that keeps work with whoever asks for it."""
ANYWHERE = "*"
"""The placement that lets even a top-level task leave the supervisor's machine."""

_SPARE = Node(name="worker-1")
"""Takes what may go anywhere, in a system that was opened with no worker nodes."""


def matches(node: Node, placement: str) -> bool:
    """A placement is a label, `node:` and the name of a node or a machine, or empty for any."""
    if placement.startswith("node:"):
        return placement.removeprefix("node:") in (node.name, node.machine or node.name)
    return placement in ("", ANYWHERE) or placement in node.labels


def waiting_reason(placement: str) -> str:
    """What work with that placement is waiting for."""
    name = placement.removeprefix("node:")
    return f"for a node with the label {name}" if name == placement else f"for the node {name}"


class NodePool:
    """The worker nodes that take new work, and what each has been given."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.load = Counter[str]()
        self.may_grow = False
        """Whether machines can join."""
        self._changed = ChangeSignal()

    def choose(self, placement: str, *, on_supervisor_machine: bool = False) -> Node | None:
        """The least loaded node that fits.

        None if one may yet join. Raises `Gone` if none can.
        """
        fitting = (
            n
            for n in self.nodes
            if matches(n, placement) and not (on_supervisor_machine and n.machine)
        )
        spare = _SPARE if matches(_SPARE, placement) else None
        node = min(fitting, key=lambda node: self.load[node.name], default=spare)
        if node is None and not self.may_grow:
            raise Gone(
                f"it would wait {waiting_reason(placement)}, and no machine can join: "
                "start the supervisor with --listen (listen= in Python)"
            )
        return node

    def has_lost(self, node: Node) -> bool:
        """Whether the machine has left, or is about to, since `choose` gave this very object."""
        return bool(node.machine) and not any(node is other for other in self.nodes)

    @contextmanager
    def occupying(self, node: Node) -> Iterator[None]:
        self.load[node.name] += 1
        try:
            yield
        finally:
            self.load[node.name] -= 1

    def replace(self, machine: str, nodes: Iterable[Node]) -> None:
        self.nodes[:] = [node for node in self.nodes if node.machine != machine] + list(nodes)
        self._changed.notify()

    async def wait_for_change(self) -> None:
        await self._changed.wait()
