"""AutoGen's gRPC runtime over a Unix socket. One forked process holds the host and the agents."""

import asyncio
import itertools
import multiprocessing
import os
from multiprocessing.synchronize import Event

import uvloop
from autogen_core import JSON_DATA_CONTENT_TYPE, AgentId, AgentRuntime, BaseAgent, MessageContext
from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime, GrpcWorkerAgentRuntimeHost

from bench.measures import Actors, Figures
from bench.workloads import Workload

ADDRESS = "unix:autogen.sock"


class Echo(BaseAgent):
    def __init__(self) -> None:
        super().__init__("Echoes a message, and answers an empty one with its process id.")

    async def on_message_impl(self, message: bytes, ctx: MessageContext) -> bytes:
        return message or b"%d" % os.getpid()


def actors_of(runtime: AgentRuntime) -> Actors:
    keys = itertools.count()

    async def spawn() -> AgentId:
        """An agent is made by its first message."""
        return AgentId("echo", str(next(keys)))

    async def pid(agent: AgentId) -> int:
        return int(await runtime.send_message(b"", agent))

    return Actors(spawn, lambda agent, payload: runtime.send_message(payload, agent), pid)


class RawBytes:
    """A serializer that does nothing. Direct messages look only for one that claims JSON."""

    data_content_type = JSON_DATA_CONTENT_TYPE
    type_name = "bytes"
    serialize = deserialize = staticmethod(bytes)


async def connect() -> GrpcWorkerAgentRuntime:
    runtime = GrpcWorkerAgentRuntime(ADDRESS)
    runtime.add_message_serializer(RawBytes())
    await runtime.start()
    return runtime


async def serve(ready: Event) -> None:
    host = GrpcWorkerAgentRuntimeHost(ADDRESS)
    host.start()
    await Echo.register(await connect(), "echo", Echo)
    ready.set()
    await asyncio.Event().wait()


async def remote(workload: Workload) -> Figures:
    context = multiprocessing.get_context("fork")
    ready = context.Event()
    context.Process(target=lambda: uvloop.run(serve(ready)), daemon=True).start()
    ready.wait()
    runtime = await connect()
    figures = await workload.measure(actors_of(runtime))
    await runtime.stop()
    return figures
