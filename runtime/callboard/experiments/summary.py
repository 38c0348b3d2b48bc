"""Computes the statistics of each arm and the differences between arms. It does no I/O."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

from callboard_actors.protocol.chat import Usage
from callboard_bus import Data

from .statistics import Estimate, estimate, p_value, pass_at, quantile
from .store import Trial

PASS = 1
"""The lowest score that counts as a pass."""

_MAX_ARMS_FOR_ALL_PAIRS = 8
"""With more arms than this, each arm is compared only with the first."""
_ERRORS_KEPT = 100


class ArmSummary(Estimate):
    """The mean score, usage and duration of one arm's trials."""

    label: str
    values: dict[str, Any]
    trials: int
    statuses: dict[str, int]
    pass_at: dict[int, float | None]
    usage: Usage
    """The total of all the arm's trials."""
    tokens_per_trial: float | None
    cost_per_trial: float | None
    p50_seconds: float | None
    p95_seconds: float | None


class Difference(Estimate):
    """The score of `arm` minus the score of `baseline`, over the cases that both have."""

    arm: str
    baseline: str
    p_value: float | None


class ExperimentSummary(Data):
    """The statistics of an experiment, as in `summary.json`."""

    trials: int
    arms: list[ArmSummary]
    differences: list[Difference]
    unscored: int
    """The number of answers that the scorer could not score. The scores leave them out."""
    warnings: list[str]


class _ArmTotals:
    """The running totals of one arm. A case's trials must be added consecutively."""

    def __init__(self) -> None:
        self.statuses, self.usage, self.seconds = Counter[str](), Usage(), array("d")
        self.cases, self.totals = array("q"), array("d")
        self.scored, self.passes = array("q"), array("q")

    def add(self, trial: Trial) -> None:
        self.statuses[trial.ending.status] += 1
        self.usage += trial.ending.usage
        if trial.ending.seconds is not None:
            self.seconds.append(trial.ending.seconds)
        if trial.score is None:
            return
        if not self.cases or self.cases[-1] != trial.case_number:
            self.cases.append(trial.case_number)
            for column in (self.totals, self.scored, self.passes):
                column.append(0)
        self.totals[-1] += trial.score
        self.scored[-1] += 1
        if trial.score >= PASS:
            self.passes[-1] += 1

    def means(self) -> dict[int, float]:
        columns = zip(self.cases, self.totals, self.scored, strict=True)
        return {case: total / scored for case, total, scored in columns}

    def summary(self, arm: dict[str, Any], repeats: int) -> ArmSummary:
        seconds, usage = sorted(self.seconds), self.usage
        counts = list(zip(self.scored, self.passes, strict=True))
        ks = sorted({k for k in (1, 2, 3, 5, 10, 100, repeats) if k <= repeats})
        has_tokens = usage.input_tokens is not None or usage.output_tokens is not None
        return ArmSummary(
            **dict(estimate(list(self.means().values()))),
            label=arm["label"],
            values=arm["values"],
            trials=self.statuses.total(),
            statuses=dict(self.statuses.most_common()),
            pass_at={k: pass_at(k, counts) for k in ks},
            usage=usage,
            tokens_per_trial=usage.tokens / len(seconds) if has_tokens else None,
            cost_per_trial=None if usage.cost is None else usage.cost / len(seconds),
            p50_seconds=quantile(0.5, seconds),
            p95_seconds=quantile(0.95, seconds),
        )


def summarise(trials: Iterable[Trial], about: dict[str, Any]) -> ExperimentSummary:
    """Return the summary of scored trials. `about` is the result of `ExperimentStore.about`."""
    arms = about["arms"]
    totals, errors, unscored = [_ArmTotals() for _ in arms], Counter[tuple[str, str]](), 0
    for trial in trials:
        totals[trial.arm].add(trial)
        if trial.score_error:
            unscored += 1
        if error := trial.score_error or trial.ending.error:
            key = "unscored" if trial.score_error else trial.ending.status, error[:300]
            if key in errors or len(errors) < _ERRORS_KEPT:
                errors[key] += 1
    summaries = [
        arm_totals.summary(arm, about["repeats"])
        for arm_totals, arm in zip(totals, arms, strict=True)
    ]
    warnings = [*dict.fromkeys(warning for arm in arms for warning in arm["warnings"])]
    warnings += (f"{n:,} {status}: {error}" for (status, error), n in errors.most_common(3))
    warnings += _unenforced(about["budget"], sum((arm.usage for arm in summaries), Usage()))
    return ExperimentSummary(
        trials=sum(arm.trials for arm in summaries),
        arms=summaries,
        differences=list(_differences(totals, [arm.label for arm in summaries])),
        unscored=unscored,
        warnings=warnings,
    )


def _differences(totals: Sequence[_ArmTotals], labels: Sequence[str]) -> Iterable[Difference]:
    for first, second in combinations(range(len(totals)), 2):
        if first == 0 or len(totals) <= _MAX_ARMS_FOR_ALL_PAIRS:
            base, other = totals[first].means(), totals[second].means()
            paired = estimate([mean - base[case] for case, mean in other.items() if case in base])
            yield Difference(
                **dict(paired), arm=labels[second], baseline=labels[first], p_value=p_value(paired)
            )


def _unenforced(budget: dict[str, Any], usage: Usage) -> Iterable[str]:
    if usage.calls and budget.get("cost") and usage.cost is None:
        yield "The budget's cost had no effect: give the endpoint its prices in config.toml."
    if usage.calls and budget.get("tokens") and not usage.tokens:
        yield "The budget's tokens had no effect: the model reported none."
