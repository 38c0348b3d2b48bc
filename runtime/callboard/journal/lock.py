"""A lock file that names the process which owns something, for as long as that process lives.

The lock decides who the owner is. The kernel releases it when the process dies, so no timeout has
to guess that. The file's contents only say where the owner can be reached.
"""

import fcntl
import json
import os
import socket
from pathlib import Path
from typing import NamedTuple, Self


class LockOwner(NamedTuple):
    """The process that holds a lock, and the address and mailbox at which it answers."""

    host: str = ""
    pid: int = 0
    control_address: str = ""
    mailbox: str = ""


class Locked(Exception):
    """Another process holds the lock."""

    def __init__(self, owner: LockOwner) -> None:
        self.owner = owner
        """Its fields are empty if it has not yet signed the file."""


class OwnerLock:
    """An exclusive lock that this process holds until `release`."""

    def __init__(self, path: Path) -> None:
        """Take the lock, or raise `Locked`."""
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise Locked(_read(path)) from None
        self.path = path

    def sign(self, control_address: str, mailbox: str = "") -> Self:
        """Write into the file where this process can be reached."""
        owner = LockOwner(socket.gethostname(), os.getpid(), control_address, mailbox)
        os.pwrite(self._descriptor, json.dumps(owner._asdict()).encode().ljust(512), 0)
        return self

    def release(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)


def owner_of(path: Path) -> LockOwner | None:
    """Return the process that holds the lock now, if any does."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        pass
    except BlockingIOError:
        return _read(path)
    return None


def _read(path: Path) -> LockOwner:
    try:
        return LockOwner(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return LockOwner()
