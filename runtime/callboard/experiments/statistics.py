"""The statistics of an experiment. This module does no I/O.

Repeats of one case are not independent, so each case is first reduced to its mean. Intervals are
Student's t intervals over those means. With equal repeats, that is the cluster-robust interval.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import fmean

from callboard_bus import Data

CONFIDENCE = 0.95


class Estimate(Data):
    """A mean over cases, with its 95% interval. The mean needs one case, and the interval two."""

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
    """Return the p-value of a two-sided t test for a zero mean, or None if no case differs."""
    if difference.mean is None or not difference.standard_error:
        return None
    t = abs(difference.mean) / difference.standard_error
    return max(1 - _central_probability(t, difference.cases - 1), 0)


def pass_at(k: int, cases: Iterable[tuple[int, int]]) -> float | None:
    """Return the chance that one of `k` tries passes. `cases` has counts of trials and passes."""
    chances = [
        1 - math.comb(trials - passes, k) / math.comb(trials, k)
        for trials, passes in cases
        if trials >= k
    ]
    return fmean(chances) if chances else None


def quantile(share: float, ordered: Sequence[float]) -> float | None:
    """Return a quantile of sorted values, with linear interpolation."""
    if not ordered:
        return None
    index = share * (len(ordered) - 1)
    below, above = ordered[math.floor(index)], ordered[math.ceil(index)]
    return below + (above - below) * (index % 1)


def _central_probability(t: float, degrees: int) -> float:
    """Return P(-t < T < t) for Student's t distribution, by its finite series in the cosine."""
    angle = math.atan(t / math.sqrt(degrees))
    cosine, odd = math.cos(angle), degrees % 2
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    series = math.sin(angle) * total
    return (angle + series) * 2 / math.pi if odd else series


@cache
def _critical(degrees: int) -> float:
    low, high = 0.0, 16.0
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if _central_probability(middle, degrees) < CONFIDENCE else (low, middle)
        )
    return high
