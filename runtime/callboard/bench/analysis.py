"""Draws conclusions from the levels of a run: the knee, serial servers, and unreliable figures."""

from collections.abc import Iterator, Sequence
from typing import Literal

from callboard_bus import Data

from ..reports.numbers import number, percent
from .metrics import Baseline, Level

_SUSTAINED_SHARE = 0.9
_QUEUEING = 4
"""Calls are queueing if their median is this many times the median at the lowest rate."""
_JITTER_MS = 5
_ALONE, _OVERLAPPING, _SERIAL = 1.05, 1.8, 1.4
"""Limits for each replica.

With up to `_ALONE` calls in flight, none queues. With `_OVERLAPPING` or more, calls can queue. A
replica is serial if it serves fewer than `_SERIAL` calls at once.
"""
_BUSY_CPU, _NEAR_BASELINE, _LAG_SHARE = 0.85, 0.7, 0.25


class Finding(Data):
    """A conclusion about a run, with a message for the user."""

    code: Literal["knee", "no_knee", "overloaded", "serial", "generator", "lag", "errors"]
    message: str
    warning: bool = False


def knee(levels: Sequence[Level]) -> Level | None:
    """Return the level after which more load stops helping, or None if it was not passed.

    For concurrencies, this is the level with the highest ratio of throughput to latency
    (Kleinrock's power). For rates, it is the last level before the first that the server did not
    sustain.
    """
    ordered = _by_load(levels)
    if not any(level.ok for level in ordered):
        return None
    if ordered[0].concurrency:
        best = max(ordered, key=lambda level: level.per_s**2 / level.load)
        return None if best is ordered[-1] else best
    kept = _sustained(ordered)
    return ordered[kept - 1] if 0 < kept < len(ordered) else None


def serial_ms(levels: Sequence[Level], baseline: Baseline, replicas: int = 1) -> float | None:
    """Return the time of one call if each replica serves one call at a time, or else None.

    By Little's law, the number of calls being served is the throughput times the time of a single
    call. So this needs one level at which calls did not overlap, and one at which they overlapped
    and the server was at full capacity. Calls that accumulate at a sustained rate show only a
    stall.
    """
    reliable = [level for level in _by_load(levels) if level.ok and not saturated(level, baseline)]
    alone = [level for level in reliable if level.in_flight <= _ALONE * replicas]
    overlapping = [
        level
        for level in reliable
        if level.in_flight >= _OVERLAPPING * replicas and (level.concurrency or _fell_behind(level))
    ]
    if not (alone and overlapping):
        return None
    each, most = alone[0].service.mean_ms or 0, max(level.per_s for level in levels)
    return each if most * each / 1000 < _SERIAL * replicas else None


def saturated(level: Level, baseline: Baseline) -> bool:
    """Return whether the load generator was close to its own limit."""
    return level.generator_cpu >= _BUSY_CPU or level.per_s >= _NEAR_BASELINE * baseline.per_s


def findings(levels: Sequence[Level], baseline: Baseline, replicas: int = 1) -> Iterator[Finding]:
    yield from _knee_findings(_by_load(levels))
    if each := serial_ms(levels, baseline, replicas):
        subject = (
            "The server behaves" if replicas == 1 else f"Each of the {replicas} replicas behaves"
        )
        message = (
            f"{subject} as serial, serving one call at a time. A call takes {number(each)} ms "
            "alone; any service time beyond that is spent queueing inside the server."
        )
        yield Finding(code="serial", message=message)
    for level in levels:
        yield from _generator_findings(level, baseline)
    yield from _error_findings(levels)


def _by_load(levels: Sequence[Level]) -> list[Level]:
    return sorted(levels, key=lambda level: level.load)


def _fell_behind(level: Level) -> bool:
    """Return whether replies came slower than the rate. A tool's own error counts as a reply."""
    return (level.ok + level.errors["tool"]) / level.seconds < _SUSTAINED_SHARE * level.load


def _sustained(ordered: Sequence[Level]) -> int:
    """Return how many of the lowest rates the server sustained."""
    for index, level in enumerate(ordered):
        queueing = (level.p50_ms or 0) > _QUEUEING * (ordered[0].p50_ms or 0) + _JITTER_MS
        if _fell_behind(level) or queueing:
            return index
    return len(ordered)


def _knee_findings(ordered: Sequence[Level]) -> Iterator[Finding]:
    if not any(level.ok for level in ordered):
        return
    if found := knee(ordered):
        after = ordered[ordered.index(found) + 1]
        message = (
            f"The knee is at {found.name}: {_figures(found)}. "
            f"At {after.name} it is {_figures(after)}."
        )
        yield Finding(code="knee", message=message)
    elif ordered[0].rate and not _sustained(ordered):
        message = (
            f"It did not keep up with {ordered[0].name}: {_figures(ordered[0])}. Try a lower rate."
        )
        yield Finding(code="overloaded", message=message, warning=True)
    elif len(ordered) > 1:
        message = f"No knee up to {ordered[-1].name}. Add a higher level to find it."
        yield Finding(code="no_knee", message=message)


def _figures(level: Level) -> str:
    if not level.ok:
        return "no success at all"
    return f"{number(level.per_s)} calls/s with a median of {number(level.p50_ms)} ms"


def _generator_findings(level: Level, baseline: Baseline) -> Iterator[Finding]:
    lag = level.lag.p99_ms or 0
    if saturated(level, baseline):
        message = (
            f"At {level.name} the generator was the bottleneck: it used "
            f"{level.generator_cpu:.0%} of a core, and makes at most {number(baseline.per_s)} "
            "calls/s to a server that does nothing. The tool may be faster than shown."
        )
        yield Finding(code="generator", message=message, warning=True)
    elif level.p99_ms and lag > max(_JITTER_MS, _LAG_SHARE * level.p99_ms):
        message = (
            f"At {level.name} the generator ran {number(lag)} ms late (p99), which adds to the "
            "tail. Is this machine busy?"
        )
        yield Finding(code="lag", message=message, warning=True)


def _error_findings(levels: Sequence[Level]) -> Iterator[Finding]:
    calls = sum(level.calls for level in levels)
    first = {f: error for level in reversed(levels) for f, error in level.first_errors.items()}
    for fault, error in first.items():
        failed = sum(level.errors[fault] for level in levels)
        share = f"{failed:,} of {calls:,} calls ({percent(failed / calls)})"
        message = f"{share} ended in a {fault} error. The first: {error}"
        yield Finding(code="errors", message=message, warning=True)
