"""Finds the user's and the project's folders for the resolver.

The project readers are imported only if there is something to read, which keeps start-up fast.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import platformdirs
import trio

from callboard_actors.config.home import config_file
from callboard_actors.protocol.specs import Defaults, Pin, Problem, Resolve

from ..paths import INSTRUCTION_FILES, PROJECT_FOLDER_NAMES
from ..records import FOLDER_MARKETPLACES, Marketplace
from ..store.snapshots import Leases


class ProjectInputs(NamedTuple):
    """What the user's and the project's folders add to one request."""

    pins: tuple[Pin, ...] = ()
    defaults: Defaults | None = None
    warnings: tuple[Problem, ...] = ()


def user_folder_parents() -> list[Path]:
    """Return the possible parents of the user's folder, the most likely first.

    If `CALLBOARD_HOME` is set, only that home is searched.
    """
    if os.environ.get("CALLBOARD_HOME"):
        return [config_file().parent]
    return [config_file().parent, platformdirs.user_config_path("flux-cli")]


def has_project_files(workspace: str) -> bool:
    """Return whether the user or the workspace has a configuration, a folder or instructions."""
    places = [
        str(config_file()),
        *(f"{place}/{name}" for place in user_folder_parents() for name in PROJECT_FOLDER_NAMES),
    ]
    places += (f"{workspace}/{name}" for name in (*PROJECT_FOLDER_NAMES, *INSTRUCTION_FILES))
    return any(map(os.path.lexists, places))


def model_in(workspace: str, name: str, removed: tuple[str, ...], *, keyed: bool = True) -> str:
    """Call `choose_model`. A name without an endpoint means a model at the project's endpoint."""
    from callboard_actors.models.names import choose_model, lacks_endpoint

    if not lacks_endpoint(name):
        return choose_model(name, keyed=keyed)
    from .project_scan import scan_project

    return choose_model(name, at=scan_project(workspace, removed).defaults().endpoint)


class ProjectReader:
    """Reads the folders again for each request, and takes one snapshot of each state of them.

    With `assume_trusted`, all of a project is loaded, even if it has not been trusted.
    """

    def __init__(self, leases: Leases, assume_trusted: bool = False) -> None:
        self._leases, self._assume_trusted = leases, assume_trusted
        self._pins_by_digest: dict[str, Pin] = {}
        self._limiter = trio.CapacityLimiter(1)

    async def read(self, request: Resolve) -> ProjectInputs:
        """Return what the folders add to `request`. Raise `PluginError` for an unusable file."""
        if not has_project_files(request.workspace):
            return ProjectInputs()
        return await trio.to_thread.run_sync(self._read, request, limiter=self._limiter)

    def _read(self, request: Resolve) -> ProjectInputs:
        from .project_scan import scan_project

        found = scan_project(request.workspace, request.remove, self._assume_trusted)
        pins = []
        for folder in found.folders:
            from ..store.project_snapshots import snapshot_project

            pins.append(snapshot_project(folder, self._leases, self._pins_by_digest))
        return ProjectInputs(tuple(pins), found.defaults(), tuple(found.warnings))


def without_shadowed(marketplaces: Sequence[Marketplace]) -> list[Marketplace]:
    """Remove the user's tools, subagents and servers whose names the project uses too.

    The user's reduced marketplace is appended, so it replaces the original in a `Library`.
    """
    by_name = {marketplace.name: marketplace for marketplace in marketplaces}
    if not all(name in by_name for name in FOLDER_MARKETPLACES):
        return list(marketplaces)
    [user], [project] = (by_name[name].plugins for name in FOLDER_MARKETPLACES)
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
