"""Runs the trials of a plan, each as one task.

A task's id is on disk before the task starts. So after a kill or a power cut, each trial is either
finished, resumable from its last step, or not started. None is lost, and none runs twice.
"""

import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import trio

from callboard_actors.execution.serialization import jsonable
from callboard_actors.protocol.tasks import Limits
from callboard_bus.codec import pack

from ..client.runtime import Runtime
from ..client.service_client import client_of
from ..client.task import Result
from ..journal.records import JournalError, UnknownTask
from ..supervisor.messages import GetTaskResolution, ReserveId, StartTask
from . import call_tree
from .arms import ResolvedArm
from .budget import ExperimentBudget
from .fingerprint import Fingerprints
from .store import NOT_RUN, OVER_BUDGET, ExperimentStore, Trial, TrialEnd, TrialStart
from .workspaces import Workspaces


@dataclass
class TrialRunner:
    """Starts or resumes trials, and stores their outcomes."""

    runtime: Runtime
    store: ExperimentStore
    arms: Sequence[ResolvedArm]
    workspaces: Workspaces
    fingerprints: Fingerprints
    budget: ExperimentBudget

    async def select_trials(self, retry_failed: bool) -> tuple[Sequence[int], int]:
        """Return the positions of the trials to run, unfinished first, and the number kept."""
        slots, kept = self.store.slots(), 0
        for task, slot in slots.items():
            self.workspaces.hold(task, slot)
        unfinished, new = array("q"), array("q")
        for trial in self.store.trials():
            if trial.is_finished:
                retry = retry_failed and trial.ending.status == "failed"
                if not retry and await self._is_current(trial):
                    kept += 1
                    self.budget.charge(trial.ending.usage)
                    continue
            elif trial.start and self.workspaces.can_continue(trial.start.task):
                slots.pop(trial.start.task, None)
                unfinished.append(trial.position)
                continue
            if trial.start or trial.ending is not NOT_RUN:
                self.store.forget(trial)
            new.append(trial.position)
        for task in slots:
            if self.workspaces.release(task):
                self.store.forget_slot(task)
        return unfinished + new, kept

    async def run(self, due: Sequence[int], concurrency: int, advance: Callable[[], None]) -> None:
        async def worker(positions: Iterator[int]) -> None:
            for position in positions:
                await self._run_within_budget(self.store.trial(position))
                advance()

        async with trio.open_nursery() as nursery:
            positions = iter(due)
            for _ in range(min(concurrency, len(due))):
                nursery.start_soon(worker, positions)

    async def _is_current(self, trial: Trial) -> bool:
        """Return whether every agent that a finished trial called is unchanged."""
        now = partial(self.fingerprints.of_delegate, self.arms[trial.arm].resolution)
        return all([await now(path) == then for path, then in trial.ending.delegates.items()])

    async def _used_old_delegate(
        self, start: TrialStart, arm: ResolvedArm, paths: set[str]
    ) -> bool:
        """Return whether a resumed trial called an agent that has been edited since it started.

        A task keeps the snapshots that it started with, so it does not see such an edit.
        """
        if not paths or start.resolution == arm.resolution.checksum:
            return False
        request = GetTaskResolution(id=start.task, checksum=start.resolution)
        original = await client_of(self.runtime).request(request)
        fingerprint = self.fingerprints.of_delegate
        for path in paths:
            if await fingerprint(original, path) != await fingerprint(arm.resolution, path):
                return True
        return False

    async def _run_within_budget(self, trial: Trial) -> None:
        if (left := await self.budget.admit()) is not None:
            self.budget.settle((await self._run(trial, left)).usage)
        elif trial.ending is NOT_RUN:
            self.store.end(trial, OVER_BUDGET)

    async def _run(self, trial: Trial, left: dict[str, float]) -> TrialEnd:
        arm = self.arms[trial.arm]
        start, result = await (self._resume if trial.start else self._start)(trial, left)
        seconds = start.earlier + time.time() - start.time
        if result.reason == "journal":
            raise JournalError(result.error)
        task = self.runtime.task(start.task)
        tree = await task.show() if result.task else None
        paths = set(call_tree.delegates(tree)) if tree else set()
        status = _status(result, arm.setup.limits)
        if status != OVER_BUDGET.status and await self._used_old_delegate(start, arm, paths):
            await self.workspaces.release_after_run(start.task)
            return await self._run(replace(trial, start=None), left)
        ending = TrialEnd(
            status=status,
            answer=jsonable(result.answer),
            error=OVER_BUDGET.error if status == OVER_BUDGET.status else _error_text(result),
            usage=result.usage,
            seconds=round(seconds, 4),
            delegates={
                path: await self.fingerprints.of_delegate(arm.resolution, path) for path in paths
            },
        )
        self.store.end(trial, ending, tree and call_tree.condensed(tree))
        if status == "waiting":
            await task.cancel()
        if status != OVER_BUDGET.status:
            await self.workspaces.release_after_run(start.task)
        return ending

    async def _start(self, trial: Trial, left: dict[str, float]) -> tuple[TrialStart, Result]:
        arm, id = self.arms[trial.arm], await client_of(self.runtime).request(ReserveId())
        start = TrialStart(task=id, resolution=arm.resolution.checksum, time=time.time())
        self.store.begin(trial, start, slot := self.workspaces.lease(id))
        await self.store.wait_until_durable()
        await self.workspaces.populate(slot)
        limits = _capped(arm.setup.limits, left)
        setup = arm.setup_for(trial.seed, self.workspaces.folder(slot), limits)
        start = start.model_copy(update={"time": time.time()})
        opened = await client_of(self.runtime).request(
            StartTask(setup=setup, input=pack(trial.case["input"]), id=id)
        )
        if not opened.id:
            error = " ".join(problem.message for problem in opened.problems)
            return start, Result("", "failed", error=error)
        return start, await self.runtime.task(id).wait(unattended=True)

    async def _resume(self, trial: Trial, left: dict[str, float]) -> tuple[TrialStart, Result]:
        assert trial.start
        arm, before = self.arms[trial.arm], trial.start
        task = self.runtime.task(before.task)
        try:
            tree = await task.show()
        except UnknownTask:
            self.workspaces.release(before.task)
            return await self._start(trial, left)
        earlier = before.earlier + max(call_tree.last_activity(tree) - before.time, 0)
        start = before.model_copy(update={"time": time.time(), "earlier": earlier})
        result = await task.wait(unattended=True)
        status = _status(result, arm.setup.limits)
        if status in ("pending", "waiting", OVER_BUDGET.status) or result.reason == "journal":
            self.store.begin(trial, start, self.workspaces.lease(start.task))
            left = left | {"seconds": left["seconds"] + earlier} if "seconds" in left else left
            await task.resume(limits=dict(_capped(arm.setup.limits, left)))
            result = await task.wait(unattended=True)
        return start, result


def _capped(own: Limits, left: dict[str, float]) -> Limits:
    """Return a trial's limits, lowered to what remains of the experiment's budget."""
    lowered = {
        name: min(remaining, getattr(own, name) or remaining) for name, remaining in left.items()
    }
    return own.model_copy(update=lowered) if lowered else own


def _status(result: Result, own: Limits) -> str:
    if result.reason != "limit":
        return result.status
    name = result.details.get("limit")
    is_lowered = name in ("tokens", "cost", "seconds") and (
        result.details.get("value") != getattr(own, name)
    )
    return OVER_BUDGET.status if is_lowered else "limit"


def _error_text(result: Result) -> str:
    return f"it would ask: {result.questions[0]['text']}" if result.questions else result.error
