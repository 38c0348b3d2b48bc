"""Follows a task at the command line: shows its events, asks its questions, prints its result."""

from __future__ import annotations

import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Unpack

import trio

from ..formatting.exit_status import exit_status
from ..formatting.hints import how_to_answer, next_steps
from ..formatting.text import count
from .display.events import Display, choose_display
from .output import note, print_json, print_value
from .questions import TerminalPrompter
from .runtime import RuntimeOptions, in_runtime

if TYPE_CHECKING:
    from callboard_actors.protocol.events import ResultEvent, UsageDict

    from ..client.runtime import Runtime
    from ..client.task import Task


def follow(
    start: Callable[[Runtime], Awaitable[Task]],
    *,
    as_json: bool,
    watching: bool = False,
    **options: Unpack[RuntimeOptions],
) -> int:
    """Show the task that `start` returns until it ends or a signal comes. Return the exit status.

    The result is printed only after the runtime has closed, so that a command that it suggests
    works immediately.
    """
    id, started = "", time.time()
    result: ResultEvent | None = None

    async def work(runtime: Runtime) -> None:
        nonlocal id, result
        task = await start(runtime)
        id = task.id
        display = choose_display(as_json, since=0 if watching else started)
        result = await show_events(runtime, task, display, watching=watching)

    try:
        in_runtime(work, **options)
    except KeyboardInterrupt:
        if not id:
            raise
        result = result or _interrupted(id, watching)
    assert result is not None
    if as_json:
        print_json(result)
    else:
        print_result(result)
    return exit_status(result)


async def show_events(
    runtime: Runtime, task: Task, display: Display, *, watching: bool = False
) -> ResultEvent:
    """Show the task's events, ask its questions at the terminal, and return its `result` event.

    Without a terminal, it returns when the task cannot continue without an answer. With `watching`,
    it asks nothing, and waits for as long as any process runs the task.
    """
    from ..client.task import result_event

    prompter = (
        TerminalPrompter(runtime, display)
        if not watching and sys.stdin and sys.stdin.isatty()
        else None
    )
    result: ResultEvent | None = None

    async def ask(prompter: TerminalPrompter) -> None:
        nonlocal result
        await prompter.ask_until_eof()
        result = result_event(await task.wait(unattended=True))
        nursery.cancel_scope.cancel()

    async with display.open(), trio.open_nursery() as nursery:
        if prompter:
            nursery.start_soon(ask, prompter)
        async for event in task.events(unattended=not (prompter or watching)):
            if event["type"] == "result":
                result = event
                continue
            display.show(event)
            if prompter:
                prompter.on_event(event)
            elif event["type"] == "question" and watching:
                display.notify(how_to_answer(event))
        nursery.cancel_scope.cancel()
    assert result is not None
    return result


def _interrupted(id: str, watching: bool) -> ResultEvent:
    from ..client.task import Result, result_event

    if watching:
        return result_event(Result(id, "running", error="only the watching was interrupted"))
    return result_event(Result(id, "pending", error="it was interrupted"))


def print_result(result: ResultEvent) -> None:
    """Print the answer on standard output, and everything else on standard error."""
    if result["status"] == "done" and result["answer"] is not None:
        print_value(result["answer"])
    if lines := [*hook_feedback(result), *next_steps(result), *_usage(result["usage"])]:
        note("\n".join(["", *lines] if result["status"] == "done" else lines))


def hook_feedback(result: ResultEvent) -> Iterator[str]:
    """Yield the checks and notes that `answer` hooks added to the answer.

    A flow can return outputs that have the same names, so their types are checked.
    """
    checks, notes = (result["outputs"].get(key) for key in ("checks", "notes"))
    for check in checks if isinstance(checks, list) else ():
        if isinstance(check, dict) and "passed" in check:
            yield f"Check {'passed' if check['passed'] else 'failed'}: {check.get('text', '')}"
    yield from (f"Note: {text}" for text in (notes if isinstance(notes, list) else ()))


def _usage(usage: UsageDict) -> Iterator[str]:
    if usage["calls"]:
        parts = [count(usage["calls"], "model call")]
        if usage["input_tokens"] is not None:
            parts.append(f"{usage['input_tokens']:,} tokens in")
        if usage["output_tokens"] is not None:
            parts.append(f"{usage['output_tokens']:,} out")
        if usage["cost"] is not None:
            parts.append(f"cost {usage['cost']:.4g}")
        yield ", ".join(parts)
