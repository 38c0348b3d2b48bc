"""Running the marketplace beside this file, in this process or in one that can be killed."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import trio

import callboard
from tests.support import alive

MARKETPLACE = Path(__file__).with_name("marketplace")
CHECKOUT = Path(__file__).parents[2]


def runtime(nodes=1, **more):
    return callboard.open_runtime(nodes, marketplaces=[MARKETPLACE], **more)


def options(workspace, flow):
    return {"agent": "chaos", "flow": flow, "cwd": str(workspace)}


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def effects(workspace):
    return lines(workspace / "effects")


async def pid_of(runtime, name):
    return next(node.pid for node in (await runtime.ps()).nodes if node.name == name)


@asynccontextmanager
async def driver(workspace, **orders):
    """A supervisor in a process of its own. See `driver.Orders`."""
    command = [sys.executable, "-m", "tests.faults.driver", json.dumps(orders)]
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT), "FAULTS_WORKSPACE": str(workspace)}
    process = await trio.lowlevel.open_process(
        command, cwd=workspace, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    try:
        yield process
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()


async def drive(workspace, **orders):
    """The result that the driver printed; None if it was killed."""
    async with driver(workspace, **orders) as process:
        output = b"".join([data async for data in process.stdout])
        assert await process.wait() in (0, -9)
    return json.loads(output) if output else None


def survivors(workspace):
    """The live processes that drivers in that workspace started."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("FAULTS_WORKSPACE") == str(workspace) and alive(process.pid):
                found.append(process.pid)
    return found
