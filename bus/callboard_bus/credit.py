"""Credit-based flow control, which limits the bytes that a sender has queued in each mailbox.

The sender keeps the count, so a receiver never has to stop reading, and a full mailbox does not
delay other mailboxes on the same link.
"""

from dataclasses import dataclass, field

import trio

from .errors import MailboxFull, Undelivered

WINDOW = 4 * 2**20
"""The bytes that one sender may have waiting in one mailbox, plus one message of any size."""
OVERHEAD = 512
"""The bytes charged for a message besides its body, which also limit small messages in number."""
STALL_TIMEOUT = 30.0
"""The seconds that a sender waits for a full mailbox from which nothing is taken."""


@dataclass
class _WaitQueue:
    """The senders that are waiting for credit for one mailbox."""

    deadline: float
    lock: trio.StrictFIFOLock = field(default_factory=trio.StrictFIFOLock)
    room: trio.Event = field(default_factory=trio.Event)
    length: int = 0


class Credit:
    """The bytes that one link has queued in each mailbox at its other end."""

    def __init__(self) -> None:
        self.lost = ""
        """Why the link broke, if it has. Waiting senders see it when credit is released."""
        self._used: dict[str, int] = {}
        self._queues: dict[str, _WaitQueue] = {}

    def has_room(self, mailbox: str) -> bool:
        return self._used.get(mailbox, 0) < WINDOW and mailbox not in self._queues and not self.lost

    async def wait_for_room(self, mailbox: str) -> None:
        """Wait for credit, in order of arrival.

        Raises `MailboxFull` after a timeout, and `Undelivered` if the link breaks.
        """
        queue = self._queues.setdefault(mailbox, _WaitQueue(trio.current_time() + STALL_TIMEOUT))
        queue.length += 1
        try:
            async with queue.lock:
                while self._used.get(mailbox, 0) >= WINDOW and not self.lost:
                    if trio.current_time() >= queue.deadline:
                        raise MailboxFull(
                            f"The mailbox of {mailbox} is full, and nothing has been taken from "
                            f"it for {STALL_TIMEOUT:g} s. Its actor is stuck or too slow. Check "
                            "its handlers, or raise its concurrency."
                        )
                    queue.room = trio.Event()
                    with trio.move_on_at(queue.deadline):
                        await queue.room.wait()
        finally:
            queue.length -= 1
            if not queue.length:
                del self._queues[mailbox]
        if self.lost:
            raise Undelivered(self.lost)

    def spend(self, mailbox: str, size: int) -> bool:
        """Charge `size` bytes, and return whether more than half of the window is in use."""
        self._used[mailbox] = used = self._used.get(mailbox, 0) + size
        return used > WINDOW // 2

    def release(self, mailbox: str, size: int) -> None:
        if used := self._used.pop(mailbox) - size:
            self._used[mailbox] = used
        if queue := self._queues.get(mailbox):
            queue.deadline = trio.current_time() + STALL_TIMEOUT
            queue.room.set()
