"""The address of an actor, which stays valid across its restarts and moves."""

from __future__ import annotations

from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic_core import CoreSchema, core_schema

from callboard_bus import CallboardError, Link, LinkLost, Message, Refusal, Undelivered
from callboard_bus.codec import carry
from callboard_bus.requests import waiting

from .messages import SUPERVISOR, GetExitReason, Gone, Locate, RestartActor, StopActor

if TYPE_CHECKING:
    from .system import System

Reply = TypeVar("Reply")
Kind = TypeVar("Kind", covariant=True)

_ATTEMPTS = 3
"""How often the supervisor may name an address that then turns out not to work."""


class ActorLost(CallboardError):
    """The actor died with the ask in flight, or is gone for good. The text says why."""

    def __init__(self, reason: str, *, possibly_handled: bool = True) -> None:
        super().__init__(reason)
        self.possibly_handled = possibly_handled


class Deadlock(Refusal):
    """An ask came back round to an actor that is waiting for it."""


current_system: ContextVar[System] = ContextVar("arriving_at")
"""The system that a Ref is bound to when it is decoded."""


def current_chain() -> tuple[str, ...]:
    return current.chain if (current := waiting.get()) else ()


class Ref(Generic[Kind]):
    """Can be compared, hashed, and sent in messages."""

    __slots__ = "_system", "address", "id"

    def __init__(self, id: str, address: str, system: System) -> None:
        self.id = id
        self.address = address
        """Where the actor was last known to be."""
        self._system = system

    async def ask(self, message: Message[Reply], *, until_stopped: bool = False) -> Reply:
        """Send `message` and wait for the reply; while the actor restarts, wait for that first.

        Raises `RemoteError` if the handler does, and `ActorLost` if the actor dies first.
        Cancelling the caller cancels the handler; with `until_stopped`, the caller does not go on
        until the handler has really ended.
        """
        chain = current_chain()
        if self.id in chain:
            cycle = " -> ".join((*chain[chain.index(self.id) :], self.id))
            raise Deadlock(f"{cycle}: use tell for one step, or raise the actor's concurrency")
        attempts = 0
        while True:
            address = self.address
            try:
                if (link := self._system.route(address)) is None:
                    raise Undelivered("its node was retired")
                reply: Reply = await link.ask(self.id, message, chain, until_stopped)
                return reply
            except Undelivered as error:
                attempts += 1
                await self._relocate(address, str(error), attempts)
            except LinkLost as error:
                assert link is not None
                cause = await self._exit_reason(link) or error
                raise ActorLost(f"{self.id} was lost: {cause}") from None

    async def tell(self, message: Message[Any]) -> None:
        """Send `message` without waiting for it to be handled.

        Waits while the mailbox is full. A message that cannot be delivered is a dead letter.
        """
        attempts = 0
        while True:
            address = self.address
            try:
                if (link := self._system.route(address)) is None:
                    raise Undelivered("its node was retired")
                if not link.reached:
                    await link.dialled.wait()
                return await link.tell(self.id, message)
            except Undelivered as error:
                attempts += 1
                try:
                    await self._relocate(address, str(error), attempts)
                except ActorLost as lost:
                    return self._system.undeliverable(self.id, message, str(lost))

    async def stop(self) -> None:
        """Stop the actor and all below it, for good, and wait until they have stopped."""
        await self._system.supervisor.ask(StopActor(id=self.id))

    async def restart(self) -> None:
        """Start the actor afresh, outside its restart budget. Returns once that is done."""
        await self._system.supervisor.ask(RestartActor(id=self.id))

    async def _relocate(self, stale: str, failure: str, attempts: int) -> None:
        system = self._system
        if attempts > _ATTEMPTS or self.id == SUPERVISOR:
            raise ActorLost(f"{self.id} cannot be reached: {failure}", possibly_handled=False)
        try:
            self.address = await system.supervisor.ask(Locate(id=self.id, stale=stale))
        except Gone as gone:
            system.forget(self.id)
            raise ActorLost(str(gone), possibly_handled=False) from None
        system.retired.discard(self.address)

    async def _exit_reason(self, link: Link) -> str:
        if link.lost and self.id != SUPERVISOR:
            with suppress(ActorLost):
                return await self._system.supervisor.ask(GetExitReason(address=link.address))
        return ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ref) and other.id == self.id and other._system is self._system

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Ref {self.id}>"

    def __deepcopy__(self, memo: object) -> Ref[Kind]:
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.is_instance_schema(cls)


carry(32, Ref, lambda ref: [ref.id, ref.address], lambda r: Ref(r[0], r[1], current_system.get()))
