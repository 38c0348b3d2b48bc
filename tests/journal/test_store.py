"""One journal's files: ownership, damage, large values, deletion and the disk reserve."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from callboard import JournalError
from callboard.journal.disk_reserve import SIZE, DiskReserve
from callboard.journal.files import JournalFiles, path_of
from callboard.journal.lock import Locked
from callboard.journal.records import Row
from callboard.journal.schema import LARGE
from callboard.journal.store import Journal
from callboard_bus import background
from callboard_bus.codec import pack, unpack


def open_journal(id=""):
    return Journal(JournalFiles(id))


async def bodies(journal):
    return [row.body for row in await journal.read("1")]


async def test_a_journal_has_one_owner_and_each_has_a_new_epoch():
    first = Journal(files := JournalFiles())
    files.lock.sign("address")
    first.require_writable()
    with pytest.raises(Locked) as locked:
        open_journal(first.id)
    assert (locked.value.owner.control_address, first.epoch) == ("address", 1)
    await first.close()
    with pytest.raises(JournalError, match="has been closed"):
        await first.read("1")
    second = open_journal(first.id)
    second.require_writable()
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
    journal.require_writable()
    head = path_of(journal.id, ".head").read_bytes()  # As a power cut may leave it.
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
        path_of(f"cut{cut}", ".head").write_bytes(head)
        torn = open_journal(f"cut{cut}")
        torn.append("mark", "", "", "", b"next")
        *found, last = await bodies(torn)
        assert (found, last) == (written[: len(found)], b"next")
        kept.append(len(found))
        await torn.close()
    await journal.close()
    assert kept == sorted(kept) and set(kept) == set(range(7))


async def commit_each(journal, rows):
    async with background(journal.write):
        for row in rows:
            journal.append(*row)
            await journal.sync()


@pytest.mark.parametrize("harm", ["flipped", "truncated", "missing"])
async def test_commits_that_a_damaged_log_has_lost_are_noticed(harm):
    journal = open_journal()
    await commit_each(journal, [("mark", "", "", "", bytes([n]) * 3000) for n in range(20)])
    log = bytearray(path_of(journal.id, ".db-wal").read_bytes())
    log[len(log) // 2] ^= 1
    for suffix in (".db", ".head"):
        shutil.copy(path_of(journal.id, suffix), path_of("copy", suffix))
    await journal.close()
    if harm != "missing":
        path_of("copy", ".db-wal").write_bytes(log if harm == "flipped" else log[: len(log) // 2])
    for _ in range(2):  # SQLite repairs the log when it is first opened.
        with pytest.raises(JournalError, match="is damaged: 20 rows were committed, and only"):
            open_journal("copy")


async def test_a_copy_of_the_database_alone_opens_only_if_it_had_been_closed():
    journal = open_journal()
    await commit_each(journal, [("mark", "", "", "", b"row")])
    shutil.copy(journal.path, path_of("open", ".db"))
    await journal.close()
    shutil.copy(journal.path, path_of("closed", ".db"))
    for _ in range(2):
        with pytest.raises(JournalError, match="is damaged: it was not closed"):
            open_journal("open")
    copy = open_journal("closed")
    assert await bodies(copy) == [b"row"]
    await copy.close()


@pytest.mark.parametrize("text", [b"small body", b"large value", b"some-task"])
async def test_a_changed_row_is_noticed(text):
    journal = open_journal()
    large = pack({"status": "done", "value": b"large value" + bytes(LARGE)})
    rows = [("mark", "r", "", "some-task", b"small body"), ("outcome", "r", "", "t", large)]
    await commit_each(journal, rows)
    await journal.close()
    journal.path.write_bytes(journal.path.read_bytes().replace(text, text.upper()))
    journal = open_journal(journal.id)
    with pytest.raises(JournalError, match=r"is damaged: row \d does not match its checksum"):
        await bodies(journal)
    await journal.close()


async def test_a_row_that_the_index_has_lost_is_noticed():
    journal = open_journal()
    await commit_each(journal, [("mark", "the-root", "", "", b"")])
    await journal.close()
    before, _, after = journal.path.read_bytes().rpartition(b"the-root")
    journal.path.write_bytes(before + b"the-ROOT" + after)
    journal = open_journal(journal.id)
    assert await journal.read("root = 'the-root'") == []
    with pytest.raises(JournalError, match=r"is damaged.*index"):
        await journal.verify()
    await journal.close()


async def test_a_large_value_is_read_only_on_request():
    journal, outcome = open_journal(), {"status": "done", "value": bytes(LARGE), "error": "kept"}
    journal.append("outcome", "r", "p", "t", pack(outcome))
    [short], [whole] = await journal.read("1", large=False), await journal.read("1")
    assert (short.partial, unpack(short.body)) == (True, {"status": "done", "error": "kept"})
    assert (whole.partial, unpack(whole.body)) == (False, outcome)
    await journal.close()


async def test_batches_give_every_row_in_order_with_those_appended_meanwhile():
    journal, found = open_journal(), []
    for number in range(5000):
        journal.append("mark", "root", f"flow-{number % 7}", "", bytes(2**20 * (number < 20)))
    async for rows in journal.batches("root = ?", "root"):
        assert sum(len(row.body) for row in rows) < 10 * 2**20
        if not found:
            journal.append("mark", "root", "flow-0", "", b"")
        found += [row.number for row in rows]
    assert found == list(range(1, 5002))
    await journal.close()


async def test_deleting_a_tree_or_a_flow_erases_it_and_frees_no_row_number():
    journal = open_journal()
    places = [("kept", "a"), ("kept", "compacted"), ("gone", "a"), ("gone", "b")]
    await commit_each(journal, [("mark", *place, "", " ".join(place).encode()) for place in places])
    async with background(journal.write):
        await journal.delete("gone")
        await journal.delete("kept", "compacted")
    await journal.close()
    journal = open_journal(journal.id)
    assert [body for body in await bodies(journal) if body] == [b"kept a"]
    assert journal.last > len(places)
    await journal.close()
    assert b"gone" not in (data := journal.path.read_bytes()) and b"compacted" not in data


async def test_text_that_sqlite_cannot_hold_is_refused_before_it_is_added():
    journal = open_journal()
    with pytest.raises(UnicodeEncodeError):
        journal.append("turn", "", "\udcb5", "", b"")
    assert await journal.read("parent = ?", "\udcb5") == []
    await commit_each(journal, [("mark", "", "", "", b"next")])
    assert await bodies(journal) == [b"next"]
    await journal.close()


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([1, SIZE // 3, SIZE])), max_size=20))
def test_the_reserve_keeps_no_task_that_began_after_a_missing_row(tmp_path_factory, draws):
    reserve, rows = DiskReserve(tmp_path_factory.getbasetemp() / "reserve"), []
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
