"""Saves the `--listen` and `--on` options of a task, so that a resume can use them again."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from callboard_actors.config.atomic_write import write_atomically
from callboard_actors.config.home import state_dir
from callboard_bus import Data

from ..journal.records import journal_of


class ClusterOptions(Data):
    """The options with which other machines took part in a task."""

    format: Literal[1] = 1
    listen: str = ""
    on: tuple[str, ...] = ()


def save_cluster_options(task: str, options: ClusterOptions) -> None:
    write_atomically(_file(task), f"{options.model_dump_json()}\n")


def saved_cluster_options(task: str) -> ClusterOptions:
    with suppress(OSError, ValueError):
        return ClusterOptions.model_validate_json(_file(task).read_bytes())
    return ClusterOptions()


def _file(task: str) -> Path:
    return state_dir("listening") / Path(journal_of(task)).name
