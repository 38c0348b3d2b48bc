"""Formats a run's measurements as tables of text, for both the terminal and the report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..reports.numbers import number, percent
from .comparison import LevelComparison, MetricChange
from .metrics import CallStats, Level
from .result import BenchResult

_FIGURES = ("calls/s", "ok", "errors", "p50 ms", "p90 ms", "p99 ms", "p99.9 ms", "max ms")


class Table(NamedTuple):
    """A table whose cells are already formatted."""

    title: str
    header: Sequence[str]
    rows: list[Sequence[str]]
    names: int = 1
    """How many of the first columns are names. The rest are numbers."""


def tables(result: BenchResult) -> Iterator[Table]:
    """Yield the tables that apply to this run."""
    levels = result.levels
    yield overview(levels)
    if any(len(level.tools) > 1 for level in levels):
        rows: list[Sequence[str]] = [
            (level.name, tool, *_figures(figures))
            for level in levels
            for tool, figures in level.tools.items()
        ]
        yield Table("By tool", ("level", "tool", *_FIGURES), rows, names=2)
    if any(level.failed for level in levels):
        rows = [(level.name, *map(number, level.errors.values())) for level in levels]
        yield Table("Errors", ("level", *levels[0].errors), rows)
    header = ("level", "in flight", "wait p50", "wait p99", "service p50", "service p99", "lag p99")
    yield Table("Where the time went, in ms", header, list(map(_times, levels)))
    if result.comparison:
        compared = ("level", "calls/s", "p50 ms", "p99 ms", "errors")
        yield Table("Against the earlier run", compared, list(map(_changes, result.comparison)))


def overview(levels: Sequence[Level]) -> Table:
    rows: list[Sequence[str]] = [(level.name, *_figures(level)) for level in levels]
    return Table("Throughput and latency", ("level", *_FIGURES), rows)


def _figures(of: CallStats) -> Iterator[str]:
    times = of.p50_ms, of.p90_ms, of.p99_ms, of.p999_ms, of.max_ms
    return map(number, (of.per_s, of.ok, of.failed, *times))


def _times(level: Level) -> Sequence[str]:
    wait, service = level.wait, level.service
    times = wait.p50_ms, wait.p99_ms, service.p50_ms, service.p99_ms, level.lag.p99_ms
    return level.name, *map(number, (level.in_flight, *times))


def _changes(row: LevelComparison) -> Sequence[str]:
    errors = f"{percent(row.error_share.before)} → {percent(row.error_share.after)}"
    return row.level, *map(_change, (row.per_s, row.p50_ms, row.p99_ms)), errors


def _change(of: MetricChange) -> str:
    share = "" if of.change is None else f" ({of.change:+.0%})"
    return f"{number(of.before)} → {number(of.after)}{share}"
