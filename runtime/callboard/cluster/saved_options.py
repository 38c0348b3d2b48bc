"""How other machines took part in a task, and so how they will when it is resumed."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from callboard_actors.config.atomic_write import write_atomically
from callboard_actors.config.home import state_dir
from callboard_bus import Data

from ..journal.records import journal_of


class ClusterOptions(Data):
    format: Literal[1] = 1
    listen: str = ""
    on: tuple[str, ...] = ()


def save_cluster_options(task: str, reach: ClusterOptions) -> None:
    write_atomically(_file(task), f"{reach.model_dump_json()}\n")


def saved_cluster_options(task: str) -> ClusterOptions:
    with suppress(OSError, ValueError):
        return ClusterOptions.model_validate_json(_file(task).read_bytes())
    return ClusterOptions()


def _file(task: str) -> Path:
    return state_dir("listening") / Path(journal_of(task)).name
