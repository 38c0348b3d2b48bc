"""A file that says who owns something, for as long as that process lives.

The lock is the truth and the kernel drops it when its process dies, so an owner is never guessed
to be dead. The contents only say where the owner can be asked.
"""

import fcntl
import json
import os
import socket
from pathlib import Path
from typing import NamedTuple, Self


class LockOwner(NamedTuple):
    host: str = ""
    pid: int = 0
    control_address: str = ""
    mailbox: str = ""
    epoch: int = 0


class Locked(Exception):
    def __init__(self, owner: LockOwner) -> None:
        self.owner = owner
        """Blank if it has not yet said who it is."""


class OwnerLock:
    def __init__(self, path: Path) -> None:
        """Take the lease, or raise `Locked`."""
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise Locked(_read(path)) from None
        self.path = path

    def sign(self, control_address: str, mailbox: str = "", epoch: int = 0) -> Self:
        owner = LockOwner(socket.gethostname(), os.getpid(), control_address, mailbox, epoch)
        os.pwrite(self._descriptor, json.dumps(owner._asdict()).encode().ljust(512), 0)
        return self

    def release(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)


def owner_of(path: Path) -> LockOwner | None:
    """Who holds the lease now, if anyone does."""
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
    except (OSError, ValueError):
        return LockOwner()
