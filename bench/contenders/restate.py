"""Restate: one server that syncs to disk, as it does by default, and one process of handlers.

Granian serves the handlers over HTTP/2. The server has one partition, which is quicker on a small
machine than its default of 24, and keeps no journal of a flow that has ended. Telemetry, metrics
and the web interface are off. The ports are fixed, since the trial has a network namespace.
"""

import asyncio
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import restate

from bench.measures import Figures
from bench.workloads import Workload

INGRESS, ADMIN, HANDLERS_PORT = "http://127.0.0.1:8080", "http://127.0.0.1:9070", 9080
SETTINGS = """
advertised-host = "127.0.0.1"
bind-ip = "127.0.0.1"
default-journal-retention = "0s"
default-num-partitions = 1
disable-prometheus = true
disable-telemetry = true
log-filter = "error"
rocksdb-perf-level = "disable"
admin.disable-web-ui = true
"""
GRANIAN = [
    *(sys.executable, "-m", "granian", f"{__name__}:app", f"--port={HANDLERS_PORT}"),
    *("--host=127.0.0.1", "--interface=asginl", "--loop=uvloop", "--no-ws", "--log-level=error"),
    *("--http=2", "--http2-max-concurrent-streams=1000"),
]

service = restate.Service("Bench")


async def advance(total: int) -> int:
    return total + 1


@service.handler()
async def count(ctx: restate.Context, steps: int) -> int:
    total = 0
    for _ in range(steps):
        total = await ctx.run_typed("advance", advance, total=total)
    return total


app = restate.app([service])


@contextmanager
def running(*command: str | Path) -> Iterator[None]:
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.kill()


async def post(http: aiohttp.ClientSession, url: str, body: Any) -> Any:
    async with http.post(url, json=body, raise_for_status=True) as response:
        return await response.json()


async def post_when_ready(http: aiohttp.ClientSession, url: str, body: Any) -> None:
    """Repeat a request while the servers start. The trial's time limit ends a wait in vain."""
    while True:
        try:
            await post(http, url, body)
            return
        except aiohttp.ClientError as error:
            print(f"{url} is not ready: {error}", file=sys.stderr)
            await asyncio.sleep(0.1)


def server_command() -> list[str | Path]:
    """Write the server's settings into the trial's folder, where it also keeps its data."""
    Path("restate.toml").write_text(SETTINGS)
    [program] = Path(sys.prefix).glob("node_modules/@restatedev/*/bin/restate-server")
    return [program, "--config-file=restate.toml", "--no-logo"]


async def flows(workload: Workload) -> Figures:
    handlers, flow = {"uri": f"http://127.0.0.1:{HANDLERS_PORT}"}, f"{INGRESS}/Bench/count"
    with running(*server_command()), running(*GRANIAN):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
            await post_when_ready(http, f"{ADMIN}/deployments", handlers)
            await post_when_ready(http, flow, 1)
            return await workload.measure(lambda steps: post(http, flow, steps))
