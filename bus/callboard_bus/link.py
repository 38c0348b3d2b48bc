"""Asks and tells over one connection: requests flow from the end that dialled, answers flow back.

Every request is settled exactly once, by an answer or by the loss of the link:

    ask   ->  [TAKEN]  ->  [STOPPING ...]  ->  REPLY | FAILED | STOPPED
    tell  ->  TAKEN | FAILED

A request holds credit, in bytes, against its mailbox until it is taken or settled. An ask wants a
TAKEN only once half of the window is in use: a short exchange then costs one item each way, and
asks that run for long can never fill the window. Answers and cancels need no credit.

STOPPING says that a cancelled handler is only waiting for another process to stop, so that the
blame for a slow cancellation falls on the end of a chain of asks and not on every step of it.
"""

from typing import Any, Protocol

import outcome
import trio
from trio.lowlevel import enable_ki_protection

from .codec import encode
from .credit import OVERHEAD, Credit
from .errors import LinkLost, Undelivered
from .messages import Message, wire_name
from .requests import (
    ASK,
    CANCEL,
    FAILED,
    REPLY,
    STOPPED,
    STOPPING,
    TAKEN,
    TELL,
    Delivery,
    Item,
    Request,
    read_error,
)


class DeadLetter(Message[None]):
    """A tell, or a frame, that did not reach its handler."""

    mailbox: str
    message_type: str
    reason: str
    possibly_delivered: bool = False


class LinkOwner(Protocol):
    """What a link reports to. None of these may raise."""

    def deliver(self, delivery: Delivery) -> None: ...
    def dead_letter(self, letter: DeadLetter) -> None: ...


class Link:
    """Subclasses move the items: through a socket, or straight back into `receive`."""

    credential = ""
    """The public key that the other end showed, if it dialled over tcp."""

    def __init__(self, address: str, owner: LinkOwner) -> None:
        self.address = address
        self.lost = ""
        """Why the link broke, once it has. It is never mended."""
        self.reached = False
        self.dialled = trio.Event()
        """Set once the link is `reached` or `lost`."""
        self.pending: dict[int, Request] = {}
        self.serving: dict[int, Delivery] = {}
        self.cancelled: dict[int, int] = {}
        """For each cancelled ask that has not stopped, the heartbeats since."""
        self._owner = owner
        self._last_id = 0
        self._credit = Credit()

    def post(self, item: Item, alone: bool = False) -> None:
        """Send `item`. It need not wait for others to share its frame if it is `alone`."""
        raise NotImplementedError

    def post_later(self, item: Item) -> None:
        raise NotImplementedError

    @enable_ki_protection
    async def ask(
        self,
        mailbox: str,
        message: Message[Any],
        chain: tuple[str, ...] = (),
        until_stopped: bool = False,
    ) -> Any:
        """Send `message` and return its validated reply.

        Cancelling the caller cancels the handler. With `until_stopped` the caller then waits
        until the handler has ended, and still gets the reply if it ended with one.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        body = encode(message)
        if not self._credit.has_room(mailbox):
            await self._credit.wait_for_room(mailbox)
        request = self._send(mailbox, type(message), body, chain, until_stopped)
        if request.result is not None:
            await trio.lowlevel.cancel_shielded_checkpoint()
            return request.result.unwrap()
        request.task = trio.lowlevel.current_task()
        return await trio.lowlevel.wait_task_rescheduled(request.abort)

    @enable_ki_protection
    async def tell(self, mailbox: str, message: Message[Any]) -> None:
        """Send `message` once its mailbox has room. If it gets no further it is a dead letter."""
        await trio.lowlevel.checkpoint_if_cancelled()
        body = encode(message)
        if not self._credit.has_room(mailbox):
            await self._credit.wait_for_room(mailbox)
        self._send(mailbox, type(message), body, (), None)
        await trio.lowlevel.cancel_shielded_checkpoint()

    @enable_ki_protection
    def tell_nowait(self, mailbox: str, message: Message[Any]) -> bool:
        """Like `tell`, but send nothing and return False if the mailbox is full."""
        if room := self._credit.has_room(mailbox):
            self._send(mailbox, type(message), encode(message), (), None)
        return room

    def tell_control(self, mailbox: str, message: Message[Any]) -> trio.Event:
        """Like `tell`, without credit: for control. The event is set once it is settled."""
        return self._send(mailbox, type(message), encode(message), (), None).settled()

    def extend_cancel_grace(self) -> None:
        """Say, for each handler that waits here for a cancelled ask to stop, that it does."""
        for id in self.cancelled:
            if request := self.pending.get(id):
                request.excuse_waiter()

    async def wait_taken(self) -> None:
        """Wait until every tell sent so far has been taken or has failed."""
        for request in list(self.pending.values()):
            if request.waits is None:
                await request.settled().wait()

    def _send(
        self, mailbox: str, cls: type, body: bytes, chain: tuple[str, ...], waits: bool | None
    ) -> Request:
        self._last_id = id = self._last_id + 1
        self.pending[id] = request = Request(self, id, mailbox, cls, len(body) + OVERHEAD)
        request.waits = waits
        wants_receipt = self._credit.spend(mailbox, request.credit)
        kind = TELL if waits is None else ASK
        item = (kind, id, body, mailbox, wire_name(cls), chain, wants_receipt)
        self.post(item, len(self.pending) == 1)
        return request

    def receive(self, item: Item) -> None:
        kind, id = item[0], item[1]
        if kind <= TELL:
            self.serving[id] = delivery = Delivery(self, item)
            self._owner.deliver(delivery)
        elif kind == CANCEL:
            if id in self.serving:
                self._cancel(self.serving[id])
        elif (request := self.pending.get(id)) is None:
            pass
        elif kind == REPLY:
            self._settle(request, outcome.capture(request.read_reply, item[2]))
        elif kind == FAILED:
            self._fail(request, read_error(*item[3:]))
        elif kind == STOPPED:
            self._fail(request, LinkLost("the handler was cancelled"))
        elif kind == STOPPING:
            if id in self.cancelled:
                self.cancelled[id] = 0
                request.excuse_waiter()
        elif kind != TAKEN:
            raise ValueError(f"an item is of the unknown kind {kind}")
        elif request.waits is None:
            self._settle(request, outcome.Value(None))
        elif request.credit:
            self._credit.release(request.mailbox, request.credit)
            request.credit = 0

    def close(self, reason: str) -> None:
        """Fail all that was asked over this link, and cancel all that it asked."""
        self.lost = self._credit.lost = reason
        self.dialled.set()
        for request in list(self.pending.values()):
            self._fail(request, LinkLost(reason) if self.reached else Undelivered(reason))
        for delivery in list(self.serving.values()):
            if delivery.is_ask:
                self._cancel(delivery)

    def _cancel(self, delivery: Delivery) -> None:
        (delivery.on_cancel or delivery.stopped)()

    def _fail(self, request: Request, error: Exception) -> None:
        if request.waits is None:
            letter = DeadLetter(
                mailbox=request.mailbox,
                message_type=wire_name(request.cls),
                reason=str(error),
                possibly_delivered=isinstance(error, LinkLost),
            )
            self._owner.dead_letter(letter)
        cancel = request.raise_cancel
        self._settle(request, outcome.capture(cancel) if cancel else outcome.Error(error))

    def _settle(self, request: Request, result: outcome.Outcome[Any]) -> None:
        del self.pending[request.id]
        self.cancelled.pop(request.id, None)
        if request.credit:
            self._credit.release(request.mailbox, request.credit)
        if request.task is None:
            request.result = result
            if request.event is not None:
                request.event.set()
        else:
            trio.lowlevel.reschedule(request.task, result)
