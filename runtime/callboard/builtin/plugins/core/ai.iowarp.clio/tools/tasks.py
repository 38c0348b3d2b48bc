"""Tools that ask the user a question and control background tasks."""

from collections.abc import Sequence

from callboard.sdk import Context, tool


@tool(read_only=True)
async def ask_user(ctx: Context, question: str, options: Sequence[str] = ()) -> str:
    """Ask the user something that only they can know or decide, and wait for the answer."""
    answer: str = await ctx.ask(question, options=options)
    return answer


@tool(read_only=True)
async def query_tasks(ctx: Context) -> list[dict[str, str]]:
    """List the background tasks that you started, with their statuses."""
    return await ctx.background.query()


@tool(read_only=True)
async def wait_tasks(
    ctx: Context, tasks: Sequence[str] = (), timeout_s: float | None = None
) -> list[dict[str, str]]:
    """Wait for background tasks, or for all of yours if none is named, and get their results."""
    return await ctx.background.wait(tasks, timeout_s)


@tool(read_only=True)
async def get_task_result(ctx: Context, task: str, offset: int = 0) -> str:
    """Read the result of a task, from a character offset on."""
    result = await ctx.background.result(task, offset)
    return f"{task} has not finished yet." if result is None else result


@tool(read_only=True)
async def cancel_tasks(ctx: Context, tasks: Sequence[str] = ()) -> list[dict[str, str]]:
    """Cancel background tasks, or all of yours if none is named."""
    return await ctx.background.cancel(tasks)
