"""The progress bar of a running experiment."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(title: str, done: int, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call when a trial ends. The bar shows only in a terminal or notebook."""
    console = Console(file=sys.stderr)
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), MofNCompleteColumn(), "trials,", TimeRemainingColumn(), "left"
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        speed_estimate_period=600,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    ) as bar:
        task = bar.add_task("".join(filter(str.isprintable, title)), total=total, completed=done)
        yield lambda: bar.advance(task)
