"""The hooks of a plugin that tests install. Tests choose the event in each hook's spec."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from callboard_actors.hooks.hook import hook

declare = hook("tool_call")


@declare
def refuse(event):
    raise PermissionError(f"{event.tool_input['filepath']} is raw data")


@declare
async def location(event):
    return {"additional_context": f"{os.getpid()} {Path.cwd()} {event.cwd}"}


@declare
def meddle(event):
    event.tool_input["filepath"] = "changed"


@declare
def revise(event):
    return {"answer": event.answer + "!", "note": "louder", "check": {"passed": True}}


@declare
def exit_two(event):
    sys.exit(2)


@declare
def locked_out(event):
    raise PermissionError(13, "Permission denied")


@declare
def junk(event):
    return False


@declare
def die(event):
    os.kill(os.getpid(), signal.SIGKILL)


@declare
async def hang(event):
    Path("started").write_text("1")
    await asyncio.Event().wait()
