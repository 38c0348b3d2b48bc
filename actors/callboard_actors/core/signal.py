"""A reusable signal for tasks that wait until some state changes."""

import trio


class ChangeSignal:
    """A signal that wakes every task that is waiting at the moment of a change.

    A notification is not remembered, so a waiter checks its condition in a loop:

        while not queue:
            await changed.wait()

    The signal allocates nothing until a task waits. A class with very many instances can inherit
    from it, which costs one slot instead of one more object.
    """

    __slots__ = ("_event",)

    def __init__(self) -> None:
        self._event: trio.Event | None = None

    def notify(self) -> None:
        """Wake all the tasks that are waiting."""
        if self._event is not None:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        """Wait for the next call of `notify`."""
        if self._event is None:
            self._event = trio.Event()
        await self._event.wait()
