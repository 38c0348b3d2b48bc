"""Running a task from code that has no trio loop: a script, or a notebook's asyncio loop."""

import os
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar, Unpack

import outcome
import trio

from .options import RunOptions
from .runtime import open_runtime
from .task import Answerer, Result

Value = TypeVar("Value")


def run_sync(
    task: Any,
    *,
    nodes: int = 1,
    marketplaces: Iterable[str | os.PathLike[str]] = (),
    on: str | Iterable[str] = (),
    on_question: Answerer | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """`Runtime.run`, in a runtime of its own. Ctrl-C ends the work and leaves it resumable."""

    async def run() -> Result:
        async with open_runtime(nodes, marketplaces=marketplaces, on=on) as runtime:
            return await (await runtime.start(task, **options)).attend(on_question)

    return block_on(run)


def block_on(function: Callable[[], Awaitable[Value]]) -> Value:
    """Run `function` on trio in a thread, whatever this one is running. Ctrl-C cancels it."""
    stopper: Future[Callable[[], None]] = Future()
    results: Future[outcome.Outcome[Any]] = Future()

    async def main() -> Value | None:
        with trio.CancelScope() as scope:
            token = trio.lowlevel.current_trio_token()
            stopper.set_result(lambda: token.run_sync_soon(scope.cancel))
            return await function()
        return None

    threading.Thread(target=lambda: results.set_result(outcome.capture(trio.run, main))).start()
    try:
        result = results.result()
    except BaseException:
        with suppress(trio.RunFinishedError):
            stopper.result()()
        results.result()
        raise
    value: Value = result.unwrap()
    return value
