"""Agno, with no database and no telemetry.

Without a database an agent keeps no history, so one agent holds every conversation. The tool's
schema is built once, where by default Agno builds it again for each run.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.tools import Function
from openai import AsyncOpenAI, DefaultAioHttpClient

from bench.measures import Figures, Watch
from bench.script import INSTRUCTIONS, MODEL, TASK, add, add_and_log, audit
from bench.workloads import Workload


@asynccontextmanager
async def open_agent(function: Callable[..., Any], **options: Any) -> AsyncIterator[Watch]:
    tool = Function.from_callable(function, name="add")
    tool.skip_entrypoint_processing = True
    async with AsyncOpenAI(http_client=DefaultAioHttpClient()) as client:
        model = OpenAIChat(id=MODEL, async_client=client)
        adder = Agent(
            model=model, system_message=INSTRUCTIONS, tools=[tool], telemetry=False, **options
        )

        async def watch() -> AsyncIterator[str]:
            async for event in adder.arun(TASK, stream=True):
                yield event.content or ""

        yield watch


async def answer_of(watch: Watch) -> str:
    return "".join([piece async for piece in watch()])


async def agent(workload: Workload) -> Figures:
    async with open_agent(add) as watch:
        return await workload.measure(lambda: answer_of(watch))


async def guarded(workload: Workload) -> Figures:
    async def hook(function_call: Callable[..., Awaitable[int]], arguments: dict[str, int]) -> int:
        audit(arguments)
        return await function_call(**arguments)

    async with open_agent(add_and_log, tool_hooks=[hook]) as watch:
        return await workload.measure(lambda: answer_of(watch))


async def watched(workload: Workload) -> Figures:
    async with open_agent(add) as watch:
        return await workload.measure(watch)
