"""Opening and replacing files.

- Only regular files are opened: a FIFO or a device could block, or never end.
- A reader sees the old file or the new one, never a part. A link is written through, not replaced.
- Whoever changes a file holds its lock from reading to replacing, in whichever process.
"""

import os
import zlib
from contextlib import AbstractContextManager
from io import BufferedReader
from pathlib import Path

from callboard.sdk import atomic_writer, current_call, file_lock, state_dir

SNIFFED = 8192
_LOCKS = 64


def locate(path: str) -> Path:
    """Where `path` really is: the place that approval judged."""
    return Path(os.path.realpath(current_call().workspace / os.path.expanduser(path)))


def shown(path: str | Path) -> str:
    """A real path as the model should write it."""
    return str(path).removeprefix(os.path.join(locate("."), ""))


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:SNIFFED]


def open_file(path: Path) -> BufferedReader:
    """Raises OSError, with the cure, for anything but a regular file."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {shown(path)}. fs_glob finds files by name.")
    if path.is_dir():
        raise IsADirectoryError(f"{shown(path)} is a folder. fs_list_directory lists it.")
    if not path.is_file():
        raise OSError(f"{shown(path)} is a FIFO, a socket or a device, not a regular file.")
    return path.open("rb")


def locked(path: Path) -> AbstractContextManager[None]:
    return file_lock(state_dir("locks") / f"file-{zlib.crc32(bytes(path)) % _LOCKS}")


def replace(path: Path, data: bytes) -> None:
    """Give `path` these contents, keeping its mode and, where that is permitted, its owner."""
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"{shown(path)} is read-only.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_writer(path, sync=True) as file:
        file.write(data)
