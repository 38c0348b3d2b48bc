"""Crashes, kills, drains and cancellations all at once."""

import os
import random
import signal
from contextlib import suppress

import pytest
import trio

from callboard_actors.core import ActorLost, Supervision, open_system
from tests.core.actors import Echo, LifecycleLogger, Note, Notes, Subject, do
from tests.support import eventually


@pytest.mark.parametrize(
    ("strategy", "transport"),
    [("one_for_one", "tcp"), ("one_for_all", "ipc"), ("rest_for_one", "ipc")],
)
async def test_every_ask_ends_and_no_actor_is_lost_or_doubled(strategy, transport, tmp_path):
    rules = Supervision(strategy=strategy, max_restarts=10**6, backoff=0)
    dice = random.Random(strategy)

    async def ask(lane):
        for turn in range(60):
            await trio.sleep(dice.random() / 100)
            with suppress(ActorLost), trio.move_on_after(dice.choice([0.001, 600])):
                assert await dice.choice(refs).ask(Echo(value=(lane, turn))) == (lane, turn)
            await witness.ask(Note(value=(lane, turn)))

    async def disturb():
        for _ in range(30):
            await trio.sleep(dice.random() / 30)
            ref, roll = dice.choice(refs), dice.random()
            if roll < 0.15:
                system.drain(ref.address, "it is its turn")
            elif roll < 0.3:
                for node in (await system.ps()).nodes[1:2]:
                    with suppress(ProcessLookupError):
                        os.kill(node.pid, signal.SIGKILL)
            else:
                await ref.tell(do(dice.choice(["fail", "finish", "fail_in_background"])))

    async def calm():
        with suppress(ActorLost):
            return all([await ref.ask(Echo(value=True)) for ref in refs])

    async with open_system(2, supervision=rules, transport=transport) as system:
        witness = await system.service("witness", Subject)
        refs = [
            await system.spawn(
                LifecycleLogger, tmp_path / str(number), node=node, restart="permanent"
            )
            for number, node in enumerate([system.local, *system.nodes] * 2)
        ]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(disturb)
            for lane in range(8):
                nursery.start_soon(ask, lane)
        await eventually(calm)
        assert len(await witness.ask(Notes())) == 8 * 60
    for local in "0", "3":
        steps = [s for s in (tmp_path / local).read_text().split() if s in ("open", "close")]
        assert steps == ["open", "close"] * (len(steps) // 2)
