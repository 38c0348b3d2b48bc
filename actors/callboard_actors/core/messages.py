"""The messages between nodes and the supervisor, and the records that they contain."""

from callboard_bus import Data, Message, Refusal

from .supervision.policy import Restart, Supervision

SUPERVISOR = "supervisor"
"""The supervisor's mailbox."""
NODE_CONTROLLER = "node-controller"
"""The mailbox of the `NodeController` on every node."""

CRASHES = "callboard.crashes"
"""The topic of `CrashReport`s."""
DEAD_LETTERS = "callboard.dead_letters"
"""The topic of `DeadLetter`s."""

STOP_GRACE = 3.0
"""The seconds that `on_stop` may take before it is cancelled."""
DRAIN_TIMEOUT = 5.0
"""The seconds that the running calls of a draining node get to finish."""


class Gone(Refusal):
    """The actor or node does not exist, or no longer exists. The message gives the cause."""


class NameTaken(Refusal):
    """`spawn` was given a name that a live actor already has."""


class Node(Data):
    """A process that runs actors. It starts when first needed, and is replaced if it dies.

    await runtime.spawn(Worker, node=Node(name="gpu"))
    """

    name: str
    """The name that identifies the node in its runtime."""
    cwd: str = ""
    """The working directory. The default is that of the process that starts the node."""
    labels: tuple[str, ...] = ()
    """The labels that a `placement` can select."""
    machine: str = ""
    """The joined machine that runs the node. It is empty for the supervisor's machine."""


class CrashReport(Message[None]):
    """A report of an actor's crash, published on the topic `callboard.crashes`.

    It omits the actor's state and the fields of its last message, because they may be secret.
    """

    actor: str
    node: str
    reason: str
    traceback: str = ""
    last_message: str = ""
    """The class name of the message whose handler raised, if there was one."""
    restarting: bool
    """Whether the actor will be restarted."""


class NodeInfo(Data):
    """The status of one running node."""

    name: str
    host: str
    pid: int
    labels: tuple[str, ...]
    load: int = 0
    """How many flows, tool calls and actors have been placed on it."""
    address: str = ""


class ActorInfo(Data):
    """The status of one actor."""

    name: str
    kind: str
    node: str
    restarts: int
    waiting: str = ""
    """What the actor is waiting for, if it has no node yet."""
    parent: str = ""
    """The `name` of the actor that supervises it. It is empty only for the supervisor."""


class SystemStatus(Data):
    """The running nodes and actors, as `ps` returns them."""

    nodes: list[NodeInfo]
    actors: list[ActorInfo]


# To the supervisor.


class Spawn(Message[list[str]]):
    """Starts an actor. The reply, sent once it has started, is its id and its node's address."""

    cls: str
    arguments: bytes
    node: Node
    placement: str | None = None
    """If set, the supervisor chooses the node, and chooses again when its machine leaves."""
    restart: Restart = "transient"
    name: str = ""
    parent: str = ""
    supervision: Supervision | None = None
    shared: bool = False
    """Whether this is a service. If an actor has the name already, the reply refers to it."""


class Lookup(Message[list[str]]):
    """Finds an actor by name. The reply is its id and its node's address."""

    name: str


class Locate(Message[str]):
    """Asks for an actor's address once it is running. `stale` is an address that failed."""

    id: str
    stale: str = ""


class NodeOf(Message[str]):
    """Asks for the name of an actor's node."""

    id: str


class StopActor(Message[None]):
    """Stops an actor and its descendants permanently."""

    id: str


class RestartActor(Message[None]):
    """Restarts an actor without counting towards its restart limit."""

    id: str


class Exited(Message[None]):
    """Reports that an actor ended by itself. `reason` is set if it crashed."""

    id: str
    incarnation: int
    reason: str = ""
    traceback: str = ""
    last_message: str = ""


class NodeReady(Message[None]):
    """Reports that a new node is ready to run actors."""

    serial: int
    address: str


class DrainNode(Message[None]):
    """Replaces a node, and kills it once its running calls have had time to finish."""

    address: str
    reason: str


class StopNode(Message[None]):
    """Stops a node and its actors permanently."""

    name: str


class GetExitReason(Message[str]):
    """Asks why the node at `address` exited. The reply is empty if it is still running."""

    address: str


class SetSubscribed(Message[None]):
    """Reports that a node has its first subscriber to a topic, or no longer has any."""

    topic: str
    address: str
    subscribed: bool


class ListActors(Message[SystemStatus]):
    """Asks for the status of all nodes and actors."""


# To a node's controller.


class StartCell(Message[str]):
    """Starts an incarnation of an actor. The reply is the actor's `kind`."""

    id: str
    incarnation: int
    cls: str
    arguments: bytes


class StopCell(Message[None]):
    """Stops an actor's incarnation. With `keep_mailbox`, messages wait for the next one."""

    id: str
    reason: str
    keep_mailbox: bool = False


class Drain(Message[None]):
    """Makes a node refuse new messages. The reply comes once only cancelled handlers remain."""


class GetMailboxSizes(Message[dict[str, tuple[int, int]]]):
    """Asks how many messages each busy actor has queued, and how many it is handling."""


class Shutdown(Message[None]):
    """Stops all the actors of a node before its process is killed."""


class NodeDraining(Message[None]):
    """Announces that the node at `address` must get no new messages."""

    address: str


class NodesRemoved(Message[None]):
    """Announces that these nodes were removed with their machine. They may still be running."""

    addresses: list[str]
    reason: str


class Members(Message[None]):
    """Announces the worker nodes, and the public keys that may connect."""

    nodes: list[Node]
    admitted: list[str]


class ForgetService(Message[None]):
    """Announces that a service has ended, so the next call for it must ask the supervisor."""

    id: str


class Subscribers(Message[None]):
    """Announces the addresses of the nodes that subscribe to a topic."""

    topic: str
    addresses: list[str]


class Published(Message[None]):
    """Carries an encoded message to the subscribers of a topic on one node."""

    topic: str
    type: str
    body: bytes
