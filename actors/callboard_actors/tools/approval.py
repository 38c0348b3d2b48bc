"""Whether a call that a model chose may run, must be asked about, or is refused.

The workspace is read only to resolve symbolic links, and is never changed.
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

Ruling = Literal["allow", "ask", "refuse"]

MAX_SHOWN = 4000
"""How many characters of one argument a question shows. Commands and paths are never cut."""
MAX_PREVIEW = 100_000

ALWAYS = "always"
"""The answer that allows a call, and exempts its tool for the rest of the conversation."""


_AT_STAKE = re.compile(r"^(?:  outside the workspace:|    \| [-+](?!-- |\+\+ )).*", re.MULTILINE)


class _Row(NamedTuple):
    read: Ruling
    write: Ruling
    other: Ruling
    outside: Ruling


_TABLE: dict[Policy, _Row] = {
    "on-request": _Row("allow", "ask", "ask", "ask"),
    "auto-edit": _Row("allow", "allow", "ask", "ask"),
    "auto": _Row("allow", "allow", "allow", "ask"),
    "on-failure": _Row("allow", "allow", "allow", "ask"),
    "never": _Row("allow", "refuse", "refuse", "refuse"),
    "yolo": _Row("allow", "allow", "allow", "allow"),
}


def judge(
    policy: Policy,
    tool: ToolSpec,
    arguments: Mapping[str, Any],
    workspace: str | Path,
    allowed: Sequence[str] = (),
) -> Ruling:
    """Rule on one call. `arguments` are those that `Check` gave; `allowed` are glob patterns."""
    if ruling := _whatever_the_arguments(policy, tool, allowed):
        return ruling
    row = _TABLE[policy]
    paths = list(_paths(tool, arguments))
    for path in paths:
        if not (_is_inside(path, workspace) or _reads_kept_output(tool, path, workspace)):
            return row.outside
    if tool.kind == "write":
        # A write that names no file may be anywhere.
        return row.write if paths else row.other
    # Reading the network or running a command is more than reading the workspace.
    reads = tool.kind in ("read", "memory") or (tool.read_only and tool.kind in ("mcp", "other"))
    return row.read if reads else row.other


class Assessment(Data):
    """What an `assessed` tool says of one call, as the value of its preview."""

    kind: ToolKind
    paths: tuple[str, ...] = ()
    dangerous: bool = False
    """It is asked about under every policy but `yolo`."""


def as_assessed(
    tool: ToolSpec, arguments: Mapping[str, Any], preview: ToolResult
) -> tuple[ToolSpec, dict[str, Any]]:
    """The tool and the arguments to judge a call by. A failed assessment counts as dangerous."""
    if preview.error:
        found = Assessment(kind="other", dangerous=True)
    else:
        found = Assessment.model_validate(preview.value)
    judged = {
        "kind": found.kind,
        "read_only": False,
        "paths": ("affected paths",),
        "permission": "ask" if found.dangerous else tool.permission,
    }
    paths = {"affected paths": found.paths} if found.paths else {}
    given = {name: value for name, value in arguments.items() if name != "affected paths"}
    return tool.model_copy(update=judged), given | paths


def needs_arguments(policy: Policy, tool: ToolSpec, allowed: Sequence[str] = ()) -> bool:
    """False if every call of `tool` is allowed, so that approval needs no `Check`."""
    if ruling := _whatever_the_arguments(policy, tool, allowed):
        return ruling != "allow"
    if (tool.paths or tool.assessed) and _TABLE[policy].outside != "allow":
        return True
    return judge(policy, tool, {}, "") != "allow"


def _whatever_the_arguments(
    policy: Policy, tool: ToolSpec, allowed: Sequence[str]
) -> Ruling | None:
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
    """Whether `path` is certainly in the workspace, whether or not the tool expands `~`."""
    if not isinstance(path, str | Path):
        return False
    root = os.path.realpath(workspace)
    try:
        places = {os.path.realpath(Path(root, form)) for form in {path, os.path.expanduser(path)}}
        # `realpath` gives up at a loop of links, and leaves the rest of the path unresolved.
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
    """The question to put to a person. Control characters are spelled out, so none can hide.

    A preview stands in for all arguments but paths and commands.
    """
    lines = [f"Allow {tool.name}?"]
    said = preview and (preview.text if tool.assessed else preview.value)
    shown = str(said or "").rstrip("\n")
    for name, value in arguments.items():
        text = value if isinstance(value, str) else _as_json(value)
        if tool.kind == "shell" or name in tool.paths:
            lines += _field(name, text)
        elif tool.assessed or not shown:
            lines += _field(name, _cut(text, MAX_SHOWN))
    for path in _paths(tool, arguments):
        if workspace and isinstance(path, str) and not _is_inside(path, workspace):
            with suppress(OSError, ValueError):
                place = os.path.realpath(Path(workspace, os.path.expanduser(path)))
                lines += _field("outside the workspace", place)
    if shown:
        lines += _field("preview", _cut(shown, MAX_PREVIEW))
    elif preview and preview.error:
        lines += _field("no preview", preview.error)
    return "\n".join(map(_visible, lines))


def at_stake(question: str) -> list[str]:
    """What a `yes` relies on: where paths leave the workspace, and the lines that a diff changes.

    A diff's context is left out, so one approved edit does not void that of another to the file.
    """
    return _AT_STAKE.findall(question)


def _field(name: str, text: str) -> list[str]:
    if "\n" in text:
        return [f"  {name}:", *(f"    | {line}" for line in text.split("\n"))]
    return [f"  {name}: {text}"]


def _cut(text: str, most: int) -> str:
    rest = len(text) - most
    return f"{text[:most]}\n[and {rest:,} more characters]" if rest > 0 else text


def _as_json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(value)


def _visible(line: str) -> str:
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line)
