"""Snapshots: immutable copies of marketplaces, each named by the checksum of its contents.

A snapshot is synced and then renamed into place, so after a crash it is either complete or absent.
A process that is about to use a snapshot takes a shared lock on its folder, and pruning needs an
exclusive lock. So a snapshot cannot be deleted between being chosen and being recorded in the index
or in a journal.
"""

import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from callboard_actors.config.atomic_write import sync_folder

from ..file_tree import NOWHERE, FileEntry, fingerprint, link_target, sync_tree, walk
from ..paths import store_folder
from ..records import BUILT_IN, USER, PluginError

MAX_FILES = 50_000
MAX_BYTES = 512 << 20
MAX_DEPTH = 40


def snapshot_folder(checksum: str) -> Path:
    return store_folder("snapshots") / checksum


class Leases(ExitStack):
    """Shared locks on snapshots, which protect them from pruning until this object is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._held: set[str] = set()

    def hold(self, checksum: str) -> bool:
        """Lock a snapshot. Return False if it does not exist."""
        if checksum not in self._held and _lock(self, snapshot_folder(checksum), fcntl.LOCK_SH):
            self._held.add(checksum)
        return checksum in self._held

    def take(self, source: Path) -> str:
        """Snapshot a folder, lock the snapshot, and return its checksum.

        Raise `PluginError` if the folder exceeds the limits or cannot be copied.
        """
        try:
            entries = list(_within_limits(source))
            checksum = _checksum(source, entries)
            if not self.hold(checksum):
                checksum = self._copy(source, entries)
        except OSError as error:
            message = f"{error.filename or source} could not be copied: {error.strerror}."
            raise PluginError.of("snapshot_failed", f"{message} Fix that and try again.") from error
        sync_folder(store_folder("snapshots"))  # Its creator may have crashed before syncing.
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
            # The source may have been edited meanwhile, so the copy's own checksum names it.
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
    """Create a temporary folder next to the snapshots.

    It is deleted when `stack` closes or, after a crash, by the next pruning.
    """
    while True:
        folder = Path(tempfile.mkdtemp(dir=store_folder("snapshots"), prefix=".scratch-"))
        if _lock(stack, folder, fcntl.LOCK_SH):
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            return folder


def delete_if_unheld(folder: Path) -> bool:
    """Delete a snapshot or scratch folder unless it is locked. Return whether it was deleted."""
    with ExitStack() as stack, suppress(BlockingIOError):
        if _lock(stack, folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # Move it first, so that a crash cannot leave a partial snapshot under its checksum.
            folder.rename(scratch_folder(stack) / "old")
            return True
    return False


def _lock(stack: ExitStack, folder: Path, operation: int) -> bool:
    """Lock a folder until `stack` closes. Return False if it was removed or replaced."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, operation)
        return os.path.samestat(os.fstat(descriptor), folder.stat())
    except FileNotFoundError:
        return False


def _within_limits(source: Path) -> Iterator[FileEntry]:
    home = store_folder().parent
    home_prefix = f"{home.relative_to(source)}/" if home.is_relative_to(source) else "/"
    size = 0
    entries = (entry for entry in walk(source) if not f"{entry.name}/".startswith(home_prefix))
    for count, entry in enumerate(entries, start=1):
        size += entry.size
        if count > MAX_FILES or size > MAX_BYTES or entry.name.count("/") >= MAX_DEPTH:
            raise PluginError.of(
                "marketplace_too_large",
                f"{source} exceeds the limits of a marketplace: {MAX_FILES:,} files, "
                f"{MAX_BYTES >> 20} MiB, {MAX_DEPTH} folders deep. Keep data outside it.",
            )
        if entry.name != entry.name.encode(errors="replace").decode():
            message = f"{source}: the file name {entry.name!a} is not UTF-8. Rename it."
            raise PluginError.of("snapshot_failed", message)
        yield entry


def checksum_of(folder: Path) -> str:
    """Return a checksum of everything in the folder."""
    return _checksum(folder, list(walk(folder)))


def _checksum(root: Path, entries: list[FileEntry]) -> str:
    digest = hashlib.sha256()
    for entry in entries:
        digest.update(f"{entry.name}\0{fingerprint(root, entry)}\0".encode())
    return digest.hexdigest()


def take_snapshot(folder: Path, leases: Leases, fallback_name: str = "") -> tuple[str, str]:
    """Snapshot a marketplace, and return its name and checksum, or raise `PluginError`."""
    from ..formats.detection import check_is_marketplace, marketplace_name

    folder = folder.expanduser().resolve()
    check_is_marketplace(folder)
    name = marketplace_name(folder, fallback_name or folder.name)
    if name in (BUILT_IN, USER):
        message = f"{folder}: the name {name!r} is reserved by Callboard. Choose another name."
        raise PluginError.of("marketplace_invalid", message)
    return name, leases.take(folder)
