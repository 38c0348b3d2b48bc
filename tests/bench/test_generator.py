"""The generator on a virtual clock, where every figure is exact."""

import numpy
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from callboard.bench.generator import generate
from callboard.bench.metrics import CallFailure, Histogram
from callboard.bench.mix import MixEntry
from callboard.bench.schedule import Stage


def run(send, clock=None, **fields):
    stage = Stage(mix=(MixEntry(tool="t"),), **fields)
    return trio.run(generate, stage, send, clock=clock or MockClock(autojump_threshold=0))


def server(seconds, width=10**6):
    places = trio.Semaphore(width)

    async def send(entry):
        async with places:
            await trio.sleep(seconds)

    return send


def test_callers_of_a_server_that_takes_20_ms():
    level = run(server(0.02), concurrency=8, duration=1)
    assert (level.per_s, level.p50_ms, level.p99_ms, level.in_flight) == (400, 20, 20, 8)


def test_a_rate_is_kept_up_with_however_long_each_call_takes():
    level = run(server(3), rate=50, duration=1)
    assert (level.ok, level.per_s, level.p99_ms, level.wait.max_ms) == (50, 50, 3000, 0)


def test_a_backlog_is_wait_and_not_service_or_lag():
    level = run(server(0.02, width=1), rate=100, duration=2, max_in_flight=1)
    assert (level.ok, level.service.max_ms, level.lag.max_ms) == (200, 20, 0)
    assert level.per_s == pytest.approx(50, rel=0.01)
    assert (level.wait.max_ms, level.max_ms) == (1990, 2010)


def test_a_generator_that_is_held_up_owns_up_to_it_and_drops_no_call():
    clock, pauses = MockClock(autojump_threshold=0), [0.5]

    async def send(entry):
        clock.jump(pauses.pop() if pauses else 0)

    level = run(send, clock, rate=100, duration=1)
    assert (level.ok, level.lag.max_ms) == (100, 490)


def test_calls_that_fail_without_waiting_let_other_tasks_run():
    turns = []

    async def send(entry):
        turns.append(trio.lowlevel.current_task())
        return CallFailure("transport", "gone")

    level = run(send, MockClock(rate=1), concurrency=2, duration=0.05)
    assert level.errors["transport"] == len(turns)
    assert len(set(turns[:3])) == 2


@settings(max_examples=25)
@given(st.integers(1, 60), st.floats(0.001, 2), st.integers(1, 5), st.integers(1, 50))
def test_every_call_that_was_due_is_counted_once_and_in_time(rate, seconds, width, most):
    level = run(server(seconds, width), rate=rate, duration=1, timeout=1, max_in_flight=most)
    assert level.ok + level.errors["timeout"] == rate
    assert (level.max_ms or 0) <= 1000
    assert level.per_s <= rate


@settings(max_examples=30)
@given(st.lists(st.floats(0.001, 3600), min_size=1, max_size=200))
def test_percentiles_agree_with_numpy(seconds):
    times = Histogram()
    for each in seconds:
        times.add(each)
    spread, ms = times.stats(), numpy.array(seconds) * 1000
    assert spread.mean_ms == pytest.approx(ms.mean(), abs=0.001)
    for found, rank in ((spread.p50_ms, 50), (spread.p90_ms, 90), (spread.p99_ms, 99)):
        below = numpy.percentile(ms, rank, method="interpolated_inverted_cdf")
        above = numpy.percentile(ms, rank, method="inverted_cdf")
        assert ms[ms <= below * 1.000001].max() * 0.998 <= found <= above * 1.002
