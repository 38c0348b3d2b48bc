"""Compares a run with an earlier run, level by level."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from callboard_actors.config.documents import read_document
from callboard_bus import Data
from callboard_bus.codec import explain

from .errors import BenchError
from .metrics import Fault, Level, level_name

FORMAT = 1
"""The version of the JSON format in which a run is saved."""

_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class EarlierLevel(Data, from_attributes=True):
    """The fields of an earlier level that are compared."""

    concurrency: int | None = None
    rate: _Amount | None = None
    ok: int = Field(ge=0)
    errors: dict[Fault, Annotated[int, Field(ge=0)]]
    per_s: _Amount
    p50_ms: _Amount | None
    p99_ms: _Amount | None

    @model_validator(mode="after")
    def _has_a_load(self) -> Self:
        if not (self.concurrency or self.rate):
            raise ValueError("it has neither a concurrency nor a rate")
        return self

    @property
    def name(self) -> str:
        return level_name(self.concurrency, self.rate)


class EarlierRun(Data, from_attributes=True):
    """The fields of an earlier run that are compared."""

    levels: list[EarlierLevel]


class MetricChange(Data):
    """One metric in the earlier run and in this run."""

    before: float | None
    after: float | None
    change: float | None
    """The relative change. For example, 0.1 means 10% more than `before`."""


class LevelComparison(Data):
    """The changes at one level that both runs have."""

    level: str
    per_s: MetricChange
    p50_ms: MetricChange
    p99_ms: MetricChange
    error_share: MetricChange


def read_earlier(file: Path) -> EarlierRun:
    """Read the output of `callboard bench --json`. Raises `BenchError` for any other file."""
    hint = "Save a run with `callboard bench ... --json > earlier.json`"
    try:
        document = read_document(file)
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
        if (version := document.get("format", FORMAT)) == FORMAT:
            return EarlierRun.model_validate(document)
        problem, hint = f"it has format {version!r}, not {FORMAT}", "Upgrade Callboard"
    except OSError as error:
        problem = str(error.strerror)
    except ValidationError as error:
        problem = explain(error)
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise BenchError(f"{file}: {problem}. {hint}.", "compare_invalid")


def compare(earlier: EarlierRun, levels: Sequence[Level]) -> Iterator[LevelComparison]:
    """Yield a comparison for each level that both runs have."""
    befores = {level.name: level for level in earlier.levels}
    for after in levels:
        if before := befores.get(after.name):
            failed = sum(before.errors.values())
            yield LevelComparison(
                level=after.name,
                per_s=_change(before.per_s, after.per_s),
                p50_ms=_change(before.p50_ms, after.p50_ms),
                p99_ms=_change(before.p99_ms, after.p99_ms),
                error_share=_change(failed / (before.ok + failed or 1), after.error_share),
            )


def _change(before: float | None, after: float | None) -> MetricChange:
    change = round(after / before - 1, 4) if before and after is not None else None
    return MetricChange(before=before, after=after, change=change)
