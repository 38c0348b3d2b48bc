"""Runs a Claude Code command hook. The event is JSON on standard input, and status 2 denies it."""

import json
import math
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from callboard_actors.execution.subprocesses import run_shell
from callboard_actors.hooks.hook import hook
from callboard_actors.protocol.hooks import HookEvent

from .hook_events import input_for
from .hooks import EVENTS, HookCommand

Reply = dict[str, str] | None

_NO_SCRIPT = re.compile(r"can't open file|cannot open|: No such file or directory\Z")


def command_hook(description: str) -> Callable[[HookEvent], Awaitable[Reply]]:
    """Return a hook that runs the `HookCommand` whose JSON is `description`."""
    command = HookCommand.model_validate_json(description)

    @hook(EVENTS[command.event], loop="trio")
    async def run(event: HookEvent) -> Reply:
        hook_input = input_for(command, event)
        if hook_input is None:
            return None
        os.makedirs(command.env["PLUGIN_DATA"], mode=0o700, exist_ok=True)
        with trio.move_on_after(command.timeout or math.inf):
            done = await run_shell(
                command.command,
                cwd=event.cwd,
                variables=command.env | {"CLAUDE_PROJECT_DIR": event.cwd},
                stdin=json.dumps(hook_input, default=str).encode(),
                capture_stdout=True,
                capture_stderr=True,
            )
            output = (text.decode(errors="replace").strip() for text in (done.stdout, done.stderr))
            return _reply(command, hook_input, done.returncode, *output)
        raise TimeoutError(f"its command was stopped after {command.timeout:g} s")

    return run


def _reply(
    command: HookCommand, hook_input: dict[str, Any], status: int, stdout: str, stderr: str
) -> Reply:
    """Convert the command's result to a hook's reply.

    Raise if the command failed. For a guard, the caller treats that as a denial too.
    """
    # An interpreter that cannot find its script also exits with 2, which is not a denial.
    if status == 2 and not _NO_SCRIPT.search(stderr):
        return _denial(command, stderr)
    if status:
        raise RuntimeError(f"its command ended with status {status}: {stderr[-1000:]}")
    if not stdout.startswith("{"):
        is_context = stdout and command.event in ("UserPromptSubmit", "SessionStart")
        return {"additional_context": stdout} if is_context else None
    output = json.loads(stdout)
    specific = output.get("hookSpecificOutput") or {}
    # A hook cannot ask the user for approval, so "ask" is treated as "deny".
    if specific.get("permissionDecision") in ("deny", "ask"):
        return _denial(command, specific.get("permissionDecisionReason", ""))
    # Every guard must see the arguments that the tool gets, so no hook may change them.
    original, updated = hook_input.get("tool_input", {}), specific.get("updatedInput") or {}
    if original | updated != original:
        return _denial(command, f"call it again with these arguments: {json.dumps(updated)}")
    if output.get("decision") in ("block", "deny"):
        return _denial(command, output.get("reason", ""))
    if output.get("continue") is False and command.event != "Stop":
        return _denial(command, output.get("stopReason", ""))
    return {"additional_context": specific.get("additionalContext", "")}


def _denial(command: HookCommand, reason: str) -> Reply:
    if command.may_refuse and command.event in ("PreToolUse", "UserPromptSubmit", "Stop"):
        return {"decision": "deny", "reason": reason}
    return {"additional_context": reason}
