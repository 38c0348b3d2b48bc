"""A chat in another process: at a terminal of its own, or on pipes."""

import json
import os
import pty
import re
import subprocess
import termios

from tests.cli.support import COMMAND, Ended, Terminal

READY = "\x1b[?2004h"
"""A prompt turns bracketed paste on when it starts to read keys."""


class Chat(Terminal):
    """The terminal is its controlling one, so Ctrl-C and a hang-up are signals."""

    def __init__(self, *words):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (40, 120))
        login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self.popen = subprocess.Popen(
            [COMMAND[0], "-Sc", login, *COMMAND, "chat", *map(str, words)],
            stdin=slave,
            env=os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "40"},
        )
        os.close(slave)
        self._data, self._seen = b"", 0

    @property
    def text(self):
        """All that was drawn, without our own styles and movements."""
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", self.screen).replace("\r", "")

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._master)[3] & termios.ECHO)

    def send(self, keys):
        self.until(READY)
        self.type(keys)

    def leave(self):
        self.send("\x04")
        return self.end()

    def hang_up(self):
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._master)
        return self.popen.wait()


def piped(given, *words):
    data = given if isinstance(given, bytes) else given.encode()
    ended = subprocess.run([*COMMAND, "chat", *map(str, words)], input=data, capture_output=True)
    return Ended(ended.returncode, ended.stdout.decode(), ended.stderr.decode())


def rules(path, **replies):
    """The option for a model that has these replies to a message with each word, or else echoes."""
    given = [{"user": word, "replies": each} for word, each in replies.items()]
    summary = {"system": "Summarise the conversation", "replies": ["What went before."]}
    usage = {"input_tokens": 100, "output_tokens": 10}
    script = {"rules": [summary, *given], "replies": ["Heard: {{user}}"], "usage": usage}
    path.write_text(json.dumps(script))
    return f"--model=script:{path}"


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}
