"""Tools for notes and a to-do list, stored in Callboard's home with one database per workspace."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from callboard.sdk import current_call, memory_file, tool

FORMAT = 1

_TABLES = (
    "CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE todos (id INTEGER PRIMARY KEY AUTOINCREMENT, content TEXT NOT NULL,"
    " done INTEGER NOT NULL DEFAULT 0, call TEXT UNIQUE)",
)


@tool(kind="memory", idempotent=True)
def memory(
    action: Literal["set", "get", "delete", "list", "clear"], key: str = "", value: str = ""
) -> str:
    """Keep a note under a key, for later conversations too."""
    if action in ("set", "get", "delete") and not key:
        raise ValueError(f"{action} needs a key.")
    with _transaction() as database:
        if action == "set":
            database.execute("REPLACE INTO notes VALUES (?, ?)", (key, value))
            return f"Saved {key}."
        if action == "get":
            row = database.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
            return str(row[0]) if row else f"There is no note {key}."
        if action == "delete":
            database.execute("DELETE FROM notes WHERE key = ?", (key,))
            return f"There is now no note {key}."
        if action == "clear":
            database.execute("DELETE FROM notes")
        notes = database.execute("SELECT key, value FROM notes ORDER BY key")
        return "\n".join(f"{key}: {value}" for key, value in notes) or "There are no notes."


@tool(kind="memory", idempotent=True)
def todos(
    action: Literal["add", "complete", "list", "clear"], id: int | None = None, content: str = ""
) -> str:
    """Keep a list of things to do. Every action returns the list."""
    if action == "add" and not content.strip():
        raise ValueError("add needs content.")
    with _transaction() as database:
        if action == "add":  # A retry of this call has the same key, so it adds no duplicate.
            row = (content, current_call().key or None)
            database.execute("INSERT OR IGNORE INTO todos (content, call) VALUES (?, ?)", row)
        elif action == "complete":
            if not database.execute("UPDATE todos SET done = 1 WHERE id = ?", (id,)).rowcount:
                raise LookupError("complete needs the id of something on the list.")
        elif action == "clear":
            database.execute("DELETE FROM todos")
        rows = database.execute("SELECT id, done, content FROM todos ORDER BY id")
        lines = (f"{id}. [{'x' if done else ' '}] {content}" for id, done, content in rows)
        return "\n".join(lines) or "There is nothing to do."


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    """Open the workspace's database in a write transaction, and create its tables if needed."""
    file = memory_file(current_call().workspace)
    with (
        _translate_errors(file),
        closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as database,
    ):
        # With weaker settings, a power failure can undo a commit that the journal records as done.
        database.execute("PRAGMA synchronous = EXTRA")
        database.execute("PRAGMA fullfsync = ON")
        database.execute("BEGIN IMMEDIATE")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise RuntimeError(f"{file} is from a newer Callboard. Upgrade this one.")
        if not version:
            for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                database.execute(statement)
        yield database
        database.execute("COMMIT")


@contextmanager
def _translate_errors(file: Path) -> Iterator[None]:
    """Turn an SQLite error into an error that names the file."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        advice = "" if isinstance(error, sqlite3.OperationalError) else " Restore it, or delete it."
        raise RuntimeError(f"{file} cannot be used: {error}.{advice}") from error
