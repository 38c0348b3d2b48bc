"""One journal: a SQLite file with one owner, who commits all that is waiting in one transaction.

- Rows reach the disk in the order in which they were appended, so whoever has waited for one row
  has waited for all before it.
- A read sees every row appended up to the moment it returns, committed or not. So a decision made
  on what was read, with no wait in between, needs no lock.
- A journal that has failed stays failed. It can still be read, and its last rows go to the reserve.

Exclusive locking keeps the WAL off shared memory, which network file systems do not have.
"""

import os
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import trio

from callboard_actors.config.home import state_dir
from callboard_bus import CodecError

from . import relocation
from .lock import OwnerLock
from .overflow import OverflowFile
from .records import JournalError, Row, RowKind, State, UnknownTask, fold

FORMAT = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE rows (
    number INTEGER PRIMARY KEY, time REAL, kind TEXT, root TEXT, parent TEXT, task TEXT, body BLOB
);
CREATE INDEX by_root ON rows (root);
CREATE INDEX by_parent ON rows (parent);
CREATE INDEX by_task ON rows (task);
CREATE TABLE epochs (epoch INTEGER PRIMARY KEY, time REAL);
CREATE TABLE places (name TEXT, path BLOB, PRIMARY KEY (name, path)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_SUFFIXES = (".db", ".db-wal", ".db-journal", ".reserve", ".index", ".lock")
_INSERT = "INSERT OR IGNORE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)"

BATCH = 2000
"""How many rows are read at a time, so that a long journal does not hold up everything else."""
_BUSY = 0.5
"""How long SQLite's own lock is waited for. With the lease taken, no other owner will keep it."""
_COMPANY = 0.002
"""How long a row that nobody waits for is held back, to share a commit with one that is."""
_QUICK = 0.002
"""Commits go to a thread once they take longer than this. Below it, the handover costs more."""


def path_of(journal: str, suffix: str) -> Path:
    return state_dir("journals") / f"{journal}{suffix}"


def journals() -> list[str]:
    names = os.listdir(state_dir("journals"))
    return [name.removesuffix(".db") for name in names if name.endswith(".db")]


def indexes() -> list[tuple[str, str]]:
    """Each journal and its index. Making a `Path` for each would take as long as reading it."""
    folder = state_dir("journals")
    return [(journal, f"{folder}/{journal}.index") for journal in journals()]


class Journal:
    def __init__(self, id: str, control_address: str, mailbox: str) -> None:
        """Adopt a journal with a new epoch, or make a new one if `id` is empty.

        Raises `Taken` if it has an owner, `UnknownTask` if there is none, and `JournalError` if it
        cannot be read. One that can be read but not written opens with its `failure` set.
        """
        if id:
            _require(id)
        self.id = id or secrets.token_hex(5)
        self.path = path_of(self.id, ".db")
        self.failure: JournalError | None = None
        self.closed = False
        self.epoch = 0
        self.on_failure: Callable[[JournalError], None] = lambda error: None
        self._reserve = OverflowFile(self.path.with_suffix(".reserve"))
        self._rows: list[Row] = []
        """Those that no commit has taken yet. The first `_inserted` are in the transaction."""
        self._inserted = self._must_sync = 0
        self._appended, self._wanted, self._committed = trio.Event(), trio.Event(), trio.Event()
        self._using = trio.Lock()
        self._thread = trio.CapacityLimiter(1)
        self._commit_time = 0.0
        with self._explaining("opened"):
            self._lease = OwnerLock(self.path.with_suffix(".lock"))
            try:
                if id:
                    _require(id)  # Its last owner may have pruned it.
                self._open()
                self._claim(control_address, mailbox)
            except BaseException:
                self._let_go()
                raise

    def _open(self) -> None:
        self._db = db = sqlite3.connect(
            self.path, timeout=_BUSY, isolation_level=None, check_same_thread=False
        )
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise JournalError(
                f"{self.path} has format {version}, and this Callboard reads up to {FORMAT}: "
                "upgrade Callboard to open it"
            )
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")
        db.execute("PRAGMA journal_mode = WAL")  # A write, so it comes after those two.
        db.execute("PRAGMA temp_store = MEMORY")  # Or a large read sorts its rows in /var/tmp.
        if version == 0:
            db.executescript(_SCHEMA)

    def _claim(self, control_address: str, mailbox: str) -> None:
        """Take in what the last owner left in the reserve, and begin a new epoch."""
        db, now = self._db, relocation.current()
        with self._writing():
            db.execute("BEGIN")
            here = [(name, os.fsencode(path)) for name, path in now.items()]
            db.executemany("INSERT OR IGNORE INTO places VALUES (?, ?)", here)
            db.executemany(_INSERT, self._reserve.rows())
            added = db.execute("INSERT INTO epochs (time) VALUES (?)", (time.time(),))
            db.execute("COMMIT")
            self.epoch = added.lastrowid or 0
            self._lease.sign(control_address, mailbox, self.epoch)
            self._reserve.set_aside()
        earlier = [(name, os.fsdecode(path)) for name, path in db.execute("SELECT * FROM places")]
        self._moves = relocation.Relocation(now, earlier)
        self.last: int = db.execute("SELECT coalesce(max(number), 0) FROM rows").fetchone()[0]
        self._on_disk: int = self.last

    def append(
        self,
        kind: RowKind,
        root: str,
        parent: str,
        task: str,
        body: bytes,
        must_sync: bool = False,
        ago: float = 0,
    ) -> None:
        """Add a row. A `must_sync` one records something that cannot be had again for nothing.

        It is dated `ago` seconds back.
        """
        self.last += 1
        row = Row(self.last, time.time() - ago, kind, root, parent, task, body)
        if self.failure:
            if not self.closed:
                self._reserve.keep([row])
            return
        self._rows.append(row)
        if must_sync:
            self._must_sync = self.last
        self._appended.set()

    @property
    def needs_sync(self) -> bool:
        """Whether a precious row has yet to reach the disk."""
        return self._must_sync > self._on_disk

    def check(self) -> None:
        """Raise `JournalError` if nothing more can be written."""
        if self.failure:
            raise JournalError(str(self.failure))

    async def sync(self) -> None:
        """Wait until every row so far is on disk. Raises `JournalError` if they never will be."""
        last = self.last
        self.check()
        while self._on_disk < last:
            self.check()
            self._wanted.set()
            await self._committed.wait()

    async def read(self, where: str, *values: object, limit: int = -1) -> list[Row]:
        """The rows that satisfy an SQL condition."""
        query = f"SELECT * FROM rows WHERE {where} ORDER BY number LIMIT {limit}"
        async with self._using:
            if self.closed:
                self.check()
            with self._writing():
                self._insert()
            with self._explaining("read"):
                return self._moves.follow(list(map(Row._make, self._db.execute(query, values))))

    async def states(self, where: str, *values: object) -> dict[str, State]:
        """The tasks that those rows add up to."""
        states: dict[str, State] = {}
        after = 0
        while True:
            rows = await self.read(f"({where}) AND number > ?", *values, after, limit=BATCH)
            with self._explaining("read"):
                fold(rows, states)
            if len(rows) < BATCH:
                return states
            after = rows[-1].number

    async def write(self) -> None:
        """Commit rows as they come, until cancelled."""
        while True:
            await self._appended.wait()
            if not self._wanted.is_set():
                with trio.move_on_after(_COMPANY):
                    await self._wanted.wait()
            with trio.CancelScope(shield=True):
                await self._commit()

    async def _commit(self) -> None:
        try:
            self._using.acquire_nowait()
        except trio.WouldBlock:
            await self._using.acquire()
        self._appended, self._wanted = trio.Event(), trio.Event()
        try:
            with self._writing():
                self._insert()  # In a thread, each row would wait for the GIL.
                if count := self._inserted:
                    if self._commit_time < _QUICK:
                        self._timed_commit()
                    else:
                        await trio.to_thread.run_sync(self._timed_commit, limiter=self._thread)
                    self._on_disk, self._inserted = self._rows[count - 1].number, 0
                    del self._rows[:count]
        finally:
            self._using.release()
            self._committed.set()
            self._committed = trio.Event()

    def _insert(self) -> None:
        if fresh := self._rows[self._inserted :]:
            if not self._inserted:
                self._db.execute("BEGIN")
            self._db.executemany(_INSERT, fresh)
            self._inserted = len(self._rows)

    def _timed_commit(self) -> None:
        began = time.perf_counter()
        self._db.execute("COMMIT")
        self._commit_time += (time.perf_counter() - began - self._commit_time) / 4

    def _fail(self, error: JournalError) -> None:
        with suppress(sqlite3.Error):
            self._db.rollback()
        self.failure = error
        self._reserve.keep(self._rows)
        self._rows, self._inserted = [], 0
        self._committed.set()
        self.on_failure(error)

    async def close(self, *, delete: bool = False) -> None:
        """Commit what is left, and give the journal up."""
        with trio.CancelScope(shield=True):
            while self._rows:
                await self._commit()
        if self.failure is None:
            self._reserve.path.unlink(missing_ok=True)
        self.failure = self.failure or JournalError(f"{self.path} has been closed")
        self.closed = True
        self._let_go(delete=delete)

    def _let_go(self, *, delete: bool = False) -> None:
        """SQLite's files must not be unlinked while it has them open."""
        with suppress(AttributeError, sqlite3.Error):
            self._db.close()
        try:
            for suffix in _SUFFIXES if delete else ():
                self.path.with_suffix(suffix).unlink(missing_ok=True)
        finally:
            self._lease.release()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """An error in the block fails the journal, and is not raised."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self._fail(self._explain("written", error))

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, CodecError) as error:
            raise self._explain(verb, error) from error

    def _explain(self, verb: str, error: Exception) -> JournalError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return JournalError(f"the journal {self.path} is open in another program: close that")
        # Python's class for the system's faults also holds SQLITE_ERROR, as for a missing table.
        if isinstance(error, sqlite3.OperationalError | OSError) and code != sqlite3.SQLITE_ERROR:
            return JournalError(
                f"the journal {self.path} cannot be {verb}: {error}. If the disk is full, make "
                "room; then resume the task, and it goes on from where it stopped"
            )
        return JournalError(
            f"the journal {self.path} is damaged: {error}. Restore it from a backup, or delete it "
            "to give up its tasks; no other journal depends on it"
        )


def _require(id: str) -> None:
    if not (id.isalnum() and len(id) < 100 and path_of(id, ".db").exists()):
        raise UnknownTask(f"there is no such task ({id}): `callboard tasks list` shows them all")
