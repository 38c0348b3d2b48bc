"""SIGKILL at named points and random moments. `FAULT_KILLS` and `FAULT_SEED` set the long run."""

import os
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from itertools import count
from typing import get_args

import pytest
import trio

from callboard.supervisor.failpoints import Point
from tests.faults.storm import Model, undisturbed
from tests.faults.support import drive, effects, lines, survivors
from tests.models.endpoint import serve
from tests.support import eventually

VICTIMS = {"supervisor": 3, "worker-1": 3, "worker-2": 2, "tools": 3, "hooks": 1, "forks": 1}
"""The most kills of each in one run. A node that dies 5 times in a row rightly fails its calls."""
KILLS_IN_A_RUN = 8


def finished_tasks(home, scratch):
    """Read from a copy, so that the next supervisor finds the journal as the last one left it."""
    shutil.rmtree(scratch, ignore_errors=True)
    found = set()
    for path in shutil.copytree(home / "journals", scratch).glob("*.db"):
        with closing(sqlite3.connect(path)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            found |= {task for (task,) in db.execute("SELECT task FROM rows WHERE kind='outcome'")}
    return found


async def run_through(kills, with_effects, folder, monkeypatch):
    """Run `storm` to its end, resuming as often as it takes. Returns the kills that were made."""
    home, workspace, model = folder / "home", folder / "work", Model()
    workspace.mkdir(parents=True)
    trail, finished, paid, made = workspace / "trail", set(), 0, []
    async with serve(model) as endpoint:
        monkeypatch.setenv("CALLBOARD_HOME", str(home))
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("CALLBOARD_MODEL", "openai:counted")
        result = None
        while result is None:
            with trio.fail_after(100):
                orders = {"options": {"effects": with_effects}, "kills": kills}
                result = await drive(workspace, flow="storm", **orders)
            await eventually(lambda: not survivors(workspace))
            for what, *about in map(str.split, lines(trail)):
                if what == "aimed":
                    kills = kills[1:]
                elif what == "killed":
                    made.append(tuple(about))
                elif what == "after_outcome":
                    finished.add(about[1])
                elif what == "before_delivery":
                    assert about[1] not in finished, f"a finished {about[0]} was run again"
                    paid += about[0] == "model"
            trail.unlink()
            finished = finished_tasks(home, folder / "copy")

    assert (result["status"], result["error"]) == ("done", "")
    assert result["answer"] == undisturbed(with_effects)
    appended = ["race 20", "race 40", "row 0", "row 1", "row 2", "row 3"]
    assert sorted(lines(workspace / "rows")) == appended
    happened = Counter(effects(workspace))
    assert set(happened.values()) <= {1}
    assert all(
        happened[tag]
        for tag, exit_reason in result["outputs"]["fates"].items()
        if exit_reason == "done"
    )
    assert all(numbers == sorted(numbers) for numbers in model.turns.values())
    assert len(endpoint.requests) <= paid
    if not made:
        assert len(endpoint.requests) == result["usage"]["calls"]
    return made


async def test_an_undisturbed_run(tmp_path, monkeypatch):
    assert await run_through([], True, tmp_path, monkeypatch) == []
    assert len(effects(tmp_path / "work")) == 9


@pytest.mark.parametrize("victim", ["supervisor", "worker-1", "tools"])
async def test_a_kill_at_every_named_point(victim, tmp_path, monkeypatch):
    kills = [[victim, point, 12, 0] for point in get_args(Point)]
    made = await run_through(kills, True, tmp_path, monkeypatch)
    assert made == [(victim, point) for point in get_args(Point)]


@pytest.mark.slow
@pytest.mark.timeout(0)
async def test_seeded_kills(tmp_path, monkeypatch):
    wanted, first = int(os.environ.get("FAULT_KILLS", 40)), int(os.environ.get("FAULT_SEED", 0))
    made = []
    for seed in count(first):
        draw = random.Random(seed)
        victims = draw.sample(list(VICTIMS), KILLS_IN_A_RUN, counts=VICTIMS.values())
        delays = [draw.choice([0, draw.uniform(0, 0.05)]) for _ in victims]
        kills = [
            [victim, draw.choice(get_args(Point)), draw.randint(1, 20), delay]
            for victim, delay in zip(victims, delays, strict=True)
        ]
        print(f"FAULT_SEED={seed}: {kills}")
        made += await run_through(kills, seed % 2 == 1, tmp_path / str(seed), monkeypatch)
        if len(made) >= wanted:
            break
    print(f"{len(made)} kills in {seed - first + 1} runs")
    print(*(Counter(column) for column in zip(*made, strict=True)), sep="\n")
