"""The journals of one home: who owns them, and listing, answering and pruning."""

import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
import trio

import callboard
from callboard import JournalError, UnknownTask, WrongRequest
from callboard.journal import projections
from callboard.journal.files import JournalFiles
from callboard.journal.schema import FORMAT
from callboard.journal.store import Journal
from callboard.supervisor.discovery import system_statuses
from callboard.supervisor.messages import Closed
from tests.faults.support import MARKETPLACE, driver, effects, options, runtime
from tests.models.endpoint import error, in_order, serve
from tests.plugins.support import SERVER, servers, write
from tests.support import eventually

ASKING = ["Go on?", ["effect", {"tag": "once"}]]


async def left_behind(workspace, calls, flow="calls"):
    """The result of a task whose runtime has closed."""
    async with runtime() as rt:
        return await rt.run(calls, **options(workspace, flow))


def file_of(home, task, suffix=".db"):
    return home / "journals" / f"{task.partition('-')[0]}{suffix}"


async def statuses(rt):
    return {summary.id: summary.status for summary in await rt.tasks()}


async def test_a_newer_format_and_a_damaged_file_are_refused_and_kept(home, tmp_path):
    newer, damaged, sound = [(await left_behind(tmp_path, ASKING)).task for _ in range(3)]
    with closing(sqlite3.connect(file_of(home, newer))) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    data = file_of(home, damaged).read_bytes()
    file_of(home, damaged).write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))
    async with runtime() as rt:
        with pytest.raises(JournalError, match=f"has format {FORMAT + 1}.*Upgrade Callboard"):
            await rt.resume(newer)
        with pytest.raises(JournalError, match=r"\.db is damaged.*backup"):
            await rt.resume(damaged)
        assert (await statuses(rt))[sound] == "waiting"
        assert await rt.prune(everything=True) == [sound]
    assert file_of(home, newer).exists() and file_of(home, damaged).exists()


async def test_the_tasks_of_a_damaged_journal_are_not_listed_as_running(home, tmp_path):
    async with runtime() as rt:
        done, asking = [await rt.run(calls, **options(tmp_path, "calls")) for calls in ([], ASKING)]
    file_of(home, done.task).write_bytes(b"\xff" * 8192)
    async with callboard.open_runtime(0) as rt:
        assert await statuses(rt) == {done.task: "done", asking.task: "pending"}
        assert "is damaged" in (await rt.tasks())[1].reason


@pytest.mark.parametrize("id", ["", "nothing-1", "../x-1", "a" * 300])
async def test_an_unknown_task_is_refused(id):
    async with callboard.open_runtime(0) as rt:
        with pytest.raises(UnknownTask, match="tasks list"):
            await rt.resume(id)


async def test_requests_reach_the_process_that_runs_the_task(tmp_path):
    calls = [["gated", {"tag": "gated"}]]
    async with driver(tmp_path, flow="calls", task=calls) as other:
        await eventually(lambda: effects(tmp_path))
        async with runtime() as rt:
            mine = await rt.run([["effect", {"tag": "mine"}]], **options(tmp_path, "calls"))
            theirs = rt.task((await rt.tasks())[0].id)
            assert await statuses(rt) == {theirs.id: "running", mine.task: "done"}
            assert other.pid in [node.pid for node in (await system_statuses()).nodes]
            assert [child["status"] for child in (await theirs.show())["children"]] == ["running"]
            await theirs.resume()
            (tmp_path / "open").touch()
            assert (await theirs.wait()).answer == "gated"
    assert effects(tmp_path) == ["gated", "mine"]


async def test_a_wait_outlives_the_owner_that_it_was_forwarded_to(tmp_path):
    async with driver(tmp_path, flow="calls", task=[["gated", {"tag": "gated"}]]) as other:
        await eventually(lambda: effects(tmp_path))
        async with runtime() as rt:
            async for event in rt.task((await rt.tasks())[0].id).events():
                other.kill()
                last = event
    assert (last["status"], last["error"]) == ("pending", "it was interrupted")


async def test_racing_resumes_run_the_task_once(tmp_path):
    id = (await left_behind(tmp_path, ASKING)).task
    answers = []

    async def resume(rt):
        answers.append((await (await rt.resume(id)).wait()).answer)

    async with runtime() as one, runtime() as two:
        await one.task(id).answer("yes")
        async with trio.open_nursery() as nursery:
            for rt in (one, one, two, two):
                nursery.start_soon(resume, rt)
    assert answers == ["yes once"] * 4
    assert effects(tmp_path) == ["once"]


async def test_a_resume_waits_for_a_journal_that_is_being_handed_over(tmp_path):
    id = (await left_behind(tmp_path, ASKING)).task
    holder = Journal(JournalFiles(id.partition("-")[0]))
    async with runtime() as rt, trio.open_nursery() as nursery:
        nursery.start_soon(rt.resume, id)
        await rt.tasks()
        await holder.close()
        await eventually(lambda: not nursery.child_tasks)
        assert (await rt.task(id).wait(on_question=lambda question: "yes")).answer == "yes once"


async def test_a_process_that_only_looks_at_a_task_is_not_left_to_run_it(tmp_path, monkeypatch):
    id = (await left_behind(tmp_path, ASKING)).task
    looking, refused, tree = threading.Event(), threading.Event(), projections.tree

    def slow_tree(*arguments):
        looking.set()
        assert refused.wait(60)
        return tree(*arguments)

    monkeypatch.setattr(projections, "tree", slow_tree)
    monkeypatch.setattr(Closed, "__init__", lambda *arguments: refused.set())
    async with runtime() as runner:
        async with callboard.open_runtime(0) as looker, trio.open_nursery() as nursery:
            nursery.start_soon(looker.task(id).show)
            await eventually(looking.is_set)
            task = await runner.resume(id)
        assert await task.answer("yes") == ""
        assert (await task.wait()).answer == "yes once"


@pytest.mark.parametrize("harm", ["deleted", "torn", "garbled"])
async def test_the_list_is_rebuilt_from_the_journal(harm, home, tmp_path):
    async with runtime() as rt:
        for calls in ([], ASKING, [["missing", {}]]):
            last = await rt.run(calls, **options(tmp_path, "calls"))
    async with callboard.open_runtime(0) as rt:
        before = await statuses(rt)
        assert list(before.values()) == ["done", "waiting", "failed"]
        index = file_of(home, last.task, ".index")
        data = index.read_bytes()
        index.unlink()
        if harm != "deleted":
            index.write_bytes(data[:-40] if harm == "torn" else b"\xff" + data)
        assert await statuses(rt) == before
    assert index.read_bytes().endswith(b"\n\n")


@pytest.mark.parametrize("harm", ["none", "deleted", "garbled"])
async def test_an_adopted_journal_lists_earlier_and_new_tasks(harm, home, tmp_path):
    async with runtime() as rt:
        done, asking = [await rt.run(calls, **options(tmp_path, "calls")) for calls in ([], ASKING)]
    index = file_of(home, done.task, ".index")
    async with runtime() as rt:
        await rt.tasks()
        task = await rt.resume(asking.task)
        await task.wait(unattended=True)
        if harm == "deleted":
            index.unlink()
        elif harm == "garbled":
            index.write_bytes(b"\xff" + index.read_bytes())
        assert await statuses(rt) == {done.task: "done", task.id: "waiting"}
        await task.answer("yes")
        await task.wait()
    assert index.read_bytes().endswith(b"\n\n")
    async with callboard.open_runtime(0) as rt:
        assert await statuses(rt) == {done.task: "done", task.id: "done"}


async def test_questions_are_answered_offline_once_and_by_id(tmp_path):
    asked = await left_behind(tmp_path, ["a", "b"], "questions")
    ids = {question["text"]: question["task"] for question in asked.questions}
    async with runtime() as rt:
        with pytest.raises(WrongRequest, match="2 open questions"):
            await rt.task(asked.task).answer(0)
        with pytest.raises(WrongRequest, match="does not fit"):
            await rt.task(ids["b"]).answer("many")
        assert await rt.task(ids["b"]).answer("2") == asked.task
        with pytest.raises(WrongRequest, match="has been answered"):
            await rt.task(ids["b"]).answer(3)
        task = await rt.resume(asked.task)
        assert [q["task"] for q in (await task.wait(unattended=True)).questions] == [ids["a"]]
        await task.answer(1)
        assert (await task.wait()).answer == "[1, 2]"


async def test_answers_that_race_each_other_and_a_replay_count_once(tmp_path):
    asked = await left_behind(tmp_path, list("abcdefgh"), "questions")
    accepted = []

    async def answer(question, value):
        try:
            await rt.task(question["task"]).answer(value)
        except WrongRequest:
            return
        accepted.append((question["text"], value))

    async with runtime() as rt:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(rt.resume, asked.task)
            for question in asked.questions:
                for value in range(3):
                    nursery.start_soon(answer, question, value)
        result = await rt.task(asked.task).wait()
    assert result.answer == repr([value for _, value in sorted(accepted)])


async def test_a_task_that_nobody_runs_can_be_cancelled_for_good(tmp_path):
    asked = await left_behind(tmp_path, ASKING)
    async with runtime() as rt:
        await rt.task(asked.task).cancel()
        assert (await (await rt.resume(asked.task)).wait()).status == "cancelled"
        assert await statuses(rt) == {asked.task: "cancelled"}
        with pytest.raises(WrongRequest, match="no open question"):
            await rt.task(asked.questions[0]["task"]).answer("yes")


async def test_pruning_spares_what_is_live_or_can_be_resumed(home, tmp_path):
    def snapshots():
        return {path.parent.name for path in home.rglob("only-here")}

    folder = shutil.copytree(MARKETPLACE, tmp_path / "marketplace")
    (folder / "only-here").touch()
    async with callboard.open_runtime(marketplaces=[folder]) as rt:
        done = await rt.run([], **options(tmp_path, "calls"))
    waiting = await left_behind(tmp_path, ASKING)
    async with runtime() as owner, callboard.open_runtime(0) as rt:
        live = await owner.run(ASKING, **options(tmp_path, "calls"))
        assert await rt.prune(older_than=3600) == [] and snapshots()
        assert await rt.prune() == [done.task] and not snapshots()
        assert await rt.prune(everything=True) == [waiting.task]
        assert await statuses(rt) == {live.task: "waiting"}
    async with callboard.open_runtime() as rt:
        resumed = await rt.resume(live.task)
        assert (await resumed.wait(on_question=lambda _: "yes")).answer == "yes once"


async def test_state_holds_no_key_and_is_its_owners_alone(home, monkeypatch):
    key = "sk-test-0123456789abcdefghij"
    home.chmod(0o755)
    async with serve(in_order("Hello.", error(401, f"{key} is wrong"))) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("OPENAI_API_KEY", key)
        async with callboard.open_runtime() as rt:
            talk = await rt.open_conversation("talk", model="openai:any")
            assert [(await talk.send("Hi.")).status for _ in range(2)] == ["done", "failed"]
    assert key in endpoint.requests[0].headers["authorization"]
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"Hello." in stored and key.encode() not in stored
    assert {path.stat().st_mode & 0o077 for path in home.iterdir()} == {0}


async def test_a_key_that_a_server_is_given_stays_out_of_the_journal(home, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", key := "token-0123456789abcdefghij")
    folder = shutil.copytree(MARKETPLACE, tmp_path / "marketplace")
    server = {"type": "stdio", "command": "python3", "args": ["-c", SERVER]}
    write(folder / "plugins/chaos", servers(lab=server))
    (home / "config.toml").write_text('[servers.chaos.lab]\npass_env = ["LAB_TOKEN"]\n')
    async with callboard.open_runtime(marketplaces=[folder]) as rt:
        result = await rt.run([], **options(tmp_path, "calls"))
    stored = file_of(home, result.task).read_bytes()
    assert b"LAB_TOKEN" in stored and key.encode() not in stored
