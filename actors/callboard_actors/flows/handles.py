"""Handles of calls, and groups of calls that run concurrently."""

from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from types import coroutine
from typing import Any, Self

import trio

from ..core.signal import ChangeSignal
from .errors import CallCancelled, FlowOutcome
from .recorder import Recorder, branch, digest
from .results import CallResult


@coroutine
def _await_transparently(work: Any) -> Generator[Any, None, Any]:
    """Await `work`. Its own `__await__` would hide its frames from `replay.is_blocked`."""
    return (yield from work)


class Handle:
    """A call that `ctx.call`, `ctx.start`, `ctx.ask` or `ctx.step` returned.

    The call runs once. Unless `ctx.start` started it, it starts when the handle is first awaited or
    gathered. Awaiting the handle returns the result or raises a `FlowOutcome`.
    """

    def __init__(self, id: str, target: str, work: Callable[[], Awaitable[Any]]) -> None:
        self._state = CallState(id, target, work)

    @property
    def id(self) -> str:
        """The id of the call's task."""
        return self._state.id

    @property
    def handle(self) -> str:
        """The same as `id`, under the name that results and errors use."""
        return self._state.id

    @property
    def target(self) -> str:
        """The name of what is called."""
        return self._state.target

    @property
    def started(self) -> bool:
        """Whether the call has started."""
        return self._state.started

    def __await__(self) -> Generator[Any, None, Any]:
        return (yield from _await_transparently(self._state.get()))

    def __repr__(self) -> str:
        return f"<call of {self.target}: {self.id}>"


def state_of(handle: Handle) -> "CallState":
    """Return the internal state behind a handle."""
    return handle._state


class CallState:
    """The progress of one call, and the means to run it."""

    def __init__(self, id: str, target: str, work: Callable[[], Awaitable[Any]]) -> None:
        self.id, self.target = id, target
        self.started = False
        self.ended = trio.Event()
        self.result: Any = None
        """The result or the error of the call, after it has ended."""
        self._work = work
        self._listeners: list[Callable[[], object]] = []

    async def get(self) -> Any:
        """Finish the call, and return its result or raise its error."""
        await self.finish()
        if isinstance(self.result, FlowOutcome):
            raise self.result
        return self.result

    def start(self, nursery: trio.Nursery) -> None:
        if not self.started:
            self.started = True
            nursery.start_soon(self._run)

    async def finish(self) -> None:
        """Run the call in this trio task, or wait for it if it has already started."""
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


class CallGroup:
    """Calls that run concurrently, at most `limit` at a time."""

    def __init__(
        self, recorder: Recorder, place: str, calls: Iterable[Awaitable[Any]], limit: int | None
    ) -> None:
        if limit is not None and limit < 1:
            raise ValueError(f"`limit` is {limit}; it must be at least 1, or None.")
        calls = list(calls)
        self.calls = [_state_for(f"{place} {index}", call) for index, call in enumerate(calls)]
        # The ids of the calls distinguish groups that concurrent tasks make at the same place.
        self.name = recorder.name(place, digest("".join(each.id for each in self.calls).encode()))
        self._worker_count = min(limit or len(self.calls), len(self.calls))
        self._unstarted = deque(zip(self.calls, calls, strict=True))

    def start(self, nursery: trio.Nursery) -> None:
        for _ in range(self._worker_count):
            nursery.start_soon(self._worker)

    async def finish(self) -> None:
        """Run all the calls. An exception that is not a `FlowOutcome` is raised unchanged."""
        try:
            async with trio.open_nursery() as nursery:
                self.start(nursery)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _worker(self) -> None:
        try:
            while self._unstarted:
                await self._unstarted.popleft()[0].finish()
        finally:  # Close the coroutines that never started, or Python warns about each of them.
            while self._unstarted:
                if isinstance(call := self._unstarted.pop()[1], Coroutine):
                    call.close()

    def result(self, index: int) -> Any:
        """Return the result or the error of the call at `index`, with that index set on it."""
        result = self.calls[index].result
        if isinstance(result, FlowOutcome):
            result.details["index"] = index
        return replace(result, index=index) if isinstance(result, CallResult) else result


def _state_for(name: str, call: Awaitable[Any]) -> CallState:
    if isinstance(call, Handle):
        return state_of(call)
    if not isinstance(call, Awaitable):
        raise TypeError(
            f"Expected calls that have not been awaited, but got a {type(call).__name__}."
        )

    async def work() -> Any:
        with branch(name):
            return await call

    return CallState("", getattr(call, "__name__", ""), work)


class Completions:
    """An iterator over the calls of a group as they end. The order is recorded and replayed."""

    def __init__(self, recorder: Recorder, group: CallGroup) -> None:
        self._recorder, self._group = recorder, group
        self._ended: OrderedDict[int, None] = OrderedDict()
        self._taken = 0
        self._changed = ChangeSignal()
        for index, handle in enumerate(group.calls):
            handle.when_ended(partial(self._on_ended, index))

    def _on_ended(self, index: int) -> None:
        self._ended[index] = None
        self._changed.notify()

    async def take(self, limit: int | None = None) -> list[int]:
        """Wait for ended calls that are not yet taken, and return up to `limit` positions."""

        async def read() -> list[int]:
            while not self._ended:
                await self._changed.wait()
            return list(islice(self._ended, limit))

        name = f"{self._group.name} arrival {self._taken}"
        indices: list[int] = await self._recorder.observe(name, "arrival", read)
        for index in indices:
            await self._group.calls[index].ended.wait()
            del self._ended[index]
        self._taken += len(indices)
        return indices

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if self._taken == len(self._group.calls):
            raise StopAsyncIteration
        [index] = await self.take(1)
        return self._group.result(index)
