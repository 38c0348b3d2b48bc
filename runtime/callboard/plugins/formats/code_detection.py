"""Decides which files of a marketplace are code, which needs trust, and which are only text.

Text is the Markdown of skills, fragments and commands, and the descriptive fields of manifests.
Everything else is code. So is text that could be run: a file that is executable, that a link points
to, or that code names or could find by a pattern. Documentation, such as a README or a licence,
does not make a plugin need trust, but it counts as code in a marketplace that has real code.

The search for text that code could reach is a heuristic on the bytes of the code, in any language.
It prefers false positives, because the only cost of one is that an update is held for review.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from callboard_actors.protocol.specs import ENV_TEMPLATE

from ..file_tree import NOWHERE, FileEntry, fingerprint, link_target, walk
from ..records import EXTENSION, Marketplace, PluginRecord
from .folder import Folder, InvalidFile

_MANIFESTS = ("plugin.json", "marketplace.json")
_DOCUMENTATION = re.compile(r".*\.md|(licen[cs]e|notice|copying)(\.txt)?|\.git\w+", re.IGNORECASE)

_COMPUTED_NAME = re.compile(rb"""(?:[*?\]})"'`\\]|[$%]\w{1,64})\.md\b""", re.IGNORECASE)
"""Matches the end of a file name that is a pattern or is computed: `*.md`, `{step}.md`, `".md"`."""
_LISTS_FILES = re.compile(
    rb"""glob|listdir|iterdir|scandir|readdir|walk|\b(?:find|ls) |[\w})"']/\*"""
)
_WORD = re.compile(rb"[\w.-]+")


def needs_trust(plugin: PluginRecord) -> bool:
    """Return whether the plugin contains anything other than text."""
    if plugin.servers or plugin.hooks or plugin.subagents or any(_variables(plugin)):
        return True
    if not plugin.root:
        return False
    root = Path(plugin.root)
    manifests = _manifests(root, [root])
    return any(_is_code(root, entry, manifests) for entry in _files(root))


def code_of(marketplace: Marketplace) -> dict[str, str]:
    """Return a fingerprint for each piece of code, by location. It is empty if there is no code."""
    root = Path(marketplace.root)
    local = [plugin for plugin in marketplace.plugins if plugin.root]
    with_code = [plugin for plugin in local if plugin.needs_trust]
    files = _files(root)
    manifests = _manifests(root, [root, *(Path(plugin.root) for plugin in local)])
    if not with_code and not any(_is_code(root, entry, manifests) for entry in files):
        return {}

    text = _text_files(root, local, files) - manifests.keys()
    plugin_roots = {PurePath(plugin.root).relative_to(root) for plugin in local}
    rest = [entry for entry in files if entry.name not in text]
    text -= _reachable(root, text, rest, manifests, plugin_roots)
    code = {
        entry.name: manifests[entry.name] if entry.name in manifests else fingerprint(root, entry)
        for entry in files
        if entry.name not in text
    }
    for plugin in with_code:
        # The id matters: a renamed plugin would match other references and get other secrets.
        code[f"the plugin {plugin.id}"] = str(Path(plugin.root).relative_to(root))
        code[f"the variables of {plugin.id}"] = " ".join(sorted(set(_variables(plugin))))
    return {location: value for location, value in code.items() if value}


def digest(code: dict[str, str]) -> str:
    """Return one checksum for a set of fingerprints."""
    return hashlib.sha256(json.dumps(code, sort_keys=True).encode()).hexdigest()


def changes(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Return the locations whose fingerprints differ."""
    return sorted(location for location in old | new if old.get(location) != new.get(location))


def _variables(plugin: PluginRecord) -> Iterator[str]:
    for fragment in plugin.fragments:
        yield from ENV_TEMPLATE.findall(fragment.text)


def _files(root: Path) -> list[FileEntry]:
    return [entry for entry in walk(root) if not stat.S_ISDIR(entry.mode)]


def _is_code(root: Path, entry: FileEntry, manifests: dict[str, str]) -> bool:
    if stat.S_ISLNK(entry.mode) and link_target(root, entry) == NOWHERE:
        return False
    if entry.name in manifests:
        return bool(manifests[entry.name])
    return not _DOCUMENTATION.fullmatch(PurePath(entry.name).name)


def _manifests(root: Path, folders: list[Path]) -> dict[str, str]:
    """Return the non-descriptive fields of each manifest as JSON, or "" if it has none."""
    reader = Folder(root, root)
    found = {}
    for folder in folders:
        for location in ("", EXTENSION, ".claude-plugin"):
            for path in (folder / location / name for name in _MANIFESTS):
                if path.is_file() and not path.is_symlink():
                    name = str(path.relative_to(root))
                    with suppress(InvalidFile):
                        rest = _active_fields(reader.json(name))
                        found[name] = json.dumps(rest, sort_keys=True) if rest else ""
    return found


def _active_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that can change what runs. Callboard ignores unknown fields."""
    extensions, listed = fields.get("extensions"), fields.get("plugins")
    extension = extensions.get(EXTENSION) if isinstance(extensions, dict) else None
    rest = {key: fields.get(key) for key in ("hooks", "mcpServers", "agents", "dependencies")}
    rest["extension"] = None if extension == {"kind": "plugin"} else extension
    if isinstance(listed, list):
        entries = (entry for entry in listed if isinstance(entry, dict))
        rest["plugins"] = [
            [e.get("name"), active] for e in entries if (active := _active_fields(e))
        ]
    return {key: value for key, value in rest.items() if value}


def _text_files(root: Path, plugins: list[PluginRecord], files: list[FileEntry]) -> set[str]:
    skills, named = set(), set()
    for plugin in plugins:
        skills |= {Path(plugin.root, "skills"), *(Path(skill.folder) for skill in plugin.skills)}
        others = (*plugin.command_files, *(fragment.file for fragment in plugin.fragments))
        named |= {Path(plugin.root, file) for file in others}
    return {
        entry.name
        for entry in files
        if entry.name.lower().endswith(".md")
        and stat.S_ISREG(entry.mode)
        and not entry.is_executable
        and (root / entry.name in named or not skills.isdisjoint((root / entry.name).parents))
    }


def _reachable(
    root: Path,
    text: set[str],
    code: list[FileEntry],
    manifests: dict[str, str],
    plugin_roots: set[PurePath],
) -> set[str]:
    """Return the text files that code could run, directly or through other text files.

    A pattern in a file under one of `plugin_roots` is assumed to match only that plugin's files.
    """
    reached: set[str] = set()
    sources = []
    for entry in code:
        if stat.S_ISLNK(entry.mode):
            target = link_target(root, entry)
            reached |= {name for name in text if PurePath(name).is_relative_to(target)}
        elif entry.is_executable or _is_code(root, entry, manifests):
            sources.append(entry.name)
    sources += reached
    while sources:
        contents = (root / (source := sources.pop())).read_bytes()
        found = _named_in(contents, text)
        if not source.startswith(".github/"):  # Only the repository's host runs those.
            scope = next(
                (path for path in PurePath(source).parents if path in plugin_roots), PurePath()
            )
            found |= _found_by(contents, source, PurePath() if b"../" in contents else scope, text)
        sources += found - reached
        reached |= found
    return reached


def _named_in(code: bytes, files: Iterable[str]) -> set[str]:
    """Return the `files` whose base names occur in `code`."""
    if b".md" not in code.lower():
        return set()
    return {name for name in files if os.fsencode(name.rpartition("/")[2]) in code}


def _found_by(code: bytes, source: str, scope: PurePath, files: Iterable[str]) -> set[str]:
    """Return the files under `scope` that the code in `source` could find without naming them.

    Code that computes the name of a Markdown file can find all of them. Code that lists files can
    find those in its own folder, and those under a folder that it names.
    """
    is_computed = _COMPUTED_NAME.search(code)
    if not (is_computed or _LISTS_FILES.search(code)):
        return set()
    prefix = "".join(f"{part}/" for part in scope.parts)
    in_scope = {name for name in files if name.startswith(prefix)}
    if is_computed:
        return in_scope
    words, beside = set(_WORD.findall(code)), PurePath(source).parent
    return {
        name
        for name in in_scope
        if (folder := PurePath(name).parent) == beside
        or not words.isdisjoint(map(os.fsencode, folder.relative_to(scope).parts))
    }
