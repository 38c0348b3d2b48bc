"""Limits and cool-downs, across real nodes."""

import math
import os
import signal

import pytest
import trio
import trio.testing

from callboard_actors.core import ActorLost, Node, SystemActor, handler
from callboard_actors.models.config import RateLimits
from callboard_actors.models.rate_limit import AwaitPermit, HoldPermit, RateLimiter
from callboard_actors.models.registry import ModelRegistry
from callboard_actors.protocol.chat import ModelRequest, UserMessage
from callboard_bus import Message
from tests.models.endpoint import HANG, Response, delta, error, in_order, serve


class Say(Message[str]):
    text: str


class Speaker(SystemActor):
    concurrency = math.inf

    async def on_start(self):
        self.model = await ModelRegistry(self.system).get("lab:m")

    @handler
    async def say(self, message: Say) -> str:
        return (await self.model.complete(ModelRequest("", [UserMessage(text=message.text)]))).text


async def speakers(system, home, endpoint, limits=""):
    (home / "config.toml").write_text(f"[endpoints.lab]\nbase_url = '{endpoint.url}'\n{limits}")
    return [await system.spawn(Speaker, node=Node(name=name)) for name in "ab"]


async def kill(system, name):
    [node] = [node for node in (await system.ps()).nodes if node.name == name]
    os.kill(node.pid, signal.SIGKILL)


async def test_the_limit_holds_over_all_nodes(system, home):
    active, peak, full = 0, 0, trio.Event()

    async def reply(body):
        nonlocal active, peak
        active += 1
        peak = max(peak, active)
        if active == 3:
            full.set()
        await full.wait()
        await system.ps()  # Leaves room for a request too many to arrive.
        active -= 1
        return "ok"

    async with serve(reply) as endpoint, trio.open_nursery() as nursery:
        for speaker in await speakers(system, home, endpoint, "max_concurrency = 3") * 10:
            nursery.start_soon(speaker.ask, Say(text="hi"))
    assert (peak, len(endpoint.requests)) == (3, 20)


async def test_a_dead_node_gives_back_its_permit(system, home):
    async def reply(body):
        if len(endpoint.requests) > 1:
            return "ok"
        await kill(system, "a")
        return Response([HANG])

    async with serve(reply) as endpoint:
        a, b = await speakers(system, home, endpoint, "max_concurrency = 1")
        with pytest.raises(ActorLost):
            await a.ask(Say(text="hi"))
        assert await b.ask(Say(text="hi")) == "ok"


async def test_a_cancelled_request_gives_back_its_permit(system, home):
    def reply(body):
        scope.cancel()
        return replies(body)

    replies = in_order(Response([delta(content="a"), HANG]), "ok")
    async with serve(reply) as endpoint:
        a, b = await speakers(system, home, endpoint, "max_concurrency = 1")
        with trio.CancelScope() as scope:
            await a.ask(Say(text="hi"))
        assert await b.ask(Say(text="hi")) == "ok"


async def test_requests_outlive_the_gate(system, home):
    async def reply(body):
        if len(endpoint.requests) == 1:
            await kill(system, "limits")
        return "ok"

    async with serve(reply) as endpoint, trio.open_nursery() as nursery:
        for speaker in await speakers(system, home, endpoint, "max_concurrency = 1") * 3:
            nursery.start_soon(speaker.ask, Say(text="hi"))
    assert len(endpoint.requests) == 6


async def test_one_refusal_cools_every_node_down_with_no_gate(system, home, models):
    arrivals = []

    def reply(body):
        arrivals.append(trio.current_time())
        return "ok" if arrivals[1:] else error(429, headers={"retry-after-ms": "300"})

    async with serve(reply) as endpoint, trio.open_nursery() as nursery:
        a, _ = await speakers(system, home, endpoint)
        here = await models.get("lab:another")
        async with system.subscribe("limits:lab") as cool_downs:
            nursery.start_soon(a.ask, Say(text="hi"))
            await anext(cool_downs)
        await trio.testing.wait_all_tasks_blocked()
        await here.complete(ModelRequest("", []))
    assert len(arrivals) == 3 and min(arrivals[1:]) >= arrivals[0] + 0.3
    assert "limiter" not in [actor.kind for actor in (await system.ps()).actors]


async def test_requests_are_spaced_evenly(autojump_clock):
    gate, admitted = RateLimiter(RateLimits(requests_per_minute=30)), []
    async with trio.open_nursery() as nursery:
        for token in "abc":
            nursery.start_soon(gate.hold, HoldPermit(token=token))
            await gate.await_permit(AwaitPermit(token=token))
            admitted.append(trio.current_time())
        nursery.cancel_scope.cancel()
    assert admitted == [0, 2, 4]
