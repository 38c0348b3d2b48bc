"""Experiments for scripts and notebooks."""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from callboard_actors.config.home import state_dir

from ..client.runtime import open_runtime
from ..client.sync import block_on
from .results import ExperimentResult
from .runner import rescore, run_trials_and_report
from .spec import default_out, experiment_of

PathLike = str | os.PathLike[str]


def run_experiment(
    file: PathLike | None = None,
    *,
    out: PathLike | None = None,
    nodes: int = 1,
    on: str | Iterable[str] = (),
    listen: str = "",
    retry_failed: bool = False,
    **keys: Any,
) -> ExperimentResult:
    """Run an experiment, or go on with the one in `out`. Raises `ExperimentError` if it is wrong.

    `keys` are those of an experiment's file, and replace any that `file` has. `dataset` may also
    be rows, `scorer` a function, and `tools`, `output` and `flow` what `Runtime.run` takes.
    """
    experiment = experiment_of(Path(file) if file else None, keys)
    if out is None and experiment.file:
        out = default_out(experiment.file)
    folder = Path(out or tempfile.mkdtemp(prefix="", dir=state_dir("experiments")))

    async def run() -> ExperimentResult:
        async with open_runtime(nodes, on=on, listen=listen) as runtime:
            return await run_trials_and_report(
                runtime, experiment, folder, retry_failed=retry_failed
            )

    return block_on(run)


def report_experiment(
    out: PathLike, scorer: str | Callable[..., Any] | None = None
) -> ExperimentResult:
    """Score the trials in `out` again and rewrite its results, without running any."""

    async def run() -> ExperimentResult:
        async with open_runtime(0) as runtime:
            return await rescore(runtime, Path(out), scorer)

    return block_on(run)
