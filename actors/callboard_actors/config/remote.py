"""How a node on a joined machine reaches the files and models of the supervisor's machine.

Messages and journals always contain the supervisor's paths. A path is translated only here, when it
is used, so every path that a node passes on means the same on all machines.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import trio

if TYPE_CHECKING:
    from ..protocol.chat import Model
    from ..protocol.specs import Code

Value = TypeVar("Value")


class RemoteAccess(Protocol):
    """The services of the supervisor's machine.

    Every method may block on the network, and may be called from any thread.
    """

    def path(self, path: str) -> str:
        """Return this machine's copy of a path in one of the supervisor's snapshots."""

    def code(self, code: Code) -> Code:
        """Return the same code in this machine's copy, with its requirements installed."""

    def fetch_file(self, checksum: str) -> None:
        """Download a file's contents into this machine's file store."""

    def send_file(self, checksum: str) -> None:
        """Upload a file's contents to the supervisor's file store."""

    def call(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Call a function on the supervisor's machine. It must be one that the machine allows."""

    def model(self, name: str) -> Model | None:
        """Return a proxy for the supervisor's model, or None if this machine defines it too."""

    def context_window(self, name: str, configured: int | None = None) -> int:
        """Return the size of the model's context window, in tokens."""


remote: RemoteAccess | None = None
"""None on the supervisor's machine. It is set in each node of a joined machine."""


def local_path(path: str) -> str:
    """Return where this machine has a plugin's file or folder, such as a skill's folder.

    On the supervisor's machine this is `path` itself. A joined machine returns the path of its own
    copy, and may block while it downloads that.
    """
    return remote.path(path) if remote else path


async def on_supervisor_machine(function: Callable[..., Value], *arguments: Any) -> Value:
    """Call a function that reads the workspace, on the machine that has the workspace."""
    if remote is None:
        return function(*arguments)
    return await trio.to_thread.run_sync(remote.call, function, *arguments, abandon_on_cancel=True)
