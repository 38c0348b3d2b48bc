"""`plugin.json`, as Agent Plugins 1.0.0 defines it, with CLIO's extension."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator

from callboard_actors.agents.agent import Prefers, Requires
from callboard_bus import Data

from ..records import EXTENSION, PluginRecord
from .detection import MANIFEST
from .folder import Folder, Invalid

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"


class _Author(Data, extra="forbid", strict=True):
    name: str = ""
    email: str = ""
    url: str = ""


class _Manifest(Data, extra="allow", strict=True):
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
    def _is_plain(cls, name: str) -> str:
        if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", name) or re.search(r"--|\.\.", name):
            raise ValueError("use lower-case letters and digits, joined by single '-' or '.'")
        return name


class _ClioExtension(Data, extra="allow"):
    kind: Literal["plugin", "pack"] = "plugin"
    requires: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    model: Requires | None = None
    prefers: Prefers | None = None
    catalogs: Any = None
    """Every catalog under `a2ui/` is loaded, whether it is listed or not."""


def read_manifest(folder: Folder, marketplace: str) -> PluginRecord:
    """The plugin with nothing in it yet. Raises if the specification says to reject it."""
    fields = folder.json(MANIFEST)
    if fields.pop("$schema", None) != SCHEMA:
        raise Invalid(f'only Agent Plugins 1.0.0 is supported. Set "$schema": "{SCHEMA}".')
    extensions = fields.pop("extensions", {})
    manifest = _Manifest.model_validate(fields)
    if not isinstance(extensions, dict):
        folder.report("unknown_key", MANIFEST, "`extensions` is ignored. Make it an object.")
        extensions = {}
    ours = _ClioExtension.model_validate(extensions.get(EXTENSION, {}))
    for part in (manifest, ours, ours.model, ours.prefers):
        folder.report_unknown(MANIFEST, "key", (part and part.model_extra) or ())
    return PluginRecord(
        id=manifest.name,
        marketplace=marketplace,
        root=str(folder.root),
        version=manifest.version,
        description=manifest.description,
        pack=ours.kind == "pack",
        members=ours.members,
        requires=ours.requires,
        model=ours.model,
        prefers=ours.prefers,
    )
