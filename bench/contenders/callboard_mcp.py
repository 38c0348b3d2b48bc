"""Callboard's MCP tool server, asked by an actor on a worker node."""

import os
import sys

import callboard
from bench.measures import Figures
from bench.script import MCP_SERVER
from bench.workloads import WORKLOADS, Workload
from callboard import Actor, Message, handler
from callboard.client.service_client import client_of
from callboard_actors.mcp.routing import server_for
from callboard_actors.protocol.specs import ServerSpec
from callboard_actors.protocol.tools import Execute


class Measure(Message[Figures]):
    workload: str
    count: int


class Caller(Actor):
    @handler
    async def measure(self, message: Measure) -> Figures:
        spec = ServerSpec(name="adder", command=sys.executable, args=(MCP_SERVER,))
        server = await server_for(client_of(self.runtime).system, spec, os.getcwd())

        async def call_add(a: int, b: int) -> str:
            result = await server.ask(Execute(tool="add", arguments={"a": a, "b": b}))
            return result.error or result.text or str(result.value)

        workload = WORKLOADS[message.workload]
        return await workload.method(call_add, workload.load._replace(count=message.count))


async def client(workload: Workload) -> Figures:
    async with callboard.open_runtime(nodes=1) as runtime:
        caller = await runtime.spawn(Caller, node=runtime.nodes[0])
        return await caller.ask(Measure(workload=workload.name, count=workload.load.count))
