"""`callboard experiment`: runs an experiment, or scores its trials again."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..formatting.exit_status import DONE, FAILED
from ..formatting.text import count, plain, table
from . import options as shared
from .output import note, print_json
from .runtime import in_runtime

if TYPE_CHECKING:
    from ..experiments.results import ExperimentResult

app = typer.Typer(help="Run a dataset over a grid of agents, and report.", no_args_is_help=True)


@app.command()
def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The experiment, in TOML.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For the results. By default, NAME-results beside FILE."),
    ] = None,
    model: shared.Model = "",
    concurrency: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many trials run at once.")
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run failed trials again, from the start.")
    ] = False,
    nodes: shared.Nodes = 1,
    on: shared.On = None,
    listen: shared.Listen = "",
    as_json: shared.Json = False,
) -> int:
    """Run the trials that DIR does not hold yet, and write the results and the report."""
    from ..experiments.runner import run_trials_and_report
    from ..experiments.spec import default_out, experiment_of

    given = {"model": model, "concurrency": concurrency}
    experiment = experiment_of(file, {key: value for key, value in given.items() if value})
    if model and "model" in experiment.grid:
        raise experiment.error("its grid names the models. Edit that, or leave out --model.")
    work = partial(
        run_trials_and_report,
        experiment=experiment,
        out=out or default_out(file),
        retry_failed=retry_failed,
    )
    try:
        result = in_runtime(work, nodes=nodes, on=on, listen=listen)
    except KeyboardInterrupt:
        note("Interrupted. Run the same command to go on from here.")
        raise
    if (kept := result.summary.trials - result.ran) and not as_json:
        note(f"Kept {count(kept, 'trial')} from earlier runs.")
    return _show(result, as_json)


@app.command()
def report(
    out: Annotated[Path, typer.Argument(metavar="DIR", help="The results of a run.")],
    scorer: Annotated[
        str | None, typer.Option("--scorer", metavar="SCORER", help="Score with this instead.")
    ] = None,
    as_json: shared.Json = False,
) -> int:
    """Score the trials again and rewrite the results and the report, without running any."""
    from ..experiments.runner import rescore

    return _show(in_runtime(partial(rescore, out=out, scorer=scorer)), as_json)


def _show(result: "ExperimentResult", as_json: bool) -> int:
    summary = result.summary
    if as_json:
        print_json({"out": str(result.out), "ran": result.ran, **summary.model_dump(mode="json")})
    else:
        print(plain("\n".join([*_tables(result), f"Report: {result.out / 'report.html'}"])))
        for warning in summary.warnings:
            note(f"warning: {warning}")
    return FAILED if summary.unscored else DONE


def _tables(result: "ExperimentResult") -> list[str]:
    from ..reports.numbers import duration, fixed, number

    arms, differences = result.summary.arms, result.summary.differences
    k = max(arms[0].pass_at)
    scores = table(
        ("ARM", "SCORE", "95% INTERVAL", f"PASS@{k}", "TOKENS", "COST", "MEDIAN", "TRIALS"),
        *(
            (
                arm.label,
                fixed(arm.mean),
                f"{fixed(arm.low)} to {fixed(arm.high)}",
                fixed(arm.pass_at[k]),
                number(arm.tokens_per_trial),
                number(arm.cost_per_trial),
                duration(arm.p50_seconds),
                ", ".join(f"{n:,} {status}" for status, n in arm.statuses.items()),
            )
            for arm in arms
        ),
    )
    pairs = table(
        ("ARM", "AGAINST", "DIFFERENCE", "95% INTERVAL"),
        *(
            (one.arm, one.baseline, fixed(one.mean), f"{fixed(one.low)} to {fixed(one.high)}")
            for one in differences
        ),
    )
    return [*scores, "", *([*pairs, ""] if differences else [])]
