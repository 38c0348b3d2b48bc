from bench.script import TASK
from callboard.sdk import Context, Flow


class Delegate(Flow):
    id = "delegate"
    description = "Run as many subagents at once as the task says."

    async def forward(self, task: int, ctx: Context) -> dict[str, list[str]]:
        results = await ctx.gather([ctx.call("adder", TASK) for _ in range(task)])
        return {"answer": [result.value for result in results]}
