"""Loads the records of marketplaces, and inspects the Python of those that are trusted."""

from collections.abc import Iterable
from pathlib import Path

import trio

from callboard_actors.core import System
from callboard_actors.protocol.specs import Pin

from ..records import BUILT_IN, Marketplace
from ..store.index import Index, read_index
from ..store.record_cache import RecordCache
from ..store.snapshots import Leases, take_snapshot
from .lookup import Library

_TRANSIENT_CODES = ("file_invalid", "dependency_missing", "plugin_load_failed")
"""The codes of problems that may not occur the next time that the same Python is imported."""


class Loader:
    """Loads and caches marketplaces for one runtime. It imports Python only for a trusted pin."""

    def __init__(self, system: System, leases: Leases) -> None:
        self._system, self._leases = system, leases
        self._records = RecordCache()
        self._loaded: dict[Pin, Marketplace] = {}
        self._folders: dict[str, Marketplace] = {}

    async def pinned(self, pins: Iterable[Pin]) -> list[Marketplace]:
        """Return the built-in marketplace, followed by those of `pins`."""
        built_in = Pin(name=BUILT_IN, snapshot="", trusted=True)
        return [self._loaded.get(pin) or await self._load(pin) for pin in (built_in, *pins)]

    async def installed(self, index: Index) -> list[Marketplace]:
        return await self.pinned(entry.pin for entry in index.marketplaces.values())

    async def folder(self, path: str) -> Marketplace:
        """Load a snapshot of a folder as trusted. Later edits do not affect this runtime."""
        if path not in self._folders:
            name, snapshot = await trio.to_thread.run_sync(take_snapshot, Path(path), self._leases)
            pin = Pin(name=name, snapshot=snapshot, trusted=True)
            self._folders[path] = await self._load(pin, cache_failures=False)
        return self._folders[path]

    async def library(self, folders: Iterable[Path | str]) -> Library:
        """Return a library of everything that is installed, plus `folders`."""
        index = read_index()
        named = [await self.folder(str(folder)) for folder in folders]
        return Library([*await self.installed(index), *named], index.agents)

    async def fresh(self, pin: Pin) -> Marketplace:
        """Load a pin without caching failures on disk, so that the next runtime tries again."""
        return self._loaded.get(pin) or await self._load(pin, cache_failures=False)

    async def describe(self, name: str, snapshot: str) -> Marketplace:
        """Import a snapshot's Python now, even if its records are cached."""
        from .pack_validation import check_packs

        marketplace = self._records.read_static(name, snapshot).model_copy(update={"trusted": True})
        plugins = marketplace.plugins
        if marketplace.agent_files or any(p.python or p.requirements for p in plugins):
            from .inspect import describe_built_in, describe_marketplace

            if snapshot:
                marketplace = await describe_marketplace(self._system, marketplace)
            else:
                marketplace = await describe_built_in(marketplace)
        return check_packs(marketplace)

    async def _load(self, pin: Pin, *, cache_failures: bool = True) -> Marketplace:
        if not pin.trusted:
            marketplace = self._records.read_static(pin.name, pin.snapshot)
        elif cached := self._records.get(pin):
            marketplace = cached
        else:
            marketplace = await self.describe(pin.name, pin.snapshot)
            failed = any(problem.code in _TRANSIENT_CODES for problem in marketplace.all_problems())
            if not failed or (cache_failures and pin.snapshot):
                self._records.put(marketplace)
        self._loaded[pin] = marketplace
        return marketplace
