"""Calls that a flow makes at once: `gather`, `as_completed` and `start`."""

import threading

import pytest
import trio

from callboard import sdk
from callboard.sdk import Flow
from tests.flows.lab import broken, replayed, shared


class Siblings(Flow):
    async def forward(self, task, ctx):
        try:
            await ctx.gather([ctx.call("broken"), ctx.call("double", {"n": 1})], limit=1)
        except sdk.GatherFailed as failed:
            return [type(failed.results[0]).__name__, failed.results[1], await ctx.gather([])]


@shared
async def test_one_failure_cancels_nothing(lab):
    assert await lab.answer(flow=Siblings, tools=[broken]) == ["CallFailed", 2, []]


class Lanes(Flow):
    async def forward(self, task, ctx):
        return await ctx.gather((ctx.call("meet") for _ in range(6)), limit=task)


@shared
@pytest.mark.parametrize(("limit", "cap"), [(3, 0), (6, 3)])
async def test_as_many_calls_run_at_once_as_the_limit_allows(lab, limit, cap):
    barrier, inside = threading.Barrier(3, timeout=60), []

    def meet() -> int:
        inside.append(None)
        barrier.wait()
        seen = len(inside)
        barrier.wait()
        inside.pop()
        return seen

    assert await lab.answer(limit, flow=Lanes(max_concurrency=cap), tools=[meet]) == [3] * 6


def gates():
    """Two tools: `wait` returns a name once `release` has been called with it."""
    events = {name: threading.Event() for name in "abc"}

    def wait(name: str) -> str:
        assert events[name].wait(60)
        if name == "c":
            raise ValueError(name)
        return name

    def release(name: str) -> None:
        events[name].set()

    return [wait, release]


class Race(Flow):
    async def forward(self, task, ctx):
        calls = [ctx.call("wait", {"name": name}) for name in "abc"]
        await ctx.call("release", {"name": "b"})
        first, order, names = await ctx.gather(calls, return_when="any"), [], iter("ca")
        async for each in ctx.as_completed(calls):
            order.append(each.details["index"] if isinstance(each, Exception) else each.index)
            if name := next(names, ""):
                await ctx.call("release", {"name": name})
        await ctx.ask("Replay?")
        return [first, order]


@shared
async def test_races_end_the_same_way_in_a_replay(lab):
    result = await replayed(lab, await lab.run(flow=Race, tools=gates()))
    assert result.answer == [[None, "b", None], [1, 2, 0]]


class Starts(Flow):
    async def forward(self, task, ctx):
        never = ctx.call("stamp", {"path": "never"})
        started = ctx.start("release", {"name": "a"})
        await ctx.call("wait", {"name": "a"})
        await started
        ctx.start("checker", "left running")
        with trio.move_on_after(0.2):
            await ctx.call("checker", "timed out")
        return never.started


@shared
async def test_start_begins_at_once_and_what_is_left_over_is_cancelled(lab):
    lab.model(lambda body: trio.sleep_forever())
    result = await lab.run(flow=Starts, tools=gates())
    assert result.answer is False and not (lab.workspace / "never").exists()
    statuses = {each["status"] for each in await lab.tree(result) if each["target"] == "checker"}
    assert statuses <= {"cancelled"}
