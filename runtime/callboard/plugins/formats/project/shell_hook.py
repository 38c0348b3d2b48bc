"""Runs one of `[[hooks]]`. Values reach it as variables and as JSON on stdin, never as code."""

import json
import os
import subprocess
import tempfile
from collections.abc import Awaitable, Callable
from typing import IO, Any

import trio

from callboard_actors.config.integrity import require_unchanged
from callboard_actors.execution.subprocesses import run_shell
from callboard_actors.hooks.hook import hook
from callboard_actors.protocol.hooks import HookEvent
from callboard_bus import Data

from ..tool_names import FLUX_NAMES

EVENTS = {
    "before_agent": "prompt_submit",
    "after_agent": "session_end",
    "before_tool": "tool_call",
    "after_tool": "tool_result",
    "on_error": "error",
}
GUARDABLE = ("before_agent", "before_tool")
MAX_VARIABLE = 64 << 10
"""In bytes. Linux takes twice as much for one variable, and macOS 1 MiB for all."""

_REASON = 2000
_THEIRS = {ours: theirs for theirs, ours in FLUX_NAMES.items()}


class ShellHook(Data):
    trigger: str
    command: str
    timeout: float
    guard: bool
    watched: dict[str, str]
    """The marks that the files which it names had when it was trusted."""


def shell_hook(description: str) -> Callable[[HookEvent], Awaitable[None]]:
    shell = ShellHook.model_validate_json(description)

    @hook(EVENTS[shell.trigger], loop="trio")
    async def run(event: HookEvent) -> None:
        await trio.to_thread.run_sync(require_unchanged, event.cwd, shell.watched)
        values = _values(shell.trigger, event)
        # Files, not pipes: what the command leaves running must not keep the hook from ending.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
            given.write(json.dumps(event.model_dump() | values, default=str).encode())
            given.seek(0)
            status = await _run(shell, event.cwd, variables(values), given, printed)
            printed.seek(max(0, printed.seek(0, os.SEEK_END) - _REASON))
            said = printed.read(_REASON).decode(errors="replace").strip()
        failure = f"its command ended with status {status}"
        if status and shell.guard:
            raise PermissionError(said or failure)
        if status:
            raise RuntimeError(f"{failure}: {said}" if said else failure)

    return run


def variables(values: dict[str, Any]) -> dict[str, str]:
    """Each value as text that an environment can hold."""
    found = {}
    for name, value in values.items():
        is_text = isinstance(value, str)
        text = value if is_text else json.dumps(value, ensure_ascii=False, default=str)
        data = text.replace("\0", "").encode(errors="replace")[:MAX_VARIABLE]
        found[f"AI_AGENT_{name.upper()}"] = data.decode(errors="ignore")
    return found


def _values(trigger: str, event: HookEvent) -> dict[str, Any]:
    values: dict[str, Any] = {"trigger": trigger, "cwd": event.cwd}
    if trigger.endswith("_agent"):
        values["user_message"] = event.prompt
    if trigger.endswith("_tool"):
        values["tool_name"] = _THEIRS.get(event.tool_name, event.tool_name)
        values["tool_params"] = event.tool_input
    last = {
        "after_agent": {"response": event.answer},
        "after_tool": {"tool_result": event.payload.get("result", "")},
        "on_error": {"error": event.payload.get("error", "")},
    }
    return values | last.get(trigger, {})


async def _run(
    shell: ShellHook, cwd: str, ours: dict[str, str], given: IO[bytes], printed: IO[bytes]
) -> int:
    with trio.move_on_after(shell.timeout):
        done = await run_shell(
            shell.command,
            cwd=cwd,
            variables=ours,
            stdin=given,
            stdout=printed,
            stderr=subprocess.STDOUT,
        )
        return done.returncode
    raise TimeoutError(f"its command was stopped after {shell.timeout:g} s. Raise `timeout_sec`")
