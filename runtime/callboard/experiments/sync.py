"""Blocking functions that run experiments from scripts and notebooks."""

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
    """Run an experiment, or continue the one in `out`, and block until it ends.

    Args:
        file: The experiment's TOML file. It can be left out if `keys` has a `dataset`.
        out: The results folder. The default is `NAME-results` beside the file, or a new folder
            in Callboard's home if there is no file.
        nodes: The number of local worker processes.
        on: Clusters on which to start machines, as for `--on`.
        listen: The address at which other machines can join, as for `--listen`.
        retry_failed: Whether to run failed trials again.
        **keys: Keys of an experiment's file, which replace those in `file`. `dataset` may also
            be rows, and `scorer` a function. `tools`, `output` and `flow` are as in `Runtime.run`.

    Raises:
        ExperimentError: The experiment, its dataset, its scorer or `out` cannot be used.

    Example:
        result = run_experiment("experiment.toml", out="results", repeats=3)
        print(result.summary.arms[0].mean)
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
    """Score the trials in the folder `out` again and rewrite its results, without running any.

    `scorer` is a scorer's name or a function. The default is the experiment's own scorer. Raises
    `ExperimentError` if `out` holds no experiment or the scorer cannot be used.
    """

    async def run() -> ExperimentResult:
        async with open_runtime(0) as runtime:
            return await rescore(runtime, Path(out), scorer)

    return block_on(run)
