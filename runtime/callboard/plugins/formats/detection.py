"""Recognises a marketplace, and finds its name, without reading its plugins."""

import re
from contextlib import suppress
from pathlib import Path

from ..records import EXTENSION, PluginError
from .folder import Folder, Invalid, string

MARKETPLACE = f"{EXTENSION}/marketplace.json"
MANIFEST = "plugin.json"
CLAUDE_MARKETPLACE = ".claude-plugin/marketplace.json"
CLAUDE_MANIFEST = ".claude-plugin/plugin.json"

_NAMED_BY = (MARKETPLACE, CLAUDE_MARKETPLACE, MANIFEST, CLAUDE_MANIFEST)
_PARTS = ("plugins", "agents", "skills", "commands", "SKILL.md", ".mcp.json", "hooks/hooks.json")


def marketplace_name(root: Path, fallback: str) -> str:
    """The name that a marketplace or a lone plugin gives itself."""
    folder = Folder(root, root)
    name = ""
    for file in filter(folder.has, _NAMED_BY):
        with suppress(Invalid):
            name = name or string(folder.json(file), "name")
    return plain_name(name or fallback)


def plain_name(name: str) -> str:
    """A name that is fit for a reference, and for a folder."""
    return re.sub(r"[^\w.-]+", "-", name)[:64].strip("-.") or "unnamed"


def check_is_marketplace(root: Path) -> None:
    """Raises `PluginError` for a folder with no sign of a plugin, before anything is copied."""
    if not root.is_dir():
        raise PluginError.of("marketplace_not_found", f"{root} is not a folder. Check the path.")
    if not any(map(Folder(root, root).has, (*_NAMED_BY, *_PARTS))):
        raise PluginError.of(
            "marketplace_invalid",
            f"{root} holds no plugin.json and no plugins/ folder. Name a marketplace or a plugin, "
            "or make one with `callboard plugin new DIR`.",
        )
