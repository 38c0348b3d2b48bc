"""Parses the quantities in options. An invalid one raises a `BenchError` that names its option."""

import math
import re
from collections.abc import Iterable

from .errors import BenchError

Quantity = float | str
Quantities = Quantity | Iterable[Quantity]

LONGEST = 24 * 3600
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def number(text: Quantity) -> float:
    """Return the number, or NaN if it is invalid. NaN fails every range check."""
    try:
        return float(text)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def seconds(option: str, given: Quantity, *, unit: str = "s", zero: bool = False) -> float:
    """Parse a time such as `250ms` or `2m` into seconds. A bare number is in `unit`."""
    text = str(given).strip().lower()
    if suffix := re.search(r"(ms|s|m|h)$", text):
        text, unit = text[: suffix.start()], suffix[0]
    value = number(text) * _SECONDS[unit]
    if not (0 < value <= LONGEST or (zero and value == 0)):
        raise BenchError(f"{option} is {given!r}. Give a time up to 24h, like 500ms, 30s or 2m.")
    return value


def amounts(option: str, given: Quantities, maximum: int, *, whole: bool) -> list[float]:
    """Parse one number, a list, or text with commas. Duplicates are dropped."""
    parts = given.split(",") if isinstance(given, str) else given
    values = [number(part) for part in (parts if isinstance(parts, Iterable) else [parts])]
    if not values or not all(0 < v <= maximum and (v.is_integer() or not whole) for v in values):
        kind = "whole numbers" if whole else "numbers"
        raise BenchError(
            f"{option} is {given!r}. Give {kind} above 0 and up to {maximum}, like 1,8."
        )
    return [int(value) if value.is_integer() else value for value in dict.fromkeys(values)]


def count(option: str, given: int, maximum: int) -> int:
    if not (isinstance(given, int) and 1 <= given <= maximum):
        raise BenchError(f"{option} is {given!r}. Give a whole number from 1 to {maximum}.")
    return given
