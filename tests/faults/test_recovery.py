"""One fault at a time, at a moment that the test chooses."""

import os
import shutil
import signal
import subprocess

import pytest
import trio

import callboard
from callboard.client.service_client import client_of
from callboard.supervisor import restarts, run_flow
from callboard.supervisor.run_tool import TOOL_ATTEMPTS
from callboard_actors.core.nodes import manager
from callboard_actors.protocol.messages import BeginStep, StaleAttempt
from callboard_actors.protocol.tasks import Intent
from tests.faults.support import (
    MARKETPLACE,
    drive,
    driver,
    effects,
    options,
    pid_of,
    runtime,
    survivors,
)
from tests.support import all_dead, eventually

GATED = [["effect", {"tag": "before"}], ["gated", {"tag": "gated"}], ["effect", {"tag": "after"}]]


async def at_the_gate(workspace):
    await eventually(lambda: "gated" in effects(workspace))


async def test_a_changed_input_stops_the_replay_and_calls_nothing(tmp_path):
    async with runtime() as first:
        asked = await first.run("", **options(tmp_path, "fickle"))
    async with runtime() as second:
        await second.task(asked.task).answer("yes")
        result = await (await second.resume(asked.task)).wait()
    [tag] = effects(tmp_path)
    assert (result.status, result.reason) == ("failed", "mismatch")
    assert tag in result.details["recorded"]
    assert result.details["tried"].startswith("effect(") and tag not in result.details["tried"]


async def test_a_live_tool_is_reattached_when_the_node_of_its_flow_dies(tmp_path):
    async with runtime() as rt:
        task = await rt.start(GATED, **options(tmp_path, "calls"))
        await at_the_gate(tmp_path)
        os.kill(await pid_of(rt, "worker-1"), signal.SIGKILL)
        starts = 0
        async for event in task.events():
            starts += event["task"] == task.id and event.get("status") == "running"
            if starts == 2:
                (tmp_path / "open").touch()
    assert event["answer"] == "before gated after"
    assert effects(tmp_path) == ["before", "gated", "after"]


async def test_a_node_that_is_paused_replaced_and_continued_has_no_second_effect(
    tmp_path, monkeypatch
):
    async with runtime() as rt:
        task = await rt.start("", **options(tmp_path, "dawdle"))
        await eventually((tmp_path / "dawdling").exists)
        paused = await pid_of(rt, "worker-1")
        os.kill(paused, signal.SIGSTOP)
        monkeypatch.setattr(manager, "UNRESPONSIVE", 0.9)
        await eventually(lambda: client_of(rt).system.unavailable)
        monkeypatch.setattr(manager, "UNRESPONSIVE", 30)
        (tmp_path / "open").touch()
        os.kill(paused, signal.SIGCONT)
        assert (await task.wait()).answer == "third"
        await all_dead(paused)
    assert effects(tmp_path) == ["first", "second", "third"]


async def test_a_node_that_stays_paused_is_killed_and_its_token_is_refused(tmp_path, monkeypatch):
    tokens, run = [], run_flow.RunFlow
    monkeypatch.setattr(run_flow, "RunFlow", lambda **f: tokens.append(f["token"]) or run(**f))
    async with runtime() as rt:
        task = await rt.start("", **options(tmp_path, "dawdle"))
        await eventually((tmp_path / "dawdling").exists)
        paused = await pid_of(rt, "worker-1")
        os.kill(paused, signal.SIGSTOP)
        monkeypatch.setattr(manager, "UNRESPONSIVE", 0.9)
        await eventually(lambda: client_of(rt).system.unavailable)
        monkeypatch.setattr(manager, "UNRESPONSIVE", 30)
        await eventually(lambda: len(tokens) > 1)
        await all_dead(paused)

        step = Intent(id=f"{task.id}0", parent=task.id, kind="step", target="late")
        id, epoch, generation = tokens[-1].split()
        supervisor = await rt.lookup(f"task:{task.id}")
        for stale in (tokens[0], f"{id} {int(epoch) - 1} {generation}"):
            with pytest.raises(StaleAttempt):
                await supervisor.ask(BeginStep(token=stale, intent=step))
        (tmp_path / "open").touch()
        assert (await task.wait()).answer == "third"
    assert effects(tmp_path) == ["first", "second", "third"]


async def test_a_lost_call_runs_again_only_when_asked_to(tmp_path):
    async with runtime() as rt:
        task = await rt.start(GATED, **options(tmp_path, "calls"))
        await at_the_gate(tmp_path)
        os.kill(await pid_of(rt, "tools"), signal.SIGKILL)
        results = [await task.wait()]
        (tmp_path / "open").touch()
        results.append(await (await task.resume()).wait())
        for result in results:
            assert (result.status, result.reason, result.uncertain) == ("failed", "lost", True)
        assert effects(tmp_path) == ["before", "gated"]
        result = await (await task.resume(retry_lost=True)).wait()
    assert result.answer == "before gated after"
    assert effects(tmp_path) == ["before", "gated", "gated", "after"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, "leaving"])
async def test_ending_with_a_stuck_tool_leaves_nothing_running_and_can_be_resumed(how, tmp_path):
    if how == "leaving":
        async with runtime() as rt:
            await rt.start(GATED, **options(tmp_path, "calls"))
            await at_the_gate(tmp_path)
            stuck = await pid_of(rt, "tools")
        await all_dead(stuck)
    else:
        async with driver(tmp_path, flow="calls", task=GATED) as process:
            await at_the_gate(tmp_path)
            process.send_signal(how)
            with trio.fail_after(30):
                await process.wait()
        await eventually(lambda: not survivors(tmp_path))
    (tmp_path / "open").touch()
    async with runtime() as rt:
        [listed] = await rt.tasks()
        assert (listed.status, listed.reason) == ("pending", "it was interrupted")
        assert (await (await rt.resume(listed.id)).wait()).reason == "lost"
        assert (await (await rt.resume(listed.id, retry_lost=True)).wait()).status == "done"
    assert effects(tmp_path) == ["before", "gated", "gated", "after"]


async def test_a_resume_runs_the_code_that_the_task_started_with(tmp_path):
    folder = shutil.copytree(MARKETPLACE, tmp_path / "marketplace")
    calls = ["Go on?", ["effect", {"tag": "tag"}]]
    async with callboard.open_runtime(marketplaces=[folder]) as rt:
        asked = await rt.run(calls, **options(tmp_path, "calls"))
    tools = folder / "plugins/chaos/ai.iowarp.clio/tools/traces.py"
    tools.write_text(tools.read_text().replace("tag.ljust(size)", "'edited'"))
    async with callboard.open_runtime(marketplaces=[folder]) as rt:
        await rt.prune()
        resumed = await (await rt.resume(asked.task)).wait(on_question=lambda question: "yes")
        fresh = await rt.run(calls, on_question=lambda _: "yes", **options(tmp_path, "calls"))
    assert (resumed.answer, fresh.answer) == ("yes tag", "yes edited")


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 2 MiB, for a user who may mount one; otherwise None."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        yield None
    else:
        yield folder
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("really", [True, False], ids=["tmpfs if possible", "file size limit"])
async def test_a_full_disk_stops_the_run_which_goes_on_once_there_is_room(
    really, small_disk, tmp_path, monkeypatch
):
    disk = small_disk if really else None
    if disk:
        monkeypatch.setenv("CALLBOARD_HOME", str(disk))
    result = await drive(tmp_path, flow="bulk", task=300, file_size=0 if disk else 2**20)
    assert (result["status"], result["reason"]) == ("failed", "journal")
    assert ".db cannot be written" in result["error"] and "make room" in result["error"]
    assert 0 < len(effects(tmp_path)) < 300
    if disk:
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2**21))
        async with callboard.open_runtime() as rt:
            assert [task.id for task in await rt.tasks()] == [result["task"]]
            assert (await rt.task(result["task"]).show())["children"]
            with pytest.raises(callboard.JournalError, match="make room"):
                await rt.resume(result["task"])
        await trio.run_process(["mount", "-o", "remount,size=64m", disk])
    assert (await drive(tmp_path, flow="bulk"))["answer"] == "300"
    assert sorted(map(int, effects(tmp_path))) == list(range(300))


async def test_pruning_makes_room_on_a_full_disk(small_disk, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CALLBOARD_HOME", str(disk := small_disk or home))
    done = await drive(tmp_path, flow="bulk", task=3)
    if small_disk:
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2**21))
    async with callboard.open_runtime() as rt:
        assert await rt.prune() == [done["task"]]
    assert not list((disk / "journals").iterdir())


async def test_a_repeatable_tool_that_keeps_killing_its_node_is_given_up_resumably(tmp_path):
    async with runtime() as rt:
        task = await rt.start([["fatal", {}]], **options(tmp_path, "calls"))
        assert (await task.wait()).reason == "interrupted"
        assert len(effects(tmp_path)) == TOOL_ATTEMPTS
        (tmp_path / "open").touch()
        assert (await (await task.resume()).wait()).answer == "survived"
    assert len(set(effects(tmp_path))) == 1


@pytest.mark.parametrize("how", ["spinning", "paused"])
async def test_leaving_the_runtime_does_not_wait_for_a_stuck_node(tmp_path, how):
    async with runtime() as rt:
        task = await rt.start(how, **options(tmp_path, "stuck"))
        await eventually((tmp_path / "stuck").exists)
        worker = await pid_of(rt, "worker-1")
    await all_dead(worker)
    (tmp_path / "open").touch()
    async with runtime() as rt:
        assert (await (await rt.resume(task.id)).wait()).answer == "free"
    assert effects(tmp_path) == ["once"]


async def test_a_flow_that_kills_its_node_while_a_child_waits_is_given_up(tmp_path):
    async with runtime(supervision=callboard.Supervision(max_restarts=1)) as rt:
        task = await rt.start("", **options(tmp_path, "wrecker"))
        assert (await task.wait()).reason == "interrupted"
        assert (tmp_path / "wrecks").read_text() == "x" * (round(1 / restarts.WAITING_WEIGHT) + 1)
