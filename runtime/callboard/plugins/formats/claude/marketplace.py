"""Reads Claude Code's marketplaces and plugins into the common records."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from callboard_actors.agents.agent import Subagent
from callboard_bus import Data

from ...paths import data_folder
from ...records import PluginRecord, Source, SubagentRecord
from .. import content
from ..detection import CLAUDE_MANIFEST, CLAUDE_MARKETPLACE, plain_name
from ..folder import Folder, InvalidFile, string, strings
from ..tool_names import CLAUDE_TOOLS
from .hooks import read_hooks
from .mcp_config import expand_variables, folder_variables, read_servers

Paths = str | list[str]
Configuration = str | dict[str, Any] | list[str | dict[str, Any]]


class Dependency(Data):
    """A plugin that another plugin requires."""

    name: str
    version: str = ""
    marketplace: str = ""


class Manifest(Data):
    """The contents of `.claude-plugin/plugin.json`."""

    name: str = ""
    version: str = ""
    description: str = ""
    skills: Paths = ""
    commands: Paths = ""
    agents: Paths = ""
    hooks: Configuration = ""
    mcpServers: Configuration = ""
    dependencies: tuple[str | Dependency, ...] = ()


class MarketplaceEntry(Manifest):
    """A plugin's entry in `marketplace.json`. It may be the plugin's only manifest."""

    source: str | dict[str, Any]


def read_entries(top: Folder) -> list[MarketplaceEntry]:
    entries = []
    with top.catching_errors("marketplace_invalid", CLAUDE_MARKETPLACE):
        fields = top.json(CLAUDE_MARKETPLACE)
        if not isinstance(fields.get("plugins"), list):
            raise InvalidFile('it lists no plugins. Give it a list named "plugins".')
        metadata = fields.get("metadata")
        base = string(metadata, "pluginRoot") if isinstance(metadata, dict) else ""
        for number, item in enumerate(fields["plugins"], start=1):
            with top.catching_errors("plugin_invalid", CLAUDE_MARKETPLACE, f"entry {number}: "):
                entry = MarketplaceEntry.model_validate(item)
                if not entry.name:
                    raise InvalidFile('it has no "name". Give it one.')
                if isinstance(entry.source, str) and not entry.source.startswith("."):
                    entry = entry.model_copy(update={"source": str(PurePath(base, entry.source))})
                entries.append(entry)
    return entries


def remote_plugin(
    entry: MarketplaceEntry, source: dict[str, Any], marketplace: str
) -> PluginRecord:
    """Return the record of an entry that is in another repository, without fetching it."""
    location = string(source, "url") or string(source, "repo")
    if string(source, "source") not in ("github", "url", "git", "git-subdir") or not location:
        raise InvalidFile("only git sources can be fetched. Download it, and install its folder.")
    if re.fullmatch(r"[\w.-]+/[\w.-]+", location):
        location = f"https://github.com/{location}.git"
    ref = string(source, "sha") or string(source, "ref")
    return PluginRecord(
        id=plain_name(entry.name),
        marketplace=marketplace,
        version=entry.version,
        description=entry.description,
        remote=Source(location=location, git=True, ref=ref, path=string(source, "path")),
    )


def read_plugin(folder: Folder, marketplace: str, entry: MarketplaceEntry) -> PluginRecord:
    if not folder.root.is_dir():
        raise InvalidFile("the plugin's folder does not exist. Correct its `source`.")
    own = folder.json(CLAUDE_MANIFEST) if folder.has(CLAUDE_MANIFEST) else {}
    manifest = Manifest.model_validate(entry.model_dump(exclude_unset=True) | own)
    id = plain_name(entry.name or manifest.name or folder.root.name)
    data = data_folder(marketplace, id)
    commands = list(_markdown(folder, manifest.commands, "commands", "command_invalid"))
    servers = read_servers(folder, id, data, _documents(folder, manifest.mcpServers, ".mcp.json"))
    hook_documents = _documents(folder, manifest.hooks, "hooks/hooks.json")
    hooks, errors = read_hooks(folder, id, data, hook_documents)
    variables = folder_variables(folder.root, data)
    return PluginRecord(
        id=id,
        marketplace=marketplace,
        root=str(folder.root),
        version=manifest.version,
        description=manifest.description,
        requires=tuple(map(_reference, manifest.dependencies)),
        skills=tuple(
            skill.model_copy(update={"places": variables | {"CLAUDE_SKILL_DIR": skill.folder}})
            for skill in content.read_skills(folder, id, _skills(folder, manifest), lenient=True)
        ),
        commands=tuple(
            command.model_copy(update={"body": expand_variables(command.body, variables)})
            for command in content.read_commands(folder, id, commands)
        ),
        command_files=tuple(commands),
        subagents=tuple(_subagents(folder, manifest, variables)),
        servers=servers,
        hooks=hooks,
        errors=errors,
    )


def _reference(dependency: str | Dependency) -> str:
    if isinstance(dependency, str):
        name, _, marketplace = dependency.partition("@")
        dependency = Dependency(name=name, marketplace=marketplace)
    return f"{dependency.marketplace}/{dependency.name}@{dependency.version}".strip("/@")


def _names(paths: Paths) -> list[str]:
    return [str(PurePath(path)) for path in ([paths] if isinstance(paths, str) else paths) if path]


def _skills(folder: Folder, manifest: Manifest) -> list[str]:
    named = _names(manifest.skills)
    # Entries that share the marketplace's root each list only their own skills.
    is_shared = named and folder.root == folder.marketplace
    found = []
    for location in named if is_shared else ["skills", *named]:
        is_skill = folder.has(f"{location}/SKILL.md")
        found += [location] if is_skill else content.skill_folders(folder, location)
    return list(dict.fromkeys(found)) or (["."] if folder.has("SKILL.md") else [])


def _markdown(folder: Folder, paths: Paths, default: str, code: str) -> Iterator[str]:
    for name in _names(paths) or [default]:
        is_file = name.lower().endswith(".md")
        yield from [name] if is_file else content.markdown_under(folder, name, code)


def _documents(folder: Folder, given: Configuration, default: str) -> list[str | dict[str, Any]]:
    """Return the files and the inline objects that configure either hooks or servers."""
    items = given if isinstance(given, list) else [given]
    files = [default] if folder.has(default) else []
    files += _names([i for i in items if isinstance(i, str)])
    return [*dict.fromkeys(files), *(item for item in items if isinstance(item, dict))]


def _subagents(
    folder: Folder, manifest: Manifest, variables: dict[str, str]
) -> Iterator[SubagentRecord]:
    for file in _markdown(folder, manifest.agents, "agents", "subagent_invalid"):
        with folder.catching_errors("subagent_invalid", file):
            fields, body = folder.markdown(file, lenient=True)
            if not fields:
                raise InvalidFile(
                    "it has no frontmatter. Begin it with `name:` and `description:`, between "
                    "two `---` lines."
                )
            listed = [name.strip("[]\"' ") for name in strings(fields, "tools")]
            denied = strings(fields, "disallowedTools")
            if denied and not listed:
                listed = list(CLAUDE_TOOLS)
            names = [name for name in listed if name not in denied]
            inherits = not listed or "*" in listed
            known = [CLAUDE_TOOLS[name] for name in names if name in CLAUDE_TOOLS]
            subagent = Subagent(
                string(fields, "name") or PurePath(file).stem,
                prompt=expand_variables(body, variables),
                description=string(fields, "description"),
                plugins=tuple(dict.fromkeys(equivalent.plugin for equivalent in known)),
                tools=None if inherits else tuple(_callboard_name(name) for name in names),
                derive="caller" if inherits else None,
                max_iters=string(fields, "maxTurns") or None,
            )
            yield SubagentRecord(declared=subagent, lenient=True)


def _callboard_name(name: str) -> str:
    """Return Callboard's name for a Claude Code tool.

    A name such as `Bash(git:*)` stays unknown. Callboard cannot restrict a tool in that way, and it
    must not grant the unrestricted tool.
    """
    if name in CLAUDE_TOOLS:
        return CLAUDE_TOOLS[name].tool
    mcp_tool = re.fullmatch(r"mcp__(?:plugin_[^_]+_)?(.+?)__(.+)", name)
    return f"{mcp_tool[1]}_{mcp_tool[2]}" if mcp_tool else name
