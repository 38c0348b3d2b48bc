"""AutoGen AgentChat. An agent holds its conversation, so each conversation has a new one."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import ModelClientStreamingChunkEvent
from autogen_core.tools import FunctionTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from openai import DefaultAioHttpClient

from bench.measures import Figures
from bench.script import INSTRUCTIONS, MODEL, TASK, TURNS, add
from bench.workloads import Workload

MODEL_INFO = {
    "family": "unknown",
    "function_calling": True,
    "json_output": False,
    "structured_output": False,
    "vision": False,
}


@asynccontextmanager
async def open_agents() -> AsyncIterator[Callable[[], AssistantAgent]]:
    async with DefaultAioHttpClient() as http:
        model = OpenAIChatCompletionClient(model=MODEL, model_info=MODEL_INFO, http_client=http)
        tool = FunctionTool(add, description=add.__doc__)
        yield lambda: AssistantAgent(
            "adder",
            model,
            system_message=INSTRUCTIONS,
            tools=[tool],
            model_client_stream=True,
            max_tool_iterations=TURNS + 1,
        )


async def agent(workload: Workload) -> Figures:
    async with open_agents() as new_agent:

        async def converse() -> str:
            return (await new_agent().run(task=TASK)).messages[-1].content

        return await workload.measure(converse)


async def watched(workload: Workload) -> Figures:
    async with open_agents() as new_agent:

        async def watch() -> AsyncIterator[str]:
            async for event in new_agent().run_stream(task=TASK):
                if isinstance(event, ModelClientStreamingChunkEvent):
                    yield event.content

        return await workload.measure(watch)
