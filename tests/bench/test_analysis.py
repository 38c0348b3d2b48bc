"""The pure functions: schedule, knee, serial detection, comparison and thresholds."""

from collections import Counter
from itertools import islice, pairwise

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from callboard import BenchError
from callboard.bench.analysis import findings, knee, serial_ms
from callboard.bench.comparison import EarlierRun, compare
from callboard.bench.metrics import Baseline, TimeStats
from callboard.bench.schedule import arrivals, picks
from callboard.bench.thresholds import breaches, thresholds_of
from tests.bench.support import level

FAST = Baseline(per_s=1e9, p50_ms=0.01)
SWEEP = [1, 2, 4, 8, 16, 32, 64]
times = st.floats(1, 500)


def pool(width, ms, concurrency):
    """What callers see of a server that serves `width` calls at a time."""
    per_s = min(width, concurrency) / ms * 1000
    return level(per_s, concurrency / per_s * 1000, concurrency=concurrency)


def codes(levels, baseline=FAST):
    return [finding.code for finding in findings(levels, baseline)]


@given(st.integers(1, 300), st.integers(1, 30))
def test_arrivals_are_even_and_as_many_as_were_asked_for(tens, tenths):
    due = list(arrivals(tens * 10, tenths / 10))
    assert (len(due), due[0]) == (tens * tenths, 0)
    assert due[-1] < tenths / 10
    assert all(abs(b - a - 0.1 / tens) < 1e-9 for a, b in pairwise(due))


@given(
    st.lists(st.floats(0.01, 100), min_size=1, max_size=8), st.integers(0, 999), st.integers(1, 999)
)
def test_any_stretch_of_picks_follows_the_weights(weights, start, length):
    seen = Counter(islice(picks(weights), start, start + length))
    for index, weight in enumerate(weights):
        assert abs(seen[index] - length * weight / sum(weights)) <= 4


@given(st.sampled_from(SWEEP), times, st.permutations(SWEEP))
def test_the_knee_of_a_pool_is_its_width_if_the_sweep_goes_past_it(width, ms, order):
    found = knee([pool(width, ms, concurrency) for concurrency in order])
    assert (found and found.concurrency) == (width if width < 64 else None)


@given(st.integers(20, 2000), st.permutations([10, 100, 1000, 10000]))
def test_the_knee_among_rates_is_the_last_within_capacity(capacity, rates):
    assume(not any(0.9 * rate <= capacity < rate for rate in rates))
    found = knee([level(min(rate, capacity), rate=rate) for rate in rates])
    assert found.rate == max(rate for rate in rates if rate <= capacity)


def test_a_rate_that_is_served_from_a_long_queue_is_past_the_knee():
    assert knee([level(10, 20, rate=10), level(49, 400, rate=50)]).rate == 10


def test_a_tool_that_answers_with_errors_still_keeps_up():
    assert codes([level(r / 2, rate=r, errors={"tool": r * 5}) for r in (10, 20)]) == ["no_knee"]
    assert codes([level(5, rate=10)]) == ["overloaded"]


@given(st.integers(1, 8), st.integers(1, 4), times)
def test_only_a_server_one_call_wide_is_serial(width, replicas, ms):
    levels = [pool(width * replicas, ms, concurrency) for concurrency in (1, 8, 64)]
    assert serial_ms(levels, FAST, replicas) == (pytest.approx(ms) if width == 1 else None)


def test_serial_is_not_claimed_without_evidence():
    one, eight, many = (pool(1, 20, concurrency) for concurrency in (1, 8, 64))
    assert serial_ms([one], FAST) is serial_ms([eight, many], FAST) is None


def test_among_rates_a_backlog_shows_a_serial_server_and_a_stall_does_not():
    alone = level(10, 20, rate=10)
    assert serial_ms([alone, level(50, 2000, rate=100)], FAST) == 20
    assert serial_ms([alone, level(40, 300, rate=40)], FAST) is None


def test_a_generator_at_its_limit_is_blamed_and_the_server_is_not():
    one, eight = pool(1, 1, 1), pool(1, 1, 8)
    assert codes([one, eight]) == ["knee", "serial"]
    assert codes([one, eight.model_copy(update={"generator_cpu": 0.97})]) == ["knee", "generator"]
    assert codes([eight], Baseline(per_s=1100, p50_ms=1)) == ["generator"]
    assert codes([level(rate=100, lag=TimeStats(p99_ms=8))]) == ["lag"]


@given(st.dictionaries(st.integers(1, 9), times), st.dictionaries(st.integers(1, 9), times))
def test_a_comparison_covers_the_shared_levels_and_survives_json(before, after):
    saved = [level(ms=ms, concurrency=c).model_dump(mode="json") for c, ms in before.items()]
    now = [level(ms=ms, concurrency=c) for c, ms in after.items()] + [level(rate=1)]
    rows = {row.level: row for row in compare(EarlierRun(levels=saved), now)}
    assert len(rows) == len(before.keys() & after.keys())
    for c in before.keys() & after.keys():
        row = rows[f"concurrency {c}"]
        assert row.per_s.change == 0
        assert row.p99_ms.change == pytest.approx(after[c] / before[c] - 1, abs=1e-4)


def test_nothing_is_a_share_of_nothing():
    [row] = compare(EarlierRun(levels=[level(0, None, rate=5).model_dump()]), [level(rate=5)])
    assert row.per_s.change is row.p99_ms.change is None


@given(st.integers(1, 500), st.integers(1, 500), st.integers(0, 50), st.integers(0, 50))
def test_a_threshold_is_broken_exactly_when_it_is_passed(ms, most_ms, failed, most):
    levels = [level(ms=ms, concurrency=1, ok=100 - failed, errors={"protocol": failed})]
    for errors in (most, f"{most}%", most / 100):
        broken = list(breaches(levels, thresholds_of(most_ms, errors)))
        assert len(broken) == (ms > most_ms) + (failed > most)


@pytest.mark.parametrize(("timeouts", "broken"), [(1, False), (2, True)])
def test_timeouts_cannot_hide_the_tail(timeouts, broken):
    levels = [level(concurrency=1, ok=99, errors={"timeout": timeouts})]
    assert any(breaches(levels, thresholds_of("1s", None))) == broken


@given(st.text("0123456789.%-emsnaif ", max_size=6))
def test_any_threshold_is_read_or_refused_in_words(text):
    for given_as in ((text, None), (None, text)):
        try:
            assert any(v is not None and v >= 0 for v in vars(thresholds_of(*given_as)).values())
        except BenchError as error:
            assert repr(text) in str(error)
