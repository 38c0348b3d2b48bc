"""Reads a plugin's skills, prompt fragments, slash commands and component catalogs."""

import os
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

from pydantic import Field

from callboard_actors.protocol.specs import CatalogSpec, CommandSpec, SkillSpec
from callboard_bus import Data

from ..records import CORE, EXTENSION, FragmentRecord
from .folder import Folder, InvalidFile, string, strings

FRAGMENT_BUDGET = 150
"""The recommended maximum size of a fragment, in tokens of about four characters."""


def skill_folders(folder: Folder, under: str = "skills") -> list[str]:
    with folder.catching_errors("skill_invalid", under):
        return [
            entry
            for entry in folder.entries(under)
            # Links are included, so that one that points outside the plugin is reported.
            if (folder.root / entry).is_symlink()
            or ((folder.root / entry).is_dir() and "SKILL.md" in os.listdir(folder.root / entry))
        ]
    return []


def read_skills(
    folder: Folder, plugin: str, subfolders: Iterable[str], *, lenient: bool = False
) -> Iterator[SkillSpec]:
    """Yield skills that follow Agent Skills or, with `lenient`, that Claude Code accepts."""
    for subfolder in subfolders:
        file = f"{subfolder}/SKILL.md"
        with folder.catching_errors("skill_invalid", file):
            fields, body = folder.markdown(file, lenient=lenient)
            name, description = string(fields, "name"), string(fields, "description")
            expected = PurePath(subfolder).name or plugin
            if lenient:
                name, description = name or expected, description or body.partition("\n")[0]
            else:
                _check_skill(name, expected, description, fields)
            path = str(folder.path(subfolder))
            yield SkillSpec(name=name, plugin=plugin, description=description, folder=path)


def _check_skill(name: str, expected: str, description: str, fields: dict[str, Any]) -> None:
    if not name or not description:
        raise InvalidFile(
            "it lacks a name or a description. Begin it with `name:` and `description:` lines, "
            "between two `---` lines."
        )
    if len(name) > 64 or name != name.lower() or not all(map(str.isalnum, name.split("-"))):
        raise InvalidFile("`name` must be up to 64 lower-case letters and digits, joined by '-'.")
    if name != expected:
        raise InvalidFile(f"`name` is {name!r} but its folder is {expected!r}. Make them the same.")
    if len(description) > 1024:
        raise InvalidFile("`description` is over 1024 characters. Shorten it.")
    if len(fields.get("compatibility", "")) > 500:
        raise InvalidFile("`compatibility` is over 500 characters. Shorten it.")


def markdown_under(folder: Folder, under: str, code: str) -> list[str]:
    with folder.catching_errors(code, under):
        return list(folder.markdown_files(under))
    return []


def read_fragments(folder: Folder, plugin: str) -> Iterator[FragmentRecord]:
    for file in markdown_under(folder, f"{EXTENSION}/prompt", "fragment_invalid"):
        with folder.catching_errors("fragment_invalid", file):
            fields, body = folder.markdown(file)
            if "section" in fields:
                yield _fragment(folder, plugin, file, fields, body)


def _fragment(
    folder: Folder, plugin: str, file: str, fields: dict[str, Any], body: str
) -> FragmentRecord:
    section = string(fields, "section").lower()
    allowed = ["capabilities", "domain"] + (["guidelines", "rendering"] if plugin == CORE else [])
    if section not in allowed:
        raise InvalidFile(f"`section` must be {' or '.join(allowed)}.")
    if not (string(fields, "id") or f"{plugin}.").startswith(f"{plugin}."):
        raise InvalidFile(f"`id` must start with '{plugin}.'.")
    when = fields.get("when") or {}
    if not isinstance(when, dict):
        raise InvalidFile("`when` must hold `tools`, `plugins` or `session`, indented below it.")
    folder.report_unknown(file, "key", sorted(fields.keys() - {"id", "section", "when"}))
    folder.report_unknown(file, "condition", sorted(when.keys() - {"tools", "plugins", "session"}))
    if len(body) > 4 * FRAGMENT_BUDGET:
        message = f"it is over about {FRAGMENT_BUDGET} tokens. Move the detail into a skill."
        folder.report("fragment_budget", file, message)
    return FragmentRecord(
        file=file,
        section=section,
        text=body,
        tools=strings(when, "tools"),
        plugins=strings(when, "plugins"),
        session=string(when, "session"),
    )


def read_commands(folder: Folder, plugin: str, files: Iterable[str]) -> Iterator[CommandSpec]:
    seen = set()
    for file in files:
        with folder.catching_errors("command_invalid", file):
            fields, body = folder.markdown(file, lenient=True)
            name = PurePath(file).stem
            if name in seen:
                raise InvalidFile(f"the plugin already has a command /{name}. Rename one file.")
            if isinstance(fields.get("argument-hint"), list):  # YAML reads [file] as a list.
                fields["argument-hint"] = f"[{', '.join(strings(fields, 'argument-hint'))}]"
            seen.add(name)
            yield CommandSpec(
                name=name,
                plugin=plugin,
                description=string(fields, "description"),
                argument_hint=string(fields, "argument-hint"),
                body=body,
            )


class _Catalog(Data):
    """The part of `catalog.json` that Callboard uses."""

    id: str = Field("", alias="catalogId")
    components: dict[str, Any]


class _Implementation(Data):
    """How one component is rendered: a built-in kernel, and preset properties for it."""

    kernel: str
    presets: dict[str, Any] = Field(default_factory=dict)


class _Sidecar(Data):
    """The file `catalog.clio.json`, which says how a catalog's components are rendered."""

    implements: dict[str, _Implementation] = Field(default_factory=dict)


def read_catalogs(folder: Folder, plugin: str) -> Iterator[CatalogSpec]:
    subfolders: list[str] = []
    with folder.catching_errors("catalog_invalid", f"{EXTENSION}/a2ui"):
        subfolders = folder.entries(f"{EXTENSION}/a2ui")
    for subfolder in subfolders:
        file, sidecar = f"{subfolder}/catalog.json", f"{subfolder}/catalog.clio.json"
        if not (folder.root / subfolder).is_dir():
            continue
        implementations: dict[str, _Implementation] = {}
        if folder.has(sidecar):
            with folder.catching_errors("catalog_invalid", sidecar):
                implementations = _Sidecar.model_validate(folder.json(sidecar)).implements
        with folder.catching_errors("catalog_invalid", file):
            catalog = _Catalog.model_validate(folder.json(file))
            yield CatalogSpec(
                id=catalog.id or PurePath(subfolder).name,
                plugin=plugin,
                file=str(folder.path(file)),
                components=tuple(catalog.components),
                kernels={name: component.kernel for name, component in implementations.items()},
                presets={name: component.presets for name, component in implementations.items()},
            )
