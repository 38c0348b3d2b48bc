"""Locates Callboard's home folder and its configuration file."""

import hashlib
import os
from pathlib import Path

import platformdirs

from .atomic_write import sync_folder


def state_dir(name: str) -> Path:
    """Return a folder in Callboard's home, creating it with access for its owner only.

    Args:
        name: The folder's name.

    Raises:
        OSError: The folder cannot be created.

    Example:
        lock_file = state_dir("locks") / "my-plugin"
    """
    home = Path(os.environ.get("CALLBOARD_HOME") or platformdirs.user_data_dir("callboard"))
    home = home.expanduser().absolute()
    if not (home / name).is_dir():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / name).mkdir(mode=0o700, exist_ok=True)
        sync_folder(home)  # SQLite syncs a journal's folder, but not the folders above it.
        sync_folder(home.parent)
    return home / name


def memory_file(workspace: Path) -> Path:
    """Return the path of the SQLite file with a workspace's agent notes. It may not exist."""
    name = hashlib.sha256(bytes(workspace.resolve())).hexdigest()[:16]
    return state_dir("memory") / f"{name}.sqlite"


def config_file() -> Path:
    """Return the path of the user's `config.toml`. It may not exist."""
    folder = os.environ.get("CALLBOARD_HOME") or platformdirs.user_config_dir("callboard")
    return Path(folder).expanduser().absolute() / "config.toml"
