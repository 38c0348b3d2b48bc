"""The flow that runs a workflow. As a flow, it recovers from a crash by replay."""

from collections.abc import Mapping
from typing import Any

import trio

from ...execution.serialization import text_of
from ...protocol.specs import ToolSpec
from ..context import Context, running_flow
from ..errors import CallFailed, CallInterrupted, FlowOutcome, FlowStall
from ..flow import Flow
from ..results import CallResult, status_of
from .model import Schedule, Step, Workflow, WorkflowError, expand


class WorkflowFlow(Flow):
    """Run steps that are given as data, each as soon as those that it waits for are done."""

    relays = True

    async def forward(self, task: Any, ctx: Context) -> Any:
        if not isinstance(task, Mapping):
            raise WorkflowError('the input of this flow is {"workflow": ..., "task": ...}')
        workflow = self.check(task.get("workflow", task), ctx)
        return await _WorkflowRun(workflow, task.get("task", ""), ctx).finish()

    @staticmethod
    def check(data: Any, ctx: Context) -> Workflow:
        """Return the workflow in `data`. Raise `WorkflowError` if it or a target is invalid."""
        workflow = Workflow.from_dict(data)
        for step in workflow.steps:
            try:
                ctx.check(_target(step), step.model)
            except FlowOutcome as error:
                raise WorkflowError(f"the step {step.id!r}: {error}") from None
        return workflow


def _target(step: Step) -> str | Flow:
    return Flow(step.target, **step.options) if step.options else step.target


class _WorkflowRun:
    """The state of one run of a workflow."""

    def __init__(self, workflow: Workflow, task: Any, ctx: Context) -> None:
        self._ctx, self._steps = ctx, {step.id: step for step in workflow.steps}
        self._dependencies = workflow.dependencies()
        self._schedule = Schedule(self._dependencies)
        self._values: dict[str, Any] = {"task": task}
        self._errors: dict[str, FlowOutcome] = {}

    async def finish(self) -> dict[str, Any]:
        async with trio.open_nursery() as self._nursery:
            self._advance()
        statuses = self._schedule.statuses
        if failed := [id for id in self._steps if id in self._errors]:
            message = "; ".join(f"the step {id} failed: {self._errors[id]}" for id in failed[:5])
            stall = FlowStall("step_failed", message, step=failed[0], observed=statuses)
            stall.set_causes([self._errors[id] for id in failed])
            raise stall
        results = {id: self._values[id] for id in self._steps}
        needed = {id for ids in self._dependencies.values() for id in ids}
        last = {id: value for id, value in results.items() if id not in needed}
        answer = text_of(next(iter(last.values())) if len(last) == 1 else last)
        return {"answer": answer, "results": results, "workflow": statuses}

    def _advance(self) -> None:
        self._schedule.start_ready(lambda id: self._nursery.start_soon(self._run, self._steps[id]))

    async def _run(self, step: Step) -> None:
        try:
            self._values[step.id] = (await self._try(step)).value
            self._schedule.ended(step.id, "done")
        except FlowOutcome as error:
            self._errors[step.id] = error
            self._schedule.ended(step.id, status_of(error))
        self._advance()

    async def _try(self, step: Step) -> CallResult:
        target, given, tries = _target(step), self._input(step), 0
        while True:
            key = f"{step.id} {tries}"
            try:
                call = self._ctx.call(target, given, key=key, label=step.id, model=step.model)
                result: CallResult = await call
                return result
            except (CallFailed, CallInterrupted, FlowStall) as error:
                if error.uncertain or tries >= step.retries:
                    raise
            tries += 1

    def _input(self, step: Step) -> Any:
        if step.input is not None:
            given = expand(step.input, self._values)
            return "" if given is None else given  # None would stand for this flow's own task.
        inputs = {id: self._values[id] for id in self._dependencies[step.id]}
        given = {"task": self._values["task"], "instructions": step.description, "inputs": inputs}
        targets = running_flow(self._ctx).caller.targets
        if isinstance(tool := targets.find(_target(step)), ToolSpec):
            return {k: v for k, v in given.items() if k in tool.parameters.get("properties", ())}
        return given
