"""Runs a plan level by level. Finished levels are kept even if the run is interrupted or fails."""

from collections.abc import Callable
from datetime import UTC, datetime

import trio

from callboard_actors.core import CRASHES
from callboard_bus import CallboardError

from ..client.runtime import Runtime
from ..client.service_client import client_of
from .agents import AgentTools, agent_tools
from .analysis import findings, knee, serial_ms
from .comparison import compare
from .metrics import PROGRESS, Baseline, Level, Progress
from .plan import BenchPlan
from .report import write_report
from .result import BenchResult
from .servers import ServerPool, measure_baseline
from .targets import label
from .thresholds import breaches

Watcher = Callable[[Progress], None]


class Bench:
    """One run of a benchmark."""

    def __init__(self, plan: BenchPlan) -> None:
        self._plan = plan
        self.levels: list[Level] = []
        self._started = datetime.now(UTC).isoformat(timespec="seconds")
        self._baseline: Baseline
        self._target = ""
        self._stopped_by = "it was interrupted"

    async def run(self, runtime: Runtime, watcher: Watcher | None = None) -> None:
        """Measure each level. Raises `BenchError` if the first level cannot be measured."""
        async with (
            runtime.subscribe(PROGRESS) as updates,
            runtime.subscribe(CRASHES),  # Crashes count as errors, so keep them out of the log.
            trio.open_nursery() as nursery,
        ):

            async def watch(watcher: Watcher) -> None:
                async for progress in updates:
                    if isinstance(progress, Progress):
                        watcher(progress)

            if watcher:
                nursery.start_soon(watch, watcher)
            try:
                await self._measure(runtime, watched=watcher is not None)
            except CallboardError as error:
                if not self.levels:
                    raise
                self._stopped_by = str(error)
            nursery.cancel_scope.cancel()

    async def _measure(self, runtime: Runtime, *, watched: bool) -> None:
        plan = self._plan
        target: ServerPool | AgentTools
        if plan.server:
            target = ServerPool(
                client_of(runtime).system, plan.server, plan.workspace, plan.replicas
            )
            self._target = label(plan.server)
        else:
            target = await agent_tools(runtime, plan)
            self._target = f"agent {target.agent}"
        self._baseline = await measure_baseline(client_of(runtime).system, plan.workspace)
        for stage in plan.stages:
            self.levels.append(await target.measure(stage, watched))

    def conclude(self) -> BenchResult:
        """Return the result of the finished levels, and write the report if the plan has one."""
        plan, levels, baseline = self._plan, self.levels, self._baseline
        found = knee(levels)
        incomplete = f"Only {len(levels)} of {len(plan.stages)} levels were run: {self._stopped_by}"
        result = BenchResult(
            target=self._target,
            started=self._started,
            duration=plan.stages[0].duration,
            warmup=plan.stages[0].warmup,
            replicas=plan.replicas,
            levels=levels,
            baseline=baseline,
            knee=found.load if found else None,
            serial=serial_ms(levels, baseline, plan.replicas) is not None,
            findings=list(findings(levels, baseline, plan.replicas)),
            comparison=list(compare(plan.earlier, levels)) if plan.earlier else [],
            breaches=list(breaches(levels, plan.thresholds)),
            incomplete=incomplete if len(levels) < len(plan.stages) else "",
        )
        if plan.report:
            write_report(result, plan.report)
        return result
