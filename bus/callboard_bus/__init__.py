"""The message transport between processes. This package does not depend on actors."""

from .background import background
from .errors import (
    BadMessage,
    CallboardError,
    CodecError,
    LinkLost,
    MailboxFull,
    Refusal,
    RemoteError,
    Undelivered,
)
from .link import DeadLetter, Link
from .messages import Data, Message
from .requests import Delivery

__all__ = [
    "BadMessage",
    "CallboardError",
    "CodecError",
    "Data",
    "DeadLetter",
    "Delivery",
    "Link",
    "LinkLost",
    "MailboxFull",
    "Message",
    "Refusal",
    "RemoteError",
    "Undelivered",
    "background",
]
