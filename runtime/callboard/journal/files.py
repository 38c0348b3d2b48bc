"""The files of one journal, and the folder that holds all journals of a home.

`Journal` reaches the disk only through these classes, so a test can simulate the disk.
"""

from __future__ import annotations

import os
import secrets
import sqlite3
import struct
import time
import zlib
from contextlib import suppress
from pathlib import Path

import trio

from callboard_actors.config.home import state_dir

from .disk_reserve import DiskReserve
from .lock import OwnerLock
from .records import UnknownTask

_SUFFIXES = (".db", ".db-wal", ".db-journal", ".head", ".reserve", ".index", ".lock")
_HEAD = struct.Struct("<QI")
_BUSY_TIMEOUT = 0.5
"""How long to wait for SQLite's own lock. Only another program can be holding it."""
_SLOW_COMMIT = 0.002
"""Commits move to a thread once they take longer than this. Below it, the thread costs more."""


def path_of(journal: str, suffix: str) -> Path:
    return state_dir("journals") / f"{journal}{suffix}"


def journal_ids() -> list[str]:
    names = os.listdir(state_dir("journals"))
    return [name.removesuffix(".db") for name in names if name.endswith(".db")]


def index_paths() -> list[tuple[str, str]]:
    """Return each journal's id with the path of its index, as text because a `Path` is slow."""
    folder = state_dir("journals")
    return [(journal, f"{folder}/{journal}.index") for journal in journal_ids()]


class JournalFiles:
    """The files of one journal, which this process owns until `close`."""

    def __init__(self, id: str = "") -> None:
        """Take the lock of the journal `id`, or of a new journal if `id` is empty.

        Raises `Locked` if another process owns it, and `UnknownTask` if it does not exist.
        """
        if id:
            _require(id)
        self.id = id or secrets.token_hex(5)
        self.path = path_of(self.id, ".db")
        self.reserve = DiskReserve(self.path.with_suffix(".reserve"))
        self.lock = OwnerLock(self.path.with_suffix(".lock"))
        self.had_log = _size(self.path.with_suffix(".db-wal")) > 0
        """Whether there was a write-ahead log before the database was opened."""
        self._head: int | None = None
        self._commit_time = 0.0
        self._thread = trio.CapacityLimiter(1)
        if id and not self.path.exists():  # Its last owner has just pruned it.
            self.close(delete=True)
            raise UnknownTask.of(id)

    def connect(self) -> sqlite3.Connection:
        """Open the database. Exclusive locking needs no shared memory, which NFS does not have."""
        db = sqlite3.connect(
            self.path, timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
        )
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        return db

    async def commit(self, db: sqlite3.Connection) -> None:
        """Commit the open transaction, and return once it is on disk."""
        if self._commit_time < _SLOW_COMMIT:
            self._timed_commit(db)
        else:
            await trio.to_thread.run_sync(self._timed_commit, db, limiter=self._thread)

    def _timed_commit(self, db: sqlite3.Connection) -> None:
        began = time.perf_counter()
        db.execute("COMMIT")
        self._commit_time += (time.perf_counter() - began - self._commit_time) / 4

    def read_head(self) -> int | None:
        """Return the number of a row that is known to have been committed, if the file is intact.

        SQLite treats a damaged write-ahead log as one that ends early, and silently drops the
        commits after the damage. This number is kept outside the database to detect that.
        """
        with suppress(FileNotFoundError, struct.error):
            number, checksum = _HEAD.unpack(self.path.with_suffix(".head").read_bytes())
            if checksum == zlib.crc32(b"%d" % number):
                return int(number)
        return None

    def write_head(self, number: int) -> None:
        """Note a committed row. Only the first is synced, because an older number is also true."""
        is_first = self._head is None
        if self._head is None:
            self._head = os.open(self.path.with_suffix(".head"), os.O_WRONLY | os.O_CREAT, 0o600)
        os.pwrite(self._head, _HEAD.pack(number, zlib.crc32(b"%d" % number)), 0)
        if is_first:
            os.fsync(self._head)

    def close(self, *, delete: bool = False) -> None:
        """Release the lock. The database must be closed first."""
        try:
            if self._head is not None:
                os.close(self._head)
            for suffix in _SUFFIXES if delete else ():
                self.path.with_suffix(suffix).unlink(missing_ok=True)
        finally:
            self.lock.release()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _require(id: str) -> None:
    if not (id.isalnum() and len(id) < 100 and path_of(id, ".db").exists()):
        raise UnknownTask.of(id)
