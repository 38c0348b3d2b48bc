"""Calls that have been named and perhaps started, and waiting for several at once."""

from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from types import coroutine
from typing import Any, Self

import trio

from .recorder import Recorder, branch, digest
from .results import CallCancelled, CallResult, FlowOutcome


@coroutine
def _visibly(work: Any) -> Generator[Any, None, Any]:
    """Await `work`. Its own `__await__` would hide its frames from `is_at_standstill`."""
    return (yield from work)


class Handle:
    """A call. It starts when it is first awaited or gathered, and runs once."""

    def __init__(self, id: str, target: str, work: Callable[[], Awaitable[Any]]) -> None:
        self.id, self.target = id, target
        self.started = False
        self.ended = trio.Event()
        self.result: Any = None
        """Once it has ended, what it gave, or its error."""
        self._work = work
        self._listeners: list[Callable[[], object]] = []

    @property
    def handle(self) -> str:
        return self.id

    def __await__(self) -> Generator[Any, None, Any]:
        return (yield from _visibly(self._get()))

    def __repr__(self) -> str:
        return f"<call of {self.target}: {self.id}>"

    async def _get(self) -> Any:
        await self.finish()
        if isinstance(self.result, FlowOutcome):
            raise self.result
        return self.result

    def start(self, nursery: trio.Nursery) -> Self:
        if not self.started:
            self.started = True
            nursery.start_soon(self._run)
        return self

    async def finish(self) -> None:
        """Run the call in this task, or wait for whoever does."""
        if self.started:
            await self.ended.wait()
        else:
            self.started = True
            await self._run()

    def when_ended(self, listener: Callable[[], object]) -> None:
        if self.ended.is_set():
            listener()
        else:
            self._listeners.append(listener)

    async def _run(self) -> None:
        try:
            self.result = await self._work()
        except FlowOutcome as error:
            self.result = error
        except trio.Cancelled:
            self.result = CallCancelled(f"the call of {self.target} was cancelled", handle=self.id)
            raise
        finally:
            del self._work
            self.ended.set()
            while self._listeners:
                self._listeners.pop()()


class Group:
    """Calls that run together, at most `limit` at a time."""

    def __init__(
        self, attempt: Recorder, place: str, calls: Iterable[Awaitable[Any]], limit: int | None
    ) -> None:
        if limit is not None and limit < 1:
            raise ValueError(f"`limit` is {limit}; it must be at least 1, or None")
        calls = list(calls)
        self.handles = [_handle(f"{place} {index}", call) for index, call in enumerate(calls)]
        # By its calls, so that groups which concurrent tasks make in one place are told apart.
        self.name = attempt.name(place, digest("".join(each.id for each in self.handles).encode()))
        self._lanes = min(limit or len(self.handles), len(self.handles))
        self._unstarted = deque(zip(self.handles, calls, strict=True))

    def start(self, nursery: trio.Nursery) -> None:
        for _ in range(self._lanes):
            nursery.start_soon(self._lane)

    async def finish(self) -> None:
        """Run them all. An exception that is not a call's outcome is raised as itself."""
        try:
            async with trio.open_nursery() as nursery:
                self.start(nursery)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _lane(self) -> None:
        try:
            while self._unstarted:
                await self._unstarted.popleft()[0].finish()
        finally:  # If the group was cut short, Python would warn of each that was never awaited.
            while self._unstarted:
                if isinstance(call := self._unstarted.pop()[1], Coroutine):
                    call.close()

    def result(self, index: int) -> Any:
        """What the call at `index` gave, or its error, marked with that index."""
        result = self.handles[index].result
        if isinstance(result, FlowOutcome):
            result.details["index"] = index
        return replace(result, index=index) if isinstance(result, CallResult) else result


def _handle(name: str, call: Awaitable[Any]) -> Handle:
    if isinstance(call, Handle):
        return call
    if not isinstance(call, Awaitable):
        raise TypeError(f"pass calls that have not been awaited, not a {type(call).__name__}")

    async def work() -> Any:
        with branch(name):
            return await call

    return Handle("", getattr(call, "__name__", ""), work)


class Arrivals:
    """The calls of a group as they end. The order is recorded, and replayed."""

    def __init__(self, attempt: Recorder, group: Group) -> None:
        self._attempt, self._group = attempt, group
        self._ended: OrderedDict[int, None] = OrderedDict()
        self._taken = 0
        self._arrival = trio.Event()
        for index, handle in enumerate(group.handles):
            handle.when_ended(partial(self._arrive, index))

    def _arrive(self, index: int) -> None:
        self._ended[index] = None
        self._arrival.set()

    async def take(self, most: int | None = None) -> list[int]:
        """Wait for a call that has not been taken, and give the positions of all such."""

        async def look() -> list[int]:
            while not self._ended:
                self._arrival = trio.Event()
                await self._arrival.wait()
            return list(islice(self._ended, most))

        name = f"{self._group.name} arrival {self._taken}"
        indices: list[int] = await self._attempt.observe(name, "arrival", look)
        for index in indices:
            await self._group.handles[index].ended.wait()
            del self._ended[index]
        self._taken += len(indices)
        return indices

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if self._taken == len(self._group.handles):
            raise StopAsyncIteration
        [index] = await self.take(1)
        return self._group.result(index)
