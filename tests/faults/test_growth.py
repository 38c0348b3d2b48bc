"""Four times the work takes about four times the bytes, memory and processor time."""

import json
import time
from contextlib import asynccontextmanager

import psutil
import pytest
import trio

from tests.faults.support import options, runtime

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@asynccontextmanager
async def measured(costs, name):
    """A runtime, whose processes' costs are added to `costs`."""
    me, longest = psutil.Process(), 0.0

    async def time_the_loop():
        nonlocal longest
        while True:
            before = time.thread_time()
            await trio.sleep(0.01)
            longest = max(longest, time.thread_time() - before)

    async with runtime() as rt, trio.open_nursery() as nursery:
        nursery.start_soon(time_the_loop)
        began = time.process_time()
        yield rt
        nodes = me.children(recursive=True)
        others = sum(sum(node.cpu_times()[:2]) for node in nodes)
        costs[f"{name}: processor s"] = time.process_time() - began + others
        costs[f"{name}: memory MB"] = sum(p.memory_info().rss for p in [me, *nodes]) / 1e6
        nursery.cancel_scope.cancel()
    print(f"{name}: the supervisor's longest turn took {longest:.2f} s")
    assert longest < max(1, costs[f"{name}: processor s"] / 3)


async def grows_linearly(work, size, tmp_path, monkeypatch):
    small, large = {}, {}
    for n, costs in ((size // 4, small), (size, large)):
        monkeypatch.setenv("CALLBOARD_HOME", str(home := tmp_path / str(n)))
        await work(n, costs)
        costs["journal MB"] = sum(f.stat().st_size for f in home.glob("journals/*.db")) / 1e6
    for name in small:
        print(f"{name}: {small[name]:.1f}, then {large[name]:.1f}")
    assert large["journal MB"] < 4.2 * small["journal MB"]
    return {name: large[name] / small[name] for name in small}


async def run_resume_and_look(task, flow, calls, costs, workspace):
    async with measured(costs, "run") as rt:
        asked = await rt.run(task, **options(workspace, flow))
    async with measured(costs, "resume") as rt:
        result = await (await rt.resume(asked.task)).wait(on_question=lambda question: "yes")
    async with measured(costs, "watch") as rt:
        events = rt.task(asked.task).events()
        assert sum([event.get("target") == "echo" async for event in events]) == calls
    async with measured(costs, "show") as rt:
        assert len((await rt.task(asked.task).show())["children"]) >= calls
    assert (asked.status, result.status) == ("waiting", "done")
    return result


async def test_a_flow_of_100_000_calls(tmp_path, monkeypatch):
    async def work(n, costs):
        result = await run_resume_and_look(n, "many", n, costs, tmp_path)
        assert result.answer == str(sum(range(n)))

    assert max((await grows_linearly(work, 100_000, tmp_path, monkeypatch)).values()) < 7


async def test_a_workflow_of_10_000_steps(tmp_path, monkeypatch):
    async def work(n, costs):
        steps = [
            {"id": f"s{i}", "target": "echo", "input": {"value": f"$s{i - 10}" if i >= 10 else i}}
            for i in range(n)
        ]
        last = [step["id"] for step in steps[-10:]]
        steps.append({"id": "ask", "target": "calls", "input": ["Go on?"], "after": last})
        task = {"workflow": {"steps": steps}}
        result = await run_resume_and_look(task, "workflow", n, costs, tmp_path)
        assert result.outputs["results"][f"s{n - 1}"] == 9

    assert max((await grows_linearly(work, 10_000, tmp_path, monkeypatch)).values()) < 7


async def test_a_conversation_of_500_turns(tmp_path, monkeypatch):
    script = tmp_path / "script.json"
    script.write_text(json.dumps([{"tool": "echo", "arguments": {"value": 1}}, "Heard. " * 100]))

    async def work(n, costs):
        async with measured(costs, "talk") as rt:
            talk = await rt.open_conversation(
                model=f"script:{script}", **options(tmp_path, "react")
            )
            for number in range(n):
                assert (await talk.send(f"Message {number}. " * 50)).status == "done"
            assert len(await talk.history()) == 4 * n

    await grows_linearly(work, 500, tmp_path, monkeypatch)
