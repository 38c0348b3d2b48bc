"""Medians, ratios and the table."""

from dataclasses import dataclass
from statistics import median

from bench.measures import Figures
from bench.workloads import CEILINGS, FLOORS, Workload


@dataclass(frozen=True)
class Row:
    """One figure of one workload."""

    workload: str
    title: str
    unit: str
    samples: dict[str, list[float]]
    medians: dict[str, float]
    best_peer: str | None
    ratio: float | None
    """How many times better Callboard is than the best peer."""
    target: str
    met: bool | None
    """None when there is no target, or nothing to hold against it."""
    unranked: list[str]
    failed: list[str]


def summarise(workload: Workload, trials: dict[str, list[Figures]], failed: list[str]) -> list[Row]:
    """A row for each figure. Only the first is ranked, and not judged if a contender failed."""
    unranked = [contender.name for contender in workload.contenders if not contender.ranked]
    rows: list[Row] = []
    for unit in next((runs[0] for runs in trials.values()), [""]):
        samples = {name: [run[unit] for run in runs] for name, runs in trials.items()}
        medians = {name: median(values) for name, values in samples.items()}
        ours, best, ratio, target, met = medians.get("callboard"), None, None, "", None
        if not rows:
            power = 1 if unit.endswith("/s") else -1
            peers = [name for name in medians if name not in ("callboard", *unranked)]
            best = max(peers, key=lambda name: medians[name] ** power, default=None)
            ratio = (ours / medians[best]) ** power if ours and best else None
            if workload.target:
                target = f"{workload.target}x"
                met = ratio >= workload.target if ratio and not failed else None
        if unit in CEILINGS:
            target = f"<= {CEILINGS[unit]:,}"
            met = None if ours is None else ours <= CEILINGS[unit]
        elif unit in FLOORS:
            target = f">= {FLOORS[unit]:,}"
            met = None if ours is None else ours >= FLOORS[unit]
        heading = (workload.name, workload.title, unit)
        rows.append(Row(*heading, samples, medians, best, ratio, target, met, unranked, failed))
    return rows


def cells(row: Row) -> list[str]:
    shown = {name: f"{n:,.0f}" if n >= 100 else f"{n:.2f}" for name, n in row.medians.items()}
    shown |= dict.fromkeys(row.failed, "FAILED")
    ours = shown.pop("callboard", "")
    peers = [
        f"({name} {figure})" if name in row.unranked else f"{name} {figure}"
        for name, figure in sorted(shown.items(), key=lambda item: item[0] != row.best_peer)
    ]
    ratio = f"{row.ratio:.2f}x" if row.ratio else ""
    target = row.target + {True: " met", False: " MISSED", None: ""}[row.met]
    trials = str(min(map(len, row.samples.values()), default=0))
    return [row.workload, row.title, row.unit, ours, ratio, target, "; ".join(peers), trials]


def table(rows: list[Row]) -> str:
    """The rows as an aligned Markdown table."""
    head = ["", "Workload", "Unit", "Callboard", "Ratio", "Target", "Peers, best first", "Trials"]
    lines = [head, *map(cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
