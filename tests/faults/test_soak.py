"""One supervisor under mixed load, with kills, pauses and cancels. `SOAK_SECONDS` sets how long."""

import gc
import os
import random
import signal
from collections import Counter, deque
from contextlib import suppress

import psutil
import pytest
import trio

import callboard
from callboard.sdk import Flow
from tests.faults.storm import Model, undisturbed
from tests.faults.support import effects, runtime
from tests.models.endpoint import serve
from tests.support import alive, eventually

SECONDS = float(os.environ.get("SOAK_SECONDS", 60))
LANES = 4
SPARE_MIB, SPARE_DESCRIPTORS = 16, 24


class Echo(callboard.Message[int]):
    number: int


class Echoer(callboard.Actor):
    @callboard.handler
    async def echo(self, message: Echo) -> int:
        return message.number


class Soak:
    def __init__(self, rt, folder):
        self.rt, self.folder = rt, folder
        self.draw = random.Random(int(os.environ.get("FAULT_SEED", 0)))
        self.seen = Counter()
        self.pids = set()
        self.echoer = None

    async def round(self, seconds):
        """Returns with nothing running, so that rounds can be compared."""
        end = trio.current_time() + seconds
        async with trio.open_nursery() as nursery:
            for lane in range(LANES):
                (workspace := self.folder / str(lane)).mkdir(exist_ok=True)
                nursery.start_soon(_repeat, end, self.run, workspace)
            nursery.start_soon(_repeat, end, self.ask)
            nursery.start_soon(_repeat, end, self.harm)

    async def run(self, workspace):
        for trace in workspace.iterdir():
            trace.unlink()
        flow, exit_reason = (
            Flow("storm", effects=True),
            self.draw.choice(["", "", "stop", "cancel"]),
        )
        with trio.fail_after(120):
            task = await self.rt.start("", agent="chaos", flow=flow, cwd=workspace)
            if exit_reason:
                await trio.sleep(self.draw.uniform(0, 0.3))
                await getattr(task, exit_reason)()
                await task.resume()
            while (result := await _attend(task)).reason in ("interrupted", "unavailable"):
                self.seen["resumed after a failure"] += 1
                await trio.sleep(1)
                await task.resume()
        self.seen[result.status] += 1
        assert set(Counter(effects(workspace)).values()) <= {1}
        if (exit_reason, result.status) != ("cancel", "cancelled"):
            assert (result.status, result.error) == ("done", "")
            assert result.answer == undisturbed(with_effects=True)

    async def ask(self):
        often = callboard.Supervision(max_restarts=1000)
        node = self.rt.nodes[0]
        self.echoer = self.echoer or await self.rt.spawn(Echoer, node=node, supervision=often)
        with trio.fail_after(60), suppress(callboard.ActorLost):
            assert await self.echoer.ask(Echo(number=self.seen["asks"])) == self.seen["asks"]
            self.seen["asks"] += 1
        await trio.sleep(0.01)

    async def harm(self):
        await trio.sleep(self.draw.uniform(0.5, 2))
        pids = [node.pid for node in (await self.rt.ps()).nodes if node.pid not in (0, os.getpid())]
        self.pids.update(pids)
        victim, pause = self.draw.choice(pids), self.draw.random() < 0.3
        self.seen["pauses" if pause else "kills"] += 1
        with suppress(ProcessLookupError):
            os.kill(victim, signal.SIGSTOP if pause else signal.SIGKILL)
            if pause:
                await trio.sleep(self.draw.uniform(0.1, 3))
                os.kill(victim, signal.SIGCONT)


async def _repeat(end, work, *arguments):
    while trio.current_time() < end:
        await work(*arguments)


async def _attend(task):
    return await task.wait(on_question=lambda question: "yes")


def _footprint():
    gc.collect()
    here = psutil.Process()
    return here.memory_info().rss >> 20, here.num_fds(), len(here.children(recursive=True))


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 600)
async def test_nothing_is_lost_left_hanging_or_leaked(tmp_path, monkeypatch):
    rounds, footprints, model = max(4, round(SECONDS / 60)), [], Model()
    async with serve(model) as endpoint:
        endpoint.requests = deque(maxlen=0)  # They would count as the supervisor's memory.
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("CALLBOARD_MODEL", "openai:counted")
        async with runtime(nodes=2) as rt:
            soak = Soak(rt, tmp_path)
            for _ in range(rounds):
                await soak.round(SECONDS / rounds)
                model.turns.clear()
                footprints.append(_footprint())
                print("MiB, descriptors, processes:", *footprints[-1], dict(soak.seen))
            statuses = Counter(summary.status for summary in await rt.tasks())
            kinds = {actor.kind for actor in (await rt.ps()).actors}

    assert statuses == Counter(done=soak.seen["done"], cancelled=soak.seen["cancelled"])
    assert soak.seen["done"] and soak.seen["kills"] and soak.seen["asks"]
    assert kinds.isdisjoint({"agent", "subagent", "flow"})
    await eventually(lambda: not any(map(alive, soak.pids)))
    (memory, descriptors, _), last = footprints[1], footprints[-1]
    assert last[0] <= memory + SPARE_MIB
    assert last[1] <= descriptors + SPARE_DESCRIPTORS
