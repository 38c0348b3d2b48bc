"""Sends load to MCP servers. The generator shares its node only with the servers' clients."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import trio

from callboard_actors.core import ActorLost, Ref, Supervision, System, SystemActor, handler
from callboard_actors.protocol.specs import ServerSpec
from callboard_actors.protocol.tools import Check, Execute, InvalidArguments
from callboard_bus import CallboardError, Message, RemoteError

from .errors import BenchError
from .generator import generate
from .metrics import PROGRESS, Baseline, CallFailure, Level
from .mix import MixEntry
from .schedule import Stage

_SERVER = "callboard_actors.mcp.client:McpClient"
# A server that is not restarted would fail thousands of calls a second, and hide real crashes.
_SUPERVISION = Supervision(max_restarts=1000, window=10, backoff=0.01, max_backoff=0.2)
_BASELINE_SECONDS = 0.2
_BASELINE_CONCURRENCY = 32


class Measure(Message[Level]):
    """Asks the load generator to run one level."""

    stage: Stage
    servers: list[Ref[Any]]
    watched: bool = False


class LoadGenerator(SystemActor):
    """The actor that calls the servers and measures the calls."""

    @handler
    async def measure(self, message: Measure) -> Level:
        in_flight = dict.fromkeys(message.servers, 0)

        async def send(entry: MixEntry) -> CallFailure | None:
            server = min(in_flight, key=in_flight.__getitem__)
            in_flight[server] = in_flight.pop(server) + 1  # Move it last, to rotate among ties.
            try:
                result = await server.ask(Execute(tool=entry.tool, arguments=entry.args))
            except CallboardError as error:
                return CallFailure("transport", str(error))
            finally:
                in_flight[server] -= 1
            if not result.fault:
                return None
            return CallFailure(
                "protocol" if result.fault == "arguments" else result.fault, result.error
            )

        show = partial(self.system.publish, PROGRESS) if message.watched else None
        return await generate(message.stage, send, show)


class ServerPool:
    """Replicas of one server. Each call goes to the replica with the fewest calls in flight."""

    def __init__(self, system: System, spec: ServerSpec, workspace: str, replicas: int = 1) -> None:
        self._system, self._spec, self._workspace = system, spec, workspace
        self._replicas = replicas
        self._servers: list[Ref[Any]] = []
        self._backlogged = False

    async def measure(self, stage: Stage, watched: bool = False) -> Level:
        """Run one level. Raises `BenchError` if the server fails to start or rejects the mix."""
        if self._backlogged:
            await self.stop()
        if not self._servers:
            await self._start(stage.mix)
        generator = await self._system.service(
            "generator", LoadGenerator, node=self._system.nodes[0]
        )
        level = await generator.ask(Measure(stage=stage, servers=self._servers, watched=watched))
        # A server may still be working on calls that timed out, which would slow the next level.
        self._backlogged = level.errors["timeout"] > 0
        return level

    async def stop(self) -> None:
        while self._servers:
            await self._servers.pop().stop()

    async def _start(self, mix: tuple[MixEntry, ...]) -> None:
        try:
            await self._add()  # Start one first, so that a failure is reported only once.
            for entry in mix:
                await self._servers[0].ask(Check(tool=entry.tool, arguments=entry.args))
            async with trio.open_nursery() as nursery:
                for _ in range(self._replicas - 1):
                    nursery.start_soon(self._add)
        except* InvalidArguments as group:
            raise BenchError(str(group.exceptions[0]), "arguments_invalid") from None
        except* (ActorLost, RemoteError) as group:
            reason = str(group.exceptions[0]).removeprefix("ServerFailed: ")
            raise BenchError(reason, "server_failed") from None

    async def _add(self) -> None:
        server: Ref[Any] = await self._system.spawn(
            _SERVER,
            self._spec,
            self._workspace,
            node=self._system.nodes[0],
            restart="permanent",
            supervision=_SUPERVISION,
        )
        self._servers.append(server)


async def measure_baseline(system: System, workspace: str) -> Baseline:
    """Measure the load generator against a server that does nothing."""
    script = str(Path(__file__).with_name("noop_server.py"))
    spec = ServerSpec(name="noop", command=sys.executable, args=("-IS", script), protocol="legacy")
    noop = ServerPool(system, spec, workspace)
    stage = partial(Stage, mix=(MixEntry(tool="noop"),), duration=_BASELINE_SECONDS)
    alone = await noop.measure(stage(concurrency=1))
    concurrent = await noop.measure(stage(concurrency=_BASELINE_CONCURRENCY))
    await noop.stop()
    return Baseline(per_s=max(alone.per_s, concurrent.per_s), p50_ms=alone.p50_ms)
