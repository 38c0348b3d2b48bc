"""Atomic file writes: a reader sees the old file or the new one, even if the writer dies."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_writer(
    path: Path, *, sync: bool = False, private: bool = False, replace: bool = True
) -> Iterator[BinaryIO]:
    """Open a temporary binary file that becomes `path` when the block ends without an error.

    A file that is replaced keeps its mode and, where the system permits it, its owner.

    Args:
        path: The file to write. Its folder must exist. A symbolic link is replaced, not followed.
        sync: Flush the contents to disk before they become `path`.
        private: Make the file accessible to its owner only, whatever the old file's mode was.
        replace: If false, raise `FileExistsError` when `path` already exists.

    Raises:
        OSError: The file cannot be written. `path` is then unchanged.

    Example:
        with atomic_writer(Path("notes.txt")) as file:
            file.write(b"Hello")
    """
    old = None
    if not private:
        with suppress(FileNotFoundError):
            old = path.stat()
    temporary = path.with_name(f".callboard-{os.urandom(8).hex()}")
    mode = 0o600 if private or old else 0o666
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            if old:
                with suppress(OSError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            if sync:
                os.fsync(descriptor)
        (os.replace if replace else os.link)(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, text: str, *, durable: bool = False, replace: bool = True) -> None:
    """Write text to a file that only its owner can read.

    With `durable`, the file and its name survive a power failure. Without `replace`, this raises
    `FileExistsError` if another writer was first.
    """
    with atomic_writer(path, sync=durable, private=True, replace=replace) as file:
        file.write(text.encode())
    if durable:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Flush a folder's entries to disk, if its file system and its permissions allow that."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
