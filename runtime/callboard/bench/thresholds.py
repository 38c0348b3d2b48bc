"""Checks each level against `--max-p99` and `--max-errors`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..reports.numbers import number, percent
from . import units
from .errors import BenchError
from .metrics import Level


@dataclass(frozen=True)
class Thresholds:
    """The limits that every level must meet for the run to pass."""

    p99_ms: float | None = None
    errors: int | None = None
    error_share: float | None = None


def thresholds_of(p99: units.Quantity | None, errors: units.Quantity | None) -> Thresholds:
    """Parse the limits. A whole number of errors is a count; `1%` and `0.01` are shares."""
    p99_ms = None if p99 is None else round(units.seconds("--max-p99", p99, unit="ms") * 1000, 6)
    if errors is None:
        return Thresholds(p99_ms)
    text = str(errors).strip()
    if text.isdecimal() and (count := units.number(text)).is_integer():
        return Thresholds(p99_ms, errors=int(count))
    share = units.number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= share <= 1:
        raise BenchError(f"--max-errors is {errors!r}. Give a count like 0, or a share like 1%.")
    return Thresholds(p99_ms, error_share=share)


def breaches(levels: Sequence[Level], limits: Thresholds) -> Iterator[str]:
    for level in levels:
        for problem in (_too_slow(level, limits.p99_ms), _too_many_errors(level, limits)):
            if problem:
                yield f"At {level.name}, {problem}."


def _too_slow(level: Level, max_ms: float | None) -> str:
    if max_ms is None:
        return ""
    limit, timeouts = f"--max-p99 of {max_ms:g} ms", level.errors["timeout"]
    if level.p99_ms is None:
        return f"no call succeeded, so none met the {limit}"
    if level.p99_ms > max_ms:
        return f"p99 is {number(level.p99_ms)} ms, over the {limit}"
    if timeouts * 100 > level.ok + timeouts:  # The percentiles leave out calls that timed out.
        return f"more than 1% of the calls timed out, which breaks the {limit}"
    return ""


def _too_many_errors(level: Level, limits: Thresholds) -> str:
    failed = f"{level.failed:,} of {level.calls:,} calls failed, over the --max-errors of"
    if limits.errors is not None and level.failed > limits.errors:
        return f"{failed} {limits.errors}"
    if limits.error_share is not None and level.error_share > limits.error_share:
        return f"{failed} {percent(limits.error_share)}"
    return ""
