"""What an agent is made of, as a fingerprint that changes only when one of its own parts does.

A resolution's checksum will not serve: it covers every file of every marketplace that it draws on.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from callboard_actors.core import System
from callboard_actors.protocol.specs import Resolution, ResolveChild

from ..plugins.resolution.loader import Records
from ..plugins.store.snapshots import checksum_of
from ..supervisor.resolve import resolve
from .store import key_of

THEN = " > "
"""Joins the names on the way from a trial's agent to one that was called."""

_INCIDENTAL = {"checksum", "agents", "snapshots", "pins", "warnings"}


class Fingerprints:
    def __init__(self, system: System, workspace: str) -> None:
        self._system, self._workspace = system, workspace
        self._checksum_of, self._marketplace = cache(checksum_of), cache(Records().text_of)
        self._delegates: dict[tuple[str, str], str] = {}

    def plugins(self, resolution: Resolution) -> Iterator[dict[str, str]]:
        """Each plugin, with the checksum of its folder."""
        snapshots = {pin.name: pin.snapshot for pin in resolution.pins}
        for use in resolution.plugins:
            marketplace = self._marketplace(use.marketplace, snapshots.get(use.marketplace, ""))
            for plugin in marketplace.plugins:
                if plugin.id == use.id:
                    checksum = self._checksum_of(Path(plugin.root)) if plugin.root else ""
                    name = f"{use.marketplace}/{use.id}"
                    yield {"id": name, "version": use.version, "checksum": checksum}

    def fingerprint(self, resolution: Resolution) -> str:
        declared = resolution.model_dump_json(exclude=_INCIDENTAL, exclude_defaults=True)
        for snapshot in filter(None, resolution.snapshots):
            declared = declared.replace(snapshot, "")
        flows = [flow.code for flow in resolution.flows if flow.code.file.startswith("agents/")]
        beside_agents = [self._checksum_of(Path(code.root, "agents")) for code in flows]
        return key_of(declared, list(self.plugins(resolution)), beside_agents)

    async def of_delegate(self, resolution: Resolution, way: str) -> str:
        """The fingerprint of whatever that way leads to now; empty if it leads nowhere."""
        if (key := (resolution.checksum, way)) not in self._delegates:
            found: Resolution | None = resolution
            for target in way.split(THEN):
                if found:
                    request = ResolveChild(parent=found, target=target, workspace=self._workspace)
                    found = (await resolve(self._system, request)).resolution
            self._delegates[key] = self.fingerprint(found) if found else ""
        return self._delegates[key]
