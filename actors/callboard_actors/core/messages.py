"""What nodes and the supervisor say to each other."""

from callboard_bus import Data, Message, Refusal

from .supervision.policy import Restart, Supervision

SUPERVISOR = "supervisor"
"""The supervisor's mailbox."""
NODE_CONTROLLER = "steward"
"""The mailbox, on every node, of the actor that starts and stops the others there."""

CRASHES = "callboard.crashes"
"""The topic of `CrashReport`s."""
DEAD_LETTERS = "callboard.dead_letters"
"""The topic of `DeadLetter`s."""

STOP_GRACE = 3.0
"""How long `on_stop` may take before it is cancelled."""
DRAIN_TIMEOUT = 5.0
"""How long the other calls of a retired node get to finish."""


class Gone(Refusal):
    """There is no such actor, or there is none any more. The text says why."""


class NameTaken(Refusal):
    """Another actor has that name."""


class Node(Data):
    """A place for actors: one process, started when first needed and replaced when it dies."""

    name: str
    cwd: str = ""
    labels: tuple[str, ...] = ()
    machine: str = ""
    """The joined machine that runs it; empty for the supervisor's own."""


class CrashReport(Message[None]):
    """An actor crashed. Its state and its message's fields are left out: they may be secret."""

    actor: str
    node: str
    reason: str
    traceback: str = ""
    last_message: str = ""
    restarting: bool


class NodeInfo(Data):
    name: str
    host: str
    pid: int
    labels: tuple[str, ...]
    load: int = 0
    """How many flows, tool calls and actors have been placed on it."""
    address: str = ""


class ActorInfo(Data):
    name: str
    kind: str
    node: str
    restarts: int
    waiting: str = ""
    """Why it has no node."""


class SystemStatus(Data):
    nodes: list[NodeInfo]
    actors: list[ActorInfo]


# To the supervisor.


class Spawn(Message[list[str]]):
    """Replies with the actor's id and its node's address, once it has started."""

    cls: str
    arguments: bytes
    node: Node
    placement: str | None = None
    """If there is one, the supervisor chooses the node, and again whenever that one leaves."""
    restart: Restart = "transient"
    name: str = ""
    parent: str = ""
    supervision: Supervision | None = None
    shared: bool = False
    """Reply with the actor of that name if there is one already."""


class Lookup(Message[list[str]]):
    name: str


class Locate(Message[str]):
    """Replies with an actor's address, once it is running. `stale` is one that did not work."""

    id: str
    stale: str = ""


class NodeOf(Message[str]):
    id: str


class StopActor(Message[None]):
    id: str


class RestartActor(Message[None]):
    id: str


class Exited(Message[None]):
    """An actor ended by itself: in a crash if there is a `reason`."""

    id: str
    incarnation: int
    reason: str = ""
    traceback: str = ""
    last_message: str = ""


class NodeReady(Message[None]):
    """A new node is ready."""

    serial: int
    address: str


class DrainNode(Message[None]):
    address: str
    reason: str


class StopNode(Message[None]):
    name: str


class GetExitReason(Message[str]):
    """Replies with how the node at `address` died, or with nothing if it has not."""

    address: str


class SetSubscribed(Message[None]):
    """A node has gained its first subscriber to a topic, or lost its last."""

    topic: str
    address: str
    following: bool


class ListActors(Message[SystemStatus]):
    pass


# To a node's steward.


class StartCell(Message[str]):
    """Replies with the actor's kind."""

    id: str
    incarnation: int
    cls: str
    arguments: bytes


class StopCell(Message[None]):
    id: str
    reason: str
    keep_mailbox: bool = False


class Drain(Message[None]):
    """Take no more mail. Replies once no handler is running, apart from cancelled ones."""


class GetMailboxSizes(Message[dict[str, tuple[int, int]]]):
    """Replies with how many messages each busy actor has queued, and how many it is handling."""


class Shutdown(Message[None]):
    pass


class NodeDraining(Message[None]):
    address: str


class NodesLost(Message[None]):
    """These nodes have been given up with their machine, whether or not they are still running."""

    addresses: list[str]
    reason: str


class Members(Message[None]):
    """The worker nodes, and the public keys that may connect."""

    nodes: list[Node]
    admitted: list[str]


class ForgetService(Message[None]):
    """A service is gone, so the next call for it must ask the supervisor."""

    id: str


class Subscribers(Message[None]):
    topic: str
    addresses: list[str]


class Published(Message[None]):
    topic: str
    type: str
    body: bytes
