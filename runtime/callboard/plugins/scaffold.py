"""Writes a small, working marketplace as a starting point for a plugin author."""

import json
import re
from pathlib import Path

from .formats.detection import MANIFEST, MARKETPLACE
from .formats.manifest import SCHEMA
from .records import BUILT_IN, EXTENSION, USER, PluginError

_AGENT = '''\
from callboard.sdk import Agent


class Assistant(Agent):
    """Measures and edits text."""

    id = "assistant"
    version = "0.1.0"
    name = "Assistant"
    role = "a careful editor"
    plugins = [*Agent.plugins, "words"]
'''

_TOOL = '''\
from callboard.sdk import tool


@tool(read_only=True)
def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())
'''

_HOOK = """\
from callboard.sdk import HookEvent, hook


@hook("tool_call", tools="count_words")
def refuse_blank_text(event: HookEvent) -> None:
    if not event.tool_input["text"].strip():
        raise PermissionError("There is nothing to count.")
"""

_SUBAGENT = """\
from callboard.sdk import Subagent

proofreader = Subagent(
    "proofreader",
    prompt="You list the spelling mistakes in a text.",
    description="Finds the spelling mistakes in a text.",
    tools=["count_words"],
)
"""

_FRAGMENT = """\
---
id: words.counting
section: capabilities
when:
  tools: [count_words]
---
Never guess the length of a text: call count_words.
"""

_SKILL = """\
---
name: shortening
description: How to shorten a text without losing a fact. Use when asked to cut or summarise.
---
Count the words first. Cut repetition, then examples, and count again.
"""

_COMMAND = """\
---
description: Shorten a text
argument-hint: TEXT
---
Shorten this by a third: $ARGUMENTS
"""


def scaffold(folder: Path) -> tuple[str, list[str]]:
    """Write the marketplace, and return its name and the names of its files.

    Raise `PluginError` if `folder` is not empty.
    """
    if folder.exists() and (not folder.is_dir() or any(e.name != ".git" for e in folder.iterdir())):
        raise PluginError.of("folder_not_empty", f"{folder} is not empty. Name a new folder.")
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower())[:60].strip("-") or "lab"
    name = f"my-{name}" if name in (BUILT_IN, USER) else name
    marketplace = {"name": name, "description": "Plugins and agents."}
    manifest = {
        "$schema": SCHEMA,
        "name": "words",
        "version": "0.1.0",
        "description": "Edits text.",
    }
    extension = f"plugins/words/{EXTENSION}"
    files = {
        MARKETPLACE: json.dumps(marketplace, indent=2) + "\n",
        "agents/assistant.py": _AGENT,
        f"plugins/words/{MANIFEST}": json.dumps(manifest, indent=2) + "\n",
        "plugins/words/skills/shortening/SKILL.md": _SKILL,
        f"{extension}/tools/count.py": _TOOL,
        f"{extension}/hooks/guard.py": _HOOK,
        f"{extension}/subagents/proofreader.py": _SUBAGENT,
        f"{extension}/prompt/counting.md": _FRAGMENT,
        f"{extension}/commands/shorten.md": _COMMAND,
    }
    for file, text in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text, encoding="utf-8")
    return name, list(files)
