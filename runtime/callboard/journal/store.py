"""One journal: a SQLite file with one owner, who commits all waiting rows in one transaction.

- Rows reach the disk in the order in which they were appended. So whoever has waited for one row
  has waited for all the rows before it.
- A read sees every row that was appended before the read returns, committed or not. So a decision
  that follows a read, with no `await` in between, needs no lock.
- Opening and reading change no row. The first write migrates an older format and starts an epoch.
- A journal that has failed stays failed. It can still be read, and its last rows go to the
  disk reserve.
"""

import json
import os
import sqlite3
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import trio

from callboard_actors.core.signal import ChangeSignal
from callboard_bus import CodecError

from . import relocation, schema
from .files import JournalFiles
from .records import JournalError, Row, RowKind
from .schema import FORMAT, Columns

BATCH = 2000
"""How many rows are read at a time, so that a long journal does not hold up other work."""
_BATCH_BYTES = 8 * 2**20
"""A batch also ends once its rows are this large."""
_COMMIT_DELAY = 0.002
"""How long a row that nobody waits for is held back, so that it can share a commit."""


class Journal:
    """Appends, commits and reads the rows of one journal."""

    def __init__(self, files: JournalFiles) -> None:
        """Open the journal whose files are given. Raises `JournalError` if it cannot be read."""
        self.id, self.path, self._files = files.id, files.path, files
        self.failure: JournalError | None = None
        self.closed = False
        self.epoch = 0
        """Which owner this is, counted over the journal's life. It is 0 until the first write."""
        self.on_failure: Callable[[JournalError], None] = lambda error: None
        self._unwritten: list[Columns] = []
        """The rows that are not committed. The first `_inserted` are in the open transaction."""
        self._inserted = self._must_sync = 0
        self._waiting: deque[tuple[int, Callable[[], None]]] = deque()
        self._commit_wanted = self._verified = False
        self._appended, self._wanted, self._committed = (ChangeSignal() for _ in range(3))
        self._database = trio.Lock()
        """Held while the connection is in use, because a slow commit runs in a thread."""
        with explaining(self.path, "opened"):
            try:
                self._open()
            except BaseException:
                self._release()
                raise

    def _open(self) -> None:
        self._db = db = self._files.connect()
        self._version = db.execute("PRAGMA user_version").fetchone()[0]
        if self._version > FORMAT:
            raise JournalError(
                f"The journal {self.path} has format {self._version}, and this Callboard reads "
                f"formats up to {FORMAT}. Upgrade Callboard to open it."
            )
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")
        db.execute("PRAGMA journal_mode = WAL")  # This writes, so it comes after those two.
        db.execute("PRAGMA temp_store = MEMORY")  # Or a large read sorts its rows in /var/tmp.
        if self._version == 0:
            schema.create(db)
            self._version = FORMAT
        stored = db.execute("SELECT coalesce(max(number), 0) FROM rows").fetchone()[0]
        self._check_for_lost_commits(stored)
        self._stored: int = stored
        self._reserved_rows = self._files.reserve.rows()
        schema.show_as_current(db, self._version, self._reserved_rows)
        self.last: int = max([stored, *(row.number for row in self._reserved_rows)])
        """The number of the last row that was appended."""
        self._on_disk = self.last
        earlier = [(name, os.fsdecode(path)) for name, path in db.execute("SELECT * FROM places")]
        self._relocation = relocation.Relocation(relocation.current(), earlier)

    def _check_for_lost_commits(self, stored: int) -> None:
        head = self._files.read_head()
        if head is not None and head > stored:
            raise sqlite3.DatabaseError(f"{head} rows were committed, and only {stored} are left")
        if head is None and self._version > 1 and not self._files.had_log:
            query = "SELECT closed IS NULL FROM epochs ORDER BY epoch DESC LIMIT 1"
            if any(was_open for (was_open,) in self._db.execute(query)):
                raise sqlite3.DatabaseError("it was not closed, and its write-ahead log is missing")

    # Writing

    def require_writable(self) -> None:
        """Raise `JournalError` if nothing more can be written."""
        if not (self.epoch or self.failure):
            self._start_epoch()
        if self.failure:
            raise JournalError(str(self.failure))

    def _start_epoch(self) -> None:
        """Migrate the format and take in the disk reserve, all in one transaction."""
        db = self._db
        with self._writing():
            self._files.write_head(self._stored)
            db.execute("BEGIN")
            schema.end_view(db)
            if self._version < FORMAT:
                schema.migrate(db)
            here = [(name, os.fsencode(path)) for name, path in relocation.current().items()]
            db.executemany("INSERT OR IGNORE INTO places VALUES (?, ?)", here)
            db.executemany(schema.INSERT, map(schema.to_columns, self._reserved_rows))
            added = db.execute("INSERT INTO epochs (time) VALUES (?)", [time.time()])
            db.execute("COMMIT")
            self.epoch, self._version, self._reserved_rows = added.lastrowid or 0, FORMAT, []
            # The database file itself must show that it is open, in case it loses its log.
            db.execute("PRAGMA wal_checkpoint")
            self._files.write_head(self.last)
            self._files.reserve.set_aside()

    def append(
        self,
        kind: RowKind,
        root: str,
        parent: str,
        task: str,
        body: bytes,
        *,
        at: float = 0,
        node: str | None = None,
        must_sync: bool = False,
    ) -> Row:
        """Add a row, dated `at` or now, and return it. A row that raises here is not added.

        `must_sync` marks a row that records work which cannot be done again for free.
        """
        if not (self.epoch or self.failure):
            self._start_epoch()
        row = Row(self.last + 1, at or time.time(), kind, root, parent, task, body, node)
        columns = schema.to_columns(row)
        self.last += 1
        if not self.failure:
            self._unwritten.append(columns)
            self._appended.notify()
            if must_sync:
                self._must_sync = self.last
        elif not self.closed:
            self._files.reserve.keep([row])
        return row

    @property
    def needs_sync(self) -> bool:
        """Whether a row that was appended with `must_sync` is not yet on disk."""
        return self._must_sync > self._on_disk

    def commit_soon(self) -> None:
        """Have the rows so far committed without the usual delay."""
        if self._unwritten:
            self._commit_wanted = True
            self._wanted.notify()

    def after_sync(self, callback: Callable[[], None]) -> None:
        """Call `callback` once every row so far is on disk, or once `failure` is set.

        It may be called at once. It must not raise.
        """
        if self._unwritten:
            self._waiting.append((self.last, callback))
            self.commit_soon()
        else:
            callback()

    async def sync(self) -> None:
        """Wait until every row so far is on disk. Raises `JournalError` if they never will be."""
        last = self.last
        while self._on_disk < last and not self.failure:
            self.commit_soon()
            await self._committed.wait()
        if self.failure:
            raise JournalError(str(self.failure))

    async def write(self) -> None:
        """Commit rows as they are appended, until cancelled."""
        while True:
            while not self._unwritten:
                await self._appended.wait()
            if not self._commit_wanted:
                with trio.move_on_after(_COMMIT_DELAY):
                    await self._wanted.wait()
            else:
                await trio.lowlevel.checkpoint()  # Replies and calls leave before the disk blocks.
            with trio.CancelScope(shield=True):
                await self._commit()

    async def _commit(self) -> None:
        try:
            self._database.acquire_nowait()
        except trio.WouldBlock:
            await self._database.acquire()
        self._commit_wanted = False
        try:
            with self._writing():
                self._insert()  # In a thread, each row would wait for the GIL.
                if count := self._inserted:
                    await self._files.commit(self._db)
                    self._on_disk, self._inserted = self._unwritten[count - 1][0], 0
                    del self._unwritten[:count]
                    self._files.write_head(self._on_disk)
        finally:
            self._database.release()
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        self._committed.notify()
        waiting = self._waiting
        while waiting and (waiting[0][0] <= self._on_disk or self.failure):
            waiting.popleft()[1]()

    def _insert(self) -> None:
        if fresh := self._unwritten[self._inserted :]:
            if not self._inserted:
                self._db.execute("BEGIN")
            self._db.executemany(schema.INSERT, fresh)
            self._inserted = len(self._unwritten)

    def _fail(self, error: JournalError) -> None:
        with suppress(sqlite3.Error):
            self._db.rollback()
        self.failure = error
        self._files.reserve.keep(schema.from_columns(each, FORMAT) for each in self._unwritten)
        self._unwritten, self._inserted = [], 0
        self.on_failure(error)
        self._wake_waiters()

    async def delete(self, root: str, parent: str | None = None) -> None:
        """Delete the rows of a tree, or only those of one flow's children, and commit that.

        The deleted bytes are overwritten. A row of the kind `deleted` takes their place, so that no
        row number, and so no task id, is ever used twice.
        """
        async with self._database:
            self.require_writable()
            self.append("deleted", "", "", "", b"")
            with self._writing():
                self._insert()
                self._db.execute("PRAGMA secure_delete = ON")
                where = "root = ?" if parent is None else "root = ? AND parent = ?"
                values = [root] if parent is None else [root, parent]
                self._db.execute(f"DELETE FROM rows WHERE {where}", values)
        await self.sync()

    async def close(self, *, delete: bool = False) -> None:
        """Commit what is left, and release the journal."""
        with trio.CancelScope(shield=True):
            while self._unwritten:
                await self._commit()
        if self.epoch and not self.failure:
            with suppress(sqlite3.Error):
                query = "UPDATE epochs SET closed = ? WHERE epoch = ?"
                self._db.execute(query, (time.time(), self.epoch))
            self._files.reserve.remove()
        self.failure = self.failure or JournalError(f"The journal {self.path} has been closed.")
        self.closed = True
        self._release(delete=delete)

    def _release(self, *, delete: bool = False) -> None:
        with suppress(AttributeError, sqlite3.Error):
            self._db.close()
        self._files.close(delete=delete)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Fail the journal on an error in the block, instead of raising it."""
        try:
            yield
        except (sqlite3.Error, OSError, CodecError) as error:
            self._fail(_explain(self.path, "written", error))

    # Reading. Only `queries` calls these, so that all SQL is in this package.

    async def read(
        self, where: str, *values: object, large: bool = True, limit: int = -1
    ) -> list[Row]:
        """Return the first rows that satisfy an SQL condition. For many rows, use `batches`.

        Without `large`, rows are read without their large inputs and values.
        """
        async with self._database:
            return list(self._select(where, values, large, limit))

    async def batches(
        self, where: str, *values: object, large: bool = False, after: int = 0
    ) -> AsyncGenerator[list[Row], None]:
        """Yield the rows after the number `after` that satisfy an SQL condition, in order.

        There is no `await` between reading the last batch and the end of the iteration.
        """
        numbers: list[int] = []
        while True:
            async with self._database:
                if is_fresh := not numbers:
                    # The index does not keep a tree's rows in order, so they are sorted only once.
                    query = f"SELECT number FROM rows WHERE ({where}) AND number > ?"
                    found = self._execute(query, (*values, after))
                    numbers = sorted((number for (number,) in found), reverse=True)
                rows = self._take(numbers, large)
            if rows:
                after = rows[-1].number
                yield rows
            if is_fresh and not numbers:
                return

    def _take(self, numbers: list[int], large: bool) -> list[Row]:
        """Read one batch from the end of `numbers`, and remove its numbers from that list."""
        wanted = numbers[-BATCH:]
        rows, size = list[Row](), 0
        among = "number IN (SELECT value FROM json_each(?))"
        for row in self._select(among, [json.dumps(wanted)], large) if wanted else ():
            rows.append(row)
            if (size := size + len(row.body)) > _BATCH_BYTES:
                wanted = [number for number in wanted if number <= row.number]
                break
        del numbers[len(numbers) - len(wanted) :]
        return rows

    def _select(
        self, where: str, values: Sequence[object], large: bool, limit: int = -1
    ) -> Iterator[Row]:
        columns = f"{schema.SELECT}, large" if large else schema.SELECT
        query = f"{columns} FROM rows WHERE {where} ORDER BY number LIMIT {limit}"
        for found in self._execute(query, values):
            try:
                yield self._relocation.follow(schema.from_columns(found, self._version))
            except (sqlite3.Error, CodecError) as error:
                raise _explain(self.path, "read", error) from error

    def _execute(self, query: str, values: Sequence[object]) -> Iterator[Columns]:
        if self.closed:
            raise JournalError(str(self.failure))
        if len(self._unwritten) > self._inserted:
            with self._writing():
                self._insert()
        with explaining(self.path, "read"), suppress(UnicodeEncodeError):  # No row has such an id.
            yield from self._db.execute(query, values)

    async def verify(self) -> None:
        """Raise `JournalError` if the index disagrees with the table. This is checked only once.

        A checksum detects a changed row, but not one that a damaged index no longer finds.
        """
        if not self._verified:
            async with self._database:
                [(verdict,)] = self._execute("PRAGMA main.integrity_check(1)", ())
            if verdict != "ok":
                raise _explain(self.path, "read", sqlite3.DatabaseError(verdict))
            self._verified = True


@contextmanager
def explaining(path: object, verb: str) -> Iterator[None]:
    """Turn an error of SQLite, the disk or the codec into a `JournalError`."""
    try:
        yield
    except (sqlite3.Error, OSError, CodecError) as error:
        raise _explain(path, verb, error) from error


def _explain(path: object, verb: str, error: Exception) -> JournalError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return JournalError(f"The journal {path} is open in another program. Close that program.")
    # Python also raises OperationalError for SQLITE_ERROR, such as a missing table.
    from_sqlite = isinstance(error, sqlite3.OperationalError) and code > sqlite3.SQLITE_ERROR
    if from_sqlite or isinstance(error, OSError):
        return JournalError(
            f"The journal {path} cannot be {verb}: {error}. If the disk is full, make room. Then "
            "resume the task, and it continues from where it stopped."
        )
    return JournalError(
        f"The journal {path} is damaged: {error}. Restore all of its files from a backup, or "
        "delete them to give up its tasks. No other journal depends on it."
    )
