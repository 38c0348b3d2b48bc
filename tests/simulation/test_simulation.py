"""The simulator's seeds hold, replay exactly, and find planted bugs."""

import os
import subprocess
import sys

import pytest

from tests.manual import ROOT
from tests.simulation.bugs import BUGS
from tests.simulation.invariants import Violation
from tests.simulation.scenario import simulate

BATCH = 25


@pytest.mark.parametrize("seed", range(20))
def test_a_seed_has_no_violation(seed):
    assert simulate(seed).results


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(716, id="an answer cannot be recorded"),
        pytest.param(1036, id="the disk fills while a finishing call is cancelled"),
    ],
)
def test_a_client_is_only_told_what_the_journal_holds(seed):
    assert simulate(seed).results


@pytest.mark.slow
@pytest.mark.parametrize("first", range(20, 420, BATCH))
def test_more_seeds_have_no_violation(first):
    for seed in range(first, first + BATCH):
        print("seed", seed)
        assert simulate(seed).results


def test_a_seed_replays_exactly_in_another_process():
    command = [sys.executable, "-m", "tests.simulation", "--seed", "17"]
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=True)
    simulate(16)  # Nothing may carry over from one seed to the next.
    assert run.stdout.decode().splitlines() == simulate(17).notes


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found(bug):
    with BUGS[bug], pytest.raises(Violation):
        for seed in range(2000):
            simulate(seed)
