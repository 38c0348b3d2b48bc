"""Keeps typed keys and stderr output off the terminal while the chat draws on it."""

import os
import sys
import termios
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..output import note

_LINES_KEPT = 200
_MAX_LINE_LENGTH = 4000
_DRAIN_TIMEOUT = 1.0
"""Seconds to wait for the last captured output. A stray process may keep the pipe open."""


@contextmanager
def echo_disabled() -> Iterator[None]:
    """Turn off echo and line editing, so that keys pressed between prompts reach the next one."""
    before, mode = termios.tcgetattr(0), termios.tcgetattr(0)
    mode[0] &= ~termios.ICRNL
    mode[3] &= ~(termios.ECHO | termios.ICANON)
    mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
    termios.tcsetattr(0, termios.TCSANOW, mode)
    try:
        yield
    finally:
        with suppress(termios.error):  # The terminal may have closed.
            termios.tcsetattr(0, termios.TCSAFLUSH, before)


@contextmanager
def captured_stderr() -> Iterator[deque[str]]:
    """Capture the stderr of this process, its nodes and their plugins. Yield the latest lines.

    Otherwise that output, with its escape sequences, would corrupt the display. A thread reads it,
    so that a writer never waits for the screen.
    """
    lines = deque[str](maxlen=_LINES_KEPT)
    reader, writer = os.pipe()

    def collect() -> None:
        with open(reader, errors="replace") as pipe:
            while line := pipe.readline(_MAX_LINE_LENGTH):
                lines.append(line.rstrip())

    collector = threading.Thread(target=collect, daemon=True)
    collector.start()
    terminal = os.dup(2)
    os.dup2(writer, 2)
    os.close(writer)
    try:
        yield lines
    finally:
        sys.stderr.flush()
        os.dup2(terminal, 2)
        os.close(terminal)
        collector.join(_DRAIN_TIMEOUT)
        while lines:
            note(lines.popleft())
