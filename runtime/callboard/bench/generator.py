"""The load generator, which makes the calls of one level.

- At a fixed rate, a slow server does not delay the schedule. A call that is sent late is timed from
  when it was due, so a stall shows in every call that it delayed.
- Every call that was due ends as one success or one error, and none is dropped. The level lasts
  until its last call ends, which is at most one timeout after its duration.
- The warm-up ends completely before the measured calls begin.
"""

import time
from collections.abc import Awaitable, Callable

import trio

from .metrics import CallFailure, Level, LevelRecorder, Progress
from .mix import MixEntry
from .schedule import Stage, arrivals, picks

SendCall = Callable[[MixEntry], Awaitable[CallFailure | None]]
"""A function that makes one call and returns its failure, or None if it succeeded."""
ShowProgress = Callable[[Progress], Awaitable[None]]

_PROGRESS_INTERVAL = 0.5
_LAG_INTERVAL = 0.02


async def generate(stage: Stage, send: SendCall, show: ShowProgress | None = None) -> Level:
    if stage.warmup:
        warmup = stage.model_copy(update={"duration": stage.warmup})
        await _LevelRun(warmup, send).run(show, warming=True)
    return await _LevelRun(stage, send).run(show, warming=False)


class _LevelRun:
    """One period of load: either the warm-up or the measured part of a level."""

    def __init__(self, stage: Stage, send: SendCall) -> None:
        self._stage, self._send = stage, send
        self._recorder = LevelRecorder(stage)
        self._picks = picks([entry.weight for entry in stage.mix])
        self._timeout = CallFailure("timeout", f"No reply within {stage.timeout:g} s of being due.")
        self._started = trio.current_time()

    async def run(self, show: ShowProgress | None, *, warming: bool) -> Level:
        stage, cpu = self._stage, time.process_time()
        async with trio.open_nursery() as watchers:
            if show:
                watchers.start_soon(self._report, show, warming)
            async with trio.open_nursery() as calls:
                if stage.rate:
                    await self._open_loop(stage.rate, calls)
                else:
                    watchers.start_soon(self._measure_lag)
                    for _ in range(stage.concurrency or 0):
                        calls.start_soon(self._closed_loop)
            watchers.cancel_scope.cancel()
        share = (time.process_time() - cpu) / max(self._now(), stage.duration)
        return self._recorder.level(stage.duration, share)

    def _now(self) -> float:
        return trio.current_time() - self._started

    async def _closed_loop(self) -> None:
        await self._call(self._now())
        while (now := self._now()) < self._stage.duration:
            await self._call(now)

    async def _measure_lag(self) -> None:
        """Measure how late a timer fires. A closed loop has no schedule to measure lag against."""
        while True:
            expected = self._now() + _LAG_INTERVAL
            await trio.sleep(_LAG_INTERVAL)
            self._recorder.lag.add(self._now() - expected)

    async def _open_loop(self, rate: float, calls: trio.Nursery) -> None:
        slots = trio.Semaphore(self._stage.max_in_flight)
        unblocked = 0.0

        async def call(due: float, could_start: float) -> None:
            self._recorder.lag.add(self._now() - could_start)
            await self._call(due)
            slots.release()

        for due in arrivals(rate, self._stage.duration):
            if due > self._now():
                await trio.sleep_until(self._started + due)
            try:
                slots.acquire_nowait()  # No checkpoint, so all overdue calls start together.
            except trio.WouldBlock:
                await slots.acquire()
                unblocked = self._now()
            calls.start_soon(call, due, max(due, unblocked))

    async def _call(self, due: float) -> None:
        entry = self._stage.mix[next(self._picks)]
        failure: CallFailure | None = self._timeout
        sent, deadline = self._now(), due + self._stage.timeout
        if sent < deadline:
            with trio.move_on_at(self._started + deadline):
                failure = await self._send(entry)
        self._recorder.add(entry.tool, due, sent, self._now(), failure)
        if failure:
            await trio.lowlevel.checkpoint()  # A call may fail without ever waiting.

    async def _report(self, show: ShowProgress, warming: bool) -> None:
        duration = self._stage.duration
        while True:
            await trio.sleep(_PROGRESS_INTERVAL)
            elapsed = min(self._now(), duration)
            level = self._recorder.level(elapsed)
            await show(Progress(level=level, done=elapsed / duration, warming=warming))
