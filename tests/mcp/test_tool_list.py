"""A cached list of tools is refreshed when the server's tools change."""

import os
import shutil
import time

import pytest
import trio

from callboard_actors.mcp import client, routing, tool_list
from callboard_actors.mcp.routing import ListTools, tools_of
from tests.mcp.support import HERE, call, raw, received, sdk_server


async def until_listed(server, name):
    with trio.fail_after(60):
        while name not in [tool.remote_name for tool in (await server.ask(ListTools())).tools]:
            await trio.sleep(0.01)


@pytest.mark.parametrize("transport", ["stdio", "streamable-http"])
async def test_a_new_server_is_subscribed_to(start, tmp_path, monkeypatch, transport):
    monkeypatch.setattr(client, "TOOL_LIST_TTL", 3600)
    monkeypatch.setattr(tool_list, "FIRST_RETRY_DELAY", 0.01)
    with sdk_server(transport, tmp_path) as lab:
        server = await start(lab.spec(protocol="modern"))
        await call(server, "grow", name="first")
        await until_listed(server, "first")
        assert (await call(server, "first")).value == "grown"
        if transport != "stdio":
            lab.restart()  # Which ends the subscription, and nothing else.
            await call(server, "grow", name="second")
            await until_listed(server, "second")
        await server.stop()


async def test_a_server_that_refuses_the_subscription_still_serves(start, tmp_path):
    server = await start(raw("promises_changes"))
    assert (await call(server, "add", a=1, b=2)).value == "3"
    assert len(received(tmp_path, "subscriptions/listen")) == 1


async def test_an_old_list_is_fetched_again(start, tmp_path, monkeypatch):
    server = await start(raw())
    monkeypatch.setattr(client, "TOOL_LIST_TTL", 0)
    await server.ask(ListTools())
    assert len(received(tmp_path, "tools/list")) == 2


@pytest.mark.parametrize("cause", ["announced", "edited", "aged"])
async def test_a_kept_list_is_given_up(system, start, tmp_path, monkeypatch, cause):
    script = shutil.copy(HERE / "raw_server.py", tmp_path)
    os.utime(script, (0, 0))
    spec = raw().model_copy(update={"args": ("-S", "raw_server.py", "legacy")})
    server, asked = await start(spec), []

    async def server_for(*_):
        asked.append(True)
        return server

    monkeypatch.setattr(routing, "server_for", server_for)
    assert (await tools_of(system, spec, str(tmp_path))).tools and not asked
    if cause == "announced":
        await call(server, "grow")
    elif cause == "edited":
        os.utime(script, (time.time() + 1,) * 2)
    else:
        monkeypatch.setattr(routing, "CACHED_LIST_TTL", -1)
    tools = (await tools_of(system, spec, str(tmp_path))).tools
    assert asked and (tools[-1].name == "raw_new") == (cause == "announced")
