"""The actor that answers `Resolve` and `ResolveChild`."""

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
from .environment import carry_out
from .loader import Loader
from .lookup import Library
from .project_discovery import Folders, Local, without_hidden
from .request import plan_agent, plan_child

REMEMBERED = 256
"""How many answers are kept."""
RETRY_AFTER = 30.0
"""Seconds for which an answer that lacks a failed server's tools is given again."""


@dataclass
class _Answer:
    working: trio.Lock = field(default_factory=trio.Lock)
    resolved: Resolved | None = None
    expires: float = -math.inf


class Resolver(SystemActor):
    """Equal requests share one answer until the store or the configuration changes."""

    kind = "resolver"
    concurrency = math.inf

    def __init__(self, trusting: bool = False) -> None:
        """`trusting` takes a project whole, trusted or not: it is for `plugin check`."""
        self._leases = Leases()
        self._folders = Folders(self._leases, trusting)
        self._loading = trio.Lock()
        self._answers: dict[Hashable, _Answer] = {}

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        self._loader = Loader(self.system, self._leases)
        self._watched = (index_file(), config_file())
        with self._leases:
            yield

    @handler
    async def answer(self, message: Resolve | ResolveChild) -> Resolved:
        local = Local()
        if isinstance(message, Resolve):
            try:
                local = await self._folders.read(message)
            except PluginError as error:
                return Resolved(problems=error.problems)
            key: Hashable = (message.model_dump_json(), local, *map(_version_of, self._watched))
        else:
            key = (message.parent.checksum, message.target, message.workspace, message.model)
        answer = self._answers.pop(key) if key in self._answers else _Answer()
        self._answers[key] = answer  # At the end, so that the one least lately used is first.
        if len(self._answers) > REMEMBERED:
            del self._answers[next(iter(self._answers))]
        if answer.resolved and trio.current_time() < answer.expires:
            return answer.resolved
        async with answer.working:
            if not answer.resolved or trio.current_time() >= answer.expires:
                try:
                    answer.resolved = await self._resolve(message, local)
                except PluginError as error:
                    return Resolved(problems=error.problems)
                answer.expires = trio.current_time() + _lifetime(answer.resolved)
            return answer.resolved

    async def _resolve(self, message: Resolve | ResolveChild, local: Local) -> Resolved:
        warnings = list(local.warnings)
        async with self._loading:
            if isinstance(message, Resolve):
                index = read_index()
                folders = [await self._loader.folder(path) for path in message.marketplaces]
                installed = await self._loader.installed(index)
                own = without_hidden([await self._loader.fresh(pin) for pin in local.pins])
                library = Library([*installed, *folders, *own], index.agents)
                plan = plan_agent(library, message, [folder.name for folder in folders])
                plan = replace(plan, configured=local.defaults)
                warnings += (problem for folder in folders for problem in folder.problems)
            else:
                library = Library(without_hidden(await self._loader.pinned(message.parent.pins)))
                plan = plan_child(library, message.parent, message.target)
        resolved = await carry_out(self.system, library, plan, message, warnings)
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
