"""Copies of marketplaces that never change, each named by the checksum of its contents.

A snapshot is synced and then appears by one rename, so it is whole or absent after any crash.
Whoever is about to use one holds a shared lock on its folder, and pruning takes only what it can
lock alone: so it cannot vanish between being chosen and being recorded in the index or a journal.
"""

import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from callboard_actors.config.atomic_write import sync_folder

from ..paths import store_folder, sync_tree
from ..records import PluginError

MAX_FILES = 50_000
MAX_BYTES = 512 << 20
MAX_DEPTH = 40

IGNORED = frozenset(
    {".git", ".hg", ".venv", ".DS_Store", "__pycache__"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
NOWHERE = "/dev/null/outside"
"""What a link that led out of the marketplace points to in its snapshot. It cannot exist."""


@dataclass(frozen=True, slots=True)
class FileEntry:
    name: str
    """The path from the root."""
    mode: int
    size: int

    @property
    def is_executable(self) -> bool:
        return stat.S_ISREG(self.mode) and bool(self.mode & stat.S_IXUSR)


def walk(root: Path, under: str = "") -> Iterator[FileEntry]:
    """The files, links and folders that a snapshot of `root` holds, in a fixed order."""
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
    """Changes whenever the entry's kind or contents do."""
    if stat.S_ISDIR(entry.mode):
        return "folder"
    if stat.S_ISLNK(entry.mode):
        return f"link to {link_target(root, entry)}"
    with open(root / entry.name, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() + "x" * entry.is_executable


def link_target(root: Path, entry: FileEntry) -> str:
    """What a link finally names, as a path from the root, or NOWHERE."""
    target = Path(os.path.realpath(root / entry.name))
    is_kept = target.is_relative_to(root) and target.exists()
    return str(target.relative_to(root)) if is_kept else NOWHERE


def snapshot_folder(checksum: str) -> Path:
    return store_folder("snapshots") / checksum


class Leases(ExitStack):
    """Keeps snapshots from being pruned until it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._held: set[str] = set()

    def hold(self, checksum: str) -> bool:
        """False if there is no such snapshot."""
        if checksum not in self._held and _lock(self, snapshot_folder(checksum), fcntl.LOCK_SH):
            self._held.add(checksum)
        return checksum in self._held

    def take(self, source: Path) -> str:
        """Snapshot a folder and hold the result. Raises `PluginError` past the limits."""
        try:
            entries = list(_within_limits(source))
            checksum = _checksum(source, entries)
            if not self.hold(checksum):
                checksum = self._copy(source, entries)
        except OSError as error:
            message = f"{error.filename or source} could not be copied: {error.strerror}."
            raise PluginError.of("snapshot_failed", f"{message} Fix that and try again.") from error
        sync_folder(store_folder("snapshots"))  # Whoever made it may have died before doing so.
        return checksum

    def _copy(self, source: Path, entries: list[FileEntry]) -> str:
        with ExitStack() as stack:
            draft = scratch_folder(stack) / "snapshot"
            draft.mkdir()
            for entry in entries:
                copy = draft / entry.name
                if stat.S_ISDIR(entry.mode):
                    copy.mkdir()
                elif stat.S_ISLNK(entry.mode):
                    target = link_target(source, entry)
                    relative = os.path.relpath(draft / target, copy.parent)
                    copy.symlink_to(target if target == NOWHERE else relative)
                else:
                    shutil.copyfile(source / entry.name, copy)
                    copy.chmod(0o555 if entry.is_executable else 0o444)
            # The source may have been edited meanwhile, so the copy is named by what it holds.
            checksum = _checksum(draft, entries)
            sync_tree(draft)
            _lock(stack, draft, fcntl.LOCK_SH)
            try:
                draft.rename(snapshot_folder(checksum))
            except OSError:
                if not self.hold(checksum):  # Otherwise another process made the same snapshot.
                    raise
            self.hold(checksum)
        return checksum


def scratch_folder(stack: ExitStack) -> Path:
    """A folder beside the snapshots. It goes with `stack`, or after a crash at the next prune."""
    while True:
        folder = Path(tempfile.mkdtemp(dir=store_folder("snapshots"), prefix=".scratch-"))
        if _lock(stack, folder, fcntl.LOCK_SH):
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            return folder


def delete_if_unheld(folder: Path) -> bool:
    with ExitStack() as stack, suppress(BlockingIOError):
        if _lock(stack, folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # Moved first, so that a crash leaves no half of a snapshot under its checksum.
            folder.rename(scratch_folder(stack) / "old")
            return True
    return False


def _lock(stack: ExitStack, folder: Path, how: int) -> bool:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, how)
        return os.path.samestat(os.fstat(descriptor), folder.stat())
    except FileNotFoundError:
        return False


def _within_limits(source: Path) -> Iterator[FileEntry]:
    home = store_folder().parent
    ours = f"{home.relative_to(source)}/" if home.is_relative_to(source) else "/"
    size = 0
    entries = (entry for entry in walk(source) if not f"{entry.name}/".startswith(ours))
    for count, entry in enumerate(entries, start=1):
        size += entry.size
        if count > MAX_FILES or size > MAX_BYTES or entry.name.count("/") >= MAX_DEPTH:
            raise PluginError.of(
                "marketplace_too_large",
                f"{source} is past the limits of a marketplace: {MAX_FILES:,} files, "
                f"{MAX_BYTES >> 20} MiB, {MAX_DEPTH} folders deep. Keep data outside it.",
            )
        if entry.name != entry.name.encode(errors="replace").decode():
            message = f"{source}: the file name {entry.name!a} is not UTF-8. Rename it."
            raise PluginError.of("snapshot_failed", message)
        yield entry


def checksum_of(folder: Path) -> str:
    """Changes whenever anything in the folder does."""
    return _checksum(folder, list(walk(folder)))


def _checksum(root: Path, entries: list[FileEntry]) -> str:
    digest = hashlib.sha256()
    for entry in entries:
        digest.update(f"{entry.name}\0{fingerprint(root, entry)}\0".encode())
    return digest.hexdigest()
