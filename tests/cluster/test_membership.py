"""Inviting, joining, refusing and revoking."""

import json
import os
import signal
import socket
import stat
import sys

import psutil
import pytest

import callboard
from callboard.cluster import invites
from callboard.cluster.invites import Invite
from callboard_bus.keys import KeyPair
from tests.cluster.support import LOOPBACK, MARKETPLACE, call
from tests.support import all_dead, eventually


def names(runtime):
    return sorted(node.name for node in runtime.nodes)


async def test_a_machine_joins_by_the_commands_alone(lab, home):
    async with callboard.open_runtime(listen=LOOPBACK) as runtime:
        assert await lab.start("node", "invite", lab.file).status() == 0
        machine = await lab.join("a", "--label", "gpu", "--nodes", "2")
        assert machine.lines() == [
            {"type": "joined", "name": "a", "nodes": ["a/1", "a/2"], "labels": ["gpu"]}
        ]
        assert names(runtime) == ["a/1", "a/2", "worker-1"]
        ps = lab.start("ps", "--json")
        await ps.status()
        nodes = {node["name"]: node for node in ps.lines()[0]["nodes"]}
        assert (nodes["a/2"]["labels"], nodes["a/2"]["load"]) == (["gpu"], 0)
    private = [lab.file, home / "cluster" / "key.json", *(home / "invites").iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in private] == [0o600] * 3
    secret = Invite.read(lab.file).secret_key.encode()
    assert not any(secret in path.read_bytes() for path in home.rglob("*") if path.is_file())
    await all_dead(nodes["a/1"]["pid"], nodes["a/2"]["pid"])
    assert machine.process.poll() is None


async def test_an_invite_can_come_before_its_supervisor(lab):
    assert "No supervisor" in await lab.start("node", "invite", "--json").refusal()
    inviting = lab.start("node", "invite", "--json", "--listen", LOOPBACK)
    assert await inviting.status() == 0
    lab.file.write_text(json.dumps(inviting.lines()[0]) + "\r\n", encoding="utf-8-sig")
    machine = lab.start_agent("a")
    await eventually(lambda: "nothing listens there" in machine.errors())
    async with lab.open():
        await machine.printed("joined")


async def test_wrong_keys_are_refused_in_words_on_both_ends(lab, caplog):
    async with lab.open():
        good, stranger = Invite.read(lab.file), KeyPair.generate()
        unlisted = {"public_key": stranger.public, "secret_key": stranger.secret}
        elsewhere = {"address": f"{good.address.partition('#')[0]}#{stranger.public}"}
        for change, words in (unlisted, "is not listed"), (elsewhere, "the listener's?"):
            file = good.model_copy(update=change).write(lab.folder / "bad.json")
            message = await lab.start_agent("a", file=file).refusal()
            assert "bad.json was revoked, or is for another supervisor" in message
            assert words in caplog.text
            assert stranger.secret not in message + caplog.text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"secret_key": "#" * 40}, "a key in it has been changed"),
        ({"secret_key": "0" * 40}, "a key in it has been changed"),
        ({"address": "tcp://127.0.0.1:1#" + "#" * 40}, "a key in it has been changed"),
        ({"address": "tcp://127.0.0.1:99999#" + "0" * 40}, "no valid port"),
        ({"format": 2}, "format"),
    ],
)
def test_a_join_file_that_can_never_work_is_refused_before_any_wait(tmp_path, change, words):
    good = invites.generate(f"tcp://127.0.0.1:1#{KeyPair.generate().public}", "lab")
    with pytest.raises(callboard.ClusterError, match=words) as refusal:
        Invite.read(good.model_copy(update=change).write(tmp_path / "join.json"))
    assert good.secret_key not in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("import callboard_bus.frames as f; f.WIRE_VERSION = 99", "wire version"),
        ("import importlib.metadata as m; m.version = lambda _: '99.0'", "node has Callboard 99.0"),
    ],
)
async def test_another_version_is_refused_in_words_on_both_ends(lab, caplog, change, words):
    program = [sys.executable, "-c", f"{change}; from callboard.cli import main; main()"]
    async with lab.open():
        message = await lab.start_agent("a", program=program).refusal()
        await eventually(lambda: words in caplog.text)
    assert words in message
    assert "99" in message


async def test_a_live_name_is_refused_and_a_dead_one_is_free(lab):
    async with lab.open() as runtime:
        first = await lab.join("a")
        assert "a has joined already" in await lab.start_agent("a").refusal()
        first.kill()
        await eventually(lambda: names(runtime) == ["worker-1"])
        await lab.join("a")
        assert names(runtime) == ["a/1", "worker-1"]


async def test_unnamed_machines_on_one_host_are_numbered(lab):
    async with lab.open():
        machines = [lab.start("node", "join", lab.file, "--json") for _ in range(2)]
        found = {(await machine.printed("joined"))["name"] for machine in machines}
    host = socket.gethostname().partition(".")[0]
    assert found == {host, f"{host}-2"}


async def test_revoking_shuts_out_one_invite_at_once(lab):
    async with lab.open() as runtime:
        other = (await runtime.invite("other")).write(lab.folder / "other.json")
        a, b = await lab.join("a"), await lab.join("b", file=other)
        [pid] = [node.pid for node in (await runtime.ps()).nodes if node.name == "a/1"]
        revoking = lab.start("node", "revoke", "a/1", "--json")
        assert (await revoking.status(), revoking.lines()) == (0, [{"revoked": ["lab"]}])
        assert names(runtime) == ["b/1", "worker-1"]
        assert "revoked" in await a.refusal()
        await all_dead(pid)
        assert b.process.poll() is None
        with pytest.raises(callboard.ClusterError, match=r"called a\. Invites: other"):
            await runtime.revoke("a")


async def test_a_machine_gives_up_after_its_grace_period(lab):
    async with lab.open():
        machine = await lab.join("a", "--grace", "1")
    assert await machine.status() == 1
    assert "No supervisor answered for 1 s" in machine.lines()[-1]["errors"][0]["message"]


async def test_a_machine_follows_its_join_file_to_another_address(lab):
    async with lab.open():
        machine = await lab.join("a")
        async with callboard.open_runtime(listen=LOOPBACK) as second:
            moved = await second.invite()
    async with callboard.open_runtime(listen=moved.address.partition("#")[0]):
        moved.write(lab.file)
        await machine.printed("joined", 2)


async def test_a_killed_supervisor_is_rejoined_when_its_task_is_resumed(lab):
    model = lab.options(call("mark", name="once"), call("hold"), "{{results}}")["model"]
    await lab.start("node", "invite", lab.file, "--listen", LOOPBACK).status()
    machine = lab.start_agent("a", "--label", "gpu")
    words = ["--from", MARKETPLACE, "--model", model, "--approval", "auto", "--json"]
    run = lab.start("run", "go", "--flow", "one", "--listen", LOOPBACK, *words)
    await eventually(lambda: any(c["target"] == "hold" for c in run.lines("call")), 60)
    run.kill()
    (lab.workspace / "go").touch()
    resumed = lab.start("tasks", "resume", run.lines()[0]["task"], "--json")
    result = await resumed.printed("result")
    assert (result["status"], result["answer"]) == ("done", "released")
    assert lab.marks() == ["once"]
    assert len(machine.lines("joined")) == 2


async def test_sigterm_to_the_whole_job_drains_it(lab):
    async with lab.open() as runtime:
        a = await lab.join("a", "--label", "gpu")
        task = await runtime.start([["hold_placed", {}, ""]], **lab.options())
        await eventually((a.workspace / "held").exists)
        for process in [*psutil.Process(a.process.pid).children(recursive=True), a.process]:
            os.kill(process.pid, signal.SIGTERM)
        await eventually(lambda: names(runtime) == ["worker-1"])
        (a.workspace / "go").touch()
        assert (await task.wait()).answer == [str(a.home)]
        assert await a.status() == 0


async def test_a_machine_leaves_ahead_of_its_deadline(lab):
    async with lab.open() as runtime:
        assert await lab.start_agent("a", "--until", "+33").status() == 0
        assert names(runtime) == ["worker-1"]


@pytest.mark.parametrize(
    ("arguments", "contents", "words"),
    [
        ([], None, "join.json cannot be read"),
        ([], "[" * 100_000, "join.json is not a join file"),
        ([], '{"name": "x", "secret_key": "hunter2"}', "address: Field required"),
        (["--until", "tomorrow"], "", "--until takes"),
        (["--until", "+5"], "", "has time to drain"),
        (["--label", "a b"], "", "cannot be a label"),
        (["--workspace", "absent"], "", "absent is not a folder"),
    ],
    ids=range(7),
)
async def test_a_mistake_in_joining_is_explained(lab, arguments, contents, words):
    if contents is not None:
        lab.file.write_text(contents)
    message = await lab.start_agent("a", *arguments).refusal()
    assert words in message
    assert "hunter2" not in message


@pytest.mark.parametrize("url", ["http://127.0.0.1", "tcp://", "tcp://127.0.0.1:99999", ":1"])
def test_a_bad_url_is_explained(url):
    with pytest.raises(callboard.ClusterError, match="Write tcp://HOST"):
        invites.network_at(url)


def test_a_home_keeps_its_port_unless_that_is_taken():
    usual = invites.network_at(LOOPBACK).port
    with socket.create_server(("127.0.0.1", usual)):
        assert invites.network_at(LOOPBACK).port != usual
        with pytest.raises(callboard.ClusterError, match="already in use"):
            invites.network_at(f"{LOOPBACK}:{usual}")
    assert invites.network_at(LOOPBACK).port == usual


async def test_a_machine_works_under_a_long_tmpdir(lab):
    (scratch := lab.folder / ("x" * 110)).mkdir()
    async with lab.open() as runtime:
        machine = await lab.join("a", "--label", "gpu", environment={"TMPDIR": str(scratch)})
        result = await runtime.run([["whereabouts", "", "gpu"]], **lab.options())
    assert result.answer == [str(machine.home)]


async def test_only_a_listening_runtime_invites():
    async with callboard.open_runtime(0) as runtime:
        with pytest.raises(callboard.ClusterError, match="listen="):
            await runtime.invite()
