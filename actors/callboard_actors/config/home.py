"""Where Callboard keeps its state and reads its configuration."""

import hashlib
import os
from pathlib import Path

import platformdirs

from .atomic_write import sync_folder


def state_dir(name: str) -> Path:
    """A folder of state, made on first use and readable by its owner only."""
    home = Path(os.environ.get("CALLBOARD_HOME") or platformdirs.user_data_dir("callboard"))
    home = home.expanduser().absolute()
    if not (home / name).is_dir():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / name).mkdir(mode=0o700, exist_ok=True)
        sync_folder(home)  # SQLite syncs the folder that a journal is in, and none above it.
        sync_folder(home.parent)
    return home / name


def memory_file(workspace: Path) -> Path:
    """Where the notes of the agents in a workspace are kept. It need not exist."""
    name = hashlib.sha256(bytes(workspace.resolve())).hexdigest()[:16]
    return state_dir("memory") / f"{name}.sqlite"


def config_file() -> Path:
    """The user's `config.toml`, which need not exist."""
    folder = os.environ.get("CALLBOARD_HOME") or platformdirs.user_config_dir("callboard")
    return Path(folder).expanduser().absolute() / "config.toml"
