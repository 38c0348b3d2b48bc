"""The messages between a supervisor, the node agents of joined machines, and their nodes."""

from typing import Any

from callboard_actors.core.nodes.main import NodeConfig
from callboard_bus import Data, Message, Refusal

MEMBERSHIP = "registrar"
"""The mailbox of the `Membership` actor. It must never change, because `Hello` is sent to it."""
FILE_SERVER = "file-server"
"""The mailbox of the `FileServer` actor, in the supervisor's process."""
NODE_AGENT = "node-agent"
"""The mailbox of the `NodeAgent` actor, in the process that `callboard node join` runs."""

CHUNK = 2**20


class ClusterError(Refusal):
    """An address, an invite or a request to join is invalid. Retrying will not help."""


# Messages to `Membership`.


class Hello(Message[None]):
    """Compares the releases of a machine and a supervisor. Its fields must never change."""

    release: str


class JoinCluster(Message[str]):
    """Adds a machine, which is a member until this request ends. The reply says why it ended."""

    name: str
    exact: bool
    """If the name is taken, refuse the machine instead of adding a number to the name."""
    session: str
    """A random id that distinguishes a reconnecting machine from another with the same name."""
    address: str
    host: str
    labels: tuple[str, ...]
    workspace: str
    nodes: int


class Leave(Message[None]):
    """Drains a machine. The reply comes when its work has moved or ended and its nodes stop."""

    name: str


class MembershipStatus(Data):
    """A supervisor's address and the machines that have joined it."""

    address: str
    credentials: dict[str, str]
    """For each machine, the public key of its invite."""
    revoked: bool
    """Whether the machine that `Refresh.revoked_machine` names was revoked."""


class Refresh(Message[MembershipStatus]):
    """Asks a supervisor to read the home's invites again."""

    revoked_machine: str = ""
    """A machine to revoke as well, if the supervisor launched it."""


# Messages to a `NodeAgent`.


class Probe(Message[None]):
    """Checks that the supervisor can reach the machine, and starts its fork server."""


class Welcome(Message[None]):
    """Tells a machine that it has joined, and gives its name and the names of its nodes."""

    name: str
    nodes: list[str]


class ProgramSnapshot(Data):
    """A snapshot of the supervisor's main script and the modules beside it."""

    checksum: str
    script: str
    package: str


class ForkNode(Message[int]):
    """Starts a node. The reply is its process id."""

    config: NodeConfig
    program: ProgramSnapshot


class WaitForExit(Message[int]):
    """Waits until a node and all its subprocesses have exited. The reply is its exit code."""

    serial: int


class KillNode(Message[None]):
    """Kills a node."""

    serial: int


# Messages to the `FileServer`.


class SnapshotLocation(Data):
    """A folder on the supervisor's machine, and the checksum of its contents."""

    root: str
    checksum: str


class FindSnapshot(Message[SnapshotLocation]):
    """Finds the snapshot that contains `path`."""

    path: str


class ReadSnapshot(Message[bytes]):
    """Reads a chunk of a snapshot's tar archive. The reply is empty at the end."""

    checksum: str
    offset: int


class ReadFile(Message[bytes]):
    """Reads a chunk of a stored file. The reply is empty at the end."""

    checksum: str
    offset: int


class HasFile(Message[bool]):
    """Asks whether the supervisor's file store has a file."""

    checksum: str


class WriteFile(Message[None]):
    """Sends the next chunk of an upload. An empty chunk ends the upload."""

    upload: str
    checksum: str
    data: bytes


class FunctionResult(Data):
    """The return value or the exception of a `CallFunction`."""

    value: Any = None
    raised: str = ""
    """The name of the built-in exception that was raised. `value` is then its message."""


class CallFunction(Message[FunctionResult]):
    """Runs one of the few functions that need the supervisor's machine."""

    node: str
    """The sender's address. The request is rejected if that node has been declared lost."""
    function: str
    arguments: list[Any]
