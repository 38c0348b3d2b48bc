"""Runs an experiment from start to end: it plans, runs and scores the trials, and reports."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from callboard_actors.flows.calls import derive_seed

from ..client.runtime import Runtime
from ..client.service_client import client_of
from .arms import ResolvedArm, resolve_arm
from .budget import ExperimentBudget
from .dataset import Case, read_cases
from .fingerprint import Fingerprints
from .grid import arms_of
from .keys import case_key, numbered, trial_hash
from .migration import migrate_keys
from .progress import progress_bar
from .report import write_report
from .results import ExperimentResult, write_results
from .scoring import Scorer, score_all, scorer_of
from .spec import Experiment, experiment_of, located
from .store import KEY_PREFIX, ExperimentStore, open_store
from .summary import summarise
from .trials import TrialRunner
from .workspaces import SHARED, Workspaces

MAX_TRIALS = 10_000_000


async def run_trials_and_report(
    runtime: Runtime, experiment: Experiment, out: Path, *, retry_failed: bool = False
) -> ExperimentResult:
    """Run the trials that `out` does not have yet. After a cancel, every trial can be resumed."""
    out = out.expanduser().resolve()
    arms, scorer = arms_of(experiment), scorer_of(experiment.scorer, experiment.folder)
    workspaces = Workspaces(client_of(runtime).system, experiment, out)
    for folder in experiment.marketplaces:
        if out.is_relative_to(folder) and (folder / "plugin.json").exists():
            raise experiment.error(f"{out} is inside the plugin. Put the results elsewhere.")
    with open_store(out, create=True) as store:
        workspace = await workspaces.prepare()
        fingerprints = Fingerprints(client_of(runtime).system, str(workspace))
        resolved_arms = [
            await resolve_arm(runtime, experiment, arm, workspace, fingerprints) for arm in arms
        ]
        _plan(store, experiment, resolved_arms, scorer, workspaces)
        await migrate_keys(
            store, resolved_arms, fingerprints, experiment.isolation, workspaces.checksum
        )
        runner = TrialRunner(
            runtime,
            store,
            resolved_arms,
            workspaces,
            fingerprints,
            ExperimentBudget(experiment.budget),
        )
        due, kept = await runner.select_trials(retry_failed)
        with progress_bar(experiment.title, kept, kept + len(due)) as advance:
            await runner.run(due, experiment.concurrency, advance)
        return await _score_and_report(runtime, store, scorer, ran=len(due))


async def rescore(runtime: Runtime, out: Path, scorer: Any = None) -> ExperimentResult:
    """Score and report again, with the current scorer and targets of the experiment's file."""
    with open_store(out.expanduser().resolve()) as store:
        about = store.about()
        file = Path(about["file"])
        experiment = experiment_of(file, {}) if about["file"] and file.is_file() else None
        if scorer is None and experiment:
            chosen = scorer_of(experiment.scorer, experiment.folder)
        else:
            chosen = scorer_of(scorer or about["scorer"], Path.cwd())
        with store.transaction():
            for case in read_cases(experiment) if experiment and _has_dataset(experiment) else ():
                chosen.check(case)
                store.update_case(case.case)
            store.describe(about | {"scorer": chosen.name})
        return await _score_and_report(runtime, store, chosen, ran=0)


def _has_dataset(experiment: Experiment) -> bool:
    return located(experiment.folder, str(experiment.dataset)).is_file()


def _plan(
    store: ExperimentStore,
    experiment: Experiment,
    arms: list[ResolvedArm],
    scorer: Scorer,
    workspaces: Workspaces,
) -> None:
    """Replace the stored plan. If the dataset has an error, the old plan stays."""
    keys = numbered(arm.key for arm in arms)

    def trials_of(case: Case) -> Iterator[tuple[str, int, int, int]]:
        """Yield the trials of a case. All arms share each seed, which makes them comparable."""
        shared = case_key(case, experiment.isolation, workspaces.checksum)
        for repeat in range(experiment.repeats):
            seed = derive_seed(experiment.seed, f"{case['id']} {repeat}")
            for number, key in enumerate(keys):
                yield KEY_PREFIX + trial_hash(shared, repeat, seed, key), number, repeat, seed

    with store.transaction():
        store.clear_plan()
        for cases, case in enumerate(read_cases(experiment), 1):
            if cases * experiment.repeats * len(arms) > MAX_TRIALS:
                raise experiment.error(f"it has over {MAX_TRIALS:,} trials. Split it up.")
            scorer.check(case)
            store.add_case(case, trials_of(case.case))
        is_shared = experiment.isolation == "none"
        store.describe(
            experiment.model_dump(include={"repeats", "seed", "isolation", "concurrency", "budget"})
            | {
                "name": experiment.title,
                "file": str(experiment.file or ""),
                "cases": cases,
                "scorer": scorer.name,
                "shared": workspaces.folder(SHARED).name if is_shared else "",
                "arms": [arm.about for arm in arms],
            }
        )


async def _score_and_report(
    runtime: Runtime, store: ExperimentStore, scorer: Scorer, ran: int
) -> ExperimentResult:
    about = store.about()
    await score_all(runtime, store, scorer, about["concurrency"])
    summary = summarise(store.trials(), about)
    write_results(store, summary)
    write_report(store, summary)
    return ExperimentResult(store.folder, summary, ran)
