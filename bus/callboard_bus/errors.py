"""What can go wrong between a sender and a receiver."""

import traceback
from typing import ClassVar, Self

SIGNS_OF_ASYNCIO = ("no running event loop", "unrecognized yield message")
"""What the error says when asyncio code is awaited on trio."""


class CallboardError(Exception):
    """The base of every error that Callboard raises on purpose."""


class CodecError(CallboardError):
    """A value cannot be carried, or what arrived is not what its type says."""


class MailboxFull(CallboardError):
    """The receiver took nothing from its mailbox for as long as a sender waits."""


class LinkLost(CallboardError):
    """The link broke after the message left: it may or may not have been handled."""


class Refusal(CallboardError):
    """An error meant for the asker: raised in a handler, it is raised by `ask` as itself.

    Only the text travels, so a subclass takes exactly one argument.
    """

    named: ClassVar[dict[str, type["Refusal"]]] = {}

    def __init_subclass__(cls) -> None:
        Refusal.named[cls.__name__] = cls


class Undelivered(CallboardError):
    """The message certainly did not reach a mailbox, so it is safe to send it elsewhere."""


class BadMessage(CallboardError):
    """The receiver has no handler for the message, or the message failed validation there."""


class RemoteError(CallboardError):
    """A handler raised. `kind` is the exception's class name, `traceback` its remote text."""

    def __init__(self, kind: str, reason: str, traceback: str) -> None:
        super().__init__(f"{kind}: {reason}" if reason else kind)
        self.kind, self.reason, self.traceback = kind, reason, traceback
        if traceback:
            self.add_note(f"Remote traceback:\n{traceback.rstrip()}")

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """Describe `error` in a form that can travel."""
        text = "".join(traceback.format_exception(error))
        if isinstance(
            error := unwrap_group(error), RemoteError
        ):  # Passed on from further down a chain.
            return cls(error.kind, error.reason, text[-32768:])
        reason = str(traceback.TracebackException(type(error), error, None))  # Never raises.
        if any(sign in reason for sign in SIGNS_OF_ASYNCIO):
            reason += (
                " (asyncio code was awaited on trio: call it through "
                "`await trio.to_thread.run_sync(asyncio.run, coroutine)`, or make it a tool)"
            )
        return cls(type(error).__name__, reason[:8192], text[-32768:])


def unwrap_group(error: BaseException) -> BaseException:
    """The exception itself, out of the groups of one that nurseries wrap it in."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
