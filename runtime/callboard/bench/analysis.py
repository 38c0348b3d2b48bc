"""What the levels of a run mean, taken together."""

from collections.abc import Iterator, Sequence
from typing import Literal

from callboard_bus import Data

from ..reports.numbers import number, percent
from .metrics import Baseline, Level

_KEEPS_UP = 0.9
_QUEUEING = 4
"""A median this many times that of a lower rate means that calls are queueing."""
_JITTER_MS = 5
_ALONE, _CROWDED, _SERIAL = 1.05, 1.8, 1.4
"""Calls in flight for each replica: too few to queue, and enough to. Then calls being served."""
_BUSY_CPU, _NEAR_BASELINE, _LAG_SHARE = 0.85, 0.7, 0.25


class Finding(Data):
    code: Literal["knee", "no_knee", "overloaded", "serial", "generator", "lag", "errors"]
    message: str
    warning: bool = False


def knee(levels: Sequence[Level]) -> Level | None:
    """The last level that is worth its load. None if the sweep did not straddle it.

    Among concurrencies it has the most throughput for its latency (Kleinrock's power). Among rates
    it is the last before one that was not kept up with.
    """
    rising = _rising(levels)
    if not any(level.ok for level in rising):
        return None
    if rising[0].concurrency:
        best = max(rising, key=lambda level: level.per_s**2 / level.load)
        return None if best is rising[-1] else best
    kept = _kept_up(rising)
    return rising[kept - 1] if 0 < kept < len(rising) else None


def serial_ms(levels: Sequence[Level], baseline: Baseline, replicas: int = 1) -> float | None:
    """How long a call takes, if each replica serves only one at a time.

    By Little's law, the calls being served are the throughput times what one takes alone. So it
    takes a level at which calls were alone, and one at which they overlapped and the server
    gave all it had. Calls that pile up at a rate which is kept up with show only a stall.
    """
    fair = [level for level in _rising(levels) if level.ok and not saturated(level, baseline)]
    alone = [level for level in fair if level.in_flight <= _ALONE * replicas]
    crowded = [
        level
        for level in fair
        if level.in_flight >= _CROWDED * replicas and (level.concurrency or _fell_behind(level))
    ]
    if not (alone and crowded):
        return None
    each, most = alone[0].service.mean_ms or 0, max(level.per_s for level in levels)
    return each if most * each / 1000 < _SERIAL * replicas else None


def saturated(level: Level, baseline: Baseline) -> bool:
    """Whether the generator could not have gone much faster."""
    return level.generator_cpu >= _BUSY_CPU or level.per_s >= _NEAR_BASELINE * baseline.per_s


def findings(levels: Sequence[Level], baseline: Baseline, replicas: int = 1) -> Iterator[Finding]:
    yield from _about_the_knee(_rising(levels))
    if each := serial_ms(levels, baseline, replicas):
        who = "The server behaves" if replicas == 1 else f"Each of the {replicas} replicas behaves"
        message = (
            f"{who} as serial, serving one call at a time. A call takes {number(each)} ms alone; "
            "any service time beyond that is spent queueing inside the server."
        )
        yield Finding(code="serial", message=message)
    for level in levels:
        yield from _about_the_generator(level, baseline)
    yield from _about_errors(levels)


def _rising(levels: Sequence[Level]) -> list[Level]:
    return sorted(levels, key=lambda level: level.load)


def _fell_behind(level: Level) -> bool:
    """A tool's own error is still an answer."""
    return (level.ok + level.errors["tool"]) / level.seconds < _KEEPS_UP * level.load


def _kept_up(rising: Sequence[Level]) -> int:
    """How many of the lowest rates were kept up with."""
    for index, level in enumerate(rising):
        queueing = (level.p50_ms or 0) > _QUEUEING * (rising[0].p50_ms or 0) + _JITTER_MS
        if _fell_behind(level) or queueing:
            return index
    return len(rising)


def _about_the_knee(rising: Sequence[Level]) -> Iterator[Finding]:
    if not any(level.ok for level in rising):
        return
    if found := knee(rising):
        after = rising[rising.index(found) + 1]
        message = (
            f"The knee is at {found.name}: {_pace(found)}. At {after.name} it is {_pace(after)}."
        )
        yield Finding(code="knee", message=message)
    elif rising[0].rate and not _kept_up(rising):
        message = f"It did not keep up with {rising[0].name}: {_pace(rising[0])}. Try a lower rate."
        yield Finding(code="overloaded", message=message, warning=True)
    elif len(rising) > 1:
        message = f"No knee up to {rising[-1].name}. Add a higher level to find it."
        yield Finding(code="no_knee", message=message)


def _pace(level: Level) -> str:
    if not level.ok:
        return "no success at all"
    return f"{number(level.per_s)} calls/s with a median of {number(level.p50_ms)} ms"


def _about_the_generator(level: Level, baseline: Baseline) -> Iterator[Finding]:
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


def _about_errors(levels: Sequence[Level]) -> Iterator[Finding]:
    calls = sum(level.calls for level in levels)
    firsts = {f: error for level in reversed(levels) for f, error in level.first_errors.items()}
    for fault, error in firsts.items():
        failed = sum(level.errors[fault] for level in levels)
        share = f"{failed:,} of {calls:,} calls ({percent(failed / calls)})"
        message = f"{share} ended in a {fault} error. The first: {error}"
        yield Finding(code="errors", message=message, warning=True)
