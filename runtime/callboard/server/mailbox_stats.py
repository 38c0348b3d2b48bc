"""How much mail each node's actors have, asked in a way that a stuck node can bear."""

from contextlib import suppress

import trio

from callboard_actors.core import System
from callboard_actors.core.messages import NODE_CONTROLLER, GetMailboxSizes
from callboard_bus import CallboardError

Depths = dict[str, tuple[int, int]]

_PATIENCE = 1.0


class MailboxStats:
    """An ask is never cancelled, which would get a busy node drained, and never made twice."""

    def __init__(self, system: System, nursery: trio.Nursery) -> None:
        self._system, self._nursery = system, nursery
        self._asking: dict[str, tuple[trio.Event, list[Depths]]] = {}

    async def of(self, addresses: list[str]) -> dict[str, Depths]:
        """By address, for the nodes that answer in time."""
        asks = {address: self._asking.get(address) or self._begin(address) for address in addresses}
        with trio.move_on_after(_PATIENCE):
            for over, _ in asks.values():
                await over.wait()
        return {address: replies[0] for address, (_, replies) in asks.items() if replies}

    def _begin(self, address: str) -> tuple[trio.Event, list[Depths]]:
        self._asking[address] = trio.Event(), []
        self._nursery.start_soon(self._ask, address)
        return self._asking[address]

    async def _ask(self, address: str) -> None:
        over, replies = self._asking[address]
        with suppress(CallboardError):
            replies.append(
                await self._system.bus.link(address).ask(NODE_CONTROLLER, GetMailboxSizes())
            )
        del self._asking[address]
        over.set()
