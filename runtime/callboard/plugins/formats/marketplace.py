"""Finds the plugins and agents in a folder, and reads them without running their code."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from ..paths import data_folder
from ..records import EXTENSION, Marketplace, PluginRecord
from . import content, manifest
from .claude import marketplace as claude
from .code_detection import needs_trust
from .detection import CLAUDE_MANIFEST, CLAUDE_MARKETPLACE, MANIFEST, MARKETPLACE
from .folder import Folder, InvalidFile, string
from .mcp_config import read_servers

PYTHON_FOLDERS = ("tools", "hooks", "subagents", "flows")


def read_marketplace(root: Path, name: str) -> Marketplace:
    """Read the marketplace at `root`. Invalid files are recorded as problems and never raise."""
    top = Folder(root, root)
    plugins: dict[str, PluginRecord] = {}
    for plugin in _plugins(top, name):
        if plugins.setdefault(plugin.id, plugin) is not plugin:
            message = f"another plugin is already named {plugin.id!r}. Rename one."
            top.report("plugin_invalid", plugin.root, message)
    description = ""
    for file in filter(top.has, (CLAUDE_MARKETPLACE, MARKETPLACE)):
        with top.catching_errors("marketplace_invalid", file):
            description = string(top.json(file), "description") or description
    agent_files = tuple(_python_files(top, "agents"))
    return Marketplace(
        name=name,
        root=str(root),
        description=description,
        plugins=tuple(
            p.model_copy(update={"needs_trust": needs_trust(p)}) for p in plugins.values()
        ),
        agent_files=agent_files,
        problems=tuple(dict.fromkeys(top.problems)),
    )


def _plugins(top: Folder, name: str) -> Iterator[PluginRecord]:
    if top.has(CLAUDE_MARKETPLACE) and not top.has(MARKETPLACE):
        entries = claude.read_entries(top)
    elif top.has("plugins") or top.has(MARKETPLACE):
        entries = [claude.MarketplaceEntry(source=".")] if top.has(MANIFEST) else []
        with top.catching_errors("marketplace_invalid", "plugins"):
            found = [e for e in top.entries("plugins") if not (top.root / e).is_file()]
            entries += [claude.MarketplaceEntry(source=entry) for entry in found]
    elif any(top.root.glob("agents/*.py")) and not top.has(MANIFEST):
        entries = []
    else:
        entries = [claude.MarketplaceEntry(name=name, source=".")]

    for entry in entries:
        if not isinstance(entry.source, str):
            with top.catching_errors("plugin_invalid", CLAUDE_MARKETPLACE, f"{entry.name}: "):
                yield claude.remote_plugin(entry, entry.source, name)
            continue
        with top.catching_errors("plugin_invalid", entry.source):
            folder = Folder(top.path(entry.source).resolve(), top.root)
            plugin = _read_any_format(folder, name, entry)
            if plugin:
                yield plugin.model_copy(update={"warnings": tuple(folder.problems)})
            else:
                top.problems += folder.problems


def _read_any_format(
    folder: Folder, marketplace: str, entry: claude.MarketplaceEntry
) -> PluginRecord | None:
    """Read a plugin in either the Agent Plugins format or the Claude Code format.

    A `plugin.json` in the root takes precedence, unless it has no `$schema` and Claude Code lists
    the plugin.
    """
    for_claude = bool(entry.name) or folder.has(CLAUDE_MANIFEST)
    if for_claude and not _is_portable(folder):
        with folder.catching_errors("plugin_invalid", CLAUDE_MANIFEST):
            return claude.read_plugin(folder, marketplace, entry)
    else:
        with folder.catching_errors("plugin_invalid", MANIFEST):
            return _read_plugin(folder, marketplace)
    return None


def _is_portable(folder: Folder) -> bool:
    """Return whether the plugin is meant to be in the Agent Plugins format."""
    if not (folder.has(CLAUDE_MANIFEST) or (folder.marketplace / CLAUDE_MARKETPLACE).exists()):
        # If such a plugin lacks its manifest, it must be rejected, not partly loaded.
        return any(map(folder.has, (MANIFEST, EXTENSION, "mcp.json")))
    if not folder.has(MANIFEST):
        return False
    with suppress(InvalidFile):
        return "$schema" in folder.json(MANIFEST)
    return True


def _read_plugin(folder: Folder, marketplace: str) -> PluginRecord:
    plugin = manifest.read_manifest(folder, marketplace)
    commands = content.markdown_under(folder, f"{EXTENSION}/commands", "command_invalid")
    python = [f"{EXTENSION}/plugin.py"] if folder.has(f"{EXTENSION}/plugin.py") else []
    for kind in PYTHON_FOLDERS:
        python += _python_files(folder, f"{EXTENSION}/{kind}")
    requirements = ""
    if folder.has("requirements.txt"):
        with folder.catching_errors("dependency_missing", "requirements.txt"):
            requirements = folder.text("requirements.txt").strip()
    _report_unknown_folders(folder)
    return plugin.model_copy(
        update={
            "skills": tuple(content.read_skills(folder, plugin.id, content.skill_folders(folder))),
            "servers": read_servers(folder, plugin.id, data_folder(marketplace, plugin.id)),
            "fragments": tuple(content.read_fragments(folder, plugin.id)),
            "commands": tuple(content.read_commands(folder, plugin.id, commands)),
            "command_files": tuple(commands),
            "catalogs": tuple(content.read_catalogs(folder, plugin.id)),
            "python": tuple(python),
            "requirements": requirements,
        }
    )


def _python_files(folder: Folder, under: str) -> list[str]:
    """Return the files that may have declarations. A name that starts with `_` is a helper."""
    with folder.catching_errors("file_invalid", under):
        files = map(PurePath, folder.entries(under))
        return [str(file) for file in files if file.suffix == ".py" and file.name[0] != "_"]
    return []


def _report_unknown_folders(folder: Folder) -> None:
    known = {*PYTHON_FOLDERS, "prompt", "commands", "a2ui"}
    with folder.catching_errors("file_invalid", EXTENSION):
        for entry in map(folder.root.joinpath, folder.entries(EXTENSION)):
            is_package = entry.name.startswith("_") or (entry / "__init__.py").exists()
            if entry.is_dir() and entry.name not in known and not is_package:
                folder.report_unknown(EXTENSION, "folder", [entry.name])
