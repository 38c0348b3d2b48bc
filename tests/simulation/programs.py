"""Generated flows, and the tools and steps that they call.

A program is a list of operations, which the flow `Program` interprets. Every operation has a tag
of its own. Every execution of one is noted in the world's `executions`, outside the journal, and
returns a value that no other execution returns. Each call is given the value of the one before it,
so a result that changes after a crash also changes what follows.
"""

from dataclasses import dataclass, field

import trio

from callboard.sdk import Flow, FlowOutcome, idempotent, tool
from tests.simulation.processes import Process, current_process

TIMEOUT = 0.08
SIDE_EFFECTS = ("write", "write_in_time", "step")
TOOL_KINDS = ("write", "write_in_time", "read", "put", "broken")
_LEAVES = (*TOOL_KINDS, "write", "read", "step", "step", "pure_step", "ask")


@dataclass
class Execution:
    tag: str
    kind: str
    process: Process
    value: str
    activity: list[float] = field(default_factory=list)
    """The times at which it had an effect."""
    finished: bool = False


async def _execute(kind, tag, seconds):
    process = current_process.get()
    executions = process.world.executions
    execution = Execution(tag, kind, process, f"{tag}#{len(executions)}")
    for part in range(3):
        if process.dead:
            await trio.sleep_forever()
        if not part:
            executions.append(execution)
        execution.activity.append(trio.current_time())
        await trio.sleep(seconds / 3)
    execution.finished = True
    return execution.value


@tool(loop="trio")
async def write(tag: str, seconds: float, after: str) -> str:
    """Has a side effect."""
    return await _execute("write", tag, seconds)


@tool(loop="trio", timeout=TIMEOUT)
async def write_in_time(tag: str, seconds: float, after: str) -> str:
    """Has a side effect, and a timeout."""
    return await _execute("write_in_time", tag, seconds)


@tool(loop="trio", read_only=True)
async def read(tag: str, seconds: float, after: str) -> str:
    """Has no side effect."""
    return await _execute("read", tag, seconds)


@tool(loop="trio", idempotent=True)
async def put(tag: str, seconds: float, after: str) -> str:
    """Has a side effect that may be repeated."""
    return await _execute("put", tag, seconds)


@tool(loop="trio", read_only=True)
async def broken(tag: str, seconds: float, after: str) -> str:
    """Fails."""
    raise ValueError(await _execute("broken", tag, seconds))


TOOLS = (write, write_in_time, read, put, broken)


async def step(tag, seconds, after):
    return await _execute("step", tag, seconds)


@idempotent
async def pure_step(tag, seconds, after):
    return await _execute("pure_step", tag, seconds)


class Program(Flow):
    id = "program"

    async def forward(self, task, ctx):
        return await _sequence(ctx, task["operations"], task["after"])


async def _sequence(ctx, operations, after):
    for operation in operations:
        try:
            after = await _perform(ctx, operation, after)
        except FlowOutcome as error:
            if not operation["catches"]:
                raise
            after = f"{operation['tag']}!{type(error).__name__}"
    return after


async def _perform(ctx, operation, after):
    kind, tag, seconds = operation["kind"], operation["tag"], operation["seconds"]
    branches = operation.get("branches", ())
    if kind in TOOL_KINDS:
        value = (await ctx.call(kind, {"tag": tag, "seconds": seconds, "after": after})).value
    elif kind in ("step", "pure_step"):
        value = await ctx.step(step if kind == "step" else pure_step, tag, seconds, after)
    elif kind == "ask":
        value = await ctx.ask(f"{tag} after {after}")
    else:
        return f"{tag}({await _COMPOUND[kind](ctx, tag, branches, seconds, after)})"[-120:]
    if not (process := current_process.get()).dead:
        process.world.received.append((tag, value))
    return value


async def _child_flow(ctx, tag, branches, seconds, after):
    given = {"tag": tag, "operations": branches[0], "after": after}
    return (await ctx.call(Program(), given, label=tag)).value


async def _gather(ctx, tag, branches, seconds, after):
    return ",".join(await ctx.gather([_sequence(ctx, branch, after) for branch in branches]))


async def _race(ctx, tag, branches, seconds, after):
    calls = [_sequence(ctx, branch, after) for branch in branches]
    return ",".join(map(str, await ctx.gather(calls, return_when="any")))


async def _nursery(ctx, tag, branches, seconds, after):
    results = [""] * len(branches)

    async def run(index):
        results[index] = await _sequence(ctx, branches[index], after)

    try:
        async with trio.open_nursery() as nursery:
            for index in range(len(branches)):
                nursery.start_soon(run, index)
    except* FlowOutcome as errors:
        if not tag.endswith("0"):  # Most let the error end the flow.
            raise
        results = [type(errors).__name__]
    return ",".join(results)


async def _timeout(ctx, tag, branches, seconds, after):
    with trio.move_on_after(seconds):
        return await _sequence(ctx, branches[0], after)
    return "timed out"


_COMPOUND = {
    "flow": _child_flow,
    "gather": _gather,
    "race": _race,
    "nursery": _nursery,
    "timeout": _timeout,
}


def generate(random, tag, depth=0):
    """Return a list of operations whose tags all start with `tag`."""
    operations = []
    for index in range(random.randint(1, 4 - depth)):
        is_compound = depth < 2 and random.random() < 0.4
        kind = random.choice([*_COMPOUND, "flow"] if is_compound else _LEAVES)
        operation = {
            "kind": kind,
            "tag": f"{tag}.{index}",
            "seconds": round(random.choice([0.001, 0.03, 0.2]) * random.random(), 5),
            "catches": random.random() < 0.85,
        }
        if is_compound:
            branches = range(1 if kind in ("flow", "timeout") else random.randint(2, 3))
            names = [f"{tag}.{index}.{'abc'[branch]}" for branch in branches]
            operation["branches"] = [generate(random, name, depth + 1) for name in names]
        operations.append(operation)
    return operations
