import os
import signal
from functools import partial

import pytest
import trio

from callboard_actors.core import ActorLost
from callboard_actors.protocol.tools import Check, InvalidArguments
from callboard_actors.tools.routing import host_for
from tests.tools.plugins import FILE, execute, number_in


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
