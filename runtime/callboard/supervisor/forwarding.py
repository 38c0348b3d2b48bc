"""Getting a request about a task to whichever process owns its journal.

If none does, this one adopts the journal for as long as it needs it.
"""

import socket
from collections.abc import Awaitable, Callable
from math import inf
from typing import Any

import trio

from callboard_actors.core import System
from callboard_bus import LinkLost, Undelivered

from ..journal.lock import Locked, LockOwner
from ..journal.records import journal_of
from .messages import (
    Answer,
    AnyTaskRequest,
    Cancel,
    Closed,
    Listing,
    Pause,
    Resume,
    Send,
    Show,
    WrongRequest,
)
from .open_journals import JournalRegistry, OpenJournal

_HANDOVER = 10.0
"""How long a journal's owner may take to start answering, or to let go."""
_LISTING = 2.0
"""How long a list waits for an owner, which may have been paused, before it trusts the index."""

Serve = Callable[[OpenJournal, AnyTaskRequest], Awaitable[Any]]


class Forwarder:
    def __init__(
        self, system: System, books: JournalRegistry, nursery: trio.Nursery, serve: Serve
    ) -> None:
        self._system, self._books, self._nursery, self._serve = system, books, nursery, serve

    async def route(self, message: AnyTaskRequest) -> Any:
        """The reply of `serve`, or of the owner. Raises `WrongRequest` if that does not answer."""
        id = journal_of(message.id)
        if message.forwarded and not self._stays_for(id, message):
            raise Closed("it is giving the journal up")
        deadlines: dict[LockOwner, float] = {}
        patience = _LISTING if isinstance(message, Listing) else _HANDOVER
        while True:
            if self._books.closed:
                raise Closed("the runtime has closed")
            try:
                async with self._books.using(id) as book:
                    return await self._serve(book, message)
            except Locked as taken:
                owner = taken.owner
            try:
                return await self._forward(owner, message)
            except (Undelivered, Closed, LinkLost) as error:
                deadline = deadlines.setdefault(owner, trio.current_time() + patience)
                in_doubt = isinstance(error, LinkLost) and isinstance(message, Send)
                if in_doubt or trio.current_time() > deadline:
                    raise WrongRequest(
                        f"process {owner.pid} has {message.id}, and does not answer: {error}"
                    ) from None
            await trio.sleep(0.02)

    def _stays_for(self, journal: str, message: AnyTaskRequest) -> bool:
        """A process that only has a journal open to look at it must not be given work to run."""
        if (book := self._books.open.get(journal)) is None:
            return False
        return book is self._books.own or bool(book.trees) or not isinstance(message, Resume | Send)

    async def _forward(self, owner: LockOwner, message: AnyTaskRequest) -> Any:
        if not owner.control_address:
            raise Undelivered("it has not said where it listens")
        if owner.host != socket.gethostname():
            raise WrongRequest(f"{message.id} is being run on {owner.host}: ask there")
        forwarded = message.model_copy(update={"forwarded": True})
        asking = trio.move_on_after(_LISTING if isinstance(message, Listing) else inf)
        watching = trio.CancelScope()
        if isinstance(message, Answer | Cancel | Resume | Show | Pause):
            self._nursery.start_soon(
                self._cancel_on_silence, owner.control_address, asking, watching
            )
        try:
            with asking:
                return await self._system.bus.link(owner.control_address).ask(
                    owner.mailbox, forwarded
                )
        finally:
            watching.cancel()
        raise WrongRequest(
            f"process {owner.pid} has {message.id}, and does not answer. If it is paused, "
            f"continue it with `kill -CONT {owner.pid}`; it may then still act on this request"
        )

    async def _cancel_on_silence(
        self, control_address: str, asking: trio.CancelScope, watching: trio.CancelScope
    ) -> None:
        with watching:
            while self._system.bus.silence(control_address) <= _HANDOVER:
                await trio.sleep(_HANDOVER / 10)
            asking.cancel()
