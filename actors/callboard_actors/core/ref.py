"""Actor references, which stay valid when the actor restarts or moves."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

import outcome
import trio
from pydantic_core import CoreSchema, core_schema

from callboard_bus import CallboardError, Link, LinkLost, Message, Refusal, Undelivered
from callboard_bus.codec import register_extension
from callboard_bus.messages import TypedMessage
from callboard_bus.requests import Request, waiting

from .messages import SUPERVISOR, GetExitReason, Gone, Locate, RestartActor, StopActor

if TYPE_CHECKING:
    from .system import System

Reply = TypeVar("Reply")
if TYPE_CHECKING:  # Only type checkers need the default, which `typing` has from Python 3.13.
    import typing_extensions

    Accepted = typing_extensions.TypeVar("Accepted", contravariant=True, default=Any)
    Spawned = typing_extensions.TypeVar("Spawned", default=Any)
else:
    Accepted = TypeVar("Accepted", contravariant=True)
    Spawned = TypeVar("Spawned")

_MAX_RELOCATIONS = 3
"""How many times one send asks the supervisor for a new address before it fails."""


class ActorLost(CallboardError):
    """The actor died during the ask, or no longer exists. The message gives the cause.

    `possibly_handled` is False if the message certainly did not reach a handler, so that it is safe
    to send again.
    """

    def __init__(self, reason: str, *, possibly_handled: bool = True) -> None:
        super().__init__(reason)
        self.possibly_handled = possibly_handled


class Deadlock(Refusal):
    """An ask would wait for an actor that is itself waiting for this ask.

    The message shows the cycle. Use `tell` for one step of it, or raise the actor's `concurrency`.
    """


current_system: ContextVar[System] = ContextVar("current_system")
"""The system that a Ref is bound to when it is decoded."""


def current_chain() -> tuple[str, ...]:
    """Return the ids of the one-at-a-time actors that are waiting for the current task."""
    return current.chain if (current := waiting.get()) else ()


class Ref(Generic[Accepted]):
    """A reference to an actor, through which others send it messages.

    A `Ref` stays valid when the actor restarts or moves. It can be compared, hashed and sent in
    messages. Its optional type parameter tells a type checker which messages the actor accepts, and
    is not checked at run time.

        counter: Ref[Add | Reset] = await runtime.spawn(Counter)
        total = await counter.ask(Add(amount=1))
    """

    __slots__ = "_system", "address", "id"

    def __init__(self, id: str, address: str, system: System) -> None:
        self.id = id
        self.address = address
        """The last known address of the actor's node."""
        self._system = system

    async def ask(
        self, message: TypedMessage[Accepted, Reply], *, until_stopped: bool = False
    ) -> Reply:
        """Send `message` and return the reply. If the actor is restarting, wait for it first.

        Cancelling the caller cancels the handler. With `until_stopped`, a cancelled caller waits
        until the handler has ended.

        Raises:
            RemoteError: The handler raised an exception.
            ActorLost: The actor died before it replied, or no longer exists.
            BadMessage: The actor has no handler for the message, or the message is invalid.
            Deadlock: The actor is waiting for the caller.
            MailboxFull: The mailbox is full, and the actor has taken nothing from it for 30 s.
        """
        chain = current_chain()
        if self.id in chain:
            cycle = " -> ".join((*chain[chain.index(self.id) :], self.id))
            raise Deadlock(
                f"These actors would wait for one another forever: {cycle}. Use `tell` for one "
                "step, or raise the actor's concurrency."
            )
        sent: Any = message
        attempts = 0
        while True:
            address = self.address
            try:
                if (link := self._system.route(address)) is None:
                    raise Undelivered("its node was drained")
                reply: Reply = await link.ask(self.id, sent, chain, until_stopped)
                return reply
            except Undelivered as error:
                attempts += 1
                await self._relocate(address, str(error), attempts)
            except LinkLost as error:
                assert link is not None
                await self._raise_lost(link, error)

    async def _raise_lost(self, link: Link, error: LinkLost) -> NoReturn:
        cause = await self._exit_reason(link) or error
        raise ActorLost(f"{self.id} was lost: {cause}") from None

    async def tell(self, message: TypedMessage[Accepted, Any]) -> None:
        """Send `message` without waiting for it to be handled.

        This waits while the mailbox is full, and raises `MailboxFull` if the actor takes nothing
        from it for 30 s. A message that cannot be delivered becomes a dead letter.
        """
        sent: Any = message
        attempts = 0
        while True:
            address = self.address
            try:
                if (link := self._system.route(address)) is None:
                    raise Undelivered("its node was drained")
                if not link.reached:
                    await link.dialled.wait()
                return await link.tell(self.id, sent)
            except Undelivered as error:
                attempts += 1
                try:
                    await self._relocate(address, str(error), attempts)
                except ActorLost as lost:
                    return self._system.undeliverable(self.id, sent, str(lost))

    async def stop(self) -> None:
        """Stop the actor and its descendants permanently, and wait until they have stopped."""
        await self._system.supervisor.ask(StopActor(id=self.id))

    async def restart(self) -> None:
        """Restart the actor and wait for that. It does not count towards the restart limit."""
        await self._system.supervisor.ask(RestartActor(id=self.id))

    async def _relocate(self, stale: str, failure: str, attempts: int) -> None:
        system = self._system
        if attempts > _MAX_RELOCATIONS or self.id == SUPERVISOR:
            raise ActorLost(f"{self.id} cannot be reached: {failure}", possibly_handled=False)
        try:
            self.address = await system.supervisor.ask(Locate(id=self.id, stale=stale))
        except Gone as gone:
            system.forget(self.id)
            raise ActorLost(str(gone), possibly_handled=False) from None
        system.unavailable.discard(self.address)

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

    def __deepcopy__(self, memo: object) -> Ref[Accepted]:
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.is_instance_schema(cls)


class PendingAsk:
    """An ask whose result goes to a callback, so that no trio task has to wait for it.

    The callback gets what `Ref.ask` with `until_stopped` would return or raise, or None if the ask
    was cancelled and its handler has ended without a reply. It is called exactly once, never before
    the constructor has returned, and it must not raise.
    """

    _request: Request | None = None
    _scope: trio.CancelScope | None = None
    _cancelled = False

    def __init__(
        self,
        ref: Ref[Any],
        message: Message[Any],
        callback: Callable[[outcome.Outcome[Any] | None], None],
    ) -> None:
        self._ref, self._message, self._callback = ref, message, callback
        link = self._link = ref._system.route(ref.address)
        if not (link and (request := link.start_ask(ref.id, message, self._settled))):
            self._continue_in_task(self._ask_again)
        elif self._scope is None:
            self._request = request

    def cancel(self) -> None:
        if not self._cancelled:
            self._cancelled = True
            if self._scope:
                self._scope.cancel()
            elif self._request:
                self._request.cancel()

    def _settled(self, result: outcome.Outcome[Any]) -> None:
        was_sent, self._request = self._request is not None, None
        error = result.error if isinstance(result, outcome.Error) else None
        if error and self._cancelled:
            self._callback(None)
        elif isinstance(error, Undelivered):
            self._continue_in_task(self._ask_again)
        elif isinstance(error, LinkLost):
            assert self._link
            self._continue_in_task(partial(self._ref._raise_lost, self._link, error))
        elif was_sent:
            self._callback(result)
        else:  # An actor of this process replied while the constructor was running.
            self._continue_in_task(partial(_unwrap, result))

    async def _ask_again(self) -> Any:
        return await self._ref.ask(self._message, until_stopped=True)

    def _continue_in_task(self, step: Callable[[], Awaitable[Any]]) -> None:
        """Handle a case that has to wait: a full mailbox, a moved actor, or a broken link."""
        self._scope = scope = trio.CancelScope()

        async def run() -> None:
            waiting.set(None)
            result: outcome.Outcome[Any] | None = None
            with scope:
                try:
                    result = outcome.Value(await step())
                except Exception as error:
                    result = outcome.Error(error)
            self._callback(result)

        if not self._ref._system.bus.closed:
            self._ref._system.local_node.nursery.start_soon(run)


async def _unwrap(result: outcome.Outcome[Any]) -> Any:
    return result.unwrap()


register_extension(
    32, Ref, lambda ref: [ref.id, ref.address], lambda r: Ref(r[0], r[1], current_system.get())
)
