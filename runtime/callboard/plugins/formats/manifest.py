"""Reads `plugin.json`, as Agent Plugins 1.0.0 defines it, with CLIO's extension."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator

from callboard_actors.agents.agent import Prefers, Requires
from callboard_bus import Data

from ..records import EXTENSION, PluginRecord
from .detection import MANIFEST
from .folder import Folder, InvalidFile

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"


class _Author(Data, extra="forbid", strict=True):
    """The `author` object of a manifest."""

    name: str = ""
    email: str = ""
    url: str = ""


class _Manifest(Data, extra="allow", strict=True):
    """The standard fields of `plugin.json`."""

    name: str = Field(max_length=64)
    version: str = ""
    description: str = ""
    author: _Author = _Author.model_construct()
    homepage: str = ""
    repository: str = ""
    license: str = ""
    keywords: list[str] = Field(default_factory=list)

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", name) or re.search(r"--|\.\.", name):
            raise ValueError("use lower-case letters and digits, joined by single '-' or '.'")
        return name


class _ClioExtension(Data, extra="allow"):
    """The fields under `extensions["ai.iowarp.clio"]`."""

    kind: Literal["plugin", "pack"] = "plugin"
    requires: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    model: Requires | None = None
    prefers: Prefers | None = None
    catalogs: Any = None
    """Accepted but not used: every catalog under `a2ui/` is loaded, listed or not."""


def read_manifest(folder: Folder, marketplace: str) -> PluginRecord:
    """Return a record that has only the manifest's fields.

    Raise `InvalidFile` or `ValidationError` if the specification says to reject the plugin.
    """
    fields = folder.json(MANIFEST)
    if fields.pop("$schema", None) != SCHEMA:
        raise InvalidFile(f'only Agent Plugins 1.0.0 is supported. Set "$schema": "{SCHEMA}".')
    extensions = fields.pop("extensions", {})
    manifest = _Manifest.model_validate(fields)
    if not isinstance(extensions, dict):
        folder.report("unknown_key", MANIFEST, "`extensions` is ignored. Make it an object.")
        extensions = {}
    extension = _ClioExtension.model_validate(extensions.get(EXTENSION, {}))
    for part in (manifest, extension, extension.model, extension.prefers):
        folder.report_unknown(MANIFEST, "key", (part and part.model_extra) or ())
    return PluginRecord(
        id=manifest.name,
        marketplace=marketplace,
        root=str(folder.root),
        version=manifest.version,
        description=manifest.description,
        pack=extension.kind == "pack",
        members=extension.members,
        requires=extension.requires,
        model=extension.model,
        prefers=extension.prefers,
    )
