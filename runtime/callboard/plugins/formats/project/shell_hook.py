"""Runs a hook from `[[hooks]]`. It gets values as variables and as JSON input, never as code."""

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
"""The size limit in bytes. Linux allows twice this for one variable, and macOS 1 MiB for all."""

_MAX_OUTPUT = 2000
_TO_FLUX_NAME = {ours: theirs for theirs, ours in FLUX_NAMES.items()}


class ShellHook(Data):
    """Everything that is needed to run one shell hook. It is stored in the hook's spec."""

    trigger: str
    command: str
    timeout: float
    guard: bool
    watched: dict[str, str]
    """The fingerprints that the files named by the command had when it was trusted."""


def shell_hook(description: str) -> Callable[[HookEvent], Awaitable[None]]:
    """Return a hook that runs the `ShellHook` whose JSON is `description`."""
    shell = ShellHook.model_validate_json(description)

    @hook(EVENTS[shell.trigger], loop="trio")
    async def run(event: HookEvent) -> None:
        await trio.to_thread.run_sync(require_unchanged, event.cwd, shell.watched)
        values = _values(shell.trigger, event)
        # With pipes, a process that the command leaves running would keep the hook from ending.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
            stdin.write(json.dumps(event.model_dump() | values, default=str).encode())
            stdin.seek(0)
            status = await _run(shell, event.cwd, variables(values), stdin, stdout)
            stdout.seek(max(0, stdout.seek(0, os.SEEK_END) - _MAX_OUTPUT))
            output = stdout.read(_MAX_OUTPUT).decode(errors="replace").strip()
        failure = f"its command ended with status {status}"
        if status and shell.guard:
            raise PermissionError(output or failure)
        if status:
            raise RuntimeError(f"{failure}: {output}" if output else failure)

    return run


def variables(values: dict[str, Any]) -> dict[str, str]:
    """Return the values as `AI_AGENT_` variables, cut to what an environment can hold."""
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
        values["tool_name"] = _TO_FLUX_NAME.get(event.tool_name, event.tool_name)
        values["tool_params"] = event.tool_input
    extra = {
        "after_agent": {"response": event.answer},
        "after_tool": {"tool_result": event.payload.get("result", "")},
        "on_error": {"error": event.payload.get("error", "")},
    }
    return values | extra.get(trigger, {})


async def _run(
    shell: ShellHook, cwd: str, environment: dict[str, str], stdin: IO[bytes], stdout: IO[bytes]
) -> int:
    with trio.move_on_after(shell.timeout):
        done = await run_shell(
            shell.command,
            cwd=cwd,
            variables=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.STDOUT,
        )
        return done.returncode
    raise TimeoutError(f"its command was stopped after {shell.timeout:g} s. Raise `timeout_sec`")
