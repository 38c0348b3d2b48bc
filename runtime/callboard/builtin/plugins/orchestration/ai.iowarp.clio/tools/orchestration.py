"""Tools that start flows and workflows in the background."""

from typing import Any

from callboard.sdk import Context, Flow, WorkflowFlow, tool


@tool(read_only=True)
async def run_flow(
    ctx: Context, flow: str, input: Any = None, options: dict[str, Any] | None = None
) -> dict[str, str]:
    """Start a flow in the background. Its result reaches you as a message when it is ready.

    Args:
        flow: A flow's id, such as council, arena or debate.
        input: What the flow works on. By default, your own task.
    """
    return {"task": ctx.background.start(Flow(flow, **options or {}), input), "status": "running"}


@tool(read_only=True)
async def run_workflow(ctx: Context, workflow: dict[str, Any], task: Any = "") -> dict[str, str]:
    """Start steps in the background. The result reaches you as a message when it is ready.

    Args:
        workflow: {"steps": [{"id", "target", "input", "after", "retries"}]}. A target is a tool,
            subagent or flow. In an input, $task is the task and $ID is the result of step ID.
        task: What $task stands for.
    """
    WorkflowFlow.check(workflow, ctx)
    id = ctx.background.start(Flow("workflow"), {"workflow": workflow, "task": task})
    return {"task": id, "status": "running"}
