"""Opens and replaces files safely.

- Only regular files are opened, because a FIFO or a device could block or never end.
- A reader sees the old file or the new one, never a partial write.
- A write to a symbolic link changes its target, and keeps the link.
- A writer holds the file's lock from reading to replacing. The lock works across processes.
"""

import os
import zlib
from contextlib import AbstractContextManager
from io import BufferedReader
from pathlib import Path

from callboard.sdk import atomic_writer, current_call, file_lock, state_dir

BINARY_CHECK_BYTES = 8192
"""The number of bytes at the start of a file that decide whether it is binary."""
_LOCK_COUNT = 64


def real_path(path: str) -> Path:
    """Return the real, absolute form of `path`, which is the path that approval checked."""
    return Path(os.path.realpath(current_call().workspace / os.path.expanduser(path)))


def display_path(path: str | Path) -> str:
    """Return a real path as the model sees it: relative to the workspace if it is inside."""
    return str(path).removeprefix(os.path.join(real_path("."), ""))


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:BINARY_CHECK_BYTES]


def open_file(path: Path) -> BufferedReader:
    """Open a regular file for reading. Raises `OSError`, with advice, for any other path."""
    if not path.exists():
        raise FileNotFoundError(
            f"There is no file {display_path(path)}. fs_glob finds files by name."
        )
    if path.is_dir():
        raise IsADirectoryError(f"{display_path(path)} is a folder. fs_list_directory lists it.")
    if not path.is_file():
        raise OSError(f"{display_path(path)} is a FIFO, a socket or a device, not a regular file.")
    return path.open("rb")


def locked(path: Path) -> AbstractContextManager[None]:
    """Return the lock for a file. Files share a fixed number of locks, chosen by a hash."""
    return file_lock(state_dir("locks") / f"file-{zlib.crc32(bytes(path)) % _LOCK_COUNT}")


def replace(path: Path, data: bytes) -> None:
    """Replace a file's contents atomically, keeping its mode and, if permitted, its owner."""
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"{display_path(path)} is read-only.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_writer(path, sync=True) as file:
        file.write(data)
