"""Runs a task from code that has no trio loop, such as a script or a notebook."""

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
from .task import QuestionHandler, Result

Value = TypeVar("Value")


def run_sync(
    task: Any,
    *,
    nodes: int = 1,
    marketplaces: Iterable[str | os.PathLike[str]] = (),
    on: str | Iterable[str] = (),
    on_question: QuestionHandler | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """Run one task in a new runtime, and block until its result is ready.

    It also works inside a running asyncio loop, as in a notebook. Ctrl-C stops the work and leaves
    the task resumable. `nodes`, `marketplaces` and `on` are as in `open_runtime`. The other
    arguments, and the errors, are as in `Runtime.run`.

        result = callboard.run_sync("What is 2 + 3?", model="openai:NAME")
        print(result.answer)
    """

    async def run() -> Result:
        async with open_runtime(nodes, marketplaces=marketplaces, on=on) as runtime:
            started = await runtime.start(task, **options)
            return await started.wait(unattended=True, on_question=on_question)

    return block_on(run)


def block_on(function: Callable[[], Awaitable[Value]]) -> Value:
    """Run `function` under trio in a new thread, and return its value. Ctrl-C cancels it.

    The new thread lets this work even if the calling thread runs an event loop.
    """
    cancel: Future[Callable[[], None]] = Future()
    results: Future[outcome.Outcome[Any]] = Future()

    async def main() -> Value | None:
        with trio.CancelScope() as scope:
            token = trio.lowlevel.current_trio_token()
            cancel.set_result(lambda: token.run_sync_soon(scope.cancel))
            return await function()
        return None

    threading.Thread(target=lambda: results.set_result(outcome.capture(trio.run, main))).start()
    try:
        result = results.result()
    except BaseException:
        with suppress(trio.RunFinishedError):
            cancel.result()()
        results.result()
        raise
    value: Value = result.unwrap()
    return value
