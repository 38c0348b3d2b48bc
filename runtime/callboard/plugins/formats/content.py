"""Skills, prompt fragments, commands and catalogs."""

import os
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

from pydantic import Field

from callboard_actors.protocol.specs import CatalogSpec, CommandSpec, SkillSpec
from callboard_bus import Data

from ..records import CORE, EXTENSION, FragmentRecord
from .folder import Folder, Invalid, string, strings

FRAGMENT_BUDGET = 150
"""In tokens, of about four characters each."""


def skill_folders(folder: Folder, under: str = "skills") -> list[str]:
    with folder.boundary("skill_invalid", under):
        return [
            entry
            for entry in folder.entries(under)
            # A link is kept so that one which leads outside is reported, not passed over.
            if (folder.root / entry).is_symlink()
            or ((folder.root / entry).is_dir() and "SKILL.md" in os.listdir(folder.root / entry))
        ]
    return []


def read_skills(
    folder: Folder, plugin: str, places: Iterable[str], *, lenient: bool = False
) -> Iterator[SkillSpec]:
    """Skills as Agent Skills defines them; with `lenient`, as Claude Code accepts them."""
    for place in places:
        file = f"{place}/SKILL.md"
        with folder.boundary("skill_invalid", file):
            fields, body = folder.markdown(file, lenient=lenient)
            name, description = string(fields, "name"), string(fields, "description")
            expected = PurePath(place).name or plugin
            if lenient:
                name, description = name or expected, description or body.partition("\n")[0]
            else:
                _check_skill(name, expected, description, fields)
            path = str(folder.path(place))
            yield SkillSpec(name=name, plugin=plugin, description=description, folder=path)


def _check_skill(name: str, expected: str, description: str, fields: dict[str, Any]) -> None:
    if not name or not description:
        raise Invalid("begin it with `name:` and `description:` lines, between two `---` lines.")
    if len(name) > 64 or name != name.lower() or not all(map(str.isalnum, name.split("-"))):
        raise Invalid("`name` must be up to 64 lower-case letters and digits, joined by '-'.")
    if name != expected:
        raise Invalid(f"`name` is {name!r} but its folder is {expected!r}. Make them the same.")
    if len(description) > 1024:
        raise Invalid("`description` is over 1024 characters. Shorten it.")
    if len(fields.get("compatibility", "")) > 500:
        raise Invalid("`compatibility` is over 500 characters. Shorten it.")


def markdown_under(folder: Folder, under: str, code: str) -> list[str]:
    with folder.boundary(code, under):
        return list(folder.markdown_files(under))
    return []


def read_fragments(folder: Folder, plugin: str) -> Iterator[FragmentRecord]:
    for file in markdown_under(folder, f"{EXTENSION}/prompt", "fragment_invalid"):
        with folder.boundary("fragment_invalid", file):
            fields, body = folder.markdown(file)
            if "section" in fields:
                yield _fragment(folder, plugin, file, fields, body)


def _fragment(
    folder: Folder, plugin: str, file: str, fields: dict[str, Any], body: str
) -> FragmentRecord:
    section = string(fields, "section").lower()
    allowed = ["capabilities", "domain"] + (["guidelines", "rendering"] if plugin == CORE else [])
    if section not in allowed:
        raise Invalid(f"`section` must be {' or '.join(allowed)}.")
    if not (string(fields, "id") or f"{plugin}.").startswith(f"{plugin}."):
        raise Invalid(f"`id` must start with '{plugin}.'.")
    when = fields.get("when") or {}
    if not isinstance(when, dict):
        raise Invalid("`when` must hold `tools`, `plugins` or `session`, indented below it.")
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
    taken = set()
    for file in files:
        with folder.boundary("command_invalid", file):
            fields, body = folder.markdown(file, lenient=True)
            name = PurePath(file).stem
            if name in taken:
                raise Invalid(f"the plugin already has a command /{name}. Rename one file.")
            if isinstance(fields.get("argument-hint"), list):  # YAML reads [file] as a list.
                fields["argument-hint"] = f"[{', '.join(strings(fields, 'argument-hint'))}]"
            taken.add(name)
            yield CommandSpec(
                name=name,
                plugin=plugin,
                description=string(fields, "description"),
                argument_hint=string(fields, "argument-hint"),
                body=body,
            )


class _Catalog(Data):
    id: str = Field("", alias="catalogId")
    components: dict[str, Any]


class _Drawn(Data):
    kernel: str
    presets: dict[str, Any] = Field(default_factory=dict)


class _Sidecar(Data):
    implements: dict[str, _Drawn] = Field(default_factory=dict)


def read_catalogs(folder: Folder, plugin: str) -> Iterator[CatalogSpec]:
    places: list[str] = []
    with folder.boundary("catalog_invalid", f"{EXTENSION}/a2ui"):
        places = folder.entries(f"{EXTENSION}/a2ui")
    for place in places:
        file, sidecar = f"{place}/catalog.json", f"{place}/catalog.clio.json"
        if not (folder.root / place).is_dir():
            continue
        drawn: dict[str, _Drawn] = {}
        if folder.has(sidecar):
            with folder.boundary("catalog_invalid", sidecar):
                drawn = _Sidecar.model_validate(folder.json(sidecar)).implements
        with folder.boundary("catalog_invalid", file):
            catalog = _Catalog.model_validate(folder.json(file))
            yield CatalogSpec(
                id=catalog.id or PurePath(place).name,
                plugin=plugin,
                file=str(folder.path(file)),
                components=tuple(catalog.components),
                kernels={name: component.kernel for name, component in drawn.items()},
                presets={name: component.presets for name, component in drawn.items()},
            )
