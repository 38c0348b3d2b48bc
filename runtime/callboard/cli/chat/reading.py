"""Where messages and answers come from; and the plain source, a line at a time."""

import os
import sys
import termios
from collections.abc import Mapping
from contextlib import suppress

import trio

from callboard_actors.protocol.events import (
    QuestionEvent,
)

from ...client.error_codes import UsageError
from ...formatting.hints import choices
from ...formatting.text import plain

LONGEST_LINE = 16 << 20


class InputInterrupted(Exception):
    """Ctrl-C was pressed at a question."""


class Reader:
    """Both ways of reading raise `EOFError` when the person has left, and can be cancelled."""

    at_terminal = True
    """Somebody is there to try again after a mistake."""
    reads_ctrl_c = False
    """Ctrl-C at its prompt clears the line, so no Ctrl-C is meant to end the chat."""

    async def message(self, commands: Mapping[str, str]) -> str:
        """`commands` are the names that may follow a slash, each with its description."""
        raise NotImplementedError

    async def answer(self, question: QuestionEvent) -> str:
        raise NotImplementedError

    def discard_typed(self) -> None:
        """Forget what was typed ahead: it must not answer a question that was yet to be seen."""
        if self.at_terminal:
            with suppress(termios.error):
                termios.tcflush(0, termios.TCIFLUSH)


class Lines(Reader):
    """Standard input. A line that ends in a backslash goes on in the next."""

    def __init__(self) -> None:
        self.at_terminal = os.isatty(0)
        self._unread = bytearray()

    async def message(self, commands: Mapping[str, str]) -> str:
        lines = [await self._line("> ")]
        with suppress(EOFError):
            while lines[-1].endswith("\\"):
                lines[-1:] = lines[-1][:-1], await self._line("  ")
        return "\n".join(lines)

    async def answer(self, question: QuestionEvent) -> str:
        return await self._line(f"[{choices(question)}] > " if choices(question) else "> ")

    async def _line(self, prompt: str) -> str:
        if self.at_terminal:
            print(plain(prompt), end="", file=sys.stderr, flush=True)
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            if (searched := len(self._unread)) > LONGEST_LINE:
                limit = f"{LONGEST_LINE >> 20} MiB"
                raise UsageError("input_invalid", f"A line of input is over {limit}. Name a file.")
            with suppress(PermissionError):  # A regular file cannot be waited for, nor need it be.
                await trio.lowlevel.wait_readable(0)
            if not ((data := os.read(0, 1 << 16)) or self._unread):
                raise EOFError
            self._unread += data or b"\n"
        line = self._unread[:end]
        del self._unread[: end + 1]
        with suppress(UnicodeDecodeError):
            if b"\0" not in line:
                return line.decode("utf-8-sig").removesuffix("\r")
        raise UsageError("input_invalid", "Standard input is not text. Send it as UTF-8.")
