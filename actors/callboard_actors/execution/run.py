"""Runs a plain, asyncio or trio function of a plugin, for a tool host or a hook host.

Invariants:

- `run` returns every exception of the function, including SystemExit. It raises only when the call
  itself is cancelled.
- A cancelled `run` ends only when the function has ended or `cancel_timeout` has passed. With no
  timeout, code that does not stop keeps its handler running, and the actor system replaces the
  node.
- When a cancelled `run` ends, the subprocesses that the function started have been killed.
"""

import inspect
import math
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

import outcome
import trio

from callboard_bus.errors import ASYNCIO_ERROR_MESSAGES, unwrap_group

from .call_context import CURRENT, CallContext
from .decorators import Loop
from .subprocesses import OWNER, Subprocesses
from .workers import AsyncioWorker, ThreadWorker, Worker

GRACE = 0.25
"""The seconds that cancelled code has to clean up before its subprocesses are killed."""

MAX_ERROR = 8192
MAX_TRACEBACK = 32768

_WRONG_LOOP: dict[Loop, tuple[tuple[str, ...], str]] = {
    "asyncio": (
        ("must be called from async context", "Task got bad yield"),
        'It awaits trio code, and runs on asyncio: declare it with loop="trio".',
    ),
    "trio": (
        ASYNCIO_ERROR_MESSAGES,
        'It awaits asyncio code, and runs on trio: remove loop="trio" from its declaration.',
    ),
}


async def run(
    work: "partial[Any]", loop: Loop, call: CallContext, cancel_timeout: float = math.inf
) -> outcome.Outcome[Any]:
    """Run `work` in a thread or on `loop`, with `call` as its `current_call()`."""
    subprocesses = Subprocesses()
    tokens = CURRENT.set(call), OWNER.set(subprocesses)
    try:
        awaitable: Callable[[], Any] = work
        if not inspect.iscoroutinefunction(work.func):
            result = await _run_in_worker(ThreadWorker, work, subprocesses, cancel_timeout)
            # A plain decorator around an async function returns its coroutine.
            if not (isinstance(result, outcome.Value) and inspect.iscoroutine(result.value)):
                return result
            awaitable = result.unwrap
        if loop == "asyncio":
            return await _run_in_worker(AsyncioWorker, awaitable, subprocesses, cancel_timeout)
        return await _on_trio(awaitable)
    except BaseException:
        subprocesses.kill()
        raise
    finally:
        CURRENT.reset(tokens[0])
        OWNER.reset(tokens[1])


async def _on_trio(work: Callable[[], Any]) -> outcome.Outcome[Any]:
    result: outcome.Outcome[Any] = await outcome.acapture(work)
    if isinstance(result, outcome.Error) and isinstance(
        unwrap_group(result.error), KeyboardInterrupt
    ):
        result.unwrap()  # Ctrl-C is raised in any running task, so it is not the tool's error.
    await trio.lowlevel.checkpoint_if_cancelled()
    return result


async def _run_in_worker(
    start: Callable[..., Worker],
    work: Callable[[], Any],
    subprocesses: Subprocesses,
    cancel_timeout: float,
) -> outcome.Outcome[Any]:
    results: list[outcome.Outcome[Any]] = []
    ended = trio.Event()
    token = trio.lowlevel.current_trio_token()

    def finish(result: outcome.Outcome[Any]) -> None:
        results.append(result)
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(ended.set)

    await trio.lowlevel.checkpoint_if_cancelled()
    worker = start(work, copy_context(), finish)
    try:
        await ended.wait()
    except BaseException:
        with trio.move_on_after(cancel_timeout, shield=True):
            await _stop(worker, ended, subprocesses)
        raise
    return results[0]


async def _stop(worker: Worker, ended: trio.Event, subprocesses: Subprocesses) -> None:
    # Interrupt before killing. Otherwise code that waits for a subprocess would wake up and
    # continue to its next side effect.
    with subprocesses.starting:
        worker.cancel()
    while True:
        with trio.move_on_after(GRACE):
            return await ended.wait()
        with subprocesses.starting:
            worker.force()
            subprocesses.kill()


def explain(error: BaseException, loop: Loop | None = None) -> str:
    """Return a short description of `error`.

    With `loop`, an error that comes from awaiting the wrong async library also gets advice.
    """
    error = unwrap_group(error)
    try:
        reason = str(error)[:MAX_ERROR]
    except Exception:
        reason = ""
    text = f"{type(error).__name__}: {reason}" if reason else type(error).__name__
    symptoms, advice = _WRONG_LOOP[loop] if loop else ((), "")
    return f"{text}. {advice}" if any(symptom in reason for symptom in symptoms) else text


def traceback_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))[-MAX_TRACEBACK:]
