"""The sender's and the receiver's view of a request, and the kinds of item between them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

import outcome
import trio
from trio.lowlevel import Abort, RaiseCancelT, Task

from .codec import Buffer, decode_as, pack
from .errors import (
    BadMessage,
    CallboardError,
    CodecError,
    LinkLost,
    Refusal,
    RemoteError,
    Undelivered,
    unwrap_group,
)
from .messages import reply_adapter

if TYPE_CHECKING:
    from .link import Link

ASK, TELL, TAKEN, REPLY, FAILED, CANCELLED, CANCEL, CANCELLING = range(8)
Item = tuple[Any, ...]
"""One unit of the link protocol: `(kind, request id, body, ...)`."""


class Waiting(Protocol):
    """Work that other actors may be waiting for, which deadlock detection inspects."""

    chain: tuple[str, ...]
    """The one-at-a-time mailboxes that are blocked until the current handler ends."""


waiting: ContextVar[Waiting | None] = ContextVar("waiting", default=None)
"""The work that the current task belongs to. In a handler, it is the handler's `Delivery`."""


OnResult = Callable[[outcome.Outcome[Any]], None]
"""A callback that takes the reply or the error of an ask."""


class Delivery:
    """A request as its receiver sees it. The receiver decodes the body, as it knows the class."""

    __slots__ = "body", "chain", "id", "is_ask", "link", "mailbox", "on_cancel", "receipt", "type"

    def __init__(self, link: Link, item: Item) -> None:
        self.link, self.is_ask = link, item[0] == ASK
        self.id: int
        self.body: Buffer
        self.mailbox: str
        self.type: str
        self.chain: tuple[str, ...]
        self.receipt: bool
        _, self.id, self.body, self.mailbox, self.type, self.chain, self.receipt = item
        self.on_cancel: Callable[[], object] | None = None

    @property
    def is_open(self) -> bool:
        """Whether the asker still waits for a reply."""
        return self.id in self.link.serving

    def take(self) -> bool:
        """Return the sender's credit. Return False if the ask was cancelled while it was queued."""
        if not self.is_ask:
            self._answer((TAKEN, self.id, b""))
        elif self.id not in self.link.serving:
            return False
        elif self.receipt:
            self.link.post((TAKEN, self.id, b""))
        return True

    def reply(self, value: Any) -> None:
        try:
            body = pack(value, "the reply")
        except CodecError as error:
            self.refuse(CodecError(f"{self.type}: {error}"))
        else:
            self._answer((REPLY, self.id, body))

    def reply_encoded(self, body: bytes) -> None:
        """Reply with a value that has been encoded already."""
        self._answer((REPLY, self.id, body))

    def fail(self, error: BaseException) -> None:
        """Make the ask raise `error` if it is a `Refusal`, and a `RemoteError` otherwise."""
        if isinstance(refusal := unwrap_group(error), Refusal):
            self.refuse(refusal)
        else:
            remote = RemoteError.of(error)
            self._answer((FAILED, self.id, b"", remote.kind, remote.reason, remote.traceback))

    def refuse(self, error: CallboardError) -> None:
        """Make the ask raise `error`, which is a `Refusal` or one of the bus's own errors."""
        self._answer((FAILED, self.id, b"", type(error).__name__, str(error)[:32768], None))

    def confirm_cancel(self) -> None:
        """Confirm that the handler of a cancelled ask has ended."""
        self.body = b""  # It may stay in a mailbox, and no longer holds credit.
        self._answer((CANCELLED, self.id, b""))

    def extend_grace(self) -> None:
        """Give the handler of a cancelled ask more time to end."""
        if self.link.lost:
            self.link.cancelled[self.id] = 0
        else:
            self.link.post((CANCELLING, self.id, b""))

    def _answer(self, item: Item) -> None:
        link = self.link
        if link.serving.pop(self.id, None) is not None:
            link.post(item, not link.serving)


class Request:
    """A request as its sender sees it."""

    task: Task | None = None
    event: trio.Event | None = None
    result: outcome.Outcome[Any] | None = None
    raise_cancel: RaiseCancelT | None = None
    on_result: OnResult | None
    waits: bool | None
    """Whether a cancelled asker waits for the handler to end. It is None for a tell."""

    def __init__(self, link: Link, id: int, mailbox: str, cls: type, credit: int) -> None:
        self.link, self.id, self.mailbox, self.cls, self.credit = link, id, mailbox, cls, credit

    def cancel(self) -> None:
        """Ask the receiver to cancel the handler."""
        self.link.cancelled[self.id] = 0
        self.link.post_later((CANCEL, self.id, b""))  # Deferred, as trio may still be cancelling.

    def abort(self, raise_cancel: RaiseCancelT) -> Abort:
        self.cancel()
        if self.waits:
            self.raise_cancel = raise_cancel
            return Abort.FAILED
        self.task = None
        return Abort.SUCCEEDED

    def extend_caller_grace(self) -> None:
        delivery = self.task and self.task.context.get(waiting)
        if isinstance(delivery, Delivery) and delivery.id in delivery.link.serving:
            delivery.extend_grace()

    def read_reply(self, body: Buffer) -> Any:
        return decode_as(reply_adapter(self.cls), body, "the reply")

    def settled(self) -> trio.Event:
        if self.event is None:
            self.event = trio.Event()
        if self.result is not None:
            self.event.set()
        return self.event


def read_error(kind: str, reason: str, traceback: str | None) -> Exception:
    """Rebuild the error that `Delivery.fail` or `Delivery.refuse` sent."""
    if traceback is None and (cls := _OWN_ERRORS.get(kind) or Refusal.named.get(kind)):
        with suppress(Exception):  # A subclass may take other arguments.
            return cls(reason)
    return RemoteError(kind, reason, traceback or "")


_OWN_ERRORS = {cls.__name__: cls for cls in (BadMessage, CodecError, LinkLost, Undelivered)}
