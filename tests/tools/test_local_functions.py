import functools
import os
import subprocess
import sys
import threading

import pytest
import trio

from callboard_actors.core import SystemActor, handler, open_system
from callboard_actors.protocol.specs import ToolSpec
from callboard_actors.tools.local_functions import caller_tools
from callboard_actors.tools.tool import declared_tool, tool
from callboard_bus import Message
from tests.support import eventually
from tests.tools.plugins import execute


def whose():
    return os.getpid()


def scaler(factor):
    def scale(x: int):
        return x * factor

    return scale


class Meter:
    def read(self, unit: str = "V"):
        return unit


class Use(Message[int]):
    spec: ToolSpec


class Offer(Message[ToolSpec]):
    pass


class User(SystemActor):
    @handler
    async def offer(self, message: Offer) -> ToolSpec:
        return (await caller_tools(self.system, [lambda: 8]))[0]

    @handler
    async def use(self, message: Use) -> int:
        return (await execute(self.system, message.spec, ".")).value


async def test_any_callable_runs_in_this_process_and_is_left_unchanged():
    async def later(x: int):
        return x + 1

    popen = subprocess.Popen.__init__
    partial = functools.partial(scaler(2), x=4)
    functions = [whose, lambda: 1, lambda: 2, Meter().read, partial, later]
    async with open_system(nodes=0) as system:
        *specs, last = await caller_tools(system, functions)
        values = {spec.name: (await execute(system, spec, ".")).value for spec in specs}
        assert (await execute(system, last, ".", x="1")).value == 2
    assert values == {"whose": os.getpid(), "lambda": 1, "lambda_2": 2, "read": "V", "scale": 8}
    assert {(spec.placement, spec.permission) for spec in specs} == {("caller", "allow")}
    assert subprocess.Popen.__init__ is popen
    assert declared_tool(whose) is None


async def test_an_actor_on_another_node_reaches_the_caller():
    async with open_system(nodes=0) as system:
        (spec,) = await caller_tools(system, [whose])
    async with open_system(nodes=1) as system:
        user = await system.spawn(User, node=system.nodes[0])
        assert await user.ask(Use(spec=spec)) == os.getpid()
        (spec,) = await caller_tools(system, [lambda: 7])
        assert await user.ask(Use(spec=spec)) == 7
        assert (await execute(system, await user.ask(Offer()), ".")).value == 8


async def test_closures_of_one_name_do_not_mix_and_repeats_are_equal():
    meter, careful = Meter(), tool(lambda: 0, permission="ask")
    functions = [scaler(2), scaler(3), scaler([1]), scaler([2])]
    async with open_system(nodes=0) as system:
        specs = [(await caller_tools(system, [function]))[0] for function in functions]
        values = [(await execute(system, spec, ".", x=1)).value for spec in specs]
        first = await caller_tools(system, [*functions, meter.read, careful])
        assert first == await caller_tools(system, [*functions, meter.read, careful])
    assert values == [2, 3, [1], [2]]
    assert first[-1].permission == "ask"


RECORD = """
import trio
from callboard_actors.core import open_system
from callboard_actors.tools.local_functions import caller_tools
from tests.tools.test_local_functions import scaler, whose

async def main():
    async with open_system(nodes=0) as system:
        for spec in await caller_tools(system, [whose, scaler(2), scaler(3)]):
            print(spec.model_dump_json())

trio.run(main)
"""


async def test_specs_recorded_by_another_process_work_or_fail_in_words(pytestconfig):
    earlier = await trio.run_process(
        [sys.executable, "-c", RECORD], capture_stdout=True, cwd=pytestconfig.rootpath
    )
    importable, double, triple = map(ToolSpec.model_validate_json, earlier.stdout.splitlines())
    async with open_system(nodes=0) as system:
        assert (await execute(system, importable, ".")).value == os.getpid()
        await caller_tools(system, [scaler(3)])
        assert (await execute(system, triple, ".", x=1)).value == 3
        assert "passing the same functions" in (await execute(system, double, ".", x=1)).error


async def test_a_cancel_interrupts_python_code_and_gives_up_on_a_blocked_call():
    started, stopped, release = [], [], threading.Event()

    def spin():
        try:
            started.append(1)
            while True:
                pass
        finally:
            stopped.append("spin")

    def block():
        try:
            started.append(1)
            release.wait()
        finally:
            stopped.append("block")

    async with open_system(nodes=0) as system:
        specs = await caller_tools(system, [spin, block, whose])
        async with trio.open_nursery() as nursery:
            for spec in specs[:2]:
                nursery.start_soon(execute, system, spec, ".")
            await eventually(lambda: len(started) == 2)
            nursery.cancel_scope.cancel()
        await eventually(lambda: stopped == ["spin"])
        release.set()
        await eventually(lambda: stopped == ["spin", "block"])
        assert (await execute(system, specs[2], ".")).value == os.getpid()


async def test_what_cannot_be_a_tool_is_refused_at_once():
    async with open_system(nodes=0) as system:
        with pytest.raises(TypeError, match="uncalled"):
            await caller_tools(system, [whose()])
        with pytest.raises(TypeError, match="top level"):
            await caller_tools(system, [lambda ctx: 0])
