"""Matches events against a Claude Code hook, and converts them to the JSON that it expects."""

import os
import re
from fnmatch import fnmatchcase
from typing import Any

from callboard_actors.protocol.hooks import HookEvent

from ..tool_names import CLAUDE_TOOLS
from .hooks import HookCommand


def input_for(command: HookCommand, event: HookEvent) -> dict[str, Any] | None:
    """Return the command's standard input, or None if the hook does not match the event."""
    payload = event.payload
    if command.event.startswith("PostToolUse"):
        if (payload["status"] == "done") != (command.event == "PostToolUse"):
            return None
    elif command.event == "Stop" and payload["delegated"]:
        return None
    field, subjects = _subjects(event)
    subject = next((name for name in subjects if re.search(command.matcher, name)), None)
    if subject is None:
        return None
    fields: dict[str, Any] = payload | {
        "hook_event_name": command.event,
        "session_id": event.session_id,
        "transcript_path": os.devnull,
        "cwd": event.cwd,
        field: subject,
    }
    if event.tool_name:
        fields["tool_input"] = _arguments(event, subject)
        if not _matches_rule(command.condition, subjects, fields["tool_input"]):
            return None
    if event.event == "tool_result":
        fields["tool_response"] = payload["result"]
    if event.event in ("stop", "subagent_stop"):
        fields["last_assistant_message"] = event.answer
        fields["stop_hook_active"] = bool(payload.get("refusals"))
    return fields


def _subjects(event: HookEvent) -> tuple[str, list[str]]:
    """Return the field that a matcher tests, and its possible values, the most likely first."""
    match event.event:
        case "tool_call" | "tool_result":
            return "tool_name", [*_claude_names(event), event.tool_name]
        case "subagent_start" | "subagent_stop":
            return "agent_type", [event.payload["target"]]
        case "pre_compact":
            return "trigger", ["manual" if event.payload["trigger"] == "manual" else "auto"]
        case "session_start":
            return "source", ["startup"]
        case "session_end":
            return "reason", ["other"]
    return "prompt", [event.prompt]


def _claude_names(event: HookEvent) -> list[str]:
    if "subagent" in event.payload:
        return ["Task", "Agent"]
    if server := event.payload["server"]:
        name = f"{server}__{event.tool_name.removeprefix(f'{server}_')}"
        return [f"mcp__plugin_{event.payload['plugin']}_{name}", f"mcp__{name}"]
    return [name for name, builtin in CLAUDE_TOOLS.items() if builtin.tool == event.tool_name]


def _arguments(event: HookEvent, tool: str) -> dict[str, Any]:
    if subagent := event.payload.get("subagent"):
        return {"subagent_type": subagent, "prompt": event.tool_input["goal"]}
    renames = CLAUDE_TOOLS[tool].arguments if tool in CLAUDE_TOOLS else {}
    arguments = {renames.get(key, key): value for key, value in event.tool_input.items()}
    if renames.get("filepath") and isinstance(path := arguments.get("file_path"), str):
        arguments["file_path"] = os.path.normpath(os.path.join(event.cwd, path))
    return arguments


def _matches_rule(rule: str, tools: list[str], arguments: dict[str, Any]) -> bool:
    """Return whether a call may match a rule such as `Bash(git *)`. If in doubt, return True."""
    parsed = re.fullmatch(r"([\w-]+)(?:\((.*)\))?", rule)
    if not parsed:
        return True
    tool, pattern = parsed[1], parsed[2] or "*"
    if tool not in tools and (tool, tools[0]) != ("Edit", "Write"):  # Edit covers Write too.
        return False
    if tool == "Bash":
        anywhere = "*" + re.sub(r"[ :]\*$", "", pattern) + "*"
        return fnmatchcase(" ".join(str(arguments.get("command")).split()), anywhere)
    if "file_path" in arguments:
        tail = pattern.replace("**/", "*").removeprefix("./").lstrip("~/")
        return fnmatchcase(str(arguments["file_path"]), f"*/{tail}")
    return True
