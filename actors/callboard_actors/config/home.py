"""Where Callboard keeps its state and reads its configuration."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs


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


def sync_folder(folder: Path) -> None:
    """Have the names in it outlast a power cut, if its file system and its mode allow."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_atomically(path: Path, text: str, *, durable: bool = False, replace: bool = True) -> None:
    """Write a private file. A reader sees the old one or the new one, whenever the writer dies.

    Unless it may `replace` one, raises `FileExistsError` if another writer was first.
    """
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            if durable:
                file.flush()
                os.fsync(descriptor)
        (os.replace if replace else os.link)(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    if durable:
        sync_folder(path.parent)


def memory_file(workspace: Path) -> Path:
    """Where the notes of the agents in a workspace are kept. It need not exist."""
    name = hashlib.sha256(bytes(workspace.resolve())).hexdigest()[:16]
    return state_dir("memory") / f"{name}.sqlite"


def config_file() -> Path:
    """The user's `config.toml`, which need not exist."""
    folder = os.environ.get("CALLBOARD_HOME") or platformdirs.user_config_dir("callboard")
    return Path(folder).expanduser().absolute() / "config.toml"
