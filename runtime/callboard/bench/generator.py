"""Making the calls of one level.

- At a fixed rate the schedule never yields to the server. A call that is sent late is still timed
  from when it was due, so a stall shows in every call that it held up.
- Every call that was due ends as a success or as one error. None is dropped, and the level lasts
  until the last has ended, which is at most one timeout after its duration.
- The warm-up has wholly ended before the measured calls begin.
"""

import time
from collections.abc import Awaitable, Callable

import trio

from .metrics import CallFailure, Level, Progress, Tally
from .mix import MixEntry
from .schedule import Stage, arrivals, picks

Send = Callable[[MixEntry], Awaitable[CallFailure | None]]
"""Makes one call, and says what went wrong if anything did."""
Show = Callable[[Progress], Awaitable[None]]

_SHOW_EVERY = 0.5
_PULSE = 0.02


async def generate(stage: Stage, send: Send, show: Show | None = None) -> Level:
    if stage.warmup:
        warmup = stage.model_copy(update={"duration": stage.warmup})
        await _LevelRun(warmup, send).run(show, warming=True)
    return await _LevelRun(stage, send).run(show, warming=False)


class _LevelRun:
    def __init__(self, stage: Stage, send: Send) -> None:
        self._stage, self._send = stage, send
        self._tally = Tally(stage)
        self._picks = picks([entry.weight for entry in stage.mix])
        self._late = CallFailure("timeout", f"No reply within {stage.timeout:g} s of being due.")
        self._began = trio.current_time()

    async def run(self, show: Show | None, *, warming: bool) -> Level:
        stage, cpu = self._stage, time.process_time()
        async with trio.open_nursery() as watchers:
            if show:
                watchers.start_soon(self._report, show, warming)
            async with trio.open_nursery() as calls:
                if stage.rate:
                    await self._arrive(stage.rate, calls)
                else:
                    watchers.start_soon(self._take_pulse)
                    for _ in range(stage.concurrency or 0):
                        calls.start_soon(self._call_again_and_again)
            watchers.cancel_scope.cancel()
        share = (time.process_time() - cpu) / max(self._now(), stage.duration)
        return self._tally.level(stage.duration, share)

    def _now(self) -> float:
        return trio.current_time() - self._began

    async def _call_again_and_again(self) -> None:
        await self._call(self._now())
        while (now := self._now()) < self._stage.duration:
            await self._call(now)

    async def _take_pulse(self) -> None:
        """With no schedule to be late for, the generator's lag is how late a timer rings."""
        while True:
            expected = self._now() + _PULSE
            await trio.sleep(_PULSE)
            self._tally.lag.add(self._now() - expected)

    async def _arrive(self, rate: float, calls: trio.Nursery) -> None:
        places = trio.Semaphore(self._stage.max_in_flight)
        unblocked = 0.0

        async def call(due: float, could_start: float) -> None:
            self._tally.lag.add(self._now() - could_start)
            await self._call(due)
            places.release()

        for due in arrivals(rate, self._stage.duration):
            if due > self._now():
                await trio.sleep_until(self._began + due)
            try:
                places.acquire_nowait()  # No checkpoint: all that is overdue starts in one turn.
            except trio.WouldBlock:
                await places.acquire()
                unblocked = self._now()
            calls.start_soon(call, due, max(due, unblocked))

    async def _call(self, due: float) -> None:
        entry = self._stage.mix[next(self._picks)]
        failure: CallFailure | None = self._late
        sent, deadline = self._now(), due + self._stage.timeout
        if sent < deadline:
            with trio.move_on_at(self._began + deadline):
                failure = await self._send(entry)
        self._tally.add(entry.tool, due, sent, self._now(), failure)
        if failure:
            await trio.lowlevel.checkpoint()  # A call may fail without ever waiting.

    async def _report(self, show: Show, warming: bool) -> None:
        duration = self._stage.duration
        while True:
            await trio.sleep(_SHOW_EVERY)
            passed = min(self._now(), duration)
            level = self._tally.level(passed)
            await show(Progress(level=level, done=passed / duration, warming=warming))
