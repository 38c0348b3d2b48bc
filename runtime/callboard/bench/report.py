"""Writes the HTML report of a benchmark."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from ..reports.page import write_page
from ..reports.plots import Series, lines
from .metrics import Level
from .result import BenchResult
from .tables import tables

_TAIL = {"p50_ms": 2, "p90_ms": 10, "p95_ms": 20, "p99_ms": 100, "p999_ms": 1000}
"""For each percentile, the N for which one call in N is slower."""


def write_report(result: BenchResult, file: Path) -> None:
    levels = sorted(result.levels, key=lambda level: level.load)
    write_page(
        file,
        Path(__file__).with_name("report.html"),
        result=result,
        peak=max(levels, key=lambda level: level.per_s),
        knee=next((level for level in levels if level.load == result.knee), None),
        tools=sorted({tool for level in levels for tool in level.tools}),
        figures=[*_by_load(result, levels), *_by_level(levels)],
        tables=tables(result),
    )


def _by_load(result: BenchResult, levels: Sequence[Level]) -> Iterator[tuple[str, Markup]]:
    if len(levels) < 2:
        return
    earlier = {row.level: row for row in result.comparison}

    def now(name: str, field: str) -> Series:
        return _series(name, ((level.load, getattr(level, field)) for level in levels))

    def before(name: str, field: str) -> list[Series]:
        shared = [(level.load, earlier[level.name]) for level in levels if level.name in earlier]
        points = [(load, getattr(row, field).before) for load, row in shared]
        return [_series(name, points)] if points else []

    load = "concurrency" if levels[0].concurrency else "offered calls/s"
    mark = (result.knee, "knee") if result.knee else None
    throughput = [now("successful calls", "per_s"), *before("earlier", "per_s")]
    yield "Throughput", lines(throughput, load, "calls/s", log_x=True, mark=mark)
    latency = [now(name, f"{name}_ms") for name in ("p50", "p90", "p99")]
    latency += before("earlier p99", "p99_ms")
    yield "Latency", lines(latency, load, "ms", log_x=True, log_y=True, mark=mark)


def _by_level(levels: Sequence[Level]) -> Iterator[tuple[str, Markup]]:
    tails = [
        _series(level.name, ((n, getattr(level, field)) for field, n in _TAIL.items()))
        for level in levels
    ]
    yield "The tail", lines(tails, "one call in N is slower", "ms", log_x=True, log_y=True)
    timelines = [Series(level.name, level.timeline) for level in levels]
    yield "The slowest call over time", lines(timelines, "seconds into the level", "ms", log_y=True)


def _series(name: str, points: Iterable[tuple[float, float | None]]) -> Series:
    return Series(name, [(x, y) for x, y in points if y is not None])
