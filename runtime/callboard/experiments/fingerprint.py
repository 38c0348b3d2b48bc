"""Fingerprints of resolved agents, which decide whether a stored trial is still valid.

A fingerprint covers what the model is told (the prompt, and the descriptions and schemas of tools)
and every file of the user's plugins that the agent has. It does not cover Callboard's own code or
the paths of the installation, so an upgrade or a move keeps finished trials.

A resolution's checksum cannot be used for this. It covers those paths, and every file of every
marketplace that the agent uses.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from callboard_actors.core import System
from callboard_actors.protocol import legacy_paths
from callboard_actors.protocol.builtin_ids import PROJECT_PACKAGE
from callboard_actors.protocol.specs import Resolution, ResolveChild

from ..journal import relocation
from ..plugins import file_tree
from ..plugins.formats.project.plugin import MANIFEST, read_project_manifest
from ..plugins.paths import BUILT_IN_ROOT
from ..plugins.records import BUILT_IN, FOLDER_MARKETPLACES
from ..plugins.store import snapshots
from ..plugins.store.record_cache import RecordCache
from ..supervisor.resolve import resolve
from .store import key_of

PATH_SEPARATOR = " > "
"""Joins the names in a delegation path, which leads from a trial's agent to one that it called."""

_IGNORED_FIELDS = {"checksum", "agents", "snapshots", "pins", "warnings"}


class Fingerprints:
    """Computes fingerprints for one run of an experiment, and reads each plugin only once."""

    def __init__(self, system: System, workspace: str) -> None:
        self._system, self._workspace = system, workspace
        self._checksum_of = cache(snapshots.checksum_of)
        self._project_checksum = cache(_project_checksum)
        self._marketplace = cache(RecordCache().read_static)
        self._delegates: dict[tuple[str, str], Resolution | None] = {}
        self._fingerprints: dict[str, str] = {}

    def plugin_folders(self, resolution: Resolution) -> Iterator[tuple[str, str, str, str]]:
        """Yield the marketplace, id, version and folder of each plugin. A folder may be empty."""
        pinned = {pin.name: pin.snapshot for pin in resolution.pins}
        for use in resolution.plugins:
            marketplace = self._marketplace(use.marketplace, pinned.get(use.marketplace, ""))
            for plugin in marketplace.plugins:
                if plugin.id == use.id:
                    yield use.marketplace, use.id, use.version, plugin.root

    def plugins(self, resolution: Resolution) -> Iterator[dict[str, str]]:
        """Yield the id, the version and the checksum of the folder of each plugin."""
        for marketplace, id, version, root in self.plugin_folders(resolution):
            checksum = self._checksum_of(Path(root)) if root else ""
            yield {"id": f"{marketplace}/{id}", "version": version, "checksum": checksum}

    def agent_folders(self, resolution: Resolution) -> list[str]:
        """Return the checksum of the `agents` folder of each flow that the user defines in one."""
        return [
            self._checksum_of(Path(flow.code.root, "agents"))
            for flow in resolution.flows
            if flow.code.file.startswith("agents/") and not _is_built_in(flow.code.root)
        ]

    def fingerprint(self, resolution: Resolution) -> str:
        """Return the fingerprint of a resolved agent."""
        if resolution.checksum not in self._fingerprints:
            self._fingerprints[resolution.checksum] = self._compute(resolution)
        return self._fingerprints[resolution.checksum]

    async def delegate(self, resolution: Resolution, path: str) -> Resolution | None:
        """Resolve the subagent or agent at a delegation path. Return None if there is none."""
        if (key := (resolution.checksum, path)) not in self._delegates:
            found: Resolution | None = resolution
            for target in path.split(PATH_SEPARATOR):
                if found:
                    request = ResolveChild(parent=found, target=target, workspace=self._workspace)
                    found = (await resolve(self._system, request)).resolution
            self._delegates[key] = found
        return self._delegates[key]

    async def of_delegate(self, resolution: Resolution, path: str) -> str:
        """Return the fingerprint of the agent at a delegation path, or "" if there is none."""
        found = await self.delegate(resolution, path)
        return self.fingerprint(found) if found else ""

    def _compute(self, resolution: Resolution) -> str:
        placeholders = {name: f"<{name}>" for name in relocation.current()}
        declared = declarations(resolution, placeholders, _without_built_in_address)
        for use in declared.get("plugins", ()):
            if use["marketplace"] == BUILT_IN:
                use.pop("version", None)
        plugins = [
            (self._project_checksum if marketplace in FOLDER_MARKETPLACES else self._checksum_of)(
                Path(root)
            )
            for marketplace, _, _, root in self.plugin_folders(resolution)
            if root and marketplace != BUILT_IN
        ]
        catalogs = built_in_catalogs(resolution)
        # The keys are not sorted, because the model sees the order of a schema's properties.
        return key_of(json.dumps(declared), plugins, self.agent_folders(resolution), catalogs)


def declarations(
    resolution: Resolution,
    paths: Mapping[str, str],
    rewrite_code: Callable[[dict[str, Any]], dict[str, Any]],
) -> dict[str, Any]:
    """Return what a resolution declares, as JSON data without the checksums of its snapshots.

    Each path of `relocation.current()` is replaced by the text that `paths` has under its name.
    Each `Code` address is first passed through `rewrite_code`.
    """
    replacements = {path: paths[name] for name, path in relocation.current().items()}
    longest_first = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w./])(?:{longest_first})(?![\w.-])")

    def rewrite(value: Any) -> Any:
        match value:
            case str():
                return pattern.sub(lambda found: replacements[found[0]], value)
            case list():
                return [rewrite(item) for item in value]
            case dict():
                return {key: rewrite(item) for key, item in value.items()}
        return value

    text = resolution.model_dump_json(exclude=_IGNORED_FIELDS, exclude_defaults=True)
    for snapshot in filter(None, resolution.snapshots):
        text = text.replace(snapshot, "")
    declared = json.loads(text)
    for field in ("tools", "hooks", "flows"):
        for spec in declared.get(field, ()):
            if "code" in spec:
                spec["code"] = rewrite_code(spec["code"])
    return dict(rewrite(declared))


def built_in_catalogs(resolution: Resolution) -> list[str]:
    """Return the checksums of the built-in catalogs, which the model reads through a tool."""
    files = (Path(catalog.file) for catalog in resolution.catalogs if _is_built_in(catalog.file))
    return [sha256(file.read_bytes()).hexdigest() for file in files]


def _is_built_in(path: str) -> bool:
    return Path(path).is_relative_to(BUILT_IN_ROOT)


def _without_built_in_address(code: dict[str, Any]) -> dict[str, Any]:
    """Drop the location of built-in code. The arguments stay, because they are the user's."""
    return {"arguments": code.get("arguments")} if _is_built_in(code["root"]) else code


def _project_checksum(root: Path) -> str:
    """Return a checksum of a project's snapshot that is the same whichever release wrote it."""
    generated = PROJECT_PACKAGE, legacy_paths.PROJECT_PACKAGE
    files = [
        (entry.name, file_tree.fingerprint(root, entry))
        for entry in file_tree.walk(root)
        if entry.name != MANIFEST
        and not (is_package_file(entry.name) and (root / entry.name).read_bytes() in generated)
    ]
    return key_of(files, read_project_manifest(root).model_dump_json(exclude_defaults=True))


def is_package_file(name: str) -> bool:
    """Return whether a file of a project's snapshot is the `__init__.py` that Callboard adds."""
    return name.partition("/")[2] == "__init__.py"
