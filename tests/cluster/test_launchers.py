"""Each launcher against the real program, on hosts that share no files."""

import json
import re
import shutil
import signal

import psutil
import pytest

from tests.cluster import daemons
from tests.cluster.hosts import private_network
from tests.cluster.support import KEY, MARKETPLACE, call
from tests.support import eventually

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]


@pytest.fixture
def hosts(tmp_path):
    with private_network(tmp_path, "head", "a", "b") as hosts:
        shutil.copytree(MARKETPLACE, hosts["head"].files / "market")
        (hosts["head"].files / "home").mkdir()
        yield hosts


def configure(head, name, **options):
    """A cluster whose machines work in their own folders, and leave a process running."""
    setup = [f"cd '{head.folder.parent}'/$(hostname)", "export CALLBOARD_HOME=$PWD/home"]
    setup += ["(touch served; exec sleep 602) &"]
    table = {"labels": ["gpu"], "setup": setup, "ready": "test -e served", **options}
    lines = (f"{key} = {toml(value)}\n" for key, value in table.items())
    with (head.files / "home/config.toml").open("a") as file:
        file.write(f"[clusters.{name}]\n{''.join(lines)}")


def toml(value):
    return re.sub(r'(?<=\w)": ', '" = ', json.dumps(value))


def run(head, on, flow, task, *replies, more=()):
    (head.files / "script.json").write_text(json.dumps(replies or ["unused"]))
    options = ["--from", "market", "--model", "script:script.json", "--approval", "auto"]
    return head.start("run", task, "--flow", flow, "--on", on, "--json", *options, *more)


def crowd(head, on, count):
    return run(head, on, "crowd", count, call("mark", name="{{user}}"), call("hold"), "{{user}}")


async def held(running, count):
    """The nodes that subagents run on, once all of them wait."""
    await running.printed("started", seconds=150)

    def all_held():
        assert not running.lines("result")
        return [each["target"] for each in running.lines("call")].count("hold") >= count

    await eventually(all_held, 90)
    return nodes_used(running)


def nodes_used(running):
    return {event["node"] for event in running.lines("status") if "/" in event.get("node", "")}


async def finish(head, running, count):
    (head.files / "go").touch()
    result, everyone = await running.printed("result"), list(map(str, range(count)))
    assert (result["status"], result["answer"]) == ("done", everyone)
    assert sorted((head.files / "marks").read_text().split()) == everyone
    assert await running.status() == 0


def idle(hosts):
    leftovers = ("node join", "forkserver", "sleep 602", "ray::Shell", "ray_driver", "sbatch")
    return not any(host.runs(words) for host in hosts.values() for words in leftovers)


def process(host, words):
    """The last to have started of those whose command line has the words."""
    found = [psutil.Process(pid) for pid, line in host.processes().items() if words in line]
    return max(found, key=lambda each: (each.create_time(), each.pid))


async def test_ssh(hosts, tmp_path):
    head = hosts["head"]
    client = await daemons.openssh(tmp_path, hosts["a"], hosts["b"])
    configure(head, "ssh", options=["-F", str(client)])
    running = crowd(head, "ssh:a,root@b:22", 9)
    assert await held(running, 9) == {"a/1", "b/1"}
    assert not any(host.runs("secret_key") for host in hosts.values())
    await finish(head, running, 9)
    await eventually(lambda: idle(hosts))

    doctor = head.start("doctor", "--on", "ssh:b", "--json")
    assert await doctor.status() == 0
    assert doctor.lines()[0]["checks"][-1]["message"] == "Joined, and released: b/1 on b."

    assert "has no hosts" in await run(head, "ssh", "crowd", 1).refusal()
    refusal = await run(head, "ssh:a,b:23", "crowd", 1).refusal()
    assert "connect to host b port 23: Connection refused" in refusal
    await eventually(lambda: idle(hosts))


async def test_ssh_leaves_nothing_after_a_kill_and_a_resume_starts_it_again(hosts, tmp_path):
    head = hosts["head"]
    client = await daemons.openssh(tmp_path, hosts["a"])
    configure(head, "lab", engine="ssh", hosts=["a"], options=["-F", str(client)])
    running = run(head, "lab", "one", "x", call("mark", name="0"), call("hold"), "{{results}}")
    assert await held(running, 1) == {"a/1"}
    process(head, "-m callboard run").kill()
    await eventually(lambda: idle(hosts))
    (head.files / "go").touch()
    resumed = head.start("tasks", "resume", running.lines()[0]["task"], "--json")
    assert (await resumed.printed("result"))["answer"] == "released"
    assert (head.files / "marks").read_text() == "0\n"


async def test_slurm(hosts, tmp_path):
    head = hosts["head"]
    slurm = await daemons.slurm(tmp_path, head, hosts["a"], hosts["b"])
    head.environment |= {"OPENAI_API_KEY": KEY, "SCANCEL_ACCOUNT": "another"}
    configure(head, "slurm", machines=2, account="lab", cpus=1)
    running = crowd(head, "slurm", 9)
    assert await held(running, 9) == {"slurm-1/1", "slurm-2/1"}
    assert sorted(slurm("squeue -h -o %N,%a")) == ["a,lab", "b,lab"]
    assert KEY not in str(process(hosts["a"], "node join").environ())
    await finish(head, running, 9)
    await eventually(lambda: idle(hosts) and not slurm("squeue -h"))

    assert "Invalid partition" in await run(head, "slurm:absent", "crowd", 1).refusal()

    queued = run(head, "slurm:shut", "crowd", 1)
    await eventually(lambda: slurm("squeue -h -o %T") == ["PENDING"] * 2)
    process(head, "-m callboard run").send_signal(signal.SIGINT)
    assert await queued.status() == 130
    assert not slurm("squeue -h")


async def test_a_killed_supervisor_leaves_no_slurm_job_running_or_queued(hosts, tmp_path):
    head = hosts["head"]
    slurm = await daemons.slurm(tmp_path, head, hosts["a"])
    head.environment["SCANCEL_PARTITION"] = "shut"
    configure(head, "slurm", machines=2, wait=0)
    configure(head, "never", engine="slurm", partition="shut", wait=0)
    running = run(head, "slurm", "one", "x", call("hold"), more=["--on", "never"])
    await held(running, 1)
    assert sorted(slurm("squeue -h -o %T")) == ["PENDING", "PENDING", "RUNNING"]
    process(head, "-m callboard run").kill()
    await eventually(lambda: idle(hosts) and not slurm("squeue -h"), 50)


async def test_a_slurm_job_drains_before_its_wall_time_and_is_replaced(hosts, tmp_path):
    head = hosts["head"]
    slurm = await daemons.slurm(tmp_path, head, hosts["a"])
    head.environment["SQUEUE_PARTITION"] = "shut"
    configure(head, "slurm", time="0:01:00")
    running = run(head, "slurm", "one", "x", call("mark", name="0"), call("hold"), "{{results}}")
    await held(running, 1)
    await eventually(lambda: "It is being replaced" in running.errors(), 120)
    assert slurm("squeue -h -p short -t all -j 1 -o %T") == ["COMPLETED"]
    (head.files / "go").touch()
    assert (await running.printed("result"))["answer"] == "released"
    assert (head.files / "marks").read_text() == "0\n"


async def test_ray(hosts):
    head = hosts["head"]
    await daemons.ray(head)
    await daemons.ray(hosts["a"], head)
    configure(head, "ray", machines=2)
    running = crowd(head, "ray", 9)
    assert await held(running, 9) == {"ray-1/1", "ray-2/1"}
    assert [hosts[name].runs("ray::Shell") for name in ("head", "a")] == [True, True]
    process(hosts["a"], "ray::Shell").kill()
    await eventually(lambda: "It is being replaced" in running.errors(), 60)
    await finish(head, running, 9)
    await eventually(lambda: idle(hosts))


async def test_a_ray_actor_waits_for_its_resource_and_ends_with_a_killed_supervisor(hosts):
    head = hosts["head"]
    address = await daemons.ray(head)
    configure(head, "optics", engine="ray", resources={"lens": 1}, cpus=0, wait=0)
    replies = call("where_placed"), call("mark", name="{{results}}"), call("hold")
    running = run(head, f"optics:{address}", "one", "x", *replies)
    await eventually(lambda: "for a node with the label gpu" in str(running.lines("status")), 60)
    await eventually(lambda: "lens" in daemons.ray_demands(head), 120)
    await daemons.ray(hosts["a"], head)
    await held(running, 1)
    assert json.loads((head.files / "marks").read_text())["workspace"] == str(hosts["a"].folder)
    process(head, "-m callboard run").kill()
    await eventually(lambda: idle(hosts), 60)
