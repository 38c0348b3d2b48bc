"""The supervision tree: the supervisor's record of each actor, its parent and its children."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Literal

from ..messages import SUPERVISOR, ActorInfo, Gone, Spawn
from ..nodes.pool import Slot, waiting_reason
from ..signal import ChangeSignal
from .policy import Supervision

if TYPE_CHECKING:
    from ..nodes.manager import NodeProcess

_DEFAULT_RULES = Supervision()
_MAX_EXIT_REASONS = 10_000


class Child(ChangeSignal):
    """The supervisor's record of one actor. It notifies its waiters when `state` changes.

    It inherits from `ChangeSignal` so that an idle actor needs no separate signal object.
    """

    __slots__ = (
        "arguments",
        "children",
        "cls",
        "id",
        "incarnation",
        "kind",
        "name",
        "node",
        "parent",
        "placement",
        "process",
        "recent_restarts",
        "restart",
        "restarts",
        "rules",
        "shared",
        "slot",
        "state",
    )

    def __init__(self, id: str, spec: Spawn, parent: Child | None, rules: Supervision) -> None:
        super().__init__()
        self.id, self.parent, self.rules = id, parent, rules
        self.name, self.cls, self.arguments = spec.name, spec.cls, spec.arguments
        self.node, self.restart, self.shared = spec.node, spec.restart, spec.shared
        self.placement = spec.placement
        self.slot: Slot | None = None
        """If the actor has a placement, `node` is valid only while it holds a slot."""
        self.kind = "actor"
        self.state: Literal["down", "running", "gone"] = "down"
        self.incarnation = 1
        """Increases whenever the actor goes down, which invalidates all earlier work on it."""
        self.process: NodeProcess | None = None
        self.children: dict[Child, None] | None = None
        self.restarts = 0
        self.recent_restarts: tuple[float, ...] = ()

    @property
    def node_name(self) -> str:
        """The name of the actor's node. It is empty while the actor waits for a node."""
        return self.node.name if self.placement is None or self.slot else ""

    def describe(self) -> ActorInfo:
        return ActorInfo(
            name=self.name or self.id,
            kind=self.kind,
            node=self.node_name,
            restarts=self.restarts,
            parent=(self.parent.name or self.parent.id) if self.parent else SUPERVISOR,
            waiting=waiting_reason(self.placement) if self.placement and not self.slot else "",
        )

    def set_state(self, state: Literal["down", "running", "gone"]) -> None:
        self.state = state
        if state != "running":
            self.incarnation += 1
        self.notify()

    async def wait_while_down(self) -> None:
        while self.state == "down":
            await self.wait()

    def descendants(self) -> Iterator[Child]:
        """Yield all descendants, each one after its parent."""
        found = list(self.children or ())
        for child in found:
            yield child
            found.extend(child.children or ())


class ActorTree:
    """The records of all live actors, and the exit reasons of recently removed ones."""

    def __init__(self, rules: Supervision) -> None:
        self.actors: dict[str, Child] = {}
        self.names: dict[str, Child] = {}
        self._rules = rules
        self._roots: dict[Child, None] = {}
        self._exit_reasons: OrderedDict[str, str] = OrderedDict()
        self._serials = count(1)

    def add(self, spec: Spawn) -> Child:
        """Add a record for a new actor. Raises `Gone` if its parent no longer exists."""
        parent = self.get_live(spec.parent) if spec.parent else None
        spec.cls = sys.intern(spec.cls)
        id = f"{spec.name or spec.cls.rpartition(':')[2]}#{next(self._serials)}"
        inherited = _DEFAULT_RULES if parent or spec.shared else self._rules
        child = self.actors[id] = Child(id, spec, parent, spec.supervision or inherited)
        if spec.name:
            self.names[spec.name] = child
        if parent and parent.children is None:
            parent.children = {}
        self.siblings(child)[child] = None
        return child

    def node_of(self, id: str) -> str:
        """Return the name of an actor's node. It is empty if the actor has none, or is gone."""
        return child.node_name if (child := self.actors.get(id)) else ""

    def siblings(self, child: Child) -> dict[Child, None]:
        """Return the children of the same parent, including `child`, in the order of spawning."""
        if child.shared:
            return {child: None}
        return self._roots if child.parent is None else child.parent.children  # type: ignore[return-value]

    def get_live(self, id: str) -> Child:
        """Return an actor's record. Raises `Gone`, with the exit reason, if it was removed."""
        if id not in self.actors:
            raise Gone(f"{id} is gone: {self._exit_reasons.get(id, 'it has stopped')}")
        return self.actors[id]

    def remove(self, child: Child, reason: str) -> None:
        if self.actors.pop(child.id, None):
            child.set_state("gone")
            self.siblings(child).pop(child)
            self.names.pop(child.name, None)
            self._exit_reasons[child.id] = reason
            if len(self._exit_reasons) > _MAX_EXIT_REASONS:
                self._exit_reasons.popitem(last=False)
