"""Writes `report.html`. Trials are embedded as data, and the page draws only those in view."""

import base64
import gzip
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from callboard_actors.execution.serialization import text_of
from callboard_actors.protocol.chat import Usage

from ..reports import plots
from ..reports.page import write_page
from .statistics import Estimate
from .store import ExperimentStore, Trial
from .summary import ExperimentSummary

_HERE = Path(__file__).parent
_CHUNK = 50
_PLAIN_BYTES = 2 * 2**20
"""Transcripts are compressed once this many bytes of them have been written."""
_PREVIEW_LENGTH = 120
_MAX_PLOTTED = 40


class TrialChunk(NamedTuple):
    """The data of consecutive trials, as it is embedded in the page."""

    rows: Markup
    """The cells of each trial's row in the table."""
    details: Markup
    """Everything else about the trials, as JSON or as gzipped JSON in base64."""


def write_report(store: ExperimentStore, summary: ExperimentSummary) -> None:
    about, arms = store.about(), summary.arms[:_MAX_PLOTTED]
    colours = {arm.label: number for number, arm in enumerate(summary.arms)}
    scores = [_interval(arm.label, arm, colours[arm.label]) for arm in arms]
    differences = [
        _interval(f"{pair.arm} \N{MINUS SIGN} {pair.baseline}", pair, colours[pair.arm])
        for pair in summary.differences[:_MAX_PLOTTED]
    ]
    coloured = summary.arms[: plots.COLOURS]
    write_page(
        store.folder / "report.html",
        _HERE / "report.html",
        _HERE / "report.js",
        about=about,
        summary=summary,
        usage=sum((arm.usage for arm in summary.arms), Usage()),
        done=sum(arm.statuses.get("done", 0) for arm in summary.arms),
        statuses=sorted({status for arm in summary.arms for status in arm.statuses}),
        scores=[score for score in scores if score],
        differences=[difference for difference in differences if difference],
        passes=[_series(arm.label, *arm.pass_at.items()) for arm in coloured],
        prices=[_series(arm.label, (arm.tokens_per_trial, arm.mean)) for arm in coloured],
        waits=[_series(arm.label, (arm.p50_seconds, arm.mean)) for arm in coloured],
        chunks=_chunks(store),
    )


def _interval(name: str, value: Estimate, colour: int) -> plots.Interval | None:
    if (mean := value.mean) is None:
        return None
    low, high = (mean if end is None else end for end in (value.low, value.high))
    return plots.Interval(name, low, mean, high, colour)


def _series(name: str, *points: tuple[float | None, float | None]) -> plots.Series:
    return plots.Series(name, [(x, y) for x, y in points if x is not None and y is not None])


def _chunks(store: ExperimentStore) -> Iterator[TrialChunk]:
    trials, written = store.trials(), 0
    while batch := list(islice(trials, _CHUNK)):
        pairs = (f"[{json.dumps(_details(trial))},{store.calls(trial)}]" for trial in batch)
        details = f"[{','.join(pairs)}]"
        if (written := written + len(details)) > _PLAIN_BYTES:
            details = base64.b64encode(gzip.compress(details.encode(), 3, mtime=0)).decode()
        yield TrialChunk(_escaped(json.dumps([_row(trial) for trial in batch])), _escaped(details))


def _row(trial: Trial) -> list[Any]:
    ending = trial.ending
    preview = ending.error if ending.answer is None else text_of(ending.answer)
    figures = trial.score, ending.usage.tokens or None, ending.seconds
    return [
        str(trial.case["id"]),
        trial.arm,
        trial.repeat,
        ending.status,
        preview[:_PREVIEW_LENGTH],
        *figures,
    ]


def _details(trial: Trial) -> dict[str, str]:
    fields = {
        "Input": trial.case["input"],
        "Target": trial.case["target"],
        "Answer": trial.ending.answer,
        "Error": trial.score_error or trial.ending.error or None,
        "Task": trial.start and trial.start.task,
    }
    return {name: text_of(value) for name, value in fields.items() if value is not None}


def _escaped(data: str) -> Markup:
    """Escape JSON or base64 so that it cannot close or alter the element that contains it."""
    return Markup(data.replace("<", "\\u003c"))
