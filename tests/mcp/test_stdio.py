"""A stdio server's process: how it starts, is shared, dies and is cleaned up."""

import os
import signal
import subprocess
import sys

import pytest

from callboard_actors.core import ActorLost
from callboard_actors.mcp.routing import server_for, tools_of
from callboard_actors.protocol.specs import ServerSpec
from callboard_bus import CallboardError
from tests.mcp.support import call, gone, raw, received, until


def wrapped(spec):
    """The server behind a shell that ignores SIGTERM and stays after the server has gone."""
    script = "trap '' TERM; \"$@\"; sleep 600"
    args = ("-c", script, "sh", spec.command, *spec.args)
    return spec.model_copy(update={"command": "sh", "args": args})


async def test_a_server_inherits_all_but_secrets(start, tmp_path, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "OPENAI_API_KEY", "LAB_TOKEN"):
        monkeypatch.setenv(name, "1")
    server = await start(raw(env={"OWN_KEY": "2"}, pass_env=("LAB_TOKEN",)))
    facts = (await call(server, "facts")).value
    assert {"CUDA_VISIBLE_DEVICES", "LAB_TOKEN", "OWN_KEY"} <= facts["env"].keys()
    assert "OPENAI_API_KEY" not in facts["env"]
    assert facts["cwd"] == str(tmp_path.resolve())


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"command": "./absent"}, "cannot run './absent'.*Install it"),
        ({"command": "sh", "cwd": "absent"}, "working directory .*absent does not exist"),
        ({"command": sys.executable, "args": ("-c", "import absent")}, "code 1.*named 'absent'"),
        ({"command": "sleep", "args": ("600",), "startup_timeout": 0.1}, "`startup_timeout`"),
    ],
)
async def test_a_server_that_cannot_start_says_why(start, fields, words):
    with pytest.raises(CallboardError, match=f"(?s)'lab' did not start.*{words}"):
        await start(ServerSpec(name="lab", **fields))


async def test_a_lost_call_is_explained_and_not_sent_again(start, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "opensesame")
    server = await start(raw(pass_env=("LAB_TOKEN",)))
    helper = (await call(server, "helper")).value  # It holds the server's pipes open.
    with pytest.raises(ActorLost, match=r"(?s)exited with code 3.*on fire \$LAB_TOKEN"):
        await call(server, "exit")
    assert (await call(server, "add", a=1, b=2)).value == "3"
    called = [message["params"]["name"] for message in received(tmp_path, "tools/call")]
    assert called == ["helper", "exit", "add"]
    assert len(received(tmp_path, "tools/list")) == 2
    await until(lambda: gone(helper))


async def test_a_reply_written_just_before_the_exit_is_delivered(start):
    assert (await call(await start(raw()), "last_words")).value == "goodbye"


async def test_a_server_that_keeps_dying_is_not_restarted_and_shows_its_stderr(system, tmp_path):
    server = await server_for(system, raw(), str(tmp_path))
    for attempt in range(1, 50):
        with pytest.raises(ActorLost, match=r"(?s)exited with code 3.*on fire"):
            await call(server, "exit")
        if len(received(tmp_path, "tools/call")) < attempt:
            break
    with pytest.raises(ActorLost, match=r"(?s)exited with code 3.*on fire"):
        await call(server, "add", a=1, b=2)


async def test_stopping_leaves_no_process_of_a_wrapped_server(start):
    server = await start(wrapped(raw()))
    pid = (await call(server, "facts")).value["pid"]
    family = [os.getpgid(pid), pid, (await call(server, "helper")).value]
    await server.stop()
    await until(lambda: all(map(gone, family)))


async def test_killing_the_node_leaves_no_process_and_the_server_returns(system, tmp_path):
    server = await server_for(system, wrapped(raw()), str(tmp_path))
    pid = (await call(server, "facts")).value["pid"]
    family = [os.getpgid(pid), pid, (await call(server, "helper")).value]
    [node] = [node for node in (await system.ps()).nodes if node.name == "servers"]
    os.kill(node.pid, signal.SIGKILL)
    await until(lambda: all(map(gone, family)))
    await until(lambda: len(received(tmp_path, "tools/list")) == 2)
    assert (await call(server, "add", a=1, b=2)).value == "3"


async def test_a_server_is_shared_within_a_workspace(system, tmp_path):
    async def pid(spec, workspace):
        workspace.mkdir(exist_ok=True)
        return (await call(await server_for(system, spec, str(workspace)), "facts")).value["pid"]

    first = await pid(raw(), tmp_path / "a")
    assert await pid(raw(), tmp_path / "a") == first
    assert await pid(raw(), tmp_path / "b") != first
    assert await pid(raw("legacy"), tmp_path / "a") != first


async def test_known_tools_are_listed_without_starting_the_server(system, start, tmp_path):
    await (await start(raw())).stop()
    listing = await tools_of(system, raw(), str(tmp_path))
    assert listing.tools[0].name == "raw_add"
    assert len(received(tmp_path, "tools/list")) == 1
    assert await tools_of(system, raw("legacy"), str(tmp_path)) == listing
    assert len(received(tmp_path, "tools/list")) == 2


def test_reaching_a_server_does_not_import_the_sdk():
    code = "import sys, callboard_actors.mcp.routing; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
