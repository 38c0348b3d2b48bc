"""How far one supervisor goes. Run as `python -m bench.scale.cluster`.

Every conversation is the one of the B workloads: six streamed model turns and twenty tool calls,
against the prebuilt endpoint. First, thousands are held at once while memory is sampled. Then they
run as subagents on nodes that have joined over encrypted tcp, on loopback.
"""

import argparse
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import psutil
import trio

import callboard
from bench.script import ANSWER, CALLS, INSTRUCTIONS, MODEL, TASK, TURNS
from callboard.journal.files import JournalFiles, path_of
from callboard.journal.store import Journal
from callboard_actors.core.bootstrap import raise_descriptor_limit
from callboard_bus import background

TARGET = 2048
"""MiB, for all of Callboard's processes together."""
TASKS = 1 + (TURNS + 1) + TURNS * CALLS
"""In one conversation: itself, its model turns and its tool calls."""
ROWS_A_COMMIT = 32

_PLUGIN = "plugins/sums/ai.iowarp.clio"
_MARKETPLACE = {
    "ai.iowarp.clio/marketplace.json": json.dumps({"name": "scale"}),
    "agents/adder.py": """
from callboard.sdk import Agent

class Adder(Agent):
    id = "adder"
    plugins = ["core", "sums"]
""",
    "plugins/sums/plugin.json": json.dumps(
        {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "sums"}
    ),
    f"{_PLUGIN}/tools/add.py": '''
from callboard.sdk import tool

@tool(read_only=True, loop="trio")
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b
''',
    f"{_PLUGIN}/subagents/far.py": f"""
from callboard.sdk import Subagent

far = Subagent("far", {INSTRUCTIONS!r}, description="Adds.", placement="far")
""",
    f"{_PLUGIN}/flows/crowd.py": f"""
from callboard.sdk import Flow

class Crowd(Flow):
    id = "crowd"

    async def forward(self, task, ctx):
        results = await ctx.gather([ctx.call("far", {TASK!r}) for _ in range(task)])
        return {{"answer": [result.value for result in results]}}
""",
}
_OPTIONS = {"agent": "scale/adder", "model": f"openai:{MODEL}"}


@contextmanager
def endpoint(latency: float) -> Iterator[psutil.Process]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        command = [sys.executable, "-m", "bench.servers.chat", str(latency)]
        with subprocess.Popen(command, stdin=listener, stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                yield psutil.Process(server.pid)
            finally:
                server.kill()


def resident_mib(but: psutil.Process) -> float:
    """Of this process and all below it. A page that they share is counted for each."""
    total = 0
    for process in psutil.Process(), *psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += 0 if process == but else process.memory_info().rss
    return total / 2**20


async def hold_conversations(count: int, market: Path) -> None:
    peak = live = most_live = 0

    async def sample() -> None:
        nonlocal peak
        while True:
            peak = max(peak, resident_mib(but=server))
            await trio.sleep(0.5)

    async def converse(conversation: callboard.Conversation) -> None:
        nonlocal live, most_live
        task = await conversation.start(TASK)
        most_live = max(most_live, live := live + 1)
        result = await task.wait()
        live -= 1
        assert result.answer == ANSWER, result

    with endpoint(latency=1) as server:
        async with callboard.open_runtime(2, marketplaces=[market]) as runtime, background(sample):
            began = time.perf_counter()
            people = [await runtime.open_conversation(str(n), **_OPTIONS) for n in range(count)]
            async with trio.open_nursery() as nursery:
                for conversation in people:
                    nursery.start_soon(converse, conversation)
            seconds = time.perf_counter() - began
    verdict = "met" if peak < TARGET else "MISSED"
    print("| Conversations | Most at once | Seconds | Peak MiB | Target |\n|---|---|---|---|---|")
    print(f"| {count:,} | {most_live:,} | {seconds:.0f} | {peak:,.0f} | < {TARGET:,} {verdict} |\n")


@asynccontextmanager
async def joined(nodes: int, market: Path) -> AsyncIterator[callboard.Runtime]:
    async with callboard.open_runtime(listen="127.0.0.1", marketplaces=[market]) as runtime:
        file = (await runtime.invite()).write(market.parent / "join.json")
        words = ["-m", "callboard", "node", "join", file, "--label=far", f"--nodes={nodes}"]
        home = {"CALLBOARD_HOME": str(market.parent / "machine")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        keeper = await trio.lowlevel.open_process(
            [sys.executable, *words], env=os.environ | home, **pipes
        )
        try:
            assert await keeper.stdout.receive_some(), "the machine did not join"
            yield runtime
        finally:
            keeper.kill()
            await keeper.wait()


async def spread_subagents(nodes: int, count: int, market: Path) -> None:
    async def crowd(size: int) -> str:
        result = await runtime.run(size, flow="crowd", **_OPTIONS)
        assert result.answer == [ANSWER] * size, result
        return result.task

    async with joined(nodes, market) as runtime:
        await crowd(nodes)
        began, cpu = time.perf_counter(), time.process_time()
        task = await crowd(count)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    tasks, journal = count * TASKS, await journal_cpu(task)
    figures = (count / seconds, tasks / seconds, cpu / tasks * 1e6, journal / tasks * 1e6)
    print(f"| {nodes} | {' | '.join(f'{n:,.0f}' for n in (*figures, tasks / cpu))} |", flush=True)


async def journal_cpu(task: str) -> float:
    """The CPU seconds that it takes to write the task's rows again, into a new journal."""
    query = "SELECT kind, root, parent, task, body FROM rows WHERE root = ? ORDER BY number"
    with closing(sqlite3.connect(path_of(task.partition("-")[0], ".db"))) as db:
        rows = db.execute(query, [task]).fetchall()
    journal = Journal(JournalFiles())
    async with background(journal.write):
        began = time.process_time()
        for first in range(0, len(rows), ROWS_A_COMMIT):
            for row in rows[first : first + ROWS_A_COMMIT]:
                journal.append(*row)
            await journal.sync()
        cpu = time.process_time() - began
        await journal.close()
    return cpu


async def measure(arguments: argparse.Namespace, market: Path) -> None:
    for name, text in _MARKETPLACE.items():
        (market / name).parent.mkdir(parents=True, exist_ok=True)
        (market / name).write_text(text)
    if arguments.conversations:
        await hold_conversations(arguments.conversations, market)
    if arguments.subagents:
        costs = "Supervisor µs a task | Journal's share, µs | Ceiling, tasks/s"
        print(f"| Nodes | Subagents/s | Tasks/s | {costs} |\n|---|---|---|---|---|---|")
        with endpoint(latency=0):
            for nodes in arguments.nodes:
                await spread_subagents(nodes, arguments.subagents, market)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=5000, help="0 leaves this part out")
    parser.add_argument("--subagents", type=int, default=640, help="0 leaves this part out")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 2, 8, 32])
    arguments = parser.parse_args()
    raise_descriptor_limit()  # The endpoint inherits it.
    # /tmp is often in memory, where a database's fsync would cost nothing.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp") as scratch:
        os.environ |= {"CALLBOARD_HOME": f"{scratch}/home", "OPENAI_API_KEY": "unused"}
        trio.run(measure, arguments, Path(scratch, "market"))


if __name__ == "__main__":
    main()
