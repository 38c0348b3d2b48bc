"""Writes `results.jsonl`, `results.csv` and `summary.json`, and defines `ExperimentResult`."""

import codecs
import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from callboard_actors.config.atomic_write import atomic_writer
from callboard_actors.execution.serialization import text_of

from .store import FORMAT, ExperimentStore, Trial
from .summary import ExperimentSummary

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d+)?(e[-+]?\d+)?")


@dataclass(frozen=True)
class ExperimentResult:
    """What `run_experiment` and `report_experiment` return."""

    out: Path
    """The folder with the results and the report."""
    summary: ExperimentSummary
    """The statistics of each arm, and the differences between arms."""
    ran: int = 0
    """How many trials this run worked on. The others were kept from earlier runs."""

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each trial, as in `results.jsonl`. `pandas.DataFrame` accepts the list."""
        with (self.out / "results.jsonl").open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]


def write_results(store: ExperimentStore, summary: ExperimentSummary) -> None:
    about, out = store.about(), store.folder
    with _replacing(out / "results.jsonl") as lines, _replacing(out / "results.csv") as sheet:
        table = csv.writer(sheet)
        for number, trial in enumerate(store.trials()):
            row = _row(trial, about["arms"][trial.arm])
            lines.write(json.dumps(row) + "\n")
            if not number:
                table.writerow(map(_cell, row))
            table.writerow(map(_cell, row.values()))
    with _replacing(out / "summary.json") as file:
        whole = {"format": FORMAT, **summary.model_dump(mode="json"), "experiment": about}
        json.dump(whole, file, indent=2)


def _row(trial: Trial, arm: dict[str, Any]) -> dict[str, Any]:
    ending, usage = trial.ending, trial.ending.usage
    return {
        "id": trial.case["id"],
        "repeat": trial.repeat,
        **arm["values"],
        "arm": arm["label"],
        "status": ending.status,
        "answer": ending.answer,
        "target": trial.case["target"],
        "score": trial.score,
        "error": trial.score_error or ending.error,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "calls": usage.calls,
        "cost": usage.cost,
        "seconds": ending.seconds,
        "trial_seed": trial.seed,
        "task": trial.start and trial.start.task,
    }


def _cell(value: Any) -> Any:
    """Return a CSV cell. Text that looks like a formula gets a leading quote, so it stays text."""
    if value is None or isinstance(value, int | float):
        return value
    text = text_of(value)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


@contextmanager
def _replacing(file: Path) -> Iterator[codecs.StreamWriter]:
    with atomic_writer(file) as binary:
        yield codecs.getwriter("utf-8")(binary, "backslashreplace")
