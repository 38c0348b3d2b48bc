"""The scales of plot axes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_TICKS = 5


@dataclass(frozen=True)
class Scale:
    """Maps values to positions along an axis, and has round values for its ticks."""

    ticks: tuple[float, ...]
    """The values to mark. The first and the last are the ends of the axis."""
    start: float
    end: float
    log: bool = False

    @classmethod
    def over(cls, values: Iterable[float], start: float, end: float, *, log: bool = False) -> Self:
        """Return a scale from position `start` to `end` that covers `values`, and 0 if linear."""
        shown = [value for value in values if math.isfinite(value) and (value > 0 or not log)]
        ticks = _decades(shown or [1]) if log else _steps([0, *shown])
        return cls(ticks, start, end, log)

    def __call__(self, value: float) -> float:
        """Return the position of a value. A value outside the axis is placed at its nearest end."""
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        if self.log:
            low, high, value = math.log(low), math.log(high), math.log(value)
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)


def _steps(values: list[float]) -> tuple[float, ...]:
    low, high = min(values), max(values)
    if high - low < 1e-12:
        low, high = 0, 1
    min_step = (high - low) / _TICKS
    unit = 10.0 ** math.floor(math.log10(min_step))
    step = next((unit * size for size in (1, 2, 5) if unit * size >= min_step), unit * 10)
    return tuple(n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1))


def _decades(values: list[float]) -> tuple[float, ...]:
    low = math.floor(math.log10(min(values)))
    high = max(math.ceil(math.log10(max(values))), low + 1)
    return tuple(10.0**power for power in range(low, high + 1))
