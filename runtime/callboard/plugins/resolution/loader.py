"""Gives the records of marketplaces, reading and describing each snapshot only once."""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import trio

from callboard_actors.config.atomic_write import write_atomically
from callboard_actors.core import System
from callboard_actors.protocol.specs import Pin

from ..paths import BUILT_IN_ROOT, store_folder
from ..records import BUILT_IN, FOLDERS, USER, Marketplace, PluginError
from ..store.index import Index, read_index
from ..store.snapshots import Leases, walk
from .lookup import Library

FAILURES = ("file_invalid", "dependency_missing", "plugin_load_failed")
"""What may go differently the next time that the same Python is imported."""


class Records:
    """The cache of records on disk. It can be deleted at any time: what is missing is remade."""

    def __init__(self) -> None:
        self._snapshots, self._cache = store_folder("snapshots"), store_folder("records")

    def text_of(self, name: str, snapshot: str) -> Marketplace:
        """What can be known of a snapshot without running it."""
        pin = Pin(name=name, snapshot=snapshot, trusted=False)
        if found := self.cached(pin):
            return found
        if name in FOLDERS:
            from ..store.project_snapshots import read_project as read_marketplace
        else:
            from ..formats.marketplace import read_marketplace

        root = self._snapshots / snapshot if snapshot else BUILT_IN_ROOT
        if not root.is_dir():
            message = f"The files of {name} have gone from {root}. Install it again."
            raise PluginError.of("snapshot_missing", message)
        marketplace = read_marketplace(root, name).model_copy(update={"snapshot": snapshot})
        self.keep(marketplace)
        return marketplace

    def cached(self, pin: Pin) -> Marketplace | None:
        try:
            with open(self._file(pin.name, pin.snapshot, pin.trusted), "rb") as file:
                return Marketplace.model_validate_json(file.read())
        except (OSError, ValueError):
            return None

    def keep(self, marketplace: Marketplace) -> None:
        file = self._file(marketplace.name, marketplace.snapshot, marketplace.trusted)
        write_atomically(Path(file), marketplace.model_dump_json(exclude_defaults=True))

    def _file(self, name: str, snapshot: str, trusted: bool) -> str:
        # Records hold absolute paths, and are made by this installation of Callboard.
        key = f"{name} {trusted} {self._cache} {_installation()}"
        return f"{self._cache}/{snapshot}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


class Loader:
    """One runtime's marketplaces. Python is imported only for a pin that is trusted."""

    def __init__(self, system: System, leases: Leases) -> None:
        self._system, self._leases = system, leases
        self._records = Records()
        self._loaded: dict[Pin, Marketplace] = {}
        self._folders: dict[str, Marketplace] = {}

    async def pinned(self, pins: Iterable[Pin]) -> list[Marketplace]:
        """The built-in marketplace, then these."""
        built_in = Pin(name=BUILT_IN, snapshot="", trusted=True)
        return [self._loaded.get(pin) or await self._load(pin) for pin in (built_in, *pins)]

    async def installed(self, index: Index) -> list[Marketplace]:
        return await self.pinned(entry.pin for entry in index.marketplaces.values())

    async def folder(self, path: str) -> Marketplace:
        """Snapshot a folder and trust it. Later edits do not reach this runtime."""
        if path not in self._folders:
            name, snapshot = await trio.to_thread.run_sync(take_snapshot, Path(path), self._leases)
            pin = Pin(name=name, snapshot=snapshot, trusted=True)
            self._folders[path] = await self._load(pin, keep_failures=False)
        return self._folders[path]

    async def library(self, folders: Iterable[Path | str]) -> Library:
        """All that is installed, and these folders too."""
        index = read_index()
        named = [await self.folder(str(folder)) for folder in folders]
        return Library([*await self.installed(index), *named], index.agents)

    async def fresh(self, pin: Pin) -> Marketplace:
        """A snapshot whose failures are not kept, so that the next runtime tries again."""
        return self._loaded.get(pin) or await self._load(pin, keep_failures=False)

    async def describe(self, name: str, snapshot: str) -> Marketplace:
        """Import a snapshot's Python now, whatever is cached."""
        from .consistency import checked

        marketplace = self._records.text_of(name, snapshot).model_copy(update={"trusted": True})
        plugins = marketplace.plugins
        if marketplace.agent_files or any(p.python or p.requirements for p in plugins):
            from .inspect import describe_built_in, describe_marketplace

            if snapshot:
                marketplace = await describe_marketplace(self._system, marketplace)
            else:
                marketplace = await describe_built_in(marketplace)
        return checked(marketplace)

    async def _load(self, pin: Pin, *, keep_failures: bool = True) -> Marketplace:
        if not pin.trusted:
            marketplace = self._records.text_of(pin.name, pin.snapshot)
        elif cached := self._records.cached(pin):
            marketplace = cached
        else:
            marketplace = await self.describe(pin.name, pin.snapshot)
            failed = any(problem.code in FAILURES for problem in marketplace.all_problems())
            if not failed or (keep_failures and pin.snapshot):
                self._records.keep(marketplace)
        self._loaded[pin] = marketplace
        return marketplace


def take_snapshot(folder: Path, leases: Leases, fallback_name: str = "") -> tuple[str, str]:
    """Snapshot a marketplace, and give its name and checksum. Raises `PluginError`."""
    from ..formats.detection import check_is_marketplace, marketplace_name

    folder = folder.expanduser().resolve()
    check_is_marketplace(folder)
    name = marketplace_name(folder, fallback_name or folder.name)
    if name in (BUILT_IN, USER):
        message = f"{folder}: the name {name!r} is Callboard's own. Give it another."
        raise PluginError.of("marketplace_invalid", message)
    return name, leases.take(folder)


@cache
def _installation() -> str:
    """Changes when Callboard is upgraded or moved."""
    files = [BUILT_IN_ROOT / entry.name for entry in walk(BUILT_IN_ROOT)] + [Path(__file__)]
    stamps = [(str(file), file.stat().st_mtime_ns) for file in files if file.is_file()]
    return hashlib.sha256(repr([sys.executable, stamps]).encode()).hexdigest()
