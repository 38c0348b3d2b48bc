"""Running a plugin's function, be it plain, asyncio or trio, for a tool host or a hook host.

Invariants:

- Whatever the function raises, SystemExit included, is returned and never raised. Only the
  cancellation of the call itself leaves `run`.
- A cancelled `run` ends only when the function has ended, or `patience` has run out. With
  endless patience, code that will not stop keeps its handler open, and the core retires the node.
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

from callboard_bus.errors import SIGNS_OF_ASYNCIO, unwrap_group

from .call_context import CURRENT, CallContext
from .decorators import Loop
from .subprocesses import OWNER, Subprocesses
from .workers import AsyncioWorker, ThreadWorker, Worker

GRACE = 0.25
"""Seconds that cancelled code has for tidying up before its subprocesses are killed."""

MAX_ERROR = 8192
MAX_TRACEBACK = 32768

_WRONG_LOOP: dict[Loop, tuple[tuple[str, ...], str]] = {
    "asyncio": (
        ("must be called from async context", "Task got bad yield"),
        'It awaits trio code, and runs on asyncio: declare it with loop="trio".',
    ),
    "trio": (
        SIGNS_OF_ASYNCIO,
        'It awaits asyncio code, and runs on trio: remove loop="trio" from its declaration.',
    ),
}


async def run(
    work: "partial[Any]", loop: Loop, call: CallContext, patience: float = math.inf
) -> outcome.Outcome[Any]:
    """Run `work` where it belongs, as the call `call`."""
    subprocesses = Subprocesses()
    tokens = CURRENT.set(call), OWNER.set(subprocesses)
    try:
        awaitable: Callable[[], Any] = work
        if not inspect.iscoroutinefunction(work.func):
            result = await _wait_job(ThreadWorker, work, subprocesses, patience)
            # A plain decorator around an async function hands back its coroutine.
            if not (isinstance(result, outcome.Value) and inspect.iscoroutine(result.value)):
                return result
            awaitable = result.unwrap
        if loop == "asyncio":
            return await _wait_job(AsyncioWorker, awaitable, subprocesses, patience)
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
        result.unwrap()  # Ctrl-C lands in whichever task is running, and is not that task's fault.
    await trio.lowlevel.checkpoint_if_cancelled()
    return result


async def _wait_job(
    start: Callable[..., Worker],
    work: Callable[[], Any],
    subprocesses: Subprocesses,
    patience: float,
) -> outcome.Outcome[Any]:
    results: list[outcome.Outcome[Any]] = []
    ended = trio.Event()
    token = trio.lowlevel.current_trio_token()

    def finish(result: outcome.Outcome[Any]) -> None:
        results.append(result)
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(ended.set)

    await trio.lowlevel.checkpoint_if_cancelled()
    job = start(work, copy_context(), finish)
    try:
        await ended.wait()
    except BaseException:
        with trio.move_on_after(patience, shield=True):
            await _stop(job, ended, subprocesses)
        raise
    return results[0]


async def _stop(job: Worker, ended: trio.Event, subprocesses: Subprocesses) -> None:
    # The interrupt comes before the kill: code that wakes from waiting for a subprocess must not
    # carry on to its next side effect.
    with subprocesses.starting:
        job.cancel()
    while True:
        with trio.move_on_after(GRACE):
            return await ended.wait()
        with subprocesses.starting:
            job.force()
            subprocesses.kill()


def explain(error: BaseException, loop: Loop | None = None) -> str:
    """What went wrong, briefly. With `loop`, a wait on the wrong library gets its cure."""
    error = unwrap_group(error)
    try:
        reason = str(error)[:MAX_ERROR]
    except Exception:
        reason = ""
    text = f"{type(error).__name__}: {reason}" if reason else type(error).__name__
    symptoms, cure = _WRONG_LOOP[loop] if loop else ((), "")
    return f"{text}. {cure}" if any(symptom in reason for symptom in symptoms) else text


def traceback_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))[-MAX_TRACEBACK:]
