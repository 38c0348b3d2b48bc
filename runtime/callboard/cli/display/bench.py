"""Shows a benchmark in the terminal: a live table while it runs, and then its results."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ...bench.metrics import Level, Progress
from ...bench.result import BenchResult
from ...bench.runner import Watcher
from ...bench.tables import Table, overview, tables
from ...reports.numbers import number
from ..output import show

_BAR = 30


@contextmanager
def live_table(finished: Sequence[Level]) -> Iterator[Watcher]:
    """Yield a function that draws the `finished` levels and the level that is running."""
    console = Console(stderr=True)

    def draw(progress: Progress) -> None:
        level = progress.level
        others = [each for each in finished if each.name != level.name]
        phase = "warming up" if progress.warming else "running"
        if progress.done == 1:
            phase = "waiting for the last replies"
        text = Text("\n".join(_lines(overview([*others, level]))) + "\n", no_wrap=True)
        filled = round(progress.done * _BAR)
        text.append("━" * filled, "cyan").append("─" * (_BAR - filled), "dim")
        live.update(text.append(f" {progress.done:.0%} {phase}"), refresh=True)

    starting = Text("Starting…", "dim")
    with Live(
        starting, console=console, auto_refresh=False, transient=True, redirect_stdout=False
    ) as live:
        live.refresh()
        console.show_cursor()  # A hidden cursor would stay hidden after a SIGKILL.
        yield draw


def print_result(result: BenchResult, report: Path | None) -> None:
    show(_summary(result, report), sys.stdout)


def _summary(result: BenchResult, report: Path | None) -> Iterator[str]:
    replicas = f", {result.replicas} replicas" if result.replicas > 1 else ""
    yield f"{result.target}{replicas}, {result.duration:g} s a level"
    for table in tables(result):
        yield from ("", table.title, *_lines(table))
    per_s, alone = number(result.baseline.per_s), number(result.baseline.p50_ms)
    yield from ("", f"No-op baseline: {per_s} calls/s, and {alone} ms for a lone call.")
    for finding in result.findings:
        yield f"Warning: {finding.message}" if finding.warning else finding.message
    yield from (
        f"Failed: {problem}" for problem in (*result.breaches, result.incomplete) if problem
    )
    if report:
        yield f"Report: {report}"


def _lines(table: Table) -> Iterator[str]:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust] * table.names + [str.rjust] * (len(widths) - table.names)
    for row in rows:
        yield "  ".join(
            pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)
        )
