"""The `Resolver` actor, which answers `Resolve` and `ResolveChild` and caches the results."""

import math
import os
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import trio

from callboard_actors.config.home import config_file
from callboard_actors.core import SystemActor, handler
from callboard_actors.protocol.specs import Resolve, ResolveChild, Resolved

from ..records import PluginError
from ..store.index import index_file, read_index
from ..store.snapshots import Leases
from .environment import resolve_plan
from .loader import Loader
from .lookup import Library
from .project_discovery import ProjectInputs, ProjectReader, without_shadowed
from .request import plan_agent, plan_child

CACHE_SIZE = 256
"""The maximum number of cached results."""
RETRY_AFTER = 30.0
"""How long, in seconds, a result is cached if one of its servers failed to start."""


@dataclass
class _CacheEntry:
    """A cached result. Its lock makes equal requests wait for a single resolution."""

    lock: trio.Lock = field(default_factory=trio.Lock)
    resolved: Resolved | None = None
    expires: float = -math.inf


class Resolver(SystemActor):
    """Resolves agents. Equal requests share a result until the store or configuration changes."""

    kind = "resolver"
    concurrency = math.inf

    def __init__(self, assume_trusted: bool = False) -> None:
        """With `assume_trusted`, load all of an untrusted project, as `plugin check` does."""
        self._leases = Leases()
        self._folders = ProjectReader(self._leases, assume_trusted)
        self._loading = trio.Lock()
        self._cache: dict[Hashable, _CacheEntry] = {}

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        self._loader = Loader(self.system, self._leases)
        self._watched = (index_file(), config_file())
        with self._leases:
            yield

    @handler
    async def answer(self, message: Resolve | ResolveChild) -> Resolved:
        projects = ProjectInputs()
        if isinstance(message, Resolve):
            try:
                projects = await self._folders.read(message)
            except PluginError as error:
                return Resolved(problems=error.problems)
            key: Hashable = (message.model_dump_json(), projects, *map(_version_of, self._watched))
        else:
            key = (message.parent.checksum, message.target, message.workspace, message.model)
        entry = self._cache.pop(key) if key in self._cache else _CacheEntry()
        self._cache[key] = entry  # The least recently used entry stays first.
        if len(self._cache) > CACHE_SIZE:
            del self._cache[next(iter(self._cache))]
        if entry.resolved and trio.current_time() < entry.expires:
            return entry.resolved
        async with entry.lock:
            if not entry.resolved or trio.current_time() >= entry.expires:
                try:
                    entry.resolved = await self._resolve(message, projects)
                except PluginError as error:
                    return Resolved(problems=error.problems)
                entry.expires = trio.current_time() + _lifetime(entry.resolved)
            return entry.resolved

    async def _resolve(self, message: Resolve | ResolveChild, projects: ProjectInputs) -> Resolved:
        warnings = list(projects.warnings)
        async with self._loading:
            if isinstance(message, Resolve):
                index = read_index()
                folders = [await self._loader.folder(path) for path in message.marketplaces]
                installed = await self._loader.installed(index)
                from_folders = without_shadowed(
                    [await self._loader.fresh(pin) for pin in projects.pins]
                )
                library = Library([*installed, *folders, *from_folders], index.agents)
                plan = plan_agent(library, message, [folder.name for folder in folders])
                plan = replace(plan, configured=projects.defaults)
                warnings += (problem for folder in folders for problem in folder.problems)
            else:
                library = Library(without_shadowed(await self._loader.pinned(message.parent.pins)))
                plan = plan_child(library, message.parent, message.target)
        resolved = await resolve_plan(self.system, library, plan, message, warnings)
        for snapshot in resolved.resolution.snapshots if resolved.resolution else ():
            self._leases.hold(snapshot)
        return resolved


def _lifetime(resolved: Resolved) -> float:
    warnings = resolved.resolution.warnings if resolved.resolution else ()
    return RETRY_AFTER if any(w.code == "mcp_server_unavailable" for w in warnings) else math.inf


def _version_of(file: Path) -> Hashable:
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
