"""Caches the records of marketplaces on disk, so that each snapshot is read only once."""

import hashlib
import sys
from functools import cache
from pathlib import Path

from callboard_actors.config.atomic_write import write_atomically
from callboard_actors.protocol.specs import Pin

from ..file_tree import walk
from ..paths import BUILT_IN_ROOT, store_folder
from ..records import FOLDER_MARKETPLACES, Marketplace, PluginError


class RecordCache:
    """The cache of records. It can be deleted at any time, because missing entries are rebuilt."""

    def __init__(self) -> None:
        self._snapshots, self._cache = store_folder("snapshots"), store_folder("records")

    def read_static(self, name: str, snapshot: str) -> Marketplace:
        """Return a snapshot's records, without running its code. Read it if it is not cached."""
        pin = Pin(name=name, snapshot=snapshot, trusted=False)
        if found := self.get(pin):
            return found
        if name in FOLDER_MARKETPLACES:
            from ..formats.project.plugin import read_project as read_marketplace
        else:
            from ..formats.marketplace import read_marketplace

        root = self._snapshots / snapshot if snapshot else BUILT_IN_ROOT
        if not root.is_dir():
            message = f"The files of {name} are missing from {root}. Install it again."
            raise PluginError.of("snapshot_missing", message)
        marketplace = read_marketplace(root, name).model_copy(update={"snapshot": snapshot})
        self.put(marketplace)
        return marketplace

    def get(self, pin: Pin) -> Marketplace | None:
        try:
            with open(self._file(pin.name, pin.snapshot, pin.trusted), "rb") as file:
                return Marketplace.model_validate_json(file.read())
        except (OSError, ValueError):
            return None

    def put(self, marketplace: Marketplace) -> None:
        file = self._file(marketplace.name, marketplace.snapshot, marketplace.trusted)
        write_atomically(Path(file), marketplace.model_dump_json(exclude_defaults=True))

    def _file(self, name: str, snapshot: str, trusted: bool) -> str:
        # Records contain absolute paths, and depend on the installation that made them.
        key = f"{name} {trusted} {self._cache} {_installation()}"
        return f"{self._cache}/{snapshot}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


@cache
def _installation() -> str:
    """Return a string that changes when Callboard is upgraded or moved."""
    files = [BUILT_IN_ROOT / entry.name for entry in walk(BUILT_IN_ROOT)] + [Path(__file__)]
    stamps = [(str(file), file.stat().st_mtime_ns) for file in files if file.is_file()]
    return hashlib.sha256(repr([sys.executable, stamps]).encode()).hexdigest()
