"""Workers that run code outside trio's thread: in a separate thread, or on the asyncio loop.

A worker calls `finish` exactly once, from any thread, and only after the code has ended. To stop
it, the caller calls `cancel`, and then calls `force` repeatedly until it has ended. The code is
interrupted at most once, so that its `finally` blocks can finish.
"""

import functools
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any, Protocol

import outcome
import trio

if TYPE_CHECKING:
    import asyncio

Finish = Callable[[outcome.Outcome[Any]], None]


class Interrupted(BaseException):
    """Raised inside code whose call was cancelled. The code should not catch it."""


class Worker(Protocol):
    """Running code that can be stopped."""

    def cancel(self) -> None: ...
    def force(self) -> None: ...


def _interrupt(thread: int, still_wanted: Callable[[], bool] = lambda: True) -> bool:
    """Raise `Interrupted` in a thread when it next runs Python code. Return whether that was set
    up.

    A thread is not interrupted during an import, because the library would stay broken for every
    later call.
    """
    import ctypes

    stack = traceback.walk_stack(sys._current_frames()[thread])
    if any("importlib._bootstrap" in frame.f_code.co_filename for frame, _ in stack):
        return False
    target, error = ctypes.c_ulong(thread), ctypes.py_object(Interrupted)
    return still_wanted() and bool(ctypes.pythonapi.PyThreadState_SetAsyncExc(target, error))


class ThreadWorker:
    """A plain function that runs on one of trio's cached threads, whose number is not limited."""

    __slots__ = ("_cancelled", "_lock", "_thread")

    def __init__(self, work: Callable[[], Any], context: Context, finish: Finish) -> None:
        self._lock = threading.Lock()
        self._thread: int | None = None
        self._cancelled = False
        trio.lowlevel.start_thread_soon(functools.partial(self._run, work, context), finish)

    def _run(self, work: Callable[[], Any], context: Context) -> Any:
        # The thread is interrupted at most once, under the lock and while `_thread` is set. The
        # exception therefore is raised in this frame or below, never in the thread's next job.
        try:
            with self._lock:
                if self._cancelled:
                    raise Interrupted
                self._thread = threading.get_ident()
            return context.run(work)
        finally:
            with self._lock:
                self._thread = None

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._thread is not None and _interrupt(self._thread):
                self._thread = None

    force = cancel


class AsyncioWorker:
    """An async function that runs as a task on this process's single asyncio loop."""

    __slots__ = ("_interrupted", "_loop", "_task", "_thread")

    def __init__(
        self, work: Callable[[], Awaitable[Any]], context: Context, finish: Finish
    ) -> None:
        self._loop, self._thread = _asyncio_loop()
        self._task: asyncio.Task[outcome.Outcome[Any]] | None = None
        self._interrupted = False
        self._loop.call_soon_threadsafe(self._start, work, context, finish)

    def _start(self, work: Callable[[], Awaitable[Any]], context: Context, finish: Finish) -> None:
        def ended(task: "asyncio.Task[outcome.Outcome[Any]]") -> None:
            result = outcome.capture(task.result)  # Fails if it was cancelled before it began.
            finish(result.value if isinstance(result, outcome.Value) else result)

        self._task = self._loop.create_task(outcome.acapture(work), context=context)
        self._task.add_done_callback(ended)

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())

    def force(self) -> None:
        """Interrupt the task if it is blocking the loop, where cancellation cannot reach it."""
        import asyncio

        if self._task is not None and not self._interrupted:
            self._interrupted = _interrupt(
                self._thread, lambda: asyncio.current_task(self._loop) is self._task
            )


@functools.cache
def _asyncio_loop() -> tuple["asyncio.AbstractEventLoop", int]:
    import asyncio

    loop = asyncio.new_event_loop()

    def serve() -> None:
        asyncio.set_event_loop(loop)
        while True:
            # asyncio lets these out of the loop when a task that a tool started raises them.
            with suppress(SystemExit, KeyboardInterrupt, Interrupted):
                loop.run_forever()

    thread = threading.Thread(target=serve, name="callboard-asyncio", daemon=True)
    thread.start()
    assert thread.ident is not None
    return loop, thread.ident


os.register_at_fork(after_in_child=_asyncio_loop.cache_clear)
