"""Polls a socket for a moment before the event loop sleeps, when a frame is expected at once.

Waking a sleeping process costs more than the rest of an ask. So after a lone ask or a lone reply,
a loop that has nothing else to do keeps its core for a very short time. An idle loop never spins.
"""

import os
import select
from time import perf_counter

import trio

_SPIN = 150e-6
"""The seconds for which a frame is expected."""
_LATE = 500e-6
"""If giving up the core takes longer than this, other processes need it."""
_BACK_OFF = 0.1
"""The seconds without spinning after that. On busy cores, spinning makes an ask much slower."""


class Spinner(trio.abc.Instrument):
    """Spins on one file descriptor. It reads nothing, so the loop still sees it become readable."""

    def __init__(self, descriptor: int) -> None:
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self._until = self._not_before = 0.0

    def expect_frame(self) -> None:
        if (now := perf_counter()) > self._not_before:
            self._until = now + _SPIN

    def before_io_wait(self, timeout: float) -> None:
        if timeout <= 0:
            return
        now = perf_counter()
        while now < self._until and not self._poll.poll(0):
            os.sched_yield()
            began, now = now, perf_counter()
            if now - began > _LATE:
                self._not_before = now + _BACK_OFF
