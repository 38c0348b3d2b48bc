"""`report.html`. Trials go into it as data, in chunks, and its script draws only those in view."""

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
from .store import Store, Trial
from .summary import ExperimentSummary

_HERE = Path(__file__).parent
_CHUNK = 50
_PLAIN_BYTES = 2 * 2**20
"""Transcripts beyond this much are compressed."""
_GLIMPSE = 120
_PLOTTED = 40


class Chunk(NamedTuple):
    rows: Markup
    """What the table shows of each trial."""
    details: Markup
    """The rest: JSON, or that as gzip in base64."""


def write_report(store: Store, summary: ExperimentSummary) -> None:
    about, arms = store.about(), summary.arms[:_PLOTTED]
    colours = {arm.label: number for number, arm in enumerate(summary.arms)}
    scores = [_interval(arm.label, arm, colours[arm.label]) for arm in arms]
    differences = [
        _interval(f"{pair.arm} \N{MINUS SIGN} {pair.baseline}", pair, colours[pair.arm])
        for pair in summary.differences[:_PLOTTED]
    ]
    few = summary.arms[: plots.COLOURS]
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
        passes=[_series(arm.label, *arm.pass_at.items()) for arm in few],
        prices=[_series(arm.label, (arm.tokens_per_trial, arm.mean)) for arm in few],
        waits=[_series(arm.label, (arm.p50_seconds, arm.mean)) for arm in few],
        chunks=_chunks(store),
    )


def _interval(name: str, value: Estimate, colour: int) -> plots.Interval | None:
    if (mean := value.mean) is None:
        return None
    low, high = (mean if end is None else end for end in (value.low, value.high))
    return plots.Interval(name, low, mean, high, colour)


def _series(name: str, *points: tuple[float | None, float | None]) -> plots.Series:
    return plots.Series(name, [(x, y) for x, y in points if x is not None and y is not None])


def _chunks(store: Store) -> Iterator[Chunk]:
    trials, written = store.trials(), 0
    while some := list(islice(trials, _CHUNK)):
        pairs = (f"[{json.dumps(_details(trial))},{store.calls(trial)}]" for trial in some)
        details = f"[{','.join(pairs)}]"
        if (written := written + len(details)) > _PLAIN_BYTES:
            details = base64.b64encode(gzip.compress(details.encode(), 3, mtime=0)).decode()
        yield Chunk(_inert(json.dumps([_row(trial) for trial in some])), _inert(details))


def _row(trial: Trial) -> list[Any]:
    ending = trial.ending
    glimpse = ending.error if ending.answer is None else text_of(ending.answer)
    figures = trial.score, ending.usage.tokens or None, ending.seconds
    return [
        str(trial.case["id"]),
        trial.arm,
        trial.repeat,
        ending.status,
        glimpse[:_GLIMPSE],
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


def _inert(data: str) -> Markup:
    """JSON or base64 that cannot end, or otherwise disturb, the element that holds it."""
    return Markup(data.replace("<", "\\u003c"))
