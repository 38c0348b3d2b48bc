"""The supervision tree of tasks, its one restart rule, and its fault boundaries."""

import logging
import os
import signal
import time
from pathlib import Path

import pytest
import trio

import callboard
from callboard.journal.files import JournalFiles
from callboard.journal.queries import JournalReader
from callboard.journal.records import Transition
from callboard.journal.store import Journal
from callboard.sdk import CallFailed, Flow, tool
from callboard.supervisor import failpoints
from callboard_bus.codec import encode
from tests.support import eventually


def gated(folder: str) -> str:
    """Has a side effect, and returns once the file `open` exists."""
    with Path(folder, "effects").open("a") as effects:
        effects.write("x")
    while not Path(folder, "open").exists():
        time.sleep(0.01)
    return "through"


@tool(read_only=True)
def look(folder: str) -> str:
    """Like `gated`, but it may be repeated."""
    return gated(folder)


def total(counts: dict) -> int:
    """Add up a histogram."""
    return sum(counts.values())


def latin() -> str:
    """Fails, and names a file as `os.listdir` gives a Latin-1 name."""
    raise OSError("cannot read " + os.fsdecode(b"5\xb5m.csv"))


TOOLS = [gated, look, total, latin]


class Call(Flow):
    async def forward(self, task, ctx):
        return (await ctx.call(*task)).value


class Careful(Flow):
    async def forward(self, task, ctx):
        try:
            return (await ctx.call(*task)).value
        except CallFailed as error:
            return f"caught {error}"


class Parent(Flow):
    async def forward(self, task, ctx):
        return (await ctx.call(Call(), task)).value


async def start_gated(runtime, folder, name="gated", flow=Call):
    task = await runtime.start([name, {"folder": str(folder)}], flow=flow, tools=TOOLS)
    await eventually((folder / "effects").exists)
    return task


async def finishes(task, folder):
    (folder / "open").touch()
    result = await task.wait()
    assert (result.status, result.answer) == ("done", "through"), result.error
    assert (folder / "effects").read_text() == "x"


async def runners(runtime):
    return [actor for actor in (await runtime.ps()).actors if actor.kind == "flow"]


async def test_runners_are_children_of_their_task_and_leave_with_it(tmp_path):
    async with callboard.open_runtime() as runtime:
        task = await start_gated(runtime, tmp_path, flow=Parent)
        parents = {actor.name: actor.parent for actor in (await runtime.ps()).actors}
        assert [each.parent for each in await runners(runtime)] == [f"task:{task.id}"] * 2
        assert parents[f"task:{task.id}"] == parents["caller:main"] == "supervisor"
        await finishes(task, tmp_path)

        async def all_gone():
            return all(task.id[:10] not in actor.name for actor in (await runtime.ps()).actors)

        await eventually(all_gone)
        assert not any(node.load for node in (await runtime.ps()).nodes)


async def test_arguments_that_cannot_be_sent_fail_only_their_call(tmp_path):
    async with callboard.open_runtime() as runtime:
        innocent = await start_gated(runtime, tmp_path)
        careless = await runtime.run(["total", {1: 10}], flow=Call, tools=TOOLS)
        assert (careless.status, careless.reason) == ("failed", "arguments")
        assert "must have text as their names" in careless.error
        await finishes(innocent, tmp_path)


async def test_an_error_that_is_not_valid_text_fails_only_its_call(home, tmp_path):
    async with callboard.open_runtime() as runtime:
        innocent = await start_gated(runtime, tmp_path)
        failed = await runtime.run(["latin", {}], flow=Call, tools=TOOLS)
        assert (failed.status, failed.reason) == ("failed", "error")
        await finishes(innocent, tmp_path)
    [index] = (home / "journals").glob("*.index")
    index.unlink()  # As 0.1.0 left it, when it could not write the task's line.
    async with callboard.open_runtime(0) as runtime:
        _, listed = await runtime.tasks()
        assert (listed.status, listed.reason[-12:]) == ("failed", r"5\udcb5m.csv")
        assert (await runtime.task(failed.task).show())["reason"] == listed.reason


def raise_once(monkeypatch, at, target):
    def observe(point, intent):
        if (point, intent.target.lower()) == (at, target) and observe in failpoints.observers:
            failpoints.observers.remove(observe)
            raise RuntimeError("a bug")

    monkeypatch.setattr(failpoints, "observers", [observe])


@pytest.mark.parametrize("point", ["before_intent", "before_delivery"])
async def test_an_exception_while_a_call_is_handled_fails_that_call(
    point, tmp_path, monkeypatch, caplog
):
    raise_once(monkeypatch, point, "total")
    async with callboard.open_runtime() as runtime:
        innocent = await start_gated(runtime, tmp_path)
        result = await runtime.run(["total", {"counts": {}}], flow=Careful, tools=TOOLS)
        assert result.answer.startswith("caught") and "RuntimeError: a bug" in result.answer
        await finishes(innocent, tmp_path)
    assert [record.name for record in caplog.records] == ["callboard.supervisor"]


@pytest.mark.parametrize("where", [("after_outcome", "total"), ("before_delivery", "call")])
async def test_an_exception_elsewhere_fails_only_that_task_resumably(where, tmp_path, monkeypatch):
    async with callboard.open_runtime() as runtime:
        innocent = await start_gated(runtime, tmp_path)
        raise_once(monkeypatch, *where)
        failed = await runtime.run(["total", {"counts": {"a": 3}}], flow=Parent, tools=TOOLS)
        assert (failed.status, failed.reason) == ("failed", "interrupted")
        assert "RuntimeError: a bug" in failed.error
        assert (await (await runtime.resume(failed.task)).wait()).answer == 3
        await finishes(innocent, tmp_path)


@pytest.mark.parametrize("how", ["its node", "its runner"])
async def test_a_flow_that_is_stopped_from_outside_goes_on_elsewhere(how, tmp_path, caplog):
    caplog.set_level(logging.INFO, "callboard.supervisor")
    async with callboard.open_runtime(2) as runtime:
        task = await start_gated(runtime, tmp_path)
        [runner] = await runners(runtime)
        if how == "its node":
            await runtime.stop_node(callboard.Node(name=runner.node))
        else:
            await (await runtime.lookup(runner.name)).stop()
        await finishes(task, tmp_path)
        lost, last = (await task.show())["attempts"]
    assert "stopped" in lost["error"] and lost["ended"] <= last["started"] and not last["error"]
    assert f"Flow {task.id} is restarted" in caplog.text


@pytest.mark.parametrize("how", ["stop", "kill"])
async def test_the_runtimes_supervision_governs_flows(how, tmp_path):
    rules = callboard.Supervision(max_restarts=0)
    async with callboard.open_runtime(supervision=rules) as runtime:
        task = await start_gated(runtime, tmp_path, "look")
        if how == "stop":
            await (await runtime.lookup((await runners(runtime))[0].name)).stop()
        else:
            [worker] = [node for node in (await runtime.ps()).nodes if node.name == "worker-1"]
            os.kill(worker.pid, signal.SIGKILL)
        result = await task.wait()
        assert (result.status, result.reason) == ("failed", "interrupted")
        (tmp_path / "open").touch()
        assert (await (await task.resume()).wait()).answer == "through"


async def test_each_attempt_says_why_it_ended_early(tmp_path):
    async with callboard.open_runtime() as runtime:
        task = await start_gated(runtime, tmp_path, "look")
        await task.stop()
        await task.resume()

        async def has_restarted():
            return len((await task.show())["attempts"]) == 2

        await eventually(has_restarted)
    (tmp_path / "open").touch()
    async with callboard.open_runtime() as runtime:
        task = await runtime.resume(task.id, tools=TOOLS)
        await task.wait()
        errors = [attempt["error"] for attempt in (await task.show())["attempts"]]
    assert errors == ["it was stopped", "it was interrupted", ""]


async def test_stopping_a_tasks_supervisor_leaves_the_task_resumable(tmp_path):
    async with callboard.open_runtime() as runtime:
        task = await start_gated(runtime, tmp_path, "look")
        await (await runtime.lookup(f"task:{task.id}")).stop()
        assert (await task.wait()).status == "pending"
        (tmp_path / "open").touch()
        assert (await (await task.resume()).wait()).answer == "through"


async def test_a_call_that_was_withdrawn_by_mistake_is_made_again_by_a_resume(tmp_path):
    """When a flow's node was stopped, 0.1.0 recorded that the flow had withdrawn its calls."""
    async with callboard.open_runtime() as runtime:
        task = await start_gated(runtime, tmp_path, "look")
    journal = Journal(JournalFiles(task.id.partition("-")[0]))
    [call] = await JournalReader(journal).children(task.id, task.id)
    journal.append("mark", task.id, task.id, call.intent.id, encode(Transition(name="withdrawn")))
    await journal.close()
    (tmp_path / "open").touch()
    async with callboard.open_runtime() as runtime:
        assert (await (await runtime.resume(task.id, tools=TOOLS)).wait()).answer == "through"


class Blocked(Flow):
    async def forward(self, task, ctx):
        with trio.CancelScope() as scope:
            if not Path(task, "open").exists():  # A replay will not see this deadline.
                scope.relative_deadline = 0.2
            return (await ctx.call("look", {"folder": task})).value
        Path(task, "open").touch()
        await trio.sleep(0.2)
        return os.kill(os.getpid(), signal.SIGKILL)


async def test_a_replay_that_waits_only_for_a_withdrawn_call_fails_with_the_reason(tmp_path):
    async with callboard.open_runtime() as runtime:
        result = await runtime.run(str(tmp_path), flow=Blocked, tools=TOOLS)
        assert (result.status, result.reason) == ("failed", "interrupted")
        assert "an earlier attempt had stopped waiting for" in result.error
        assert (await (await runtime.resume(result.task)).wait()).answer == "through"
