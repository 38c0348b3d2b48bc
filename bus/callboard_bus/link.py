"""Asks and tells over one connection. The end that dialled sends requests, and the other answers.

Every request is settled exactly once, by an answer or by the loss of the link:

    ask   ->  [TAKEN]  ->  [CANCELLING ...]  ->  REPLY | FAILED | CANCELLED
    tell  ->  TAKEN | FAILED

A request holds credit, in bytes, for its mailbox until it is taken or settled. An ask requests a
TAKEN only when more than half of the window is in use. A short exchange therefore costs one item in
each direction, and long-running asks can never fill the window. Answers and cancellations need no
credit.

CANCELLING means that a cancelled handler is only waiting for a handler in another process to end. A
slow cancellation is therefore attributed to the last handler in a chain of asks, and not to every
handler in it.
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
    CANCELLED,
    CANCELLING,
    FAILED,
    REPLY,
    TAKEN,
    TELL,
    Delivery,
    Item,
    OnResult,
    Request,
    read_error,
)


class DeadLetter(Message[None]):
    """A report of a tell, or a frame, that did not reach its handler.

    It is published on the topic `callboard.dead_letters`, or logged if that has no subscriber.
    """

    mailbox: str
    message_type: str
    reason: str
    possibly_delivered: bool = False
    """Whether the link broke after the message was sent, so that it may have arrived."""


class LinkOwner(Protocol):
    """The callbacks of a link. They must not raise."""

    def deliver(self, delivery: Delivery) -> None: ...
    def dead_letter(self, letter: DeadLetter) -> None: ...


class Link:
    """The request protocol of one connection. Subclasses transport its items."""

    credential = ""
    """The public key of the other end, if that end dialled over tcp."""

    def __init__(self, address: str, owner: LinkOwner) -> None:
        self.address = address
        self.lost = ""
        """Why the link broke, or empty if it has not. A broken link never reconnects."""
        self.reached = False
        self.dialled = trio.Event()
        """Set once the link is `reached` or `lost`."""
        self.pending: dict[int, Request] = {}
        self.serving: dict[int, Delivery] = {}
        self.cancelled: dict[int, int] = {}
        """For each cancelled ask whose handler has not ended, the heartbeats since the cancel."""
        self._owner = owner
        self._last_id = 0
        self._credit = Credit()

    def post(self, item: Item, alone: bool = False) -> None:
        """Send `item`. If it is `alone`, do not wait for other items to share its frame."""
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
        """Send `message` once its mailbox has room. If delivery fails, it becomes a dead letter."""
        await trio.lowlevel.checkpoint_if_cancelled()
        body = encode(message)
        if not self._credit.has_room(mailbox):
            await self._credit.wait_for_room(mailbox)
        self._send(mailbox, type(message), body, (), None)
        await trio.lowlevel.cancel_shielded_checkpoint()

    @enable_ki_protection
    def tell_nowait(self, mailbox: str, message: Message[Any]) -> bool:
        """Send `message` and return True, or return False if its mailbox is full."""
        if room := self._credit.has_room(mailbox):
            self._send(mailbox, type(message), encode(message), (), None)
        return room

    @enable_ki_protection
    def start_ask(self, mailbox: str, message: Message[Any], on_result: OnResult) -> Request | None:
        """Send `message`, and call `on_result` with its reply or error, possibly at once.

        Return None, and send nothing, if the mailbox is full. After `Request.cancel`, `on_result`
        is called once the handler has ended. It must not raise.
        """
        if not self._credit.has_room(mailbox):
            return None
        return self._send(mailbox, type(message), encode(message), (), True, on_result)

    def tell_control(self, mailbox: str, message: Message[Any]) -> trio.Event:
        """Send a control message, even to a full mailbox. The event is set once it is settled."""
        return self._send(mailbox, type(message), encode(message), (), None).settled()

    def extend_cancel_grace(self) -> None:
        """Extend the grace of each local handler that is waiting for a cancelled ask to end."""
        for id in self.cancelled:
            if request := self.pending.get(id):
                request.extend_caller_grace()

    async def wait_taken(self) -> None:
        """Wait until every tell sent so far has been taken or has failed."""
        for request in list(self.pending.values()):
            if request.waits is None:
                await request.settled().wait()

    def _send(
        self,
        mailbox: str,
        cls: type,
        body: bytes,
        chain: tuple[str, ...],
        waits: bool | None,
        on_result: OnResult | None = None,
    ) -> Request:
        self._last_id = id = self._last_id + 1
        self.pending[id] = request = Request(self, id, mailbox, cls, len(body) + OVERHEAD)
        request.waits, request.on_result = waits, on_result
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
        elif kind == CANCELLED:
            self._fail(request, LinkLost("the handler was cancelled"))
        elif kind == CANCELLING:
            if id in self.cancelled:
                self.cancelled[id] = 0
                request.extend_caller_grace()
        elif kind != TAKEN:
            raise ValueError(f"an item is of the unknown kind {kind}")
        elif request.waits is None:
            self._settle(request, outcome.Value(None))
        elif request.credit:
            self._credit.release(request.mailbox, request.credit)
            request.credit = 0

    def close(self, reason: str) -> None:
        """Fail the requests that were sent over this link, and cancel the asks received over it."""
        self.lost = self._credit.lost = reason
        self.dialled.set()
        for request in list(self.pending.values()):
            self._fail(request, LinkLost(reason) if self.reached else Undelivered(reason))
        for delivery in list(self.serving.values()):
            if delivery.is_ask:
                self._cancel(delivery)

    def _cancel(self, delivery: Delivery) -> None:
        (delivery.on_cancel or delivery.confirm_cancel)()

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
        if request.on_result is not None:
            request.on_result(result)
        elif request.task is None:
            request.result = result
            if request.event is not None:
                request.event.set()
        else:
            trio.lowlevel.reschedule(request.task, result)
