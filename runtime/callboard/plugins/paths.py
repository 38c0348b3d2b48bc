"""Where the store keeps things, and how they are made to outlast a power cut."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from callboard_actors.config.atomic_write import sync_folder
from callboard_actors.config.home import state_dir

BUILT_IN_ROOT = Path(__file__).resolve().parent.parent / "builtin"

_SYNCS_AT_ONCE = 16


def store_folder(name: str = "") -> Path:
    folder = state_dir("plugins").resolve() / name
    if not folder.is_dir():
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)
    return folder


def data_folder(marketplace: str, plugin: str) -> Path:
    """A plugin's PLUGIN_DATA, which outlives its updates. It is made when first needed."""
    return store_folder("data") / marketplace / plugin


def sync_tree(root: Path) -> None:
    """Put all that is in a folder on the disk. Syncs that wait together share their flushes."""
    paths = [str(root)]
    for folder, folders, files in os.walk(root):
        paths += (f"{folder}/{name}" for name in folders + files)
    shares = (paths[first::_SYNCS_AT_ONCE] for first in range(_SYNCS_AT_ONCE))
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
        list(threads.map(_sync_each, filter(None, shares)))


def _sync_each(paths: list[str]) -> None:
    for path in paths:
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            sync_folder(Path(path))
        elif stat.S_ISREG(mode):
            with open(path, "rb", buffering=0) as file:
                os.fsync(file)
