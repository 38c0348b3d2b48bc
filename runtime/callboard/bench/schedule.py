"""When each call is due, and which call of the mix it is. Both are the same in every run."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, count

from callboard_bus import Data

from .mix import MixEntry

_GOLDEN = (math.sqrt(5) - 1) / 2


class Stage(Data):
    """One level of load: so many callers that each wait for their reply, or calls a second."""

    mix: tuple[MixEntry, ...]
    concurrency: int | None = None
    rate: int | float | None = None
    duration: float
    warmup: float = 0
    timeout: float = 30
    """Counted from when a call was due."""
    max_in_flight: int = 1000
    """At a fixed rate, further calls wait in the generator's queue."""


def arrivals(rate: float, duration: float) -> Iterator[float]:
    """Evenly spaced times from 0, up to but not including `duration`."""
    calls = max(math.ceil(round(rate * duration, 6)), 1)
    return (number / rate for number in range(calls))


def picks(weights: Sequence[float]) -> Iterator[int]:
    """Endless positions in `weights`, in proportion to them over any stretch, however short.

    Steps of the golden ratio round a circle cover it more evenly than random draws would.
    """
    *edges, total = accumulate(weights)
    return (bisect_right(edges, step * _GOLDEN % 1 * total) for step in count())
