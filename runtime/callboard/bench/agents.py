"""Sends load to an agent's tools. Each level is a task, so its calls use the usual pipeline."""

from functools import partial
from typing import Any

import trio

from callboard_actors.flows.context import Context, running_flow
from callboard_actors.flows.errors import CallFailed, FlowOutcome
from callboard_actors.flows.flow import Flow
from callboard_actors.flows.tool_calls import HostedTool
from callboard_actors.protocol.tools import InvalidArguments
from callboard_bus import CallboardError

from ..client.options import RunOptions, resolution_of
from ..client.runtime import Runtime
from .errors import BenchError
from .generator import generate
from .metrics import PROGRESS, CallFailure, Fault, Level
from .mix import MixEntry
from .plan import BenchPlan
from .schedule import Stage

_FAULTS: dict[str, Fault] = {
    "timeout": "timeout",
    "unavailable": "transport",
    "interrupted": "transport",
    "lost": "transport",
}
_BEGAN = "began"


class Load(Flow):
    """Call tools as the task, which is a `Stage`, says."""

    id = "bench"
    watched: bool = False

    async def forward(self, task: Any, ctx: Context) -> Any:
        recorder = running_flow(ctx).recorder
        if recorder.is_recorded(_BEGAN):  # Replayed calls take no time.
            raise CallFailed(
                "The level was interrupted, so its times would be wrong. Run the benchmark again."
            )
        await recorder.observe(_BEGAN, "observation", trio.lowlevel.checkpoint)
        stage = Stage.model_validate(task)
        for entry in stage.mix:
            await _check(ctx, entry)

        async def send(entry: MixEntry) -> CallFailure | None:
            try:
                await ctx.call(entry.tool, entry.args)
            except FlowOutcome as error:
                fault = error.details.get("fault") or _FAULTS.get(error.reason, "tool")
                return CallFailure(fault, str(error))
            return None

        show = partial(recorder.system.publish, PROGRESS) if self.watched else None
        level = await generate(stage, send, show)
        return {"answer": level.name, "level": level.model_dump()}


async def _check(ctx: Context, entry: MixEntry) -> None:
    """Reject a call that can never succeed. This also starts the tool's host before timing."""
    tool = ctx.resolution.tool_named(entry.tool)
    if not (tool.in_flow or (tool.code and tool.code.root and tool.placement)):
        running = running_flow(ctx)
        host = HostedTool(running.recorder, tool, ctx.resolution.servers, running.job.workspace)
        try:
            await host.check(entry.args)
        except InvalidArguments as error:
            raise CallFailed(str(error), reason="arguments") from None


class AgentTools:
    """A benchmark target that is the tools of an agent."""

    def __init__(self, runtime: Runtime, agent: str, options: RunOptions) -> None:
        self._runtime, self.agent, self._options = runtime, agent, options

    async def measure(self, stage: Stage, watched: bool = False) -> Level:
        """Run one level. Raises `BenchError` if a call's arguments do not fit its tool."""
        options: RunOptions = {**self._options, "flow": Load(watched=watched)}
        result = await self._runtime.run(stage.model_dump(), **options)
        if result.reason == "arguments":
            raise BenchError(result.error, "arguments_invalid")
        if result.status != "done":
            raise CallboardError(
                f"The level did not finish, because its task {result.task} is {result.status}: "
                f"{result.error}"
            )
        return Level.model_validate(result.outputs["level"])


async def agent_tools(runtime: Runtime, plan: BenchPlan) -> AgentTools:
    """Return the plan's target. Raises `ResolutionError` if the agent or a tool is missing."""
    resolution = await resolution_of(runtime, plan.run, plan.marketplaces)
    try:
        for tool in dict.fromkeys(entry.tool for entry in plan.stages[0].mix):
            resolution.tool_named(tool)
    except LookupError as error:
        raise BenchError(str(error), "tool_unknown") from None
    # Name the agent, because a run that has its own flow does not get the default agent.
    options: RunOptions = plan.run if plan.run["tools"] else {**plan.run, "agent": resolution.agent}
    return AgentTools(runtime, resolution.agent, options)
