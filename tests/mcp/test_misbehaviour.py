"""Servers that bend or break the protocol."""

import pytest
import trio

from callboard_actors.config.toml import Overlay
from callboard_actors.mcp import connection
from callboard_actors.mcp.routing import ListTools
from callboard_actors.mcp.stdio_rpc import MAX_MESSAGE
from callboard_actors.mcp.tool_list import MAX_PAGES
from tests.mcp.support import call, raw, received, until


def complete(**result):
    return {"result": {"resultType": "complete", **result}}


@pytest.mark.parametrize(
    ("habits", "protocol", "opening"),
    [
        ("", "auto", "server/discover"),
        ("", "modern", "server/discover"),
        ("", "legacy", "initialize"),
        ("legacy", "auto", "server/discover initialize"),
        ("exits_on_probe", "auto", "server/discover initialize"),
    ],
)
async def test_the_era_is_found_or_follows_the_override(start, tmp_path, habits, protocol, opening):
    server = await start(raw(*habits.split(), protocol=protocol))
    assert (await call(server, "add", a=1, b=2)).value == "3"
    methods = [message["method"] for message in received(tmp_path) if "id" in message]
    assert methods == [*opening.split(), "tools/list", "tools/call"]


@pytest.mark.parametrize("habits", ["ignores_probe", "wrecked_by_probe", "slow_start modern_only"])
async def test_an_unanswered_probe_does_not_prevent_the_start(start, monkeypatch, habits):
    monkeypatch.setattr(connection, "PROBE_TIMEOUT", 0.1)
    server = await start(raw(*habits.split(), startup_timeout=3))
    assert (await call(server, "add", a=1, b=2)).value == "3"


async def test_noise_on_stdout_and_a_flood_on_stderr_do_no_harm(start):
    server = await start(raw("noisy"))
    for number in range(5):
        assert (await call(server, "add", a=number, b=1)).value == str(number + 1)


@pytest.mark.parametrize(
    ("habit", "names", "warning"),
    [
        ("two_pages", ["a", "b"], "lists a twice"),
        ("stuck_cursor", ["a"], "repeats a cursor"),
        ("empty_cursor_is_real", ["a", "b"], ""),
        ("empty_cursor_is_the_end", ["a"], ""),
        ("endless_pages", [f"t{page}" for page in range(MAX_PAGES)], "the rest are left out"),
    ],
)
async def test_listing_reaches_the_end_and_stops(start, habit, names, warning):
    listing = await (await start(raw(habit))).ask(ListTools())
    assert [tool.remote_name for tool in listing.tools] == names
    assert warning in listing.warnings[0].message if warning else not listing.warnings


async def test_a_tool_added_later_is_listed_and_callable(start):
    server = await start(raw("legacy"))
    assert (await call(server, "new")).fault == "arguments"
    await call(server, "grow")
    assert (await call(server, "new")).value == "done"
    assert (await server.ask(ListTools())).tools[-1].name == "raw_new"


async def test_one_odd_schema_costs_no_other_tool(start):
    server = await start(raw("odd_schemas"))
    assert (await call(server, "invalid", a=1)).value == "done"
    assert (await call(server, "elsewhere", a=1)).value == "done"
    [warning] = (await server.ask(ListTools())).warnings
    assert "'malformed' left out" in warning.message and "inputSchema" in warning.message


async def test_bad_arguments_never_reach_the_server(start, tmp_path):
    server = await start(raw())
    for tool, arguments, words in [
        ("add", {"a": 1}, "'b' is a required property"),
        ("ad", {}, "Did you mean 'add'?"),
        ("facts", {"a": b"\xff"}, "not JSON"),
    ]:
        result = await call(server, tool, **arguments)
        assert result.fault == "arguments" and words in result.error
    assert not received(tmp_path, "tools/call")


async def test_each_bad_reply_fails_its_own_call_in_words(start):
    server = await start(raw())
    question = {"message": "Which sample?", "requestedSchema": {"type": "object", "properties": {}}}
    asking = {"q": {"method": "elicitation/create", "params": question}}
    for tool, arguments, fault, words in [
        ("reply", {"error": {"code": -32000, "message": "out of cheese"}}, "protocol", "cheese"),
        ("reply", {"error": "no"}, "protocol", "neither a result nor an error"),
        ("reply", {}, "protocol", "neither a result nor an error"),
        ("reply", complete(content="text"), "protocol", "breaks the protocol"),
        ("reply", complete(content=[], isError=True), "tool", "The tool failed"),
        ("reply", complete(resultType="input_required", inputRequests=asking), "tool", "sample?"),
        ("big", {"size": MAX_MESSAGE}, "protocol", "over the limit"),
        ("deep", {"depth": 100_000}, "protocol", "nested too deeply"),
    ]:
        result = await call(server, tool, **arguments)
        assert result.fault == fault and words in result.error
    assert len((await call(server, "big", size=2_000_000)).value) == 2_000_000


async def test_content_that_is_not_text_is_described(start):
    content = [
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource_link", "name": "scan", "uri": "lab://scan"},
        {"type": "resource", "resource": {"uri": "lab://note", "text": "hello"}},
        {"type": "resource", "resource": {"uri": "lab://raw", "blob": "AA=="}},
    ]
    result = await call(await start(raw()), "reply", **complete(content=content))
    assert result.value.splitlines() == [
        "[audio: audio/wav, 3 bytes]",
        "[link to scan: lab://scan]",
        "[resource lab://note]",
        "hello",
        "[resource lab://raw: binary, 1 bytes]",
    ]


async def test_a_call_is_continued_with_the_state_that_the_server_gave(start):
    assert (await call(await start(raw()), "later")).value == "half"


@pytest.mark.parametrize(("method", "key"), [("ping", "result"), ("roots/list", "error")])
async def test_a_request_from_the_server_is_answered(start, tmp_path, method, key):
    server = await start(raw("legacy"))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: call(server, "reply", method=method))
        [answer] = await until(lambda: [m for m in received(tmp_path) if "method" not in m])
        nursery.cancel_scope.cancel()
    assert key in answer


async def test_a_timeout_tells_the_server(start, tmp_path):
    server = await start(raw(tool_timeout=1))
    assert (await call(server, "hang")).fault == "timeout"
    [notice] = await until(lambda: received(tmp_path, "notifications/cancelled"))
    assert notice["params"]["requestId"] == received(tmp_path, "tools/call")[0]["id"]


async def test_concurrent_calls_each_get_their_own_reply(start):
    server = await start(raw())
    sums = {}

    async def add(number):
        sums[number] = (await call(server, "add", a=number, b=number)).value

    async with trio.open_nursery() as nursery:
        for number in range(1000):
            nursery.start_soon(add, number)
    assert sums == {number: str(2 * number) for number in range(1000)}


async def test_a_key_from_the_configuration_is_not_repeated_in_an_error(start):
    overlay = Overlay(server_env={"lab/raw": {"LAB_KEY": "opensesame", "SITE": "geneva"}}).save()
    server = await start(raw(plugin="lab", overlay=overlay))
    result = await call(server, "reply", error={"code": 1, "message": "opensesame at geneva"})
    assert result.error.endswith("$LAB_KEY at geneva")
