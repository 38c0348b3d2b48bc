"""Sends a request about a task to whichever process owns the task's journal.

If no process does, this one adopts the journal for as long as it needs it.
"""

import socket
from collections.abc import Awaitable, Callable
from math import inf
from typing import Any, TypeVar

import trio

from callboard_actors.core import System
from callboard_bus import LinkLost, Undelivered

from ..journal.lock import Locked, LockOwner
from ..journal.records import JournalError, journal_of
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
"""How long a journal's owner may take to start answering, or to release the journal."""
_LISTING = 2.0
"""How long a listing waits for an owner, which may be paused, before it trusts the index."""

Reply = TypeVar("Reply")


class Forwarder:
    """Serves a request in this process, or forwards it to the journal's owner."""

    def __init__(self, system: System, registry: JournalRegistry) -> None:
        self._system, self._registry = system, registry

    async def route(
        self, message: AnyTaskRequest, serve: Callable[[OpenJournal], Awaitable[Reply]]
    ) -> Reply:
        """Return the reply of `serve` or of the owner. Raises `WrongRequest` if that is silent."""
        id = journal_of(message.id)
        if message.forwarded and not self._accepts_forwarded(id, message):
            raise Closed("It is releasing the journal.")
        deadlines: dict[LockOwner, float] = {}
        timeout = _LISTING if isinstance(message, Listing) else _HANDOVER
        while True:
            if self._registry.closed:
                raise Closed("The runtime has closed.")
            try:
                async with self._registry.using(id) as store:
                    return await serve(store)
            except Locked as locked:
                owner = locked.owner
            except JournalError:
                if self._registry.closed:  # The sender then opens the journal itself.
                    raise Closed("The runtime has closed.") from None
                raise
            try:
                reply: Reply = await self._forward(owner, message)
                return reply
            except (Undelivered, Closed, LinkLost) as error:
                deadline = deadlines.setdefault(owner, trio.current_time() + timeout)
                in_doubt = isinstance(error, LinkLost) and isinstance(message, Send)
                if in_doubt or trio.current_time() > deadline:
                    raise WrongRequest(f"{_not_responding(owner, message)}: {error}") from None
            await trio.sleep(0.02)

    def _accepts_forwarded(self, journal: str, message: AnyTaskRequest) -> bool:
        """Reject `Resume` and `Send` if this process opened the journal only to read it."""
        if (store := self._registry.open.get(journal)) is None:
            return False
        runs_tasks = store is self._registry.own or bool(store.trees)
        return runs_tasks or not isinstance(message, Resume | Send)

    async def _forward(self, owner: LockOwner, message: AnyTaskRequest) -> Any:
        if not (address := owner.control_address):
            raise Undelivered("it has not said where it listens")
        if owner.host != socket.gethostname():
            raise WrongRequest(f"Task {message.id} is being run on {owner.host}. Ask there.")
        forwarded = message.model_copy(update={"forwarded": True})
        asking = trio.move_on_after(_LISTING if isinstance(message, Listing) else inf)
        watching = trio.CancelScope()
        if isinstance(message, Answer | Cancel | Resume | Show | Pause):
            nursery = self._system.local_node.nursery
            nursery.start_soon(self._cancel_on_silence, address, asking, watching)
        try:
            with asking:
                return await self._system.bus.link(address).ask(owner.mailbox, forwarded)
        finally:
            watching.cancel()
        raise WrongRequest(
            f"{_not_responding(owner, message)}. If it is paused, continue it with "
            f"`kill -CONT {owner.pid}`. It may then still act on this request."
        )

    async def _cancel_on_silence(
        self, address: str, asking: trio.CancelScope, watching: trio.CancelScope
    ) -> None:
        with watching:
            while self._system.bus.silence(address) <= _HANDOVER:
                await trio.sleep(_HANDOVER / 10)
            asking.cancel()


def _not_responding(owner: LockOwner, message: AnyTaskRequest) -> str:
    return f"Task {message.id} is owned by process {owner.pid}, which is not responding"
