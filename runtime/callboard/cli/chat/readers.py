"""The interface for reading messages and answers, and the reader for plain standard input."""

import os
import sys
import termios
from collections.abc import Mapping
from contextlib import suppress

import trio

from callboard_actors.protocol.events import QuestionEvent

from ...client.error_codes import UsageError
from ...formatting.hints import choices
from ...formatting.text import plain

MAX_LINE_BYTES = 16 << 20


class InputInterrupted(Exception):
    """Raised if the user presses Ctrl-C at a prompt."""


class Reader:
    """The source of a chat's input. A read can be cancelled, and raises `EOFError` at the end."""

    at_terminal = True
    """True if a user is present, who can try again after a mistake."""
    reads_ctrl_c = False
    """True if Ctrl-C at the prompt clears the line. Ctrl-C then never ends the chat."""

    async def message(self, commands: Mapping[str, str]) -> str:
        """Read a message. `commands` has the description of each slash command, by name."""
        raise NotImplementedError

    async def answer(self, question: QuestionEvent) -> str:
        """Read the answer to a question."""
        raise NotImplementedError

    def discard_typed(self) -> None:
        """Discard input that was typed ahead, so that it cannot answer a question not yet seen."""
        if self.at_terminal:
            with suppress(termios.error):
                termios.tcflush(0, termios.TCIFLUSH)


class LineReader(Reader):
    """Reads lines from standard input. A line that ends in a backslash continues on the next."""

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
            if (searched := len(self._unread)) > MAX_LINE_BYTES:
                limit = f"{MAX_LINE_BYTES >> 20} MiB"
                raise UsageError(
                    "input_invalid",
                    f"A line of input is over {limit}. Save the text in a file, and name that "
                    "file in your message.",
                )
            with suppress(PermissionError):  # A regular file cannot be polled. It is always ready.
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
