"""Decides when each call is due and which entry of the mix it uses. Both are deterministic."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, count

from callboard_bus import Data

from .mix import MixEntry

_GOLDEN = (math.sqrt(5) - 1) / 2


class Stage(Data):
    """The settings of one level: a number of callers that each wait for a reply, or a rate."""

    mix: tuple[MixEntry, ...]
    concurrency: int | None = None
    rate: int | float | None = None
    duration: float
    warmup: float = 0
    timeout: float = 30
    """The seconds that a call may take, counted from when it was due."""
    max_in_flight: int = 1000
    """At a fixed rate, calls beyond this number wait in the generator's queue."""


def arrivals(rate: float, duration: float) -> Iterator[float]:
    """Return evenly spaced times from 0 up to, but not including, `duration`."""
    calls = max(math.ceil(round(rate * duration, 6)), 1)
    return (number / rate for number in range(calls))


def picks(weights: Sequence[float]) -> Iterator[int]:
    """Return endless indexes into `weights`, in proportion to the weights even over short runs.

    Steps of the golden ratio around a circle cover it more evenly than random draws do.
    """
    *edges, total = accumulate(weights)
    return (bisect_right(edges, step * _GOLDEN % 1 * total) for step in count())
