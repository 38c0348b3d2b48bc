"""Tools that delegate work to other agents in the background."""

from pydantic import BaseModel

from callboard.sdk import CallFailed, Context, tool


class Assignment(BaseModel):
    goal: str
    agent: str = "self"


@tool(read_only=True)
async def spawn_agent_task(ctx: Context, goal: str, agent: str = "self") -> dict[str, str]:
    """Start an agent in the background. Its answer reaches you as a message when it is ready.

    Args:
        goal: The task, with all that the agent needs to know.
        agent: A subagent's id, or "self" for a fresh copy of you.
    """
    [started] = await spawn_agents_parallel(ctx, [Assignment(goal=goal, agent=agent)])
    return started


@tool(read_only=True)
async def spawn_agents_parallel(ctx: Context, tasks: list[Assignment]) -> list[dict[str, str]]:
    """Start several agents in the background at once. Each answer reaches you as a message."""
    agents = ["self", *(each.id for each in ctx.resolution.subagents if not each.internal)]
    for task in tasks:
        if task.agent not in agents:
            raise CallFailed(f"There is no agent {task.agent!r}. Agents: {', '.join(agents)}.")
    ids = [ctx.background.start(task.agent, task.goal) for task in tasks]
    return [{"task": id, "status": "running"} for id in ids]


@tool(read_only=True)
async def send_message(ctx: Context, task: str, message: str) -> str:
    """Send a message to a running agent, by its task's id, or to "parent"."""
    await ctx.background.send(task, message)
    return "Sent."
