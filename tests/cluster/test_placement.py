"""Where work goes, what it waits for, and how it moves."""

import os
import signal
import sys
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import callboard
from callboard import ActorLost, Node, Supervision
from callboard_actors.core.nodes.pool import NodePool, matches
from tests.cluster.support import LOOPBACK, MARKETPLACE, call, children, done
from tests.support import all_dead, eventually

LABELS = st.sets(st.sampled_from(["gpu", "big"])).map(tuple)


@given(st.lists(LABELS, min_size=1, max_size=6), st.sampled_from(["", "gpu"]), st.integers(1, 40))
def test_work_is_spread_evenly_over_the_nodes_that_fit(labels, placement, count):
    pool = NodePool(
        [Node(name=f"m/{n}", labels=each, machine="m") for n, each in enumerate(labels)]
    )
    pool.may_grow = True
    for _ in range(count):
        if node := pool.choose(placement):
            pool.load[node.name] += 1
    loads = [pool.load[node.name] for node in pool.nodes if matches(node, placement)]
    assert sum(loads) == pool.load.total() == (count if loads else 0)
    assert max(loads, default=0) - min(loads, default=0) <= 1


async def test_flows_and_tools_go_by_label_name_and_load(lab, home, monkeypatch):
    monkeypatch.setenv("SUPERVISOR_ONLY", "1")
    async with lab.open() as runtime:
        a, b = await lab.join("a", "--label", "gpu"), await lab.join("b")
        places = {"gpu": a.home, "node:b": b.home, "node:b/1": b.home, "caller": home}
        task = await runtime.start([["whereabouts", "", p] for p in places], **lab.options())
        assert await done(task) == list(map(str, places.values()))

        task = await runtime.start([["whereabouts", "", ""]] * 30, **lab.options())
        assert set(await done(task)) == {str(home), str(a.home), str(b.home)}

        tools = [["where", {}, ""], ["where_placed", {}, ""]]
        task = await runtime.start([["calls", tools, "node:b"]], **lab.options())
        [[usual, placed]] = await done(task)
        assert usual == {"home": str(home), "workspace": str(lab.workspace)}
        assert placed.pop("code").startswith(str(a.home))
        assert placed == {"home": str(a.home), "workspace": str(a.workspace), "secret": None}
        assert {node.load for node in (await runtime.ps()).nodes} == {0}


async def test_the_placement_of_a_call_moves_its_tool(lab):
    def mine() -> None:
        """Stays in this process."""

    async with lab.open() as runtime:
        machine = await lab.join("a")
        calls = [["where", {}, "node:a"], ["where_placed", {}, "node:a"]]
        places = await done(await runtime.start(calls, **lab.options()))
        assert [place["home"] for place in places] == [str(machine.home)] * 2
        result = await runtime.run([["mine", {}, "node:a"]], **lab.options(tools=[mine]))
        assert "mine takes no placement" in result.error


@pytest.mark.parametrize("wanted", [["whereabouts", "", "gpu"], ["where_placed", {}, ""]])
async def test_work_waits_visibly_for_its_label(lab, wanted):
    async with lab.open() as runtime:
        task, doomed = [await runtime.start([wanted], **lab.options()) for _ in range(2)]
        for each in task, doomed:
            async for event in each.events():
                if event.get("status") == "waiting":
                    break
        assert event["reason"] == "for a node with the label gpu"
        shown = await task.show()
        for each in shown, shown["children"][0]:
            assert (each["status"], each["reason"]) == ("waiting", event["reason"])
        await doomed.cancel()
        assert (await doomed.wait()).status == "cancelled"
        machine = await lab.join("a", "--label", "gpu")
        assert str(machine.home) in str(await done(task))


async def test_work_fails_at_once_if_no_machine_can_join(lab):
    async with callboard.open_runtime(marketplaces=[MARKETPLACE]) as runtime:
        for wanted in ["whereabouts", "", "gpu"], ["where_placed", {}, ""]:
            result = await runtime.run([wanted], **lab.options())
            assert "the label gpu, and no machine can join" in result.error
        with pytest.raises(ActorLost, match="the label gpu, and no machine can join"):
            await runtime.spawn(callboard.Actor, placement="gpu")


async def holding(task, count):
    """The subagents, once each waits in `hold`."""

    async def all_held():
        found = await children(task)
        held = [each for each in found if "hold" in [c["target"] for c in each["children"]]]
        return len(held) == count and held

    return await eventually(all_held, 60)


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, signal.SIGTERM, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)]
)
async def test_flows_go_on_elsewhere_from_their_last_turn(lab, how):
    options = lab.options(call("mark", name="{{user}}"), call("hold"), "{{user}}", flow="crowd")
    async with lab.open() as runtime:
        machine = await lab.join("a")
        task = await runtime.start(8, **options)
        assert Counter(each["node"] for each in await holding(task, 8))["a/1"] == 4
        machine.process.send_signal(how)

        async def moved():
            return {each["node"] for each in await children(task)} == {"worker-1"}

        await eventually(moved)
        machine.process.send_signal(signal.SIGCONT)
        (lab.workspace / "go").touch()
        assert await done(task) == lab.marks() == list("01234567")
        assert (await task.wait()).usage.calls == 8 * 3
        if how == signal.SIGSTOP:
            await machine.printed("joined", 2)


async def test_losing_machines_uses_up_no_attempts(lab):
    options = lab.options({"text": "never", "latency": 600})
    async with lab.open(supervision=Supervision(max_restarts=0)) as runtime:
        task = await runtime.start([["far", "x", ""]], **options)

        async def is_on(node):
            return [c for c in await children(task) if c["node"] == node and c["children"]]

        for name in "ab":
            machine = await lab.join(name, "--label", "gpu")
            await eventually(lambda: is_on(f"{name}/1"))  # noqa: B023
            machine.kill()
            [waiting] = await eventually(lambda: is_on(""))
            assert waiting["status"] == "waiting"


async def test_a_repeatable_tool_follows_its_label_to_another_machine(lab):
    async with lab.open() as runtime:
        a = await lab.join("a", "--label", "gpu")
        task = await runtime.start([["hold_placed", {}, ""]], **lab.options())
        await eventually((a.workspace / "held").exists)
        a.kill()
        b = await lab.join("b", "--label", "gpu")
        (b.workspace / "go").touch()
        assert await done(task) == [str(b.home)]


async def test_a_dead_node_is_replaced_by_its_node_agent(lab):
    options = lab.options(call("mark", name="once"), call("hold"), "{{results}}")
    async with lab.open() as runtime:
        machine = await lab.join("a", "--label", "gpu")
        task = await runtime.start([["far", "x", ""]], **options)
        await holding(task, 1)
        [node] = [node for node in (await runtime.ps()).nodes if node.name == "a/1"]
        assert node.load == 1
        os.kill(node.pid, signal.SIGKILL)
        await all_dead(node.pid)
        (lab.workspace / "go").touch()
        assert await done(task) == ["released"]
        assert (lab.marks(), len(machine.lines())) == (["once"], 1)


SCRIPT = """
import json, os, sys, trio, callboard
from beside import WORD
from callboard.client.service_client import client_of

class Where(callboard.Message[list]):
    pass

class Scout(callboard.Actor):
    @callboard.handler
    async def where(self, message: Where) -> list:
        return [self.runtime.local.name, WORD, __file__, sorted(n.name for n in self.runtime.nodes)]

async def main():
    async with callboard.open_runtime(0, listen=sys.argv[1]) as runtime:
        (await runtime.invite()).write(sys.argv[2])
        print(json.dumps({"type": "listening"}), flush=True)
        placed = await runtime.spawn(Scout, placement="gpu")
        pinned = await runtime.spawn(Scout, node=runtime.nodes[0])
        print(json.dumps({"type": "seen", "at": await placed.ask(Where())}), flush=True)
        while await client_of(runtime).system.node_of(placed) == "a/1":
            await trio.sleep(0.02)
        print(json.dumps({"type": "ps", **(await runtime.ps()).model_dump()}), flush=True)
        print(json.dumps({"type": "seen", "at": await placed.ask(Where())}), flush=True)
        try:
            await pinned.ask(Where())
        except callboard.ActorLost as lost:
            print(json.dumps({"type": "lost", "why": str(lost)}), flush=True)

if __name__ == "__main__":
    trio.run(main)
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_a_placed_actor_of_the_main_script_waits_and_moves(lab, how):
    (lab.workspace / "main.py").write_text(SCRIPT)
    (lab.workspace / "beside.py").write_text("WORD = 'hello'")
    script = lab.start("main.py", LOOPBACK, lab.file, program=[sys.executable])
    await script.printed("listening")
    a = await lab.join("a", "--label", "gpu")
    node, word, file, nodes = (await script.printed("seen"))["at"]
    assert (node, word, nodes) == ("a/1", "hello", ["a/1"])
    assert file.startswith(str(a.home))
    a.process.send_signal(how)
    actors = (await script.printed("ps"))["actors"]
    assert "for a node with the label gpu" in [actor["waiting"] for actor in actors]
    await a.status()
    await lab.join("b", "--label", "gpu")
    assert (await script.printed("seen", 2))["at"][0] == "b/1"
    assert "Scout#2 is gone" in (await script.printed("lost"))["why"]


@pytest.mark.slow
async def test_a_busy_supervisor_loses_no_machine(lab):
    async with lab.open() as runtime:
        machine = await lab.join("a", "--label", "gpu")
        task = await runtime.start([["far", "x", ""]], **lab.options(call("hold"), "ok"))
        await holding(task, 1)
        time.sleep(12)
        (lab.workspace / "go").touch()
        assert await done(task) == ["ok"]
        assert len(machine.lines()) == 1
        assert not any(actor.restarts for actor in (await runtime.ps()).actors)
