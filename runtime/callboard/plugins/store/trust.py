"""Tells a marketplace's text from its code.

Text is the Markdown of skills, fragments and commands, and the descriptive fields of manifests.
All else is code, and so is text that could be run: a file that is executable, that a link leads
to, or that code names or could find by a pattern. Paperwork, such as a README or a licence, does
not by itself make a plugin need trust, but beside real code it counts as code.

Which Markdown files a piece of code could get at. No I/O.

This is a reading of its bytes, in any language. It errs towards yes, which only holds an update.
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

from ..formats.folder import Folder, Invalid
from ..records import EXTENSION, Marketplace, PluginRecord
from .snapshots import NOWHERE, FileEntry, fingerprint, link_target, walk

_MANIFESTS = ("plugin.json", "marketplace.json")
_PAPERWORK = re.compile(r".*\.md|(licen[cs]e|notice|copying)(\.txt)?|\.git\w+", re.IGNORECASE)

_COMPUTED = re.compile(rb"""(?:[*?\]})"'`\\]|[$%]\w{1,64})\.md\b""", re.IGNORECASE)
"""The end of a name that is a pattern or is put together: `*.md`, `{step}.md`, `".md"`."""
_LISTS = re.compile(rb"""glob|listdir|iterdir|scandir|readdir|walk|\b(?:find|ls) |[\w})"']/\*""")
_WORD = re.compile(rb"[\w.-]+")


def needs_trust(plugin: PluginRecord) -> bool:
    """Whether the plugin is anything but text."""
    if plugin.servers or plugin.hooks or plugin.subagents or any(_variables(plugin)):
        return True
    if not plugin.root:
        return False
    root = Path(plugin.root)
    manifests = _manifests(root, [root])
    return any(_is_active(root, entry, manifests) for entry in _files(root))


def code_of(marketplace: Marketplace) -> dict[str, str]:
    """A fingerprint for each piece of code, by where it is. Empty if there is none."""
    root = Path(marketplace.root)
    local = [plugin for plugin in marketplace.plugins if plugin.root]
    needy = [plugin for plugin in local if plugin.needs_trust]
    files = _files(root)
    manifests = _manifests(root, [root, *(Path(plugin.root) for plugin in local)])
    if not needy and not any(_is_active(root, entry, manifests) for entry in files):
        return {}

    text = _text_files(root, local, files) - manifests.keys()
    homes = {PurePath(plugin.root).relative_to(root) for plugin in local}
    rest = [entry for entry in files if entry.name not in text]
    text -= _reachable(root, text, rest, manifests, homes)
    code = {
        entry.name: manifests[entry.name] if entry.name in manifests else fingerprint(root, entry)
        for entry in files
        if entry.name not in text
    }
    for plugin in needy:
        # Under another name a plugin would answer other references, and be given other secrets.
        code[f"the plugin {plugin.id}"] = str(Path(plugin.root).relative_to(root))
        code[f"the variables of {plugin.id}"] = " ".join(sorted(set(_variables(plugin))))
    return {place: mark for place, mark in code.items() if mark}


def digest(code: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(code, sort_keys=True).encode()).hexdigest()


def changes(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """The places whose code differs."""
    return sorted(place for place in old | new if old.get(place) != new.get(place))


def _variables(plugin: PluginRecord) -> Iterator[str]:
    for fragment in plugin.fragments:
        yield from ENV_TEMPLATE.findall(fragment.text)


def _files(root: Path) -> list[FileEntry]:
    return [entry for entry in walk(root) if not stat.S_ISDIR(entry.mode)]


def _is_active(root: Path, entry: FileEntry, manifests: dict[str, str]) -> bool:
    if stat.S_ISLNK(entry.mode) and link_target(root, entry) == NOWHERE:
        return False
    if entry.name in manifests:
        return bool(manifests[entry.name])
    return not _PAPERWORK.fullmatch(PurePath(entry.name).name)


def _manifests(root: Path, folders: list[Path]) -> dict[str, str]:
    """For each manifest, what it says beyond describing, or "" if that is nothing."""
    reader = Folder(root, root)
    found = {}
    for folder in folders:
        for place in ("", EXTENSION, ".claude-plugin"):
            for path in (folder / place / name for name in _MANIFESTS):
                if path.is_file() and not path.is_symlink():
                    name = str(path.relative_to(root))
                    with suppress(Invalid):
                        rest = _beyond_description(reader.json(name))
                        found[name] = json.dumps(rest, sort_keys=True) if rest else ""
    return found


def _beyond_description(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that can change what runs. Callboard gives unknown ones no meaning."""
    extensions, listed = fields.get("extensions"), fields.get("plugins")
    ours = extensions.get(EXTENSION) if isinstance(extensions, dict) else None
    rest = {key: fields.get(key) for key in ("hooks", "mcpServers", "agents", "dependencies")}
    rest["extension"] = None if ours == {"kind": "plugin"} else ours
    if isinstance(listed, list):
        entries = (entry for entry in listed if isinstance(entry, dict))
        rest["plugins"] = [
            [e.get("name"), more] for e in entries if (more := _beyond_description(e))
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
    homes: set[PurePath],
) -> set[str]:
    """The text files that code could run. Text that one of those reaches could be run too.

    `homes` are the plugins' folders. A pattern in one is taken to mean that plugin's files.
    """
    reached: set[str] = set()
    sources = []
    for entry in code:
        if stat.S_ISLNK(entry.mode):
            target = link_target(root, entry)
            reached |= {name for name in text if PurePath(name).is_relative_to(target)}
        elif entry.is_executable or _is_active(root, entry, manifests):
            sources.append(entry.name)
    sources += reached
    while sources:
        contents = (root / (source := sources.pop())).read_bytes()
        found = named_in(contents, text)
        if not source.startswith(".github/"):  # That is run by the repository's host.
            home = next((path for path in PurePath(source).parents if path in homes), PurePath())
            found |= found_by(contents, source, PurePath() if b"../" in contents else home, text)
        sources += found - reached
        reached |= found
    return reached


def named_in(code: bytes, files: Iterable[str]) -> set[str]:
    """The files whose own names it holds."""
    if b".md" not in code.lower():
        return set()
    return {name for name in files if os.fsencode(name.rpartition("/")[2]) in code}


def found_by(code: bytes, source: str, home: PurePath, files: Iterable[str]) -> set[str]:
    """The files under `home` that the code in `source` could find without naming them.

    It finds any if it computes a Markdown file's name. If it lists files, it finds those beside
    it, and those under a folder that it names.
    """
    is_computed = _COMPUTED.search(code)
    if not (is_computed or _LISTS.search(code)):
        return set()
    prefix = "".join(f"{part}/" for part in home.parts)
    near = {name for name in files if name.startswith(prefix)}
    if is_computed:
        return near
    words, beside = set(_WORD.findall(code)), PurePath(source).parent
    return {
        name
        for name in near
        if (folder := PurePath(name).parent) == beside
        or not words.isdisjoint(map(os.fsencode, folder.relative_to(home).parts))
    }
