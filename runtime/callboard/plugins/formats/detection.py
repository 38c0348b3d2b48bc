"""Recognises a marketplace, and finds its name, without reading its plugins."""

import re
from contextlib import suppress
from pathlib import Path

from ..records import EXTENSION, PluginError
from .folder import Folder, InvalidFile, string

MARKETPLACE = f"{EXTENSION}/marketplace.json"
MANIFEST = "plugin.json"
CLAUDE_MARKETPLACE = ".claude-plugin/marketplace.json"
CLAUDE_MANIFEST = ".claude-plugin/plugin.json"

_MANIFESTS = (MARKETPLACE, CLAUDE_MARKETPLACE, MANIFEST, CLAUDE_MANIFEST)
_TYPICAL_ENTRIES = (
    "plugins",
    "agents",
    "skills",
    "commands",
    "SKILL.md",
    ".mcp.json",
    "hooks/hooks.json",
)


def marketplace_name(root: Path, fallback: str) -> str:
    """Return the name in the manifest of a marketplace or a single plugin, or else `fallback`."""
    folder = Folder(root, root)
    name = ""
    for file in filter(folder.has, _MANIFESTS):
        with suppress(InvalidFile):
            name = name or string(folder.json(file), "name")
    return plain_name(name or fallback)


def plain_name(name: str) -> str:
    """Return `name` in a form that is safe in a reference and as a folder name."""
    return re.sub(r"[^\w.-]+", "-", name)[:64].strip("-.") or "unnamed"


def check_is_marketplace(root: Path) -> None:
    """Raise `PluginError` if `root` does not look like a marketplace or a plugin.

    This runs before a snapshot is taken, so that an unrelated folder is never copied.
    """
    if not root.is_dir():
        raise PluginError.of("marketplace_not_found", f"{root} is not a folder. Check the path.")
    if not any(map(Folder(root, root).has, (*_MANIFESTS, *_TYPICAL_ENTRIES))):
        raise PluginError.of(
            "marketplace_invalid",
            f"{root} holds no plugin.json and no plugins/ folder. Name a marketplace or a plugin, "
            "or make one with `callboard plugin new DIR`.",
        )
