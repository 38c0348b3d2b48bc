"""Steering runs that other processes own."""

import os
import signal

import pytest
import trio

from callboard.testing import call, script
from tests.cli.support import NEVER
from tests.support import all_dead


def test_two_live_runs_are_listed_watched_and_cancelled_apart(cli, start, model):
    runs = [start("run", name, model(NEVER)) for name in ("one", "two")]
    for run in runs:
        run.until(kind="model")
    one, two = runs

    roster = cli("ps", "--json").json
    assert {"name", "host", "pid", "labels"} <= roster["nodes"][0].keys()
    assert {"name", "kind", "node", "restarts"} <= roster["actors"][0].keys()
    assert {run.popen.pid for run in runs} <= {node["pid"] for node in roster["nodes"]}
    kinds = [actor["kind"] for actor in roster["actors"]]
    assert (kinds.count("supervisor"), kinds.count("agent")) == (2, 2)
    assert str(one.popen.pid) in cli("ps").out
    listed = cli("tasks", "list", "--json").json["tasks"]
    assert {t["id"]: t["status"] for t in listed} == {one.task: "running", two.task: "running"}

    watcher, quitter = start("tasks", "watch", one.task), start("tasks", "watch", two.task)
    watcher.until(kind="model")
    quitter.until(kind="model")
    quitter.popen.send_signal(signal.SIGINT)
    assert quitter.end()[0] == 130
    assert cli("tasks", "cancel", one.task, "--json").json["status"] == "cancelled"
    for process in one, watcher:
        status, result = process.end()
        assert (status, result["status"]) == (130, "cancelled")
    assert cli("tasks", "show", two.task, "--json").json["status"] == "running"
    assert cli("tasks", "prune", "--json").json == {"pruned": [one.task]}


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "stop"])
def test_an_interrupted_run_leaves_no_process_and_resumes(cli, start, tmp_path, how):
    run = start("run", "Think", "--model", script(tmp_path / "model.json", NEVER))
    run.until(kind="model")
    pids = [node["pid"] for node in cli("ps", "--json").json["nodes"]]
    if how == "stop":
        assert cli("tasks", "stop", run.task).status == 0
    else:
        os.killpg(run.popen.pid, signal.Signals[how])
    status, result = run.end()
    assert (status, result["type"], result["task"]) == (130, "result", run.task)
    trio.run(all_dead, *pids)
    assert cli("ps", "--json").json == {"nodes": [], "actors": []}

    script(tmp_path / "model.json", "thought")
    resumed = cli("tasks", "resume", run.task, "--json")
    assert (resumed.status, resumed.lines[0]["type"]) == (0, "started")
    assert resumed.json["answer"] == "thought"


def test_a_question_is_answered_while_the_run_has_other_work(cli, start, model):
    ask, work = call("ask_user", question="How many?"), call("shell_bash", command="sleep 1000")
    run = start("run", "Ask", model({"calls": [ask, work]}, "{{results}}"), "--approval=auto")
    question = run.until(type="question", text="How many?")
    assert cli("tasks", "answer", question["task"], "-7").out == "Answered.\n"
    run.until(type="finished", task=question["task"])
    if not any(event.get("target") == "shell_bash" for event in run.events):
        run.until(target="shell_bash")
    [shell] = [event for event in run.events if event.get("target") == "shell_bash"]
    assert cli("tasks", "cancel", shell["task"]).status == 0
    status, result = run.end()
    assert (status, result["answer"].splitlines()[0]) == (0, "-7")


def test_a_paused_owner_is_named_instead_of_waited_for(cli, start, model, monkeypatch, caplog):
    run = start("run", "one", model(NEVER))
    run.until(kind="model")
    run.popen.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr("callboard.supervisor.forwarding._HANDOVER", 0.5)
        patch.setattr("callboard.supervisor.discovery._TIMEOUT", 0.1)
        assert f"kill -CONT {run.popen.pid}" in cli("tasks", "show", run.task).err
        assert cli("ps", "--json").json["nodes"] == []
    assert "paused or busy" in caplog.text
    run.popen.send_signal(signal.SIGCONT)
    assert cli("tasks", "cancel", run.task, "--json").json["status"] == "cancelled"
