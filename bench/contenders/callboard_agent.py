"""Callboard's agent loop, with the journal on."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from itertools import count
from typing import Any

import callboard
from bench.measures import Figures
from bench.script import INSTRUCTIONS, MODEL, TASK, add, add_and_log
from bench.workloads import Workload
from callboard.sdk import tool

MARKETPLACE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "marketplace")
ADD = tool(read_only=True)(add)
OPTIONS = {"instructions": INSTRUCTIONS, "model": f"openai:{MODEL}"}
PLUGIN_OPTIONS = {"add": ["bench/sums"], "model": f"openai:{MODEL}"}


def answer_of(result: callboard.Result) -> Any:
    if result.status != "done":
        raise RuntimeError(result)
    return result.answer


async def agent(workload: Workload) -> Figures:
    async with callboard.open_runtime(nodes=1) as runtime:

        async def converse() -> str:
            return answer_of(await runtime.run(TASK, tools=[ADD], **OPTIONS))

        return await workload.measure(converse)


async def guarded(workload: Workload) -> Figures:
    tools = [tool(name="add")(add_and_log)]
    async with callboard.open_runtime(nodes=1, marketplaces=[MARKETPLACE]) as runtime:

        async def converse() -> str:
            return answer_of(await runtime.run(TASK, tools=tools, add=["bench/audit"], **OPTIONS))

        return await workload.measure(converse)


async def watched(workload: Workload) -> Figures:
    async with callboard.open_runtime(nodes=1) as runtime:

        async def watch() -> AsyncIterator[str]:
            task = await runtime.start(TASK, tools=[ADD], **OPTIONS)
            async for event in task.events():
                if event["type"] == "text":
                    yield event["text"]
            answer_of(await task.wait())

        return await workload.measure(watch)


async def reader(workload: Workload) -> Figures:
    async with callboard.open_runtime(nodes=1) as runtime:

        async def read_pages(turns: int, read_page: Callable[[int], Awaitable[str]]) -> str:
            task, limits = f"Read {turns} pages.", {"turns": turns + 1}
            return answer_of(await runtime.run(task, tools=[read_page], limits=limits, **OPTIONS))

        return await workload.measure(read_pages)


async def subagents(workload: Workload) -> Figures:
    """The flow, the agents and the tool all run on nodes, so this process only supervises."""
    async with callboard.open_runtime(nodes=1, marketplaces=[MARKETPLACE]) as runtime:

        async def delegate(size: int) -> list[str]:
            return answer_of(await runtime.run(size, flow="delegate", **PLUGIN_OPTIONS))

        return await workload.measure(delegate)


async def conversations(workload: Workload) -> Figures:
    """It has two nodes, because one keeps at most 1,000 requests open to an endpoint."""
    keys = map(str, count())
    async with callboard.open_runtime(nodes=2, marketplaces=[MARKETPLACE]) as runtime:

        async def converse() -> str:
            conversation = await runtime.open_conversation(next(keys), **PLUGIN_OPTIONS)
            return answer_of(await conversation.send(TASK))

        return await workload.measure(converse)
