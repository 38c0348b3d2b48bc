"""The resolver's way in. Where there is nothing to read, nothing more is imported."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import platformdirs
import trio

from callboard_actors.config.home import config_file
from callboard_actors.protocol.specs import Defaults, Pin, Problem, Resolve

from ..records import FOLDERS, Marketplace
from ..store.snapshots import Leases

NAMES = (".callboard", ".flux-cli")
INSTRUCTIONS = ("AGENT.md", "AGENTS.md", "AGENT.MD")


class Local(NamedTuple):
    """What the user's and the project's folders add to one request."""

    pins: tuple[Pin, ...] = ()
    defaults: Defaults | None = None
    warnings: tuple[Problem, ...] = ()


def user_places() -> list[Path]:
    """Where the user's folder may be, the likeliest first. CALLBOARD_HOME stands alone."""
    if os.environ.get("CALLBOARD_HOME"):
        return [config_file().parent]
    return [config_file().parent, platformdirs.user_config_path("flux-cli")]


def has_any(workspace: str) -> bool:
    """Whether there is anything to read."""
    places = [str(config_file()), *(f"{place}/{name}" for place in user_places() for name in NAMES)]
    places += (f"{workspace}/{name}" for name in (*NAMES, *INSTRUCTIONS))
    return any(map(os.path.lexists, places))


def model_in(workspace: str, name: str, removed: tuple[str, ...], *, keyed: bool = True) -> str:
    """`choose_model`, where a name with no endpoint in it means a model at the project's."""
    from callboard_actors.models.names import choose_model, lacks_endpoint

    if not lacks_endpoint(name):
        return choose_model(name, keyed=keyed)
    from .project_scan import scan_project

    return choose_model(name, at=scan_project(workspace, removed).defaults().endpoint)


class Folders:
    """Reads them afresh for each request, and snapshots each state of them once.

    If `trusting`, a project is taken whole, whether or not it has been trusted.
    """

    def __init__(self, leases: Leases, trusting: bool = False) -> None:
        self._leases, self._trusting = leases, trusting
        self._taken: dict[str, Pin] = {}
        self._one_at_a_time = trio.CapacityLimiter(1)

    async def read(self, request: Resolve) -> Local:
        """Raises `PluginError`."""
        if not has_any(request.workspace):
            return Local()
        return await trio.to_thread.run_sync(self._read, request, limiter=self._one_at_a_time)

    def _read(self, request: Resolve) -> Local:
        from .project_scan import scan_project

        found = scan_project(request.workspace, request.remove, self._trusting)
        pins = []
        for folder in found.folders:
            from ..store.project_snapshots import freeze

            pins.append(freeze(folder, self._leases, self._taken))
        return Local(tuple(pins), found.defaults(), tuple(found.warnings))


def without_hidden(marketplaces: Sequence[Marketplace]) -> list[Marketplace]:
    """The project's tools, subagents and servers hide the user's of the same names."""
    by_name = {marketplace.name: marketplace for marketplace in marketplaces}
    if not all(name in by_name for name in FOLDERS):
        return list(marketplaces)
    [user], [project] = (by_name[name].plugins for name in FOLDERS)
    tools, servers = {t.name for t in project.tools}, {s.name for s in project.servers}
    subagents = {subagent.declared.id for subagent in project.subagents}
    rest = {
        "tools": tuple(tool for tool in user.tools if tool.name not in tools),
        "servers": tuple(server for server in user.servers if server.name not in servers),
        "subagents": tuple(s for s in user.subagents if s.declared.id not in subagents),
    }
    visible = by_name[user.marketplace].model_copy(
        update={"plugins": (user.model_copy(update=rest),)}
    )
    return [*marketplaces, visible]
