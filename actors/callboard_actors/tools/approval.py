"""Decides whether a model's tool call runs, needs approval or is refused, and writes the question.

This module reads the workspace only to resolve symbolic links, and never changes it.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from callboard_bus import Data

from ..execution.call_context import output_folder
from ..protocol.specs import ToolKind, ToolSpec
from ..protocol.tools import Policy, ToolResult

ApprovalDecision = Literal["allow", "ask", "refuse"]

MAX_SHOWN = 4000
"""The most characters of one argument that a question shows. Commands and paths are never cut."""
MAX_PREVIEW = 100_000

ALWAYS = "always"
"""The answer that allows a call, and exempts its tool for the rest of the conversation."""


_APPROVED_LINE = re.compile(
    r"^(?:  outside the workspace:|    \| [-+](?!-- |\+\+ )).*", re.MULTILINE
)


class _PolicyRules(NamedTuple):
    """A policy's decisions for reads, writes, other calls, and paths outside the workspace."""

    read: ApprovalDecision
    write: ApprovalDecision
    other: ApprovalDecision
    outside: ApprovalDecision


_POLICIES: dict[Policy, _PolicyRules] = {
    "on-request": _PolicyRules("allow", "ask", "ask", "ask"),
    "auto-edit": _PolicyRules("allow", "allow", "ask", "ask"),
    "auto": _PolicyRules("allow", "allow", "allow", "ask"),
    "on-failure": _PolicyRules("allow", "allow", "allow", "ask"),
    "never": _PolicyRules("allow", "refuse", "refuse", "refuse"),
    "yolo": _PolicyRules("allow", "allow", "allow", "allow"),
}


def decide(
    policy: Policy,
    tool: ToolSpec,
    arguments: Mapping[str, Any],
    workspace: str | Path,
    allowed: Sequence[str] = (),
) -> ApprovalDecision:
    """Decide on one call.

    `arguments` are the reply to `Check`. `allowed` holds glob patterns for the tools that need no
    approval.
    """
    if decision := _decide_without_arguments(policy, tool, allowed):
        return decision
    rules = _POLICIES[policy]
    paths = list(_paths(tool, arguments))
    for path in paths:
        if not (_is_inside(path, workspace) or _reads_kept_output(tool, path, workspace)):
            return rules.outside
    if tool.kind == "write":
        # A write that names no file may be anywhere.
        return rules.write if paths else rules.other
    # Reading the network or running a command is more than reading the workspace.
    reads = tool.kind in ("read", "memory") or (tool.read_only and tool.kind in ("mcp", "other"))
    return rules.read if reads else rules.other


class Assessment(Data):
    """What an `assessed` tool reports about one call, as the value of its preview."""

    kind: ToolKind
    paths: tuple[str, ...] = ()
    dangerous: bool = False
    """Whether the call needs approval under every policy except `yolo`."""


def apply_assessment(
    tool: ToolSpec, arguments: Mapping[str, Any], preview: ToolResult
) -> tuple[ToolSpec, dict[str, Any]]:
    """Return the tool and the arguments to decide on. A failed assessment counts as dangerous."""
    if preview.error:
        found = Assessment(kind="other", dangerous=True)
    else:
        found = Assessment.model_validate(preview.value)
    overrides = {
        "kind": found.kind,
        "read_only": False,
        "paths": ("affected paths",),
        "permission": "ask" if found.dangerous else tool.permission,
    }
    paths = {"affected paths": found.paths} if found.paths else {}
    given = {name: value for name, value in arguments.items() if name != "affected paths"}
    return tool.model_copy(update=overrides), given | paths


def needs_arguments(policy: Policy, tool: ToolSpec, allowed: Sequence[str] = ()) -> bool:
    """Return False if every call of `tool` is allowed, so that approval needs no `Check`."""
    if decision := _decide_without_arguments(policy, tool, allowed):
        return decision != "allow"
    if (tool.paths or tool.assessed) and _POLICIES[policy].outside != "allow":
        return True
    return decide(policy, tool, {}, "") != "allow"


def _decide_without_arguments(
    policy: Policy, tool: ToolSpec, allowed: Sequence[str]
) -> ApprovalDecision | None:
    if tool.permission == "deny":
        return "refuse"
    if tool.permission == "allow" or any(fnmatchcase(tool.name, glob) for glob in allowed):
        return "allow"
    if tool.permission == "ask":
        return "refuse" if policy == "never" else "ask"
    return None


def _paths(tool: ToolSpec, arguments: Mapping[str, Any]) -> Iterator[object]:
    for name in tool.paths:
        value = arguments.get(name)
        if isinstance(value, list | tuple | set | frozenset):
            yield from value
        elif value is not None:
            yield value


def _is_inside(path: object, workspace: str | Path) -> bool:
    """Return whether `path` is certainly in the workspace, with and without expanding `~`."""
    if not isinstance(path, str | Path):
        return False
    root = os.path.realpath(workspace)
    try:
        places = {os.path.realpath(Path(root, form)) for form in {path, os.path.expanduser(path)}}
        # `realpath` stops at a loop of links, and leaves the rest of the path unresolved.
        return all(Path(p).is_relative_to(root) and os.path.realpath(p) == p for p in places)
    except (OSError, ValueError):
        return False


def _reads_kept_output(tool: ToolSpec, path: object, workspace: str | Path) -> bool:
    is_absolute = isinstance(path, str | Path) and os.path.isabs(path)
    return tool.kind == "read" and is_absolute and _is_inside(path, output_folder(workspace))


def describe(
    tool: ToolSpec,
    arguments: Mapping[str, Any],
    workspace: str | Path = "",
    preview: ToolResult | None = None,
) -> str:
    """Return the approval question. Control characters are escaped, so they cannot hide text.

    A preview replaces all arguments except paths and commands.
    """
    lines = [f"Allow {tool.name}?"]
    preview_text = preview and (preview.text if tool.assessed else preview.value)
    shown = str(preview_text or "").rstrip("\n")
    for name, value in arguments.items():
        text = value if isinstance(value, str) else _as_json(value)
        if tool.kind == "shell" or name in tool.paths:
            lines += _field(name, text)
        elif tool.assessed or not shown:
            lines += _field(name, _truncate(text, MAX_SHOWN))
    for path in _paths(tool, arguments):
        if workspace and isinstance(path, str) and not _is_inside(path, workspace):
            with suppress(OSError, ValueError):
                place = os.path.realpath(Path(workspace, os.path.expanduser(path)))
                lines += _field("outside the workspace", place)
    if shown:
        lines += _field("preview", _truncate(shown, MAX_PREVIEW))
    elif preview and preview.error:
        lines += _field("no preview", preview.error)
    return "\n".join(map(_escape_controls, lines))


def approved_lines(question: str) -> list[str]:
    """Return the lines that an approval covers: paths outside the workspace, and a diff's changes.

    The context lines of a diff are left out, so that one approved edit does not invalidate the
    approval of another edit to the same file.
    """
    return _APPROVED_LINE.findall(question)


def _field(name: str, text: str) -> list[str]:
    if "\n" in text:
        return [f"  {name}:", *(f"    | {line}" for line in text.split("\n"))]
    return [f"  {name}: {text}"]


def _truncate(text: str, limit: int) -> str:
    rest = len(text) - limit
    return f"{text[:limit]}\n[and {rest:,} more characters]" if rest > 0 else text


def _as_json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(value)


def _escape_controls(line: str) -> str:
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line)
