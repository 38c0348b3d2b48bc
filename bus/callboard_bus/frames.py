"""The two kinds of link: one within a process, and one that sends frames over a socket.

A frame is `[number, items]`, and holds all the items posted in one turn of the loop. An item posted
to an idle link is sent at once. Frame 0 holds only the wire version, and a frame without items is a
heartbeat. A gap in the numbers breaks the link, and `[-1, reason]` tells the other end why. A large
body is sent as extra message parts, and the frame holds their count in its place.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgpack

from .codec import Buffer
from .link import Link
from .requests import TELL, Item

if TYPE_CHECKING:
    from .bus import Bus

WIRE_VERSION = 1
OTHER_VERSION = "install the same Callboard release on both sides"

_ATTACH_OVER = 2**15
_TCP_PART = 2**18
"""The size of a part over tcp. ZeroMQ counts only whole parts as activity for its ping timeout."""
_MAX_FRAME_ITEMS = 128
"""This limit lets the receiver start on a long batch while the sender produces the rest."""


class Loopback(Link):
    """The link from a process to itself. It uses the same codec and credit, but no socket."""

    def __init__(self, bus: Bus) -> None:
        super().__init__("", bus.receiver)
        self._bus = bus
        self._later: list[Item] = []
        self.reached = True
        self.dialled.set()

    def post(self, item: Item, alone: bool = False) -> None:
        self.receive(item)

    def post_later(self, item: Item) -> None:
        self._later.append(item)
        self._bus.flush_soon(self)

    def flush(self) -> None:
        items, self._later = self._later, []
        for item in items:
            self.receive(item)


class SocketLink(Link):
    """A link to another process, which batches its items into numbered frames."""

    def __init__(self, bus: Bus, peer: bytes, address: str = "") -> None:
        super().__init__(address, bus.receiver)
        self.peer = peer
        self.silence = 0.0
        """The seconds since the last frame arrived, not counting stalls of this process."""
        self.unroutable = False
        self.candidates: dict[str, bytes] = {}
        """The endpoints being dialled, or the one in use, each with its peer."""
        self.failures: list[str] = []
        self.held: list[tuple[bytes, list[Buffer]]] | None = None
        """The frames that wait until one of several candidates has answered."""
        self._bus = bus
        self._outbox: list[Item] = []
        self._sent = self._received = 0

    def post(self, item: Item, alone: bool = False) -> None:
        outbox = self._outbox
        outbox.append(item)
        if len(outbox) == (1 if alone else _MAX_FRAME_ITEMS):
            self.flush()
            if alone:
                self._bus.router.expect_frame()
        elif len(outbox) == 1:
            self._bus.flush_soon(self)

    def post_later(self, item: Item) -> None:
        self._outbox.append(item)
        self._bus.flush_soon(self)

    def flush(self) -> None:
        items, attachments = self._outbox, []
        if items:
            self._outbox = []
            for index, item in enumerate(items):
                if len(item[2]) > _ATTACH_OVER:
                    attachments += (parts := self._parts(item[2]))
                    items[index] = (item[0], item[1], len(parts), *item[3:])
            self.send_frame(items, attachments)

    def _parts(self, body: bytes) -> list[Buffer]:
        """Split a body for tcp. Over ipc it stays whole, so that it is never copied."""
        if not (self.credential or any(each.startswith("tcp://") for each in self.candidates)):
            return [body]
        return [memoryview(body)[at : at + _TCP_PART] for at in range(0, len(body), _TCP_PART)]

    def send_frame(self, content: object, attachments: list[Buffer]) -> None:
        frame = self._bus.pack((self._sent, content))
        self._sent += 1
        if self.held is not None:
            self.held.append((frame, attachments))
        elif not (self.lost or self._bus.router.send(self.peer, frame, attachments)):
            # Not dropped yet: its last frames, and a better reason, may still wait to be read.
            self.unroutable = True

    def read_frame(self, frame: bytes, attachments: list[memoryview]) -> None:
        number, content = msgpack.unpackb(frame, use_list=False, unicode_errors="replace")
        self.silence = 0.0
        if number < 0:
            self._bus.drop(self, f"the other end closed the link: {content}")
            return
        if number != self._received:
            raise ValueError(f"frame {number} came where {self._received} was due")
        self._received += 1
        if number == 0:
            if content != WIRE_VERSION:
                versions = f"wire version {content!r:.20} met version {WIRE_VERSION}"
                raise ValueError(f"{versions}: {OTHER_VERSION}")
            self.reached = True
            self.dialled.set()
            return
        for item in content:
            if item[0] <= TELL and not (type(item[4]) is str and type(item[5]) is tuple):
                raise ValueError("a request has fields of the wrong types")
            if type(item[2]) is int:
                parts = [attachments.pop(0) for _ in range(item[2])]
                body = parts[0] if len(parts) == 1 else b"".join(parts)
                item = (item[0], item[1], body, *item[3:])
            self.receive(item)
