"""The few things that differ for a node on another machine than the supervisor's.

Messages and journals always hold the supervisor's paths. They are mapped only here, at the moment
of use, so whatever a node passes on means the same to everyone.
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
    """Any of these may wait for the network, and may be called on any thread."""

    def path(self, path: str) -> str:
        """This machine's copy of a path in one of the supervisor's snapshots."""

    def code(self, code: Code) -> Code:
        """The same code in this machine's copy, with its requirements installed."""

    def fetch_file(self, checksum: str) -> None: ...
    def send_file(self, checksum: str) -> None: ...

    def call(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Run, on the supervisor's machine, one of the functions that it offers."""

    def model(self, name: str) -> Model | None:
        """The model by way of the supervisor's machine; None if this one defines it too."""

    def context_window(self, name: str, configured: int | None = None) -> int: ...


remote: RemoteAccess | None = None
"""Set in the nodes of a joined machine."""


def local_path(path: str) -> str:
    """Where this machine has a file or folder of a plugin, such as a skill's folder."""
    return remote.path(path) if remote else path


async def on_supervisor_machine(function: Callable[..., Value], *arguments: Any) -> Value:
    """Call a function that looks at the workspace, on the machine that has it."""
    if remote is None:
        return function(*arguments)
    return await trio.to_thread.run_sync(remote.call, function, *arguments, abandon_on_cancel=True)
