"""The same behaviour on every transport and protocol revision, with a server on the SDK."""

import os
import signal
import socket

import pytest
import trio

from callboard_actors.core import ActorLost
from callboard_actors.mcp.connection import open_session
from callboard_actors.mcp.errors import ServerFailed
from callboard_actors.mcp.routing import ListTools
from callboard_actors.protocol.specs import ServerSpec
from callboard_actors.protocol.tools import Check, InvalidArguments
from callboard_bus import CallboardError
from tests.mcp.support import call, lines, sdk_server, until

everywhere = pytest.mark.parametrize(
    ("transport", "protocol"),
    [
        ("stdio", "auto"),
        ("stdio", "legacy"),
        ("streamable-http", "auto"),
        ("streamable-http", "legacy"),
        ("sse", "auto"),
    ],
)
over_http = pytest.mark.parametrize("transport", ["streamable-http", "sse"])


@everywhere
async def test_tools_are_listed_checked_called_and_cancelled(start, tmp_path, transport, protocol):
    with sdk_server(transport, tmp_path) as lab:
        server = await start(lab.spec(protocol=protocol, plugin="spectra"))
        modern = protocol == "auto" and transport != "sse"
        assert (await call(server, "era")).text == ("2026-07-28" if modern else "2025-11-25")

        peak, era, *_ = (await server.ask(ListTools())).tools
        assert (peak.name, peak.server, peak.remote_name) == ("lab_peak", "lab", "peak")
        assert (peak.plugin, peak.description) == ("spectra", "Find the highest value.")
        assert (peak.kind, peak.read_only, peak.idempotent) == ("read", True, True)
        assert (era.kind, era.read_only, era.idempotent) == ("mcp", False, False)

        assert await server.ask(Check(tool="peak", arguments={"values": [1]})) == {"values": [1]}
        with pytest.raises(InvalidArguments, match=r"values\.0: 'x' is not of type 'number'"):
            await server.ask(Check(tool="peak", arguments={"values": ["x"]}))

        assert (await call(server, "peak", values=[1, 5, 2])).value == {"position": 1}
        assert "image/png, 5 bytes; not shown" in (await call(server, "picture")).value
        failed = await call(server, "fail")
        assert failed.fault == "tool" and "no such sample" in failed.error
        assert "elicitation" in (await call(server, "ask")).error.lower()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(call, server, "hang")
            await until(lambda: lines(tmp_path / "started"))
            nursery.cancel_scope.cancel()
        await until(lambda: lines(tmp_path / "stopped"))
        assert (await call(server, "peak", values=[3])).value == {"position": 0}
        await server.stop()


@everywhere
async def test_a_server_killed_mid_call_fails_the_call_and_serves_again(
    start, tmp_path, transport, protocol
):
    with sdk_server(transport, tmp_path) as lab:
        server = await start(lab.spec(protocol=protocol))
        faults = []

        async def hang():
            try:
                faults.append((await call(server, "hang")).fault)
            except ActorLost:
                faults.append("transport")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(hang)
            nursery.start_soon(hang)
            await until(lambda: len(lines(tmp_path / "started")) == 2)
            os.kill(int(lines(tmp_path / "started")[0]), signal.SIGKILL)
            lab.restart()
        assert faults == ["transport", "transport"]
        assert (await call(server, "peak", values=[1, 2])).value == {"position": 1}
        assert len(lines(tmp_path / "started")) == 2
        await server.stop()


@over_http
async def test_a_timeout_stops_the_tool(start, tmp_path, transport):
    with sdk_server(transport, tmp_path) as lab:
        server = await start(lab.spec(tool_timeout=2))
        assert (await call(server, "hang")).fault == "timeout"
        await until(lambda: lines(tmp_path / "stopped"))
        await server.stop()


@over_http
async def test_an_http_error_fails_one_call(start, tmp_path, transport):
    with sdk_server(transport, tmp_path) as lab:
        server = await start(lab.spec())
        for status, fault in [(502, "transport"), (429, "protocol"), (403, "protocol")]:
            (tmp_path / "status").write_text(str(status))
            result = await call(server, "era")
            assert result.fault == fault and f"HTTP {status}" in result.error
            assert not (await call(server, "era")).fault
        await server.stop()


@over_http
async def test_a_bearer_token_is_sent_and_never_shown(start, tmp_path, monkeypatch, transport):
    monkeypatch.setenv("RIGHT", "opensesame\n")
    monkeypatch.setenv("WRONG", "openbarley")
    monkeypatch.setenv("BROKEN", "open\nsesame")
    with sdk_server(transport, tmp_path, DEMAND="opensesame") as lab:
        for variable, cure in [
            ("", "HTTP 401 Unauthorized: give it a `bearer_env`"),
            ("WRONG", "HTTP 401 Unauthorized: check the token in WRONG"),
            ("BROKEN", "set the variable BROKEN"),
            ("UNSET", "set the variable UNSET"),
        ]:
            with pytest.raises(CallboardError, match=cure) as caught:
                await start(lab.spec(bearer_env=variable))
            shown = str(caught.value) + getattr(caught.value, "traceback", "")
            assert "barley" not in shown and "sesame" not in shown
        server = await start(lab.spec(bearer_env="RIGHT"))
        assert (await call(server, "fail")).error.endswith("no such sample $RIGHT")
        await server.stop()


@over_http
@pytest.mark.parametrize("listening", [False, True])
async def test_an_address_that_does_not_answer_is_named_without_its_key(
    start, transport, listening
):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        url = f"http://127.0.0.1:{port.getsockname()[1]}/mcp"
        spec = ServerSpec(
            name="far", transport=transport, url=url + "?key=k3y", startup_timeout=0.3
        )
        with pytest.raises(CallboardError, match=f"'far' at {url} did not start") as caught:
            await start(spec)
        assert "k3y" not in str(caught.value)


async def test_a_frozen_server_does_not_hold_up_a_crash(tmp_path):
    with sdk_server("streamable-http", tmp_path) as lab:
        spec = lab.spec(protocol="legacy")
        with pytest.raises(ServerFailed, match="enough"):
            async with open_session(spec, str(tmp_path), lambda: None):
                lab.process.send_signal(signal.SIGSTOP)
                raise ServerFailed("enough")
