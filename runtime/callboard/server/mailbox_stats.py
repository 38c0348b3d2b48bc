"""Reads mailbox sizes from each node, and tolerates nodes that do not respond."""

from contextlib import suppress

import trio

from callboard_actors.core import System
from callboard_actors.core.messages import NODE_CONTROLLER, GetMailboxSizes
from callboard_bus import CallboardError

MailboxSizes = dict[str, tuple[int, int]]
"""The number of queued messages and of messages being handled, by actor id."""

_TIMEOUT = 1.0


class MailboxStats:
    """A reader of mailbox sizes that has at most one request open to each node.

    A request is never cancelled, because a busy node that misses a cancellation would be drained.
    """

    def __init__(self, system: System, nursery: trio.Nursery) -> None:
        self._system, self._nursery = system, nursery
        self._pending: dict[str, tuple[trio.Event, list[MailboxSizes]]] = {}

    async def read(self, addresses: list[str]) -> dict[str, MailboxSizes]:
        """Return the mailbox sizes by node address, for the nodes that respond in time."""
        requests = {
            address: self._pending.get(address) or self._start_request(address)
            for address in addresses
        }
        with trio.move_on_after(_TIMEOUT):
            for done, _ in requests.values():
                await done.wait()
        return {address: replies[0] for address, (_, replies) in requests.items() if replies}

    def _start_request(self, address: str) -> tuple[trio.Event, list[MailboxSizes]]:
        self._pending[address] = trio.Event(), []
        self._nursery.start_soon(self._request, address)
        return self._pending[address]

    async def _request(self, address: str) -> None:
        done, replies = self._pending[address]
        with suppress(CallboardError):
            replies.append(
                await self._system.bus.link(address).ask(NODE_CONTROLLER, GetMailboxSizes())
            )
        del self._pending[address]
        done.set()
