"""What all launchers share, tested with one whose machines are local shells."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

import callboard
from callboard.cluster.launchers import config
from callboard.cluster.launchers.base import SHELL, Launch, Scheduler
from callboard.cluster.launchers.ray import Ray
from callboard.cluster.launchers.script import as_one_line
from callboard.cluster.launchers.slurm import Slurm
from tests.cluster.support import LOOPBACK, MARKETPLACE, done
from tests.manual import blocks
from tests.support import all_dead, eventually


class Here(Scheduler):
    argument = "machines"

    def is_installed(self):
        return True

    def launch(self, number, tag, log):
        return Launch(SHELL)


@pytest.fixture
def opened(home, monkeypatch, tmp_path):
    monkeypatch.setitem(config.LAUNCHERS, "here", Here)
    monkeypatch.chdir(tmp_path)

    def open(on="here", **options):
        lines = (f"{key} = {json.dumps(value)}\r\n" for key, value in options.items())
        (home / "config.toml").write_text(f"[clusters.here]\r\n{''.join(lines)}", "utf-8-sig")
        return callboard.open_runtime(on=on, listen=LOOPBACK, marketplaces=[MARKETPLACE])

    return open


async def pids(runtime):
    return {node.name: node.pid for node in (await runtime.ps()).nodes if "/" in node.name}


async def test_machines_are_set_up_used_and_released(opened, lab, home):
    setup = ["export SUPERVISOR_ONLY='it'\"'\"'s \\n'", "sleep 600 & echo $! >>servers", "cat"]
    options = {"setup": setup, "ready": "test -s servers", "labels": "gpu", "nodes": 2}
    async with opened("here:2", **options) as runtime:
        nodes = await pids(runtime)
        assert sorted(nodes) == ["here-1/1", "here-1/2", "here-2/1", "here-2/2"]
        [place] = await done(await runtime.start([["where_placed", {}, ""]], **lab.options()))
        assert place["secret"] == "it's \\n"
    await all_dead(*nodes.values(), *map(int, Path("servers").read_text().split()))
    assert not list((home / "invites").iterdir())


async def test_a_machine_that_ends_is_replaced_unless_it_was_revoked(opened, caplog):
    async with opened(python=f"echo $BASHPID >agent-pid; exec {sys.executable}") as runtime:
        first = await pids(runtime)
        os.kill(int(Path("agent-pid").read_text()), 9)

        async def replaced():
            return await pids(runtime) not in ({}, first) and "being replaced" in caplog.text

        await eventually(replaced)
        await eventually(lambda: any("Joined" in text for text in logs()[1:]))
        caplog.clear()
        assert await runtime.revoke("here-1") == ["here-1"]
        await eventually(lambda: "revoked" in caplog.text and "ended with" in caplog.text)
        assert "replaced" not in caplog.text


def logs():
    paths = Path(os.environ["CALLBOARD_HOME"], "machines").iterdir()
    return [path.read_text() for path in sorted(paths, key=lambda path: path.stat().st_mtime)]


async def test_a_late_machine_joins_during_the_run(opened, lab, caplog):
    async with opened(wait=0, ready="test -e ready", labels=["gpu"]) as runtime:
        assert "Going on without here-1" in caplog.text
        task = await runtime.start([["whereabouts", "", "gpu"]], **lab.options())
        Path("ready").touch()
        assert await done(task)


async def test_giving_up_the_wait_ends_the_set_up(opened):
    async def open():
        async with opened(setup="sh -c 'echo $$ >pid; exec sleep 600'"):
            pytest.fail("it opened")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(open)
        pid = await eventually(lambda: Path("pid").exists() and Path("pid").read_text())
        nursery.cancel_scope.cancel()
    await all_dead(int(pid))


@pytest.mark.parametrize(
    ("on", "options", "words"),
    [
        ("here", {"setup": ["true", "absent load"]}, "set-up line failed: absent load"),
        ("here", {"setup": "echo 'unclosed"}, "set-up line failed"),
        ("here", {"setup": "printf '\\033[2Jred'; false"}, "  [2Jred"),
        ("here", {"ready": "echo down; false", "ready_timeout": 1}, "down\n  Not ready after 1 s"),
        ("here", {"python": "/absent/python"}, "/absent/python: No such file"),
        ("here", {"partition": "x"}, "[clusters.here]: partition: Extra inputs"),
        ("here", {"labels": ["a b"]}, "cannot be a label"),
        ("here", {"engine": "pbs"}, "set `engine` to one of"),
        ("ray:local", {}, "would start a cluster of its own"),
        ("here", {"engine": "ray", "address": ""}, "would start a cluster of its own"),
        ("there", {}, "no cluster called 'there'"),
        ("ssh:-oProxyCommand=x", {}, "is not of the form HOST"),
    ],
)
async def test_a_mistake_is_explained(opened, on, options, words):
    with pytest.raises(callboard.ClusterError, match=re.escape(words)) as refusal:
        async with opened(on, **options):
            pytest.fail("it opened")
    assert "secret_key" not in str(refusal.value) + "".join(logs() if "line" in words else ())


async def test_the_shells_notice_of_a_killed_job_does_not_show_the_key(opened):
    with pytest.raises(callboard.ClusterError, match="status 137") as refusal:
        async with opened(setup="kill -9 $BASHPID"):
            pytest.fail("it opened")
    assert "secret_key" not in str(refusal.value) + "".join(logs())


async def test_a_scheduler_that_hangs_holds_up_nobody(opened, monkeypatch, caplog):
    hung = Launch(["sleep", "600"], release=["sleep", "601"])
    monkeypatch.setattr(Here, "launch", lambda *_: hung)
    monkeypatch.setattr("callboard.cluster.provisioner._RELEASE_TIMEOUT", 0.1)
    async with opened(wait=0):
        await eventually(sleepers)
    assert "may still be held (no answer in 0.1 s). Run: sleep 601" in caplog.text
    assert not sleepers()


def sleepers():
    return [child for child in psutil.Process().children() if child.name() == "sleep"]


@pytest.mark.parametrize("options", [["-M", "far"], ["-Mfar"], ["--qos=x", "--clusters=far"]])
def test_a_slurm_job_is_cancelled_where_it_was_submitted(options, tmp_path):
    assert Slurm(options=options).launch(0, "tag", tmp_path).release[-1] == "--clusters=far"


def test_ray_takes_a_clients_address_and_no_actor_that_outlives_its_driver():
    assert config.launcher_for("ray://head:10001")[1].address == "ray://head:10001"
    with pytest.raises(ValueError, match="never be released"):
        Ray(options={"lifetime": "detached"})


async def test_a_missing_program_is_named(opened, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(callboard.ClusterError, match="needs slurm, which is not installed"):
        async with opened("slurm"):
            pytest.fail("it opened")


@settings(max_examples=30)
@given(st.text(st.sampled_from("a'\"\\\n$`!{}é ")))
def test_bash_reads_back_any_text(text):
    line = as_one_line(["cat <<'END'", text, "END"])
    assert "\n" not in line
    assert subprocess.check_output(SHELL, input=line.encode()) == f"{text}\n".encode()


@pytest.mark.parametrize("page", ["clusters", "clusters/ray", "clusters/slurm", "clusters/ssh"])
def test_the_manuals_tables_are_valid(page, home):
    (home / "config.toml").write_text("".join(blocks(f"docs/{page}.md", "toml")))
    assert [config.launcher_for(name)[1].labels for name in config.tables()] == [["gpu"]]
