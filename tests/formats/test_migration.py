"""A journal of format 1 becomes format 2 when it is next written, and never by a read."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import callboard

KILLED_WHILE_MIGRATING = """
import os, sys
from callboard.journal import schema
from callboard.journal.files import JournalFiles
from callboard.journal.store import Journal

def migrate_and_die(db, migrate=schema.migrate):
    db.execute("PRAGMA cache_size = 1")  # So that the half-written transaction reaches the disk.
    migrate(db)
    os.kill(os.getpid(), 9)

schema.migrate = migrate_and_die
Journal(JournalFiles(sys.argv[1])).require_writable()
"""


@pytest.fixture(autouse=True)
def stored(home):
    shutil.copytree(Path(__file__).with_name("v1") / "home", home, dirs_exist_ok=True)


def contents(home, task):
    """The format of a task's journal, and its rows."""
    with closing(sqlite3.connect(home / "journals" / f"{task.partition('-')[0]}.db")) as db:
        [(version,)] = db.execute("PRAGMA user_version")
        rows = db.execute("SELECT number, time, kind, root, parent, task FROM rows").fetchall()
    return version, rows


async def read_everything():
    async with callboard.open_runtime(0) as runtime:
        tasks = [runtime.task(summary.id) for summary in await runtime.tasks()]
        return {task.id: (await task.show(), [e async for e in task.events()]) for task in tasks}


async def test_reading_changes_nothing_and_writing_migrates(home):
    _, waiting = before = await read_everything()
    version, rows = contents(home, waiting)
    assert version == 1
    async with callboard.open_runtime(0) as runtime:
        await runtime.task(waiting).answer("Ada")
    version, migrated = contents(home, waiting)
    assert (version, migrated[:-1]) == (2, rows)
    events = (await read_everything())[waiting][1]
    calls = [event for event in before[waiting][1] if event["type"] in ("call", "finished")]
    assert [event for event in events if event in calls] == calls


async def test_a_kill_during_the_migration_loses_nothing(home):
    _, waiting = before = await read_everything()
    command = [sys.executable, "-c", KILLED_WHILE_MIGRATING, waiting.partition("-")[0]]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert await read_everything() == before
    assert contents(home, waiting)[0] == 1
    async with callboard.open_runtime(0) as runtime:
        assert await runtime.task(waiting).answer("Ada") == waiting
    assert contents(home, waiting)[0] == 2
