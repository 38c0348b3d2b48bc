"""One journal's file, its reserve, and what a write that was cut short leaves."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from callboard import JournalError
from callboard.journal.lock import Locked
from callboard.journal.overflow import SIZE, OverflowFile
from callboard.journal.records import Row
from callboard.journal.store import Journal, path_of


def open_journal(id=""):
    return Journal(id, "door", "mailbox")


async def bodies(journal):
    return [row.body for row in await journal.read("1")]


async def test_a_journal_has_one_owner_and_each_has_a_new_epoch():
    first = open_journal()
    with pytest.raises(Locked) as taken:
        open_journal(first.id)
    assert (taken.value.owner.control_address, taken.value.owner.epoch) == ("door", 1)
    await first.close()
    with pytest.raises(JournalError, match="has been closed"):
        await first.read("1")
    second = open_journal(first.id)
    assert second.epoch == 2
    await second.close()


async def test_a_lock_or_a_missing_table_is_not_blamed_on_the_disk():
    await (journal := open_journal()).close()
    with closing(sqlite3.connect(journal.path, isolation_level=None)) as viewer:
        viewer.execute("SELECT * FROM rows").fetchall()
        with pytest.raises(JournalError, match="open in another program"):
            open_journal(journal.id)
        viewer.execute("DROP TABLE rows")
    with pytest.raises(JournalError, match="is damaged: no such table"):
        open_journal(journal.id)


async def test_a_deleted_journal_leaves_no_file():
    journal = open_journal()
    journal.append("mark", "", "", "", b"private")
    await journal.close(delete=True)
    assert not list(journal.path.parent.iterdir())


async def test_a_read_sees_rows_that_are_not_yet_committed():
    journal = open_journal()
    for body in (b"a", b"b"):
        journal.append("mark", "", "", "", body)
        assert (await bodies(journal))[-1] == body
    await journal.close()
    journal = open_journal(journal.id)
    assert await bodies(journal) == [b"a", b"b"]
    await journal.close()


async def test_a_log_that_is_cut_anywhere_loses_whole_commits_and_takes_new_ones():
    journal, written = open_journal(), [bytes([n]) * 3000 for n in range(6)]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(journal.write)
        for body in written:
            journal.append("mark", "", "", "", body)
            await journal.sync()
        nursery.cancel_scope.cancel()
    log, kept = path_of(journal.id, ".db-wal").read_bytes(), []
    for cut in [*range(0, len(log), 4999), len(log)]:
        shutil.copy(journal.path, path_of(f"cut{cut}", ".db"))
        path_of(f"cut{cut}", ".db-wal").write_bytes(log[:cut])
        torn = open_journal(f"cut{cut}")
        torn.append("mark", "", "", "", b"next")
        *found, last = await bodies(torn)
        assert (found, last) == (written[: len(found)], b"next")
        kept.append(len(found))
        await torn.close()
    await journal.close()
    assert kept == sorted(kept) and set(kept) == set(range(7))


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([1, SIZE // 3, SIZE])), max_size=20))
def test_the_reserve_keeps_no_task_that_began_after_a_missing_row(tmp_path_factory, draws):
    reserve, rows = OverflowFile(tmp_path_factory.getbasetemp() / "reserve"), []
    reserve.set_aside()
    for number, (task, size) in enumerate(draws):
        kind = "outcome" if any(row.task == str(task) for row in rows) else "intent"
        rows.append(Row(number, 0.0, kind, "", "", str(task), bytes(size)))
        reserve.keep(rows[-1:])
    kept = reserve.rows()
    missing = min((row.number for row in rows if row not in kept), default=len(rows))
    assert kept[:missing] == rows[:missing]
    assert {row.task for row in kept} == {row.task for row in rows[:missing]}
    assert missing == len(rows) or len(rows[missing].body) > 1
    assert reserve.path.stat().st_size == SIZE
