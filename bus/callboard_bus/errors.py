"""The errors that sending a message can raise."""

import traceback
from typing import ClassVar, Self

ASYNCIO_ERROR_MESSAGES = ("no running event loop", "unrecognized yield message")
"""Parts of the error messages that occur when asyncio code is awaited on trio."""


class CallboardError(Exception):
    """The base class of every error that Callboard raises deliberately."""


class CodecError(CallboardError):
    """A value cannot be encoded, or received data does not match its declared type."""


class MailboxFull(CallboardError):
    """A mailbox is full, and its actor took nothing from it while the sender waited for 30 s."""


class LinkLost(CallboardError):
    """The link broke after the message was sent, so the message may have been handled."""


class Refusal(CallboardError):
    """The base class of errors that `ask` raises with their own class when a handler raises them.

    Other exceptions reach the asker as a `RemoteError`. Only the text is sent, so a subclass must
    take exactly one argument.

        class OutOfStock(Refusal):
            pass
    """

    named: ClassVar[dict[str, type["Refusal"]]] = {}

    def __init_subclass__(cls) -> None:
        Refusal.named[cls.__name__] = cls


class Undelivered(CallboardError):
    """The message certainly did not reach a mailbox, so it is safe to send it elsewhere."""


class BadMessage(CallboardError):
    """The receiver has no handler for the message, or the message failed validation there."""


class RemoteError(CallboardError):
    """An actor's handler raised an exception.

    `kind` is the exception's class name, `reason` is its message, and `traceback` is the text of
    its traceback in the actor's process.
    """

    def __init__(self, kind: str, reason: str, traceback: str) -> None:
        super().__init__(f"{kind}: {reason}" if reason else kind)
        self.kind, self.reason, self.traceback = kind, reason, traceback
        if traceback:
            self.add_note(f"Remote traceback:\n{traceback.rstrip()}")

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """Convert `error` to a `RemoteError`, which can be sent to another process."""
        text = "".join(traceback.format_exception(error))
        error = unwrap_group(error)
        if isinstance(error, RemoteError):  # It came from a later ask in a chain.
            return cls(error.kind, error.reason, text[-32768:])
        reason = str(traceback.TracebackException(type(error), error, None))  # Never raises.
        if any(sign in reason for sign in ASYNCIO_ERROR_MESSAGES):
            reason += (
                " (asyncio code was awaited on trio: call it through "
                "`await trio.to_thread.run_sync(asyncio.run, coroutine)`, or make it a tool)"
            )
        return cls(type(error).__name__, reason[:8192], text[-32768:])


def unwrap_group(error: BaseException) -> BaseException:
    """Return the exception inside any nested exception groups that have only one member."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
