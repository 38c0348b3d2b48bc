"""Running a command's work in a runtime, which a signal closes in good order.

Following a task to its end: its events, its questions, and then its result.

Printing a `result` event for the person.
"""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import trio

from ..formatting.hints import advice, exit_status, how_to_answer
from ..formatting.text import count
from .display.events import Display, choose_display
from .output import note, print_json, print_value
from .questions import Asker

if TYPE_CHECKING:
    from callboard_actors.protocol.events import (
        ResultEvent,
        UsageDict,
    )

    from ..client.runtime import Runtime

Value = TypeVar("Value")

if TYPE_CHECKING:
    from ..client.runtime import Runtime
    from ..client.task import Task


def in_runtime(
    work: Callable[[Runtime], Awaitable[Value]],
    *,
    nodes: int = 0,
    listen: str = "",
    on: Iterable[str] | None = None,
    folders: Iterable[Path] | None = None,
) -> Value:
    """What `work` returns. On a signal, KeyboardInterrupt, once all tasks are left resumable."""
    import trio

    from ..client.runtime import open_runtime

    async def until_signal() -> list[Value]:
        values = []
        with trio.open_signal_receiver(*_signals()) as signals:

            async def cancel_on_signal() -> None:
                await anext(signals)
                nursery.cancel_scope.cancel()

            opening = open_runtime(
                nodes,
                marketplaces=folders or (),
                listen=listen,
                on=on or (),
                stdout=sys.stderr.fileno(),
            )
            async with trio.open_nursery() as nursery:
                nursery.start_soon(cancel_on_signal)  # Opening may wait long for machines.
                async with opening as runtime:
                    values.append(await work(runtime))
                nursery.cancel_scope.cancel()
        return values

    if not (values := trio.run(until_signal)):
        raise KeyboardInterrupt
    return values[0]


def _signals() -> list[signal.Signals]:
    hangup_is_ignored = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN  # As under nohup.
    return [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (not hangup_is_ignored)


def follow(
    begin: Callable[[Runtime], Awaitable[Task]],
    *,
    as_json: bool,
    nodes: int = 0,
    listen: str = "",
    on: Iterable[str] | None = None,
    folders: Iterable[Path] | None = None,
    watching: bool = False,
) -> int:
    """Show the task that `begin` gives until it ends or a signal comes. Gives the exit status.

    The result is shown only after the runtime has closed, so it can be acted on at once.
    """
    id, began = "", time.time()
    result: ResultEvent | None = None

    async def work(runtime: Runtime) -> None:
        nonlocal id, result
        task = await begin(runtime)
        id = task.id
        display = choose_display(as_json, since=0 if watching else began)
        result = await attend(runtime, task, display, watching=watching)

    try:
        in_runtime(work, nodes=nodes, listen=listen, on=on, folders=folders)
    except KeyboardInterrupt:
        if not id:
            raise
        result = result or _interrupted(id, watching)
    assert result is not None
    if as_json:
        print_json(result)
    else:
        report(result)
    return exit_status(result)


async def attend(
    runtime: Runtime, task: Task, display: Display, *, watching: bool = False
) -> ResultEvent:
    """Show the task's events, put its questions to the terminal, and give its `result` event.

    With no terminal, it returns once only an answer could move the task on. One who is only
    `watching` is not asked, and waits for as long as somebody is running the task.
    """
    from ..client.task import result_event

    asker = Asker(runtime, display) if not watching and sys.stdin and sys.stdin.isatty() else None
    result: ResultEvent | None = None

    async def ask(asker: Asker) -> None:
        nonlocal result
        await asker.ask_until_hangup()
        result = result_event(await task.wait(unattended=True))
        nursery.cancel_scope.cancel()

    async with display.open(), trio.open_nursery() as nursery:
        if asker:
            nursery.start_soon(ask, asker)
        async for event in task.events(unattended=not (asker or watching)):
            if event["type"] == "result":
                result = event
                continue
            display.show(event)
            if asker:
                asker.notice(event)
            elif event["type"] == "question" and watching:
                display.say(how_to_answer(event))
        nursery.cancel_scope.cancel()
    assert result is not None
    return result


def _interrupted(id: str, watching: bool) -> ResultEvent:
    from ..client.task import Result, result_event

    if watching:
        return result_event(Result(id, "running", error="only the watching was interrupted"))
    return result_event(Result(id, "pending", error="it was interrupted"))


def report(result: ResultEvent) -> None:
    """The answer goes to stdout, and all else to stderr."""
    if result["status"] == "done" and result["answer"] is not None:
        print_value(result["answer"])
    if remarks := [*verdicts(result), *advice(result), *_usage(result["usage"])]:
        note("\n".join(["", *remarks] if result["status"] == "done" else remarks))


def verdicts(result: ResultEvent) -> Iterator[str]:
    """What `answer` hooks said of the answer. A flow's outputs of those names may be anything."""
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
