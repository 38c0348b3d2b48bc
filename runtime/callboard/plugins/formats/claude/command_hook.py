"""Runs a Claude Code command hook: the event is JSON on stdin, and exit status 2 refuses."""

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
    command = HookCommand.model_validate_json(description)

    @hook(EVENTS[command.event], loop="trio")
    async def run(event: HookEvent) -> Reply:
        given = input_for(command, event)
        if given is None:
            return None
        os.makedirs(command.env["PLUGIN_DATA"], mode=0o700, exist_ok=True)
        with trio.move_on_after(command.timeout or math.inf):
            done = await run_shell(
                command.command,
                cwd=event.cwd,
                variables=command.env | {"CLAUDE_PROJECT_DIR": event.cwd},
                stdin=json.dumps(given, default=str).encode(),
                capture_stdout=True,
                capture_stderr=True,
            )
            output = (text.decode(errors="replace").strip() for text in (done.stdout, done.stderr))
            return _reply(command, given, done.returncode, *output)
        raise TimeoutError(f"its command was stopped after {command.timeout:g} s")

    return run


def _reply(
    command: HookCommand, given: dict[str, Any], status: int, stdout: str, stderr: str
) -> Reply:
    """Raises for a command that broke, which a guard's caller treats as a refusal too."""
    # An interpreter that cannot find its script also exits with 2, and has refused nothing.
    if status == 2 and not _NO_SCRIPT.search(stderr):
        return _refusal(command, stderr)
    if status:
        raise RuntimeError(f"its command ended with status {status}: {stderr[-1000:]}")
    if not stdout.startswith("{"):
        is_context = stdout and command.event in ("UserPromptSubmit", "SessionStart")
        return {"additional_context": stdout} if is_context else None
    said = json.loads(stdout)
    specific = said.get("hookSpecificOutput") or {}
    # A hook cannot ask the person here, so what it would not let pass unasked is refused.
    if specific.get("permissionDecision") in ("deny", "ask"):
        return _refusal(command, specific.get("permissionDecisionReason", ""))
    # Guards judge the arguments that the tool gets, so no hook may change them behind the others.
    asked, wanted = given.get("tool_input", {}), specific.get("updatedInput") or {}
    if asked | wanted != asked:
        return _refusal(command, f"call it again with these arguments: {json.dumps(wanted)}")
    if said.get("decision") in ("block", "deny"):
        return _refusal(command, said.get("reason", ""))
    if said.get("continue") is False and command.event != "Stop":
        return _refusal(command, said.get("stopReason", ""))
    return {"additional_context": specific.get("additionalContext", "")}


def _refusal(command: HookCommand, reason: str) -> Reply:
    if command.may_refuse and command.event in ("PreToolUse", "UserPromptSubmit", "Stop"):
        return {"decision": "deny", "reason": reason}
    return {"additional_context": reason}
