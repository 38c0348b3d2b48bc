"""A node's connection to the task service, shared by `Runtime` and Callboard's interfaces."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from callboard_actors.core import ActorLost, Node, Ref, System
from callboard_bus import Message

if TYPE_CHECKING:
    from ..cluster.saved_options import ClusterOptions
    from .runtime import Runtime

Reply = TypeVar("Reply")

_NAME = "tasks"
_CLASS = "callboard.supervisor.service:TaskService"
"""The class is named by a string, so that a program with only actors does not import it."""


class ServiceClient:
    """Sends requests to the task service, and starts and closes that service."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.cluster_options: ClusterOptions | None = None
        """How other machines can join. It is set only in the supervisor's process."""

    async def request(self, message: Message[Reply]) -> Reply:
        """Send a request to the task service, and return its reply. Start the service if needed."""
        return await (await self.start_service()).ask(message)

    async def start_service(self, marketplaces: tuple[str, ...] = ()) -> Ref[Any]:
        """Return the task service. If it is not running, start it with these marketplaces."""
        return await self.system.service(_NAME, _CLASS, marketplaces, node=Node(name="main"))

    async def close_service(self) -> None:
        """If the service is running, interrupt its tasks resumably and close the journals."""
        with suppress(ActorLost), trio.CancelScope(shield=True):
            service = await self.system.lookup(_NAME)
            from ..supervisor.messages import Close

            await service.ask(Close())


def client_of(runtime: Runtime) -> ServiceClient:
    """Return the service client of a runtime. It is only for Callboard's own interfaces."""
    return runtime._client
