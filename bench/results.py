"""The trials of a run, and the file that holds them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.measures import Figures
from bench.report import Row, summarise
from bench.workloads import WORKLOADS


@dataclass
class Results:
    machine: str
    isolated: bool
    scale: float
    trials: dict[str, dict[str, list[Figures]]] = field(default_factory=dict)
    """The figures of each trial, by workload and then by contender."""
    failures: dict[str, dict[str, str]] = field(default_factory=dict)
    """Why a contender failed, by workload and then by contender."""

    @classmethod
    def load(cls, file: Path) -> "Results":
        return cls(**json.loads(file.read_text()))

    def save(self, file: Path) -> None:
        """Replace the file atomically, so that an interrupted run leaves a whole one."""
        draft = file.with_name(f"{file.name}.tmp")
        draft.write_text(json.dumps(asdict(self), indent=2) + "\n")
        draft.replace(file)

    def rows(self) -> list[Row]:
        """The table's rows. A contender that failed once has no figures in that workload."""
        rows = []
        for name, workload in WORKLOADS.items():
            failed, trials = [*self.failures.get(name, {})], self.trials.get(name, {})
            trials = {who: runs for who, runs in trials.items() if runs and who not in failed}
            if trials or failed:
                rows += summarise(workload, trials, failed)
        return rows
