"""The statistics of an experiment. No I/O.

Repeats of one case are not independent, so the case is the unit: each is reduced to its mean, and
intervals are Student's, over cases. With equal repeats that is the cluster-robust interval.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import fmean

from callboard_bus import Data

CONFIDENCE = 0.95


class Estimate(Data):
    """A mean over cases. One case gives no interval, and none no mean."""

    cases: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    standard_error: float | None = None


def estimate(values: Sequence[float]) -> Estimate:
    cases = len(values)
    if cases < 2:
        return Estimate(cases=cases, mean=values[0] if values else None)
    mean = fmean(values)
    error = math.hypot(*(value - mean for value in values)) / math.sqrt((cases - 1) * cases)
    margin = _critical(cases - 1) * error
    return Estimate(
        cases=cases, mean=mean, low=mean - margin, high=mean + margin, standard_error=error
    )


def p_value(difference: Estimate) -> float | None:
    """Of the two-sided t test that the mean is zero. None if the cases do not vary."""
    if difference.mean is None or not difference.standard_error:
        return None
    t = abs(difference.mean) / difference.standard_error
    return max(1 - _within(t, difference.cases - 1), 0)


def pass_at(k: int, cases: Iterable[tuple[int, int]]) -> float | None:
    """The chance that one of `k` tries passes, from each case's count of trials and of passes."""
    chances = [
        1 - math.comb(trials - passes, k) / math.comb(trials, k)
        for trials, passes in cases
        if trials >= k
    ]
    return fmean(chances) if chances else None


def quantile(share: float, ordered: Sequence[float]) -> float | None:
    """Interpolated between neighbours."""
    if not ordered:
        return None
    place = share * (len(ordered) - 1)
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def _within(t: float, freedom: int) -> float:
    """The chance that Student's variable is between -t and t: a finite series in the cosine."""
    angle = math.atan(t / math.sqrt(freedom))
    cosine, odd = math.cos(angle), freedom % 2
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    series = math.sin(angle) * total
    return (angle + series) * 2 / math.pi if odd else series


@cache
def _critical(freedom: int) -> float:
    low, high = 0.0, 16.0
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if _within(middle, freedom) < CONFIDENCE else (low, middle)
    return high
