"""One node's connection to the task service, which `Runtime` and the interfaces share."""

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
"""It is named by a string, so that a program of plain actors does not import it."""


class ServiceClient:
    def __init__(self, system: System) -> None:
        self.system = system
        self.cluster_options: ClusterOptions | None = None
        """How other machines can join. It is set only in the supervisor's process."""

    async def request(self, message: Message[Reply]) -> Reply:
        """Ask the task service, which is started when it is first needed."""
        return await (await self.start_service()).ask(message)

    async def start_service(self, marketplaces: tuple[str, ...] = ()) -> Ref[Any]:
        return await self.system.service(_NAME, _CLASS, marketplaces, node=Node(name="main"))

    async def close_service(self) -> None:
        """End all tasks resumably and close the journals, if the service was ever started."""
        with suppress(ActorLost), trio.CancelScope(shield=True):
            service = await self.system.lookup(_NAME)
            from ..supervisor.messages import Close

            await service.ask(Close())


def client_of(runtime: Runtime) -> ServiceClient:
    """The private side of a runtime, for Callboard's own interfaces."""
    return runtime._client
