"""The official MCP client, on `callboard mcp` in another process."""

import sys
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

MARKETPLACE = Path(__file__).with_name("marketplace")
ARGUMENTS = ["-m", "callboard", "mcp", "--from", str(MARKETPLACE)]


@asynccontextmanager
async def connect(home, workspace, *arguments, **options):
    """Fails at the end if the server wrote anything that is no message."""
    unreadable = []

    async def record_error(message):
        if isinstance(message, Exception):
            unreadable.append(message)

    server = StdioServerParameters(
        command=sys.executable,
        args=[*ARGUMENTS, *arguments],
        env={"CALLBOARD_HOME": str(home)},
        cwd=workspace,
    )
    async with Client(server, message_handler=record_error, **options) as client:
        yield client
    assert not unreadable


class FakeUser:
    """Fills forms in with `answers`. `...` declines one, and None dismisses it."""

    def __init__(self):
        self.answers, self.forms = [], []

    async def __call__(self, context, form):
        self.forms.append(form)
        answer = self.answers.pop(0)
        if answer in (None, ...):
            return ElicitResult(action="decline" if answer else "cancel")
        return ElicitResult(action="accept", content={"answer": answer})
