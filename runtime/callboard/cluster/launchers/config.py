"""Finds the launcher that `--on` names: a `[clusters.NAME]` table, or an engine."""

from typing import Any

from pydantic import ValidationError

from callboard_actors.config.home import config_file
from callboard_actors.config.toml import read_toml
from callboard_bus.codec import explain

from ..invites import check_name
from ..messages import ClusterError
from .base import Launcher
from .ray import Ray
from .slurm import Slurm
from .ssh import Ssh

LAUNCHERS: dict[str, type[Launcher]] = {"ray": Ray, "slurm": Slurm, "ssh": Ssh}


def tables() -> dict[str, dict[str, Any]]:
    path = config_file()
    found = read_toml(path, ClusterError).get("clusters", {})
    if not (isinstance(found, dict) and all(isinstance(each, dict) for each in found.values())):
        raise ClusterError(f"{path}: give each cluster a table of its own, as [clusters.NAME].")
    return found


def require_client(name: str, launcher: Launcher) -> None:
    if not launcher.is_installed():
        kind = type(launcher).__name__.lower()
        hint = f"See docs/clusters/{kind}.md."
        raise ClusterError(f"The cluster {name} needs {kind}, which is not installed here. {hint}")


def launcher_for(on: str) -> tuple[str, Launcher]:
    """Return the cluster's name and launcher for `NAME` or `NAME:ARGUMENT`.

    A table that is named after an engine holds the defaults of that engine. Raises `ClusterError`.
    """
    name, _, argument = on.strip().partition(":")
    known = tables()
    if name not in known and name not in LAUNCHERS:
        raise ClusterError(
            f"There is no cluster called {name!r}. Name ssh:HOST,HOST, slurm, ray, ray:ADDRESS, "
            f"or a [clusters.NAME] of {config_file()}, which has {', '.join(known) or 'none'}."
        )
    source = f"{config_file()}, [clusters.{name}]" if name in known else f"--on {on}"
    table = dict(known.get(name, {}))
    kind = str(table.pop("engine", name)).lower()
    if not (launcher := LAUNCHERS.get(kind)):
        raise ClusterError(f"{source}: set `engine` to one of {', '.join(LAUNCHERS)}.")
    if argument:
        table[launcher.argument] = argument
    try:
        return check_name(name, "the name of a cluster"), launcher.model_validate(table)
    except ValidationError as error:
        hint = f"The options are in docs/clusters/{kind}.md."
        raise ClusterError(f"{source}: {explain(error)}. {hint}") from None
