"""How rows are laid out in SQLite, and the migration from format 1. See docs/durability.md."""

import sqlite3
import zlib
from collections.abc import Sequence
from typing import Any

from callboard_bus.codec import pack, unpack

from .records import Row

FORMAT = 2

LARGE = 16 * 1024
"""A longer intent or outcome is stored in the column `large`, and is read only when needed."""

_ADDED_COLUMNS = ("node TEXT", "checksum INTEGER", "large_checksum INTEGER", "large BLOB")
_INDEX = "CREATE INDEX by_flow ON rows (root, parent)"
_CREATE = f"""
BEGIN;
CREATE TABLE rows (
    number INTEGER PRIMARY KEY, time REAL, kind TEXT, root TEXT, parent TEXT, task TEXT, body BLOB,
    {", ".join(_ADDED_COLUMNS)}
);
{_INDEX};
CREATE TABLE epochs (epoch INTEGER PRIMARY KEY, time REAL, closed REAL);
CREATE TABLE places (name TEXT, path BLOB, PRIMARY KEY (name, path)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
INSERT = "INSERT OR IGNORE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
SELECT = "SELECT number, time, kind, root, parent, task, body, node, checksum, large_checksum"
"""The columns that `from_columns` takes. Add `large` to read the large values too."""

_BULK = {"intent": ("input",), "outcome": ("value", "text")}
_MIGRATION_BATCH = 200

Columns = tuple[Any, ...]


class ChecksumMismatch(sqlite3.DatabaseError):
    """A row is not what was written."""


def create(db: sqlite3.Connection) -> None:
    db.executescript(_CREATE)


def to_columns(row: Row) -> Columns:
    """Return the values for `INSERT`. Raises `UnicodeEncodeError` if an id is not valid text."""
    number, time, kind, root, parent, task, body, node, _ = row
    large = large_checksum = None
    if len(body) > LARGE and (small := _without_bulk(row)) is not None:
        body, large, large_checksum = small, body, zlib.crc32(body)
    head = f"{number} {kind} {root} {parent} {task} {node} {large_checksum}"
    checksum = zlib.crc32(body, zlib.crc32(head.encode()))
    return number, time, kind, root, parent, task, body, node, checksum, large_checksum, large


def _without_bulk(row: Row) -> bytes | None:
    """Return the body without its input or value. Questions and top-level tasks stay whole."""
    if row.kind not in _BULK:
        return None
    record = unpack(row.body)
    if row.kind == "intent" and (record["kind"] == "question" or not row.parent):
        return None
    return pack({name: value for name, value in record.items() if name not in _BULK[row.kind]})


def from_columns(columns: Columns, version: int) -> Row:
    """Return the row that `SELECT` found. Raises `ChecksumMismatch` if it is damaged."""
    number, time, kind, root, parent, task, body, node, checksum, large_checksum = columns[:10]
    partial = large_checksum is not None
    if version > 1 or checksum is not None:
        head = f"{number} {kind} {root} {parent} {task} {node} {large_checksum}"
        intact = type(body) is bytes and checksum == zlib.crc32(body, zlib.crc32(head.encode()))
        if intact and partial and len(columns) > 10:
            body, partial = columns[10], False
            intact = type(body) is bytes and large_checksum == zlib.crc32(body)
        if not intact:
            raise ChecksumMismatch(f"row {number} does not match its checksum")
    return Row(number, time, kind, root, parent, task, body, node, partial)


def show_as_current(db: sqlite3.Connection, version: int, reserved: Sequence[Row]) -> None:
    """Make `rows` look like the current format, with the rows of the disk reserve added.

    This changes no file: it hides the table behind a temporary view, until `end_view`.
    """
    if version == FORMAT and not reserved:
        return
    names = [column.split()[0] for column in _ADDED_COLUMNS] if version == 1 else []
    view = f"SELECT {', '.join(['*', *(f'NULL AS {name}' for name in names)])} FROM main.rows"
    if reserved:
        db.execute(f"CREATE TEMP TABLE reserved AS {view} LIMIT 0")
        db.executemany(INSERT.replace("rows", "reserved"), map(to_columns, reserved))
        db.execute("DELETE FROM reserved WHERE number IN (SELECT number FROM main.rows)")
        view += " UNION ALL SELECT * FROM reserved"
    db.execute(f"CREATE TEMP VIEW rows AS {view}")


def end_view(db: sqlite3.Connection) -> None:
    db.execute("DROP VIEW IF EXISTS temp.rows")


def migrate(db: sqlite3.Connection) -> None:
    """Turn format 1 into format 2, inside the caller's transaction.

    The rows keep their numbers and their records, so every call keeps the id that it had.
    """
    for column in _ADDED_COLUMNS:
        db.execute(f"ALTER TABLE rows ADD COLUMN {column}")
    db.execute("ALTER TABLE epochs ADD COLUMN closed REAL")
    select = "SELECT number, time, kind, root, parent, task, body FROM rows WHERE number > ?"
    after = 0
    while found := db.execute(f"{select} ORDER BY number LIMIT {_MIGRATION_BATCH}", [after]):
        rows = [_with_location(db, Row(*columns)) for columns in found]
        if not rows:
            break
        db.executemany(INSERT.replace("IGNORE", "REPLACE"), map(to_columns, rows))
        after = rows[-1].number
    for index in ("by_root", "by_parent", "by_task"):
        db.execute(f"DROP INDEX {index}")
    db.execute(_INDEX)
    db.execute(f"PRAGMA user_version = {FORMAT}")


def _with_location(db: sqlite3.Connection, row: Row) -> Row:
    """Add the root and the parent of its task to a turn, because no index finds a task by id."""
    if row.kind != "turn":
        return row
    query = "SELECT root, parent FROM rows WHERE task = ? AND kind = 'intent'"
    location = db.execute(query, [row.task]).fetchone()
    return row._replace(body=pack(list(location))) if location else row
