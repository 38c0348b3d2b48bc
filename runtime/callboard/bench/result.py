"""The result of a benchmark. `--json` prints it, and `--compare` reads it."""

from typing import Any

from callboard_bus import Data

from .analysis import Finding
from .comparison import FORMAT, LevelComparison
from .metrics import Baseline, Level, TimeStats


class BenchResult(Data):
    """What `run_bench` returns: the measurements at each level, and conclusions from them."""

    format: int = FORMAT
    target: str
    """The command, URL or agent that was tested, with secrets removed."""
    started: str
    duration: float
    warmup: float
    replicas: int
    levels: list[Level]
    """The measurements at each concurrency or rate, in the order in which they ran."""
    baseline: Baseline
    knee: int | float | None
    """The concurrency or the rate at the knee, if the sweep found one."""
    serial: bool
    """Whether the levels show that calls are served one at a time."""
    findings: list[Finding]
    comparison: list[LevelComparison]
    """The changes since the run given as `compare`."""
    breaches: list[str]
    """A message for each threshold that a level exceeded."""
    incomplete: str = ""
    """The reason why some levels were not measured, or "" if all were."""

    @property
    def passed(self) -> bool:
        """Whether every level was measured and met the thresholds."""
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


_COLUMNS = {"ok", "errors", "per_s", *TimeStats.model_fields}


def _flat(level: Level, fields: dict[str, Any]) -> dict[str, Any]:
    errors = {f"{fault}_errors": count for fault, count in fields.pop("errors").items()}
    return {"concurrency" if level.concurrency else "rate": level.load, **fields, **errors}
