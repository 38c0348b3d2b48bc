"""Lists, fingerprints and syncs the files in a folder tree."""

import hashlib
import os
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from callboard_actors.config.atomic_write import sync_folder

IGNORED = frozenset(
    {".git", ".hg", ".venv", ".DS_Store", "__pycache__"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
NOWHERE = "/dev/null/outside"
"""In a snapshot, the target of a link that left the marketplace. This path cannot exist."""

_SYNC_THREADS = 16


@dataclass(frozen=True, slots=True)
class FileEntry:
    """A file, link or folder that `walk` found."""

    name: str
    """The path relative to the root."""
    mode: int
    size: int

    @property
    def is_executable(self) -> bool:
        return stat.S_ISREG(self.mode) and bool(self.mode & stat.S_IXUSR)


def walk(root: Path, under: str = "") -> Iterator[FileEntry]:
    """Yield the files, links and folders that a snapshot of `root` contains, in a fixed order."""
    with os.scandir(root / under) as listing:
        children = sorted(listing, key=lambda child: child.name)
    for child in children:
        status = child.stat(follow_symlinks=False)
        entry = FileEntry(under + child.name, status.st_mode, status.st_size)
        if child.name in IGNORED:
            continue
        if stat.S_ISDIR(entry.mode):
            yield entry
            yield from walk(root, f"{entry.name}/")
        elif stat.S_ISREG(entry.mode) or stat.S_ISLNK(entry.mode):
            yield entry


def fingerprint(root: Path, entry: FileEntry) -> str:
    """Return a string that changes whenever the entry's kind or contents change."""
    if stat.S_ISDIR(entry.mode):
        return "folder"
    if stat.S_ISLNK(entry.mode):
        return f"link to {link_target(root, entry)}"
    with open(root / entry.name, "rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    return f"{checksum}x" if entry.is_executable else checksum


def link_target(root: Path, entry: FileEntry) -> str:
    """Return a link's final target relative to `root`, or `NOWHERE` if it is not inside."""
    target = Path(os.path.realpath(root / entry.name))
    is_inside = target.is_relative_to(root) and target.exists()
    return str(target.relative_to(root)) if is_inside else NOWHERE


def sync_tree(root: Path) -> None:
    """Sync everything in a folder to disk, in threads, because concurrent syncs share flushes."""
    paths = [str(root)]
    for folder, folders, files in os.walk(root):
        paths += (f"{folder}/{name}" for name in folders + files)
    batches = (paths[first::_SYNC_THREADS] for first in range(_SYNC_THREADS))
    with ThreadPoolExecutor(_SYNC_THREADS) as threads:
        list(threads.map(_sync_each, filter(None, batches)))


def _sync_each(paths: list[str]) -> None:
    for path in paths:
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            sync_folder(Path(path))
        elif stat.S_ISREG(mode):
            with open(path, "rb", buffering=0) as file:
                os.fsync(file)
