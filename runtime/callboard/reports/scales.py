"""An axis: where a value falls along it, and which round values to mark."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_TICKS = 5


@dataclass(frozen=True)
class Scale:
    ticks: tuple[float, ...]
    """The first and the last are the ends of the axis."""
    start: float
    end: float
    log: bool = False

    @classmethod
    def over(cls, values: Iterable[float], start: float, end: float, *, log: bool = False) -> Self:
        """From `start` to `end` on the page. It takes in `values`, and zero if it is linear."""
        shown = [value for value in values if math.isfinite(value) and (value > 0 or not log)]
        ticks = _decades(shown or [1]) if log else _steps([0, *shown])
        return cls(ticks, start, end, log)

    def __call__(self, value: float) -> float:
        """Its place on the page. A value beyond the axis is at its end."""
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        if self.log:
            low, high, value = math.log(low), math.log(high), math.log(value)
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)


def _steps(values: list[float]) -> tuple[float, ...]:
    low, high = min(values), max(values)
    if high - low < 1e-12:
        low, high = 0, 1
    least = (high - low) / _TICKS
    unit = 10.0 ** math.floor(math.log10(least))
    step = next((unit * size for size in (1, 2, 5) if unit * size >= least), unit * 10)
    return tuple(n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1))


def _decades(values: list[float]) -> tuple[float, ...]:
    low = math.floor(math.log10(min(values)))
    high = max(math.ceil(math.log10(max(values))), low + 1)
    return tuple(10.0**power for power in range(low, high + 1))
