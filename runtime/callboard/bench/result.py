"""All that a benchmark found. As JSON, it is what `--json` prints and `--compare` reads."""

from typing import Any

from callboard_bus import Data

from .analysis import Finding
from .comparison import FORMAT, Compared
from .metrics import Baseline, Level, Spread


class BenchResult(Data):
    format: int = FORMAT
    target: str
    started: str
    duration: float
    warmup: float
    replicas: int
    levels: list[Level]
    baseline: Baseline
    knee: int | float | None
    """The concurrency or the rate at the knee, if the sweep found one."""
    serial: bool
    """Whether the levels show that calls are served one at a time."""
    findings: list[Finding]
    comparison: list[Compared]
    breaches: list[str]
    """The thresholds that were broken."""
    incomplete: str = ""
    """Why some levels were not measured."""

    @property
    def passed(self) -> bool:
        return not (self.breaches or self.incomplete)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One flat row for each level."""
        return [
            _flat(level, level.model_dump(include={*_COLUMNS, "in_flight", "generator_cpu"}))
            | {
                f"{part}_{name}": getattr(getattr(level, part), name)
                for part in ("wait", "service", "lag")
                for name in ("p50_ms", "p99_ms")
            }
            for level in self.levels
        ]

    @property
    def tool_rows(self) -> list[dict[str, Any]]:
        """One flat row for each tool at each level."""
        return [
            _flat(level, {"tool": tool, **figures.model_dump(include=_COLUMNS)})
            for level in self.levels
            for tool, figures in level.tools.items()
        ]


_COLUMNS = {"ok", "errors", "per_s", *Spread.model_fields}


def _flat(level: Level, fields: dict[str, Any]) -> dict[str, Any]:
    errors = {f"{fault}_errors": count for fault, count in fields.pop("errors").items()}
    return {"concurrency" if level.concurrency else "rate": level.load, **fields, **errors}
