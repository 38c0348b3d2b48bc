"""Threads, cancellation and subprocesses of plugin code on a real tool host."""

import os

import pytest
import trio

from tests.support import all_dead
from tests.tools.plugins import FILE, number_in


async def cancel_once_started(call, name, workspace):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(call, name)
        pid = await number_in(workspace / "started")
        nursery.cancel_scope.cancel()
    return pid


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
