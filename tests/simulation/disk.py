"""A simulated disk under the real journal: slow commits, a full disk, and lost unsynced writes."""

import socket
import sqlite3
from pathlib import Path

import trio

from callboard.journal.lock import Locked, LockOwner
from callboard.journal.records import UnknownTask


class Disk:
    def __init__(self, random):
        self.random = random
        self.journals = {}
        self.latency = random.choice([0, 0.001, 0.02])
        self.is_full = False

    def open(self, id, process):
        if not id:
            id = f"j{len(self.journals)}"
            self.journals[id] = StoredJournal()
        if (stored := self.journals.get(id)) is None:
            raise UnknownTask.of(id)
        if process.dead:
            raise Locked(LockOwner())
        if stored.holder:
            raise Locked(stored.holder.owner)
        return SimulatedFiles(self, id, stored, process)

    def close(self):
        for stored in self.journals.values():
            stored.db.close()


class StoredJournal:
    """What survives a crash: the committed transactions, the head, and the reserved rows."""

    def __init__(self):
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        self.head, self.reserve, self.holder = 0, [], None


class SimulatedFiles:
    """Stands in for `JournalFiles`, and for the connection, lock and disk reserve in it."""

    def __init__(self, disk, id, stored, process):
        self.id, self.path = id, Path(f"/nonexistent/{id}.db")
        self.lock = self.reserve = self
        self.owner, self.had_log = LockOwner(), True
        self._disk, self._stored, self._process = disk, stored, process
        stored.holder = self
        process.files.append(self)

    @property
    def _is_held(self):
        return self._stored.holder is self

    def close(self, delete=False):
        """Also called for a crash. Whatever was not committed is lost."""
        if self._is_held:
            db, self._stored.holder = self._stored.db, None
            db.rollback()
            db.executescript("DROP VIEW IF EXISTS temp.rows; DROP TABLE IF EXISTS temp.reserved")

    # The database

    def connect(self):
        return self

    def __getattr__(self, name):
        if not self._is_held:
            raise sqlite3.ProgrammingError("the process is dead")
        return getattr(self._stored.db, name)

    async def commit(self, db):
        """A crash during a commit may come before or after the commit takes effect."""
        disk = self._disk
        await trio.sleep(disk.latency * disk.random.random())
        if disk.is_full:
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise error
        db.execute("COMMIT")
        await trio.sleep(disk.latency * disk.random.random())

    def read_head(self):
        return self._stored.head

    def write_head(self, number):
        if self._is_held:
            self._stored.head = number

    # The lock

    def sign(self, control_address, mailbox):
        self.owner = LockOwner(socket.gethostname(), self._process.pid, control_address, mailbox)

    # The disk reserve

    def rows(self):
        return list(self._stored.reserve)

    def keep(self, rows):
        if self._is_held:
            self._stored.reserve += rows

    def set_aside(self):
        if self._is_held:
            self._stored.reserve = []

    remove = set_aside
