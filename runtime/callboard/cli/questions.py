"""Asks the user a task's questions at the terminal."""

from __future__ import annotations

import math
import os
import sys
import termios
from contextlib import suppress
from typing import TYPE_CHECKING

import trio

from ..formatting.hints import choices, question_text
from ..formatting.text import plain
from .display.events import Display
from .output import note

if TYPE_CHECKING:
    from callboard_actors.protocol.events import Event, QuestionEvent

    from ..client.runtime import Runtime

_MAX_LINE_LENGTH = 65536


class TerminalPrompter:
    """Queues a task's questions, and prompts for their answers one at a time."""

    def __init__(self, runtime: Runtime, display: Display) -> None:
        self._runtime, self._display = runtime, display
        self._send, self._receive = trio.open_memory_channel["QuestionEvent"](math.inf)
        self._open: dict[str, trio.CancelScope] = {}

    def on_event(self, event: Event) -> None:
        """Queue a new question, or withdraw one that was answered elsewhere or cancelled."""
        if event["type"] == "question":
            self._open[event["task"]] = trio.CancelScope()
            self._send.send_nowait(event)
        elif event["type"] == "finished" and (scope := self._open.get(event["task"])):
            scope.cancel()

    async def ask_until_eof(self) -> None:
        """Ask the queued questions until the terminal's input ends, as it does on Ctrl-D."""
        with suppress(EOFError):
            async for question in self._receive:
                scope = self._open[question["task"]]
                if not scope.cancel_called:
                    with scope, self._display.paused():
                        await self._ask(question)

    async def _ask(self, question: QuestionEvent) -> None:
        from ..supervisor.messages import WrongRequest

        note(question_text(question))
        while True:
            typed = await _read_line(f"[{choices(question)}] > " if choices(question) else "> ")
            try:
                await self._runtime.task(question["task"]).answer(typed)
                return
            except WrongRequest as error:
                note(str(error))


async def _read_line(prompt: str) -> str:
    print(plain(prompt), end="", file=sys.stderr, flush=True)
    try:
        await trio.lowlevel.wait_readable(sys.stdin)
    except trio.Cancelled:
        with suppress(termios.error):  # Partial input must not become part of the next answer.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        note("(no longer asked here)")
        raise
    if not (line := os.read(sys.stdin.fileno(), _MAX_LINE_LENGTH)):
        note("")
        raise EOFError
    return line.decode(errors="replace").removesuffix("\n")
