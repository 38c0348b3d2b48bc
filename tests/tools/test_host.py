import os
import signal
from functools import partial
from pathlib import Path

import pytest
import trio

from callboard_actors.core import ActorLost, open_system
from callboard_actors.protocol.specs import ToolSpec
from callboard_actors.protocol.tools import Check, InvalidArguments
from callboard_actors.tools.routing import host_for
from tests.support import all_dead
from tests.tools.plugins import FILE, execute, install, number_in


@pytest.fixture
def spec(tmp_path):
    code = install(Path(__file__).with_name("sample_tools.py"), tmp_path / "lab")
    return lambda name, site="": ToolSpec(name=name, plugin="lab", code=code(name, site))


@pytest.fixture
async def system(monkeypatch):
    monkeypatch.setenv("LAB_Api_Key", "hidden")
    monkeypatch.setenv("LAB_NAME", "shown")
    async with open_system(nodes=0) as system:
        yield system


@pytest.fixture
def call(system, spec, tmp_path):
    return lambda name, **arguments: execute(system, spec(name), tmp_path, **arguments)


async def cancel_once_started(call, name, workspace):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(call, name)
        pid = await number_in(workspace / "started")
        nursery.cancel_scope.cancel()
    return pid


async def test_every_sort_of_function_runs_on_a_tool_node_in_the_workspace(call, tmp_path):
    for name in ("plain", "on_asyncio", "on_trio", "wrapped"):
        value = (await call(name)).value
        assert value.pop("pid") != os.getpid()
        assert value == {"cwd": tmp_path, "workspace": tmp_path, "key": "k1"}


async def test_each_workspace_and_each_set_of_dependencies_has_a_node(system, spec, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    places = [(spec("plain"), tmp_path), (spec("plain"), other), (spec("plain", str(other)), other)]
    values = [(await execute(system, *place)).value for place in places]
    assert [value["cwd"] for value in values] == [tmp_path, other, other]
    assert len({value["pid"] for value in values}) == 3


async def test_check_gives_defaults_and_refuses_in_words(system, spec, call, tmp_path):
    host = await host_for(system, spec("plain"), (), str(tmp_path))
    check = partial(Check, tool="plain", code=spec("plain").code)
    assert await host.ask(check(arguments={})) == {"count": 1}
    with pytest.raises(InvalidArguments, match="`cont` is not"):
        await host.ask(check(arguments={"cont": 2}))
    assert (await call("plain", count="many")).fault == "arguments"


async def test_a_failure_is_that_calls_result_and_harms_nothing(call):
    pid = (await call("plain")).value["pid"]
    for name, words in {
        "exits": "SystemExit: 3",
        "exits_on_asyncio": "SystemExit: 3",
        "exits_on_trio": "SystemExit: 3",
        "cancels_itself": "CancelledError",
        "trio_on_asyncio": 'declare it with loop="trio"',
        "asyncio_on_trio": 'remove loop="trio"',
        "uncarriable": "result.rows[1]",
        "absent": "cannot be loaded",
    }.items():
        result = await call(name)
        assert (result.fault, words in result.error) == ("tool", True), result
    assert "sys.exit(3)" in (await call("exits")).traceback
    assert (await call("on_asyncio")).value["pid"] == pid


async def test_a_file_that_exits_on_import_is_named(call, tmp_path):
    (tmp_path / "lab" / FILE).write_text("raise SystemExit('no licence')")
    assert f"{FILE} cannot be loaded: SystemExit: no licence" in (await call("plain")).error


async def test_a_tool_may_word_its_own_result(call):
    result = await call("worded")
    assert (result.value, result.text) == ([1], "one row")


async def test_sixty_plain_tools_run_at_once(call):
    arrivals = set()

    async def meet():
        arrivals.add((await call("meet")).value)

    async with trio.open_nursery() as nursery:
        for _ in range(60):
            nursery.start_soon(meet)
    assert arrivals == set(range(60))


@pytest.mark.parametrize("name", ["spin", "spin_on_asyncio"])
async def test_a_spinning_tool_is_stopped_and_its_neighbour_finishes(call, tmp_path, name):
    async def neighbour():
        assert (await call("neighbour")).value == pid

    async with trio.open_nursery() as nursery:
        nursery.start_soon(neighbour)
        pid = await number_in(tmp_path / "waiting")
        await cancel_once_started(call, name, tmp_path)
        assert (await call("on_asyncio")).value["pid"] == pid
        (tmp_path / "go").touch()


async def test_a_tool_that_will_not_stop_costs_its_node_but_not_a_short_call(call, tmp_path):
    async def neighbour():
        assert (await call("neighbour")).value == pid

    async with trio.open_nursery() as nursery:
        nursery.start_soon(neighbour)
        pid = await number_in(tmp_path / "waiting")
        nursery.start_soon(cancel_once_started, call, "stubborn", tmp_path)
        while (await call("plain")).value["pid"] == pid:
            await trio.sleep(0.02)
        (tmp_path / "go").touch()
    await all_dead(pid)


SLOW_LIBRARY = """
import pathlib, time
pathlib.Path("started").write_text("1")
while not pathlib.Path("go").exists():
    time.sleep(0.01)
pathlib.Path("imported").touch()
WHOLE = True
"""


async def test_a_cancel_lets_an_import_finish(call, tmp_path):
    (tmp_path / "lab" / FILE).with_name("slow_library.py").write_text(SLOW_LIBRARY)
    scope = trio.CancelScope()

    async def importer():
        with scope:
            await call("importer")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(importer)
        await number_in(tmp_path / "started")
        scope.cancel()
        await call("plain")  # It follows the cancel on one link, so the cancel has arrived.
        (tmp_path / "go").touch()
    assert (tmp_path / "imported").exists()


async def test_a_tool_that_holds_the_trio_loop_costs_its_node(call, tmp_path):
    pid = await cancel_once_started(call, "spin_on_trio", tmp_path)
    await all_dead(pid)
    assert (await call("plain")).value["pid"] != pid


@pytest.mark.parametrize(
    "name",
    [
        *("shell", "shell_on_asyncio", "shell_on_trio", "shell_that_left", "shell_by_system"),
        *("shell_in_a_thread", "shell_in_a_pool", "shell_in_a_worker"),
    ],
)
async def test_a_cancel_kills_the_children_of_a_shell_and_spares_the_node(call, tmp_path, name):
    assert os.waitstatus_to_exitcode((await call("warm_pool")).value) == 3
    node = (await call("plain")).value["pid"]
    sleeper = await cancel_once_started(call, name, tmp_path)
    await all_dead(sleeper)
    assert (await call("plain")).value["pid"] == node
    assert not (tmp_path / "went_on").exists()


async def test_subprocesses_get_secrets_only_when_the_tool_passes_them(call):
    assert (await call("variables", inherit=False)).value == ",shown\n"
    assert (await call("variables", inherit=True)).value == "hidden,shown\n"


async def test_a_node_killed_again_and_again_keeps_coming_back(call, tmp_path):
    async def doomed():
        with pytest.raises(ActorLost):
            await call("neighbour")

    for _ in range(8):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(doomed)
            os.kill(await number_in(tmp_path / "waiting"), signal.SIGKILL)
        (tmp_path / "waiting").unlink()
    assert not (await call("plain")).error
