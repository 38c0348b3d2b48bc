"""The figures against what the server itself logged. No bound depends on the machine's speed."""

import math
from collections import Counter

import numpy
import pytest

import callboard
from tests.bench.support import KNOWN, NO_ERRORS, logged

HDR = 1.002
"""A percentile is right to three significant digits."""


def bench(**options):
    return callboard.run_bench(mcp=KNOWN, **options)


def percentile_ms(seconds, rank):
    return 1000 * sorted(seconds)[max(int(rank * len(seconds) / 100 + 0.5), 1) - 1]


def own_times(calls):
    return [call["answered"] - call["read"] for call in calls]


def test_a_fixed_20_ms():
    result = bench(tool="fixed", concurrency=[1, 8], duration=1)
    (one, eight), calls = result.levels, logged()
    assert one.ok + eight.ok == len(calls)
    for level, own in ((one, calls[: one.ok]), (eight, calls[one.ok :])):
        assert level.errors == NO_ERRORS
        assert level.p50_ms * HDR >= percentile_ms(own_times(own), 50) >= 20
        assert level.p99_ms * HDR >= percentile_ms(own_times(own), 99)
        assert level.per_s <= level.ok / (own[-1]["answered"] - own[0]["read"]) * HDR
        assert level.per_s * level.service.mean_ms / 1000 == pytest.approx(
            level.in_flight, rel=0.02
        )
        assert level.in_flight <= level.concurrency
    # A lone caller's call lies between the reply before it and the reading of the call after it.
    lone = calls[: one.ok]
    gaps = [
        after["read"] - before["answered"] for before, after in zip(lone, lone[2:], strict=False)
    ]
    assert one.p50_ms <= percentile_ms([*gaps, math.inf, math.inf], 50) * HDR
    assert not result.serial


def test_a_serial_server_is_called_serial():
    result = bench(tool="serial", concurrency="1,4", duration=1)
    one, four = result.levels
    assert one.ok + four.ok == len(logged())
    assert max(one.per_s, four.per_s) <= 10
    assert four.p50_ms * HDR >= percentile_ms(own_times(logged()[one.ok :]), 50)
    assert (result.serial, result.knee) == (True, 1)
    assert {"serial", "knee"} <= {finding.code for finding in result.findings}


def test_one_call_in_ten_an_error():
    result = bench(tool="flaky", rate=200, duration=0.5, max_errors="5%")
    [level] = result.levels
    assert Counter(call["failed"] for call in logged()) == {False: 90, True: 10}
    assert (level.ok, level.errors) == (90, NO_ERRORS | {"tool": 10})
    assert level.per_s <= 180
    assert not result.passed


@pytest.mark.parametrize("max_in_flight", [1000, 1])
def test_at_a_fixed_rate_a_stall_shows_in_every_call_that_it_held_up(max_in_flight):
    [level] = bench(tool="stall", rate=100, duration=2, max_in_flight=max_in_flight).levels
    calls = logged()
    assert level.ok == len(calls) == 200
    # The run began no later than any call was read, less the time at which that call was due.
    due = numpy.arange(200) / 100
    began = min(call["read"] - offset for call, offset in zip(calls, due, strict=True))
    least = numpy.sort([call["answered"] for call in calls]) - began - due
    assert level.mean_ms * HDR >= least.mean() * 1000 >= 150
    assert level.p90_ms >= 600
    assert level.max_ms >= 1000
    assert max(moment.slowest_ms for moment in level.timeline) >= 1000
    if max_in_flight == 1:  # The server saw one slow call. The rest waited in the generator.
        assert level.wait.p90_ms >= 600
        assert level.wait.mean_ms + level.service.mean_ms == pytest.approx(level.mean_ms, abs=0.01)


def test_errors_are_told_apart_by_kind_and_by_tool():
    mix = [{"tool": "broken", "weight": 3}, {"tool": "quick"}]
    [level] = bench(mix=mix, rate=200, duration=0.2).levels
    seen = Counter(call["tool"] for call in logged())
    assert seen["broken"] == pytest.approx(30, abs=1)
    assert level.tools["broken"].errors == level.errors == NO_ERRORS | {"protocol": seen["broken"]}
    assert level.tools["quick"].ok == level.ok == seen["quick"] == 40 - seen["broken"]


def test_a_server_that_dies_gives_transport_errors_and_is_started_again(caplog):
    [level] = bench(tool="crash", rate=10, duration=0.3, max_in_flight=1).levels
    assert (level.ok, level.errors, level.p50_ms) == (0, NO_ERRORS | {"transport": 3}, None)
    assert len({call["pid"] for call in logged()}) > 1
    assert "Traceback" not in caplog.text


def test_timeouts_are_no_successes_and_the_next_level_gets_a_fresh_server():
    result = bench(tool="hang", concurrency=[2, 3], duration=0.01, timeout=1, max_p99=5000)
    assert [(row["ok"], row["timeout_errors"]) for row in result.rows] == [(0, 2), (0, 3)]
    assert len({call["pid"] for call in logged()}) == 2
    assert len(result.breaches) == 2


def test_replicas_share_the_calls_and_a_warm_up_is_not_counted():
    [level] = bench(tool="quick", rate=100, duration=0.3, warmup=0.2, replicas=3).levels
    assert (level.ok, len(logged())) == (30, 50)
    assert len({call["pid"] for call in logged()}) == 3
