"""Reads Claude Code's `hooks.json`. Each command becomes a hook that `command_hook` runs."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat

from callboard_actors.protocol.specs import Code, HookSpec, Problem
from callboard_bus import Data

from ..detection import CLAUDE_MANIFEST
from ..folder import Folder, InvalidFile
from .mcp_config import expand_variables, folder_variables

EVENTS = {
    "PreToolUse": "tool_call",
    "PostToolUse": "tool_result",
    "PostToolUseFailure": "tool_result",
    "UserPromptSubmit": "prompt_submit",
    "Stop": "stop",
    "SessionStart": "session_start",
    "SessionEnd": "session_end",
    "SubagentStart": "subagent_start",
    "SubagentStop": "subagent_stop",
    "PreCompact": "pre_compact",
}

_NAME = r"[\w-]+"
_QUOTED_OR_FOLDER = re.compile(
    r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$(\{)?CLAUDE_(PLUGIN_(ROOT|DATA)|PROJECT_DIR)(?(1)\}|\b)"""
)


class HookCommand(Data):
    """Everything that is needed to run one command hook. It is stored in the hook's spec."""

    event: str
    """Claude Code's name for the event."""
    matcher: str
    """A regular expression to search for in the event's subject."""
    condition: str
    """A permission rule, such as `Bash(git *)`, that a tool call must match."""
    command: str
    may_refuse: bool
    timeout: float | None
    env: dict[str, str]


class _Handler(Data):
    """One hook in `hooks.json`."""

    type: str = "command"
    command: str = ""
    args: tuple[str, ...] | None = None
    condition: str = Field("", alias="if")
    is_async: bool = Field(False, alias="async")
    timeout: PositiveFloat | None = None


class _Group(Data):
    """The hooks of one event that share a matcher."""

    matcher: str | None = None
    hooks: tuple[_Handler, ...]


class _Events(Data):
    """The contents of `hooks.json`: groups of hooks, by event."""

    hooks: dict[str, tuple[_Group, ...]]


def read_hooks(
    folder: Folder, plugin: str, data: Path, documents: Sequence[str | dict[str, Any]]
) -> tuple[tuple[HookSpec, ...], tuple[Problem, ...]]:
    """Return the hooks and the errors. A plugin whose guards cannot be read must not be used."""
    strict = Folder(folder.root, folder.marketplace)
    commands = []
    for document in documents:
        file = document if isinstance(document, str) else CLAUDE_MANIFEST
        with strict.catching_errors("hook_invalid", file):
            fields = folder.json(document) if isinstance(document, str) else document
            events = _Events.model_validate(
                fields if "hooks" in fields else {"hooks": fields}
            ).hooks
            folder.report_unknown(file, "event", sorted(events.keys() - EVENTS.keys()))
            for event, group in ((e, g) for e in events if e in EVENTS for g in events[e]):
                for handler in group.hooks:
                    if handler.type == "command":
                        env = folder_variables(folder.root, data)
                        commands.append(_command(event, group.matcher, handler, env))
                    else:
                        folder.report_unknown(file, "type of hook", [handler.type])
    specs = tuple(
        HookSpec(
            id=f"{plugin}.{command.event}-{number}",
            plugin=plugin,
            event=EVENTS[command.event],
            fail_closed=command.may_refuse,
            code=Code(
                root=str(folder.root),
                file="builtin:command_hook",
                name="",
                arguments=(command.model_dump_json(),),
            ),
        )
        for number, command in enumerate(commands, start=1)
    )
    return specs, tuple(strict.problems)


def _command(
    event: str, matcher: str | None, handler: _Handler, env: dict[str, str]
) -> HookCommand:
    if not matcher or matcher == "*" or event in ("UserPromptSubmit", "Stop"):
        matcher = ""
    elif re.fullmatch(r"[\w|, -]+", matcher):
        matcher = f"^({'|'.join(re.findall(_NAME, matcher))})$"
    try:
        re.compile(matcher)
    except re.error as error:
        raise InvalidFile(
            f"the matcher {matcher!r} is not a regular expression: {error}."
        ) from None
    if not handler.command:
        raise InvalidFile(f'a hook of {event} has no "command". Give it one.')
    return HookCommand(
        event=event,
        matcher=matcher,
        condition=handler.condition,
        command=_shell_line(handler, env),
        may_refuse=not handler.is_async,
        timeout=handler.timeout,
        env=env,
    )


def _shell_line(handler: _Handler, env: dict[str, str]) -> str:
    """Return the hook's shell command, with the plugin's folder variables quoted.

    Authors assume that paths have no spaces, but on macOS the store is in `Application Support`.
    """
    if handler.args is not None:
        return shlex.join(expand_variables(word, env) for word in (handler.command, *handler.args))

    def quoted(found: re.Match[str]) -> str:
        if found[0].startswith("'"):
            return (
                shlex.quote(expand_variables(found[0][1:-1], env)) if "${" in found[0] else found[0]
            )
        return f'"{found[0]}"' if found[0].startswith("$") else found[0]

    return _QUOTED_OR_FOLDER.sub(quoted, handler.command)
