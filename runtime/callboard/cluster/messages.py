"""What a supervisor, the keepers of joined machines, and their nodes say to each other."""

from typing import Any

from callboard_actors.core.nodes.main import NodeConfig
from callboard_bus import Data, Message, Refusal

REGISTRAR = "registrar"
"""The mailbox, beside the supervisor, of the actor that takes machines in."""
DEPOT = "depot"
"""The mailbox, beside the supervisor, of the actor that serves its machine's files."""
KEEPER = "keeper"
"""The mailbox of the process that `callboard node join` runs."""

CHUNK = 2**20


class ClusterError(Refusal):
    """An address, an invite or a join is wrong, and trying again will not help."""


# To the registrar.


class Hello(Message[None]):
    """Its fields must never change: it is how two releases find out that they differ."""

    release: str


class JoinCluster(Message[str]):
    """Offer a machine. It is a member while this ask lasts; the reply says why it has ended."""

    name: str
    exact: bool
    """Refuse the machine if the name is taken, instead of numbering it."""
    keeper: str
    """Tells a machine that has come back from another of the same name."""
    address: str
    host: str
    labels: tuple[str, ...]
    workspace: str
    nodes: int


class Leave(Message[None]):
    """Replies once the machine's work has moved or finished, and its nodes have stopped."""

    name: str


class MembershipStatus(Data):
    address: str
    credentials: dict[str, str]
    """For each machine, the public key of its invite."""
    shut_out: bool


class Refresh(Message[MembershipStatus]):
    """Read the home's invites again."""

    shut_out: str = ""
    """A machine to shut out as well, if the supervisor started it itself."""


# To a keeper.


class Probe(Message[None]):
    pass


class Welcome(Message[None]):
    name: str
    nodes: list[str]


class Program(Data):
    """The supervisor's main script, and the modules beside it, as a snapshot."""

    checksum: str
    script: str
    package: str


class Fork(Message[int]):
    """Replies with the node's pid."""

    orders: NodeConfig
    program: Program


class WaitForExit(Message[int]):
    """Replies with the node's exit code, once it and all that it started are dead."""

    serial: int


class Kill(Message[None]):
    serial: int


# To the depot.


class SnapshotLocation(Data):
    """A folder of the supervisor's machine, and the checksum of what it holds."""

    root: str
    checksum: str


class FindSnapshot(Message[SnapshotLocation]):
    """Replies with the snapshot that holds `path`."""

    path: str


class ReadSnapshot(Message[bytes]):
    """Replies with a piece of a tar archive; with nothing at its end."""

    checksum: str
    offset: int


class ReadFile(Message[bytes]):
    checksum: str
    offset: int


class HasFile(Message[bool]):
    checksum: str


class WriteFile(Message[None]):
    """The next piece of an upload. An empty one ends it."""

    upload: str
    checksum: str
    data: bytes


class Returned(Data):
    value: Any = None
    raised: str = ""
    """The name of a built-in exception, whose text is then `value`."""


class CallFunction(Message[Returned]):
    """Run one of the few functions that must see the supervisor's machine."""

    node: str
    """The asker's address. A node that has been given up is refused."""
    function: str
    arguments: list[Any]
