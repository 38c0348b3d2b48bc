"""How each figure is taken: the same code for every contender, on trio and on asyncio alike.

Every reply is checked, and a wrong one fails the trial. The launch workloads time this module's
import, so it imports little.
"""

import os
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from types import ModuleType
from typing import Any, NamedTuple

from bench.script import ANSWER, ARGUMENTS, CALLS, TOKEN_SECONDS, TOKENS, TURNS, page

Figures = dict[str, float]
Operation = Callable[[int], Awaitable[None]]
Converse = Callable[[], Awaitable[str]]
"""Holds one new conversation, and returns its answer."""
Watch = Callable[[], AsyncIterator[str]]
"""Starts one new conversation, and yields the text of its answer as it arrives."""
ReadPages = Callable[[int, Callable[[int], Awaitable[str]]], Awaitable[str]]
"""Holds a conversation that calls the given tool in so many turns, and returns its answer."""
Delegate = Callable[[int], Awaitable[list[str]]]
"""Runs so many conversations at once as subagents of one flow, and returns their answers."""
RunFlow = Callable[[int], Awaitable[int]]
"""Runs one durable flow of so many steps, each adding one to zero, and returns the total."""
CallAdd = Callable[[int, int], Awaitable[str]]


class Actors(NamedTuple):
    """A library's actors, each of which echoes bytes and tells its process id."""

    spawn: Callable[[], Awaitable[Any]]
    echo: Callable[[Any, bytes], Awaitable[bytes]]
    pid: Callable[[Any], Awaitable[int]] | None = None
    lost: tuple[type[Exception], ...] = ()
    """What an ask raises while the actor's process is dead."""


class Load(NamedTuple):
    count: int = 1
    """Timed operations: asks, actors, conversations, turns, flows or calls."""
    warmup: int = 0
    lanes: int = 1
    """Operations in flight."""
    size: int = 100
    """Bytes in a message, or steps in a flow."""
    delay: float = 0
    """Seconds that the model takes to reply."""
    busy: bool = False
    """Whether other processes keep every core busy."""


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise AssertionError(f"expected {wanted!r:.80}, got {got!r:.80}")


def async_library() -> ModuleType:
    return sys.modules.get("trio") or sys.modules["asyncio"]


async def drive(operation: Operation, count: int, lanes: int) -> float:
    """Run `operation` on 0 to `count` - 1, `lanes` at a time, and return the seconds taken."""
    numbers = iter(range(count))

    async def lane() -> None:
        for number in numbers:
            await operation(number)

    library = async_library()
    start = time.perf_counter()
    if library.__name__ == "trio":
        async with library.open_nursery() as nursery:
            for _ in range(lanes):
                nursery.start_soon(lane)
    else:
        await library.gather(*(lane() for _ in range(lanes)))
    return time.perf_counter() - start


async def rate(operation: Operation, load: Load) -> float:
    """Operations a second, after the warm-up."""
    await drive(operation, load.warmup, load.lanes)
    return load.count / await drive(operation, load.count, load.lanes)


async def median_seconds(operation: Operation, load: Load) -> float:
    """The median time of one operation, after the warm-up."""
    times = []
    for number in range(load.warmup + load.count):
        start = time.perf_counter()
        await operation(number)
        times.append(time.perf_counter() - start)
    return sorted(times[load.warmup :])[load.count // 2]


async def since_launch(operation: Operation) -> Figures:
    await operation(0)
    return {"ms": (time.time() - float(os.environ["BENCH_LAUNCHED"])) * 1e3}


async def echoing(actors: Actors, load: Load) -> Operation:
    actor, payload = await actors.spawn(), os.urandom(load.size)

    async def echo(_: int) -> None:
        expect(await actors.echo(actor, payload), payload)

    return echo


async def ask_latency(actors: Actors, load: Load) -> Figures:
    return {"µs": await median_seconds(await echoing(actors, load), load) * 1e6}


async def ask_rate(actors: Actors, load: Load) -> Figures:
    return {"asks/s": await rate(await echoing(actors, load), load)}


async def bandwidth(actors: Actors, load: Load) -> Figures:
    return {"MB/s": await rate(await echoing(actors, load), load) * load.size / 1e6}


async def first_reply(actors: Actors, load: Load) -> Figures:
    return await since_launch(await echoing(actors, load))


async def spawn_rate(actors: Actors, load: Load) -> Figures:
    """Also the resident memory that each actor adds, where it lives and where it was started."""
    import psutil

    alive, payload = [], os.urandom(load.size)

    async def spawn(_: int) -> None:
        actor = await actors.spawn()
        expect(await actors.echo(actor, payload), payload)
        alive.append(actor)

    async def resident_kib() -> tuple[float, float]:
        # A library has one process for all its actors, or one each and fewer than 64 of them.
        pids = {await actors.pid(actor) for actor in alive[:64]}
        expect(os.getpid() in pids, False)
        nodes = sum(psutil.Process(pid).memory_info().rss for pid in pids)
        return nodes / 1024, psutil.Process().memory_info().rss / 1024

    await drive(spawn, load.warmup, load.lanes)
    before = await resident_kib()
    seconds = await drive(spawn, load.count, load.lanes)
    after = await resident_kib()
    return {
        "actors/s": load.count / seconds,
        "KiB on its node": (after[0] - before[0]) / load.count,
        "KiB in the caller": (after[1] - before[1]) / load.count,
    }


async def recovery(actors: Actors, load: Load) -> Figures:
    sleep = async_library().sleep
    actor = await actors.spawn()
    victim = await actors.pid(actor)
    await sleep(random.uniform(0.25, 0.75))  # Some supervisors poll: land anywhere in the period.
    start = time.perf_counter()
    os.kill(victim, signal.SIGKILL)
    while True:
        try:
            if await actors.pid(actor) != victim:
                return {"ms": (time.perf_counter() - start) * 1e3}
        except actors.lost:
            await sleep(0.001)


def conversing(converse: Converse) -> Operation:
    async def conversation(_: int) -> None:
        expect(await converse(), ANSWER)

    return conversation


async def turn_time(converse: Converse, load: Load) -> Figures:
    """Without the model's own delay."""
    seconds = await median_seconds(conversing(converse), load)
    return {"ms": (seconds / (TURNS + 1) - load.delay) * 1e3}


async def tool_call_rate(converse: Converse, load: Load) -> Figures:
    return {"calls/s": await rate(conversing(converse), load) * TURNS * CALLS}


async def first_answer(converse: Converse, load: Load) -> Figures:
    return await since_launch(conversing(converse))


async def guarded_call_rate(converse: Converse, load: Load) -> Figures:
    """The logs must show that the hook and the tool each ran exactly once for every call."""
    figures = await tool_call_rate(converse, load)
    wanted = Counter({f"{a} {b}\n": load.warmup + load.count for a, b in ARGUMENTS})
    for log in ("hook.log", "tool.log"):
        with open(os.path.join(os.environ["HOME"], log)) as lines:
            expect(Counter(lines), wanted)
    return figures


def own_processes() -> list[Any]:
    """The contender's process and all its descendants. The model endpoint is not one of them."""
    import psutil

    return [psutil.Process(), *psutil.Process().children(recursive=True)]


async def token_cpu(watch: Watch, load: Load) -> Figures:
    """The CPU time of all processes. Also how many tokens reach the watcher together."""
    pieces = 0

    async def stream(_: int) -> None:
        nonlocal pieces
        arrivals = [(time.perf_counter(), piece) async for piece in watch() if piece]
        expect("".join(piece for _, piece in arrivals), "".join(TOKENS))
        if arrivals[-1][0] - arrivals[0][0] < len(TOKENS) * TOKEN_SECONDS / 2:
            raise AssertionError("the text did not arrive while the model was writing it")
        pieces += len(arrivals)

    def cpu_seconds() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in own_processes())

    await drive(stream, load.warmup, load.lanes)
    pieces, before = 0, cpu_seconds()
    await drive(stream, load.count, load.lanes)
    tokens = load.count * len(TOKENS)
    return {"µs": (cpu_seconds() - before) / tokens * 1e6, "tokens a piece": tokens / pieces}


async def turn_growth(read_pages: ReadPages, load: Load) -> Figures:
    """The last 100 turns of a long conversation, against turns 6 to 15 of ten short ones."""
    from itertools import pairwise
    from statistics import median

    calls: list[tuple[int, float]] = []

    async def read_page(number: int) -> str:
        """Read one page."""
        calls.append((number, time.perf_counter()))
        return page(number)

    async def turn_times(turns: int) -> list[float]:
        """The milliseconds from each call of the tool to the next."""
        calls.clear()
        expect(await read_pages(turns, read_page), ANSWER)
        expect([number for number, _ in calls], list(range(turns)))
        return [(end - start) * 1e3 for (_, start), (_, end) in pairwise(calls)]

    await turn_times(load.warmup)
    early = median([ms for _ in range(10) for ms in (await turn_times(15))[-10:]])
    late = median((await turn_times(load.count))[-100:])
    return {"times as long": late / early, "ms at turn 10": early, "ms at the end": late}


async def supervisor_rate(delegate: Delegate, load: Load) -> Figures:
    """Tasks for each second of this process's CPU time, which is the most that it can supervise."""
    expect(await delegate(load.warmup), [ANSWER] * load.warmup)
    start, cpu = time.perf_counter(), time.process_time()
    expect(await delegate(load.count), [ANSWER] * load.count)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    tasks = load.count * (1 + (TURNS + 1) + TURNS * CALLS)  # A subagent, its turns and its calls.
    return {"tasks a CPU second": tasks / cpu, "tasks/s": tasks / seconds}


async def waiting_memory(converse: Converse, load: Load) -> Figures:
    """The resident memory that each conversation adds while the model withholds its answer."""
    from urllib.request import urlopen

    import trio

    def resident_kib() -> float:
        return sum(process.memory_info().rss for process in own_processes()) / 1024

    async def post(path: str) -> None:
        url = f"{os.environ['OPENAI_BASE_URL']}/{path}"
        await trio.to_thread.run_sync(lambda: urlopen(url, b"").close(), abandon_on_cancel=True)

    await drive(conversing(converse), load.warmup, load.lanes)
    before = resident_kib()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(drive, conversing(converse), load.count, load.count)
        await post("all-waiting")
        added = resident_kib() - before
        await post("release")
    return {"KiB a conversation": added / load.count}


async def step_rate(run_flow: RunFlow, load: Load) -> Figures:
    async def flow(_: int) -> None:
        expect(await run_flow(load.size), load.size)

    expect(await run_flow(load.warmup), load.warmup)
    return {"steps/s": load.count * load.size / await drive(flow, load.count, load.lanes)}


async def mcp_rate(call_add: CallAdd, load: Load) -> Figures:
    async def call(number: int) -> None:
        expect(await call_add(number, 1), str(number + 1))

    return {"calls/s": await rate(call, load)}
