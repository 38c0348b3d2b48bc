import json
import subprocess

import pytest
import trio

import callboard
from callboard import ExperimentError
from callboard.experiments.store import open_store
from callboard.testing import call, when
from tests.cli.support import COMMAND
from tests.support import eventually

IN_LAB = {"marketplace": "lab", "agent": "lab/one"}


def column(result, name):
    return [row[name] for row in result.rows]


async def test_each_trial_has_its_own_files_and_memory_on_a_pooled_node(lab):
    lab.write("start/given.txt", "for all")
    recall, remember = call("memory", action="list"), call("memory", action="set", key="k")
    marking = call("mark", log=str(lab.log), name="{{user}}")
    model = lab.model(
        {"calls": [recall, marking, call("pid")]}, remember | {"text": "{{results}}"}, ""
    )
    seen = {}

    def scorer(id, workspace):
        seen[id] = sorted(file.name for file in workspace.iterdir())
        return 1

    await lab.run(*"abc", model=model, scorer=scorer, workspace="start", concurrency=1, **IN_LAB)
    with open_store(lab.out) as store:
        trees = [json.loads(store.calls(trial)) for trial in store.trials()]
    [what_all_saw] = {tree["calls"][4]["output"] for tree in trees}
    assert what_all_saw.startswith("There are no notes.\ngiven.txt\n")
    assert seen == {name: [name, "given.txt"] for name in "abc"}


async def test_with_no_isolation_trials_share_a_workspace(lab):
    model = lab.model(call("mark", log=str(lab.log), name="{{user}}"), "{{results}}")
    result = await lab.run(*"abc", model=model, isolation="none", concurrency=1, **IN_LAB)
    assert column(result, "answer") == ["empty", "a", "a b"]


async def test_a_killed_run_goes_on_from_each_trials_last_step(lab):
    gate, marking = lab.folder / "gate", call("mark", log=str(lab.log), name="{{user}}")
    quick = when(marking, "{{user}}", user="quick")
    lab.model(quick, marking, call("look", gate=str(gate)), "{{results}}")
    lab.write("cases.csv", "input,target\nquick,quick\na,a\nb,b\nc,c\n")
    keys = IN_LAB | {"dataset": "cases.csv", "model": "script:model.json", "concurrency": 2}
    lab.write("e.toml", "\n".join(f"{key} = {value!r}" for key, value in keys.items()))
    command = [*COMMAND, "experiment", "run", "e.toml", "--out", "out", "--json"]

    with subprocess.Popen(command) as first:
        try:
            await eventually(lambda: len(list(lab.folder.glob("gate-*"))) == 2, 90)
            with pytest.raises(ExperimentError, match="in use"), open_store(lab.out):
                pass
        finally:
            first.kill()
    gate.touch()
    second = await trio.run_process([*command, "--concurrency=1"], capture_stdout=True)
    assert sorted(lab.log.read_text().split()) == ["a", "b", "c", "quick"]
    assert json.loads(second.stdout)["ran"] == 3
    rows = [json.loads(line) for line in (lab.out / "results.jsonl").read_text().splitlines()]
    assert [(row["answer"], row["calls"]) for row in rows] == [
        ("quick", 2),
        *((name, 3) for name in "abc"),
    ]


async def test_a_change_reruns_only_what_it_touches(lab):
    delegating = when(call("subagent_helper", goal="help"), "done", user="delegate")
    keys = {"marketplace": "lab", "grid": {"agent": ["lab/one", "lab/two"]}}
    keys["model"], tasks = lab.model(delegating, "{{user}}"), {}

    async def rerun(*inputs, **more):
        before, result = dict(tasks), await lab.run(*inputs, **keys | more)
        tasks.update({(row["id"], row["agent"]): row["task"] for row in result.rows})
        return sorted(trial for trial, task in tasks.items() if before.get(trial) != task)

    assert len(await rerun("a", "delegate")) == 4
    assert await rerun("new", "a", "delegate") == [("new", "lab/one"), ("new", "lab/two")]
    lab.write("lab/plugins/spare/data.txt", "The agent two has this plugin, as has the subagent.")
    expected = [("a", "lab/two"), ("delegate", "lab/one"), ("delegate", "lab/two")]
    assert await rerun("a", "delegate") == expected
    rows = [{"id": "a", "input": "b", "target": "b"}, {"id": "delegate", "input": "delegate"}]
    assert await rerun(dataset=rows, scorer=lambda: 1) == [("a", "lab/one"), ("a", "lab/two")]


async def test_every_way_to_end_is_counted(lab):
    model = lab.model(
        when({"error": "overloaded"}, user="fails"),
        when(call("todos", action="list"), user="loops"),
        when(call("shell_bash", command="rm -r x"), user="asks"),
        "{{user}}",
    )
    keys = {"model": model, "limits": {"turns": 2}, "concurrency": 1}
    result = await lab.run("fails", "loops", "asks", "fine", **keys)
    assert column(result, "status") == ["failed", "limit", "waiting", "done"]
    assert (column(result, "score"), result.summary.arms[0].mean) == ([0, 0, 0, 1], 0.25)
    assert "rm -r x" in result.rows[2]["error"]
    assert (await lab.run("fails", "loops", "asks", "fine", retry_failed=True, **keys)).ran == 1


async def test_a_budget_leaves_the_rest_for_a_run_with_a_larger_one(lab):
    usage = {"usage": {"input_tokens": 10}}
    marking = call("mark", log=str(lab.log), name="{{user}}")
    model = lab.model(marking | usage, call("look") | usage, {"text": "{{results}}"} | usage)
    short = await lab.run(*"abcd", model=model, budget={"tokens": 75}, **IN_LAB)
    assert column(short, "status") == ["done", "done", "budget", "budget"]
    assert column(short, "input_tokens") == [30, 30, 20, None]
    assert column(short, "score") == [1, 1, None, None]
    whole = await lab.run(*"abcd", model=model, **IN_LAB)
    assert (whole.ran, column(whole, "score")) == (2, [1, 1, 1, 1])
    assert sorted(lab.log.read_text().split()) == [*"abcd"]


async def test_repeats_have_seeds_of_their_own_which_arms_share(lab):
    grid = {"instructions": ["Be brief.", "Be thorough."]}
    result = await lab.run("a", model=lab.model("{{system}}"), repeats=2, grid=grid)
    async with callboard.open_runtime(0) as runtime:
        trees = [await runtime.task(task).show() for task in column(result, "task")]
    one, same, other, _ = seeds = [tree["children"][0]["input"]["seed"] for tree in trees]
    assert seeds == column(result, "trial_seed")
    assert one == same != other
    assert all(row["instructions"] in row["answer"] for row in result.rows)


async def test_equal_arms_run_apart_and_a_trial_that_left_no_files_is_scored(lab):
    def scorer(workspace):
        return len(list(workspace.iterdir()))

    result = await lab.run("a", model=lab.model("x"), scorer=scorer, grid={"flow": ["react"] * 2})
    assert column(result, "arm") == ["react #1", "react #2"]
    assert (len(set(column(result, "task"))), column(result, "score")) == (2, [0, 0])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"flow": "debate", "options": {"round": 1}}, "no option 'round'"),
        ({"flow": {"id": "debate", "rounds": 0}}, "options of the flow debate"),
        ({"faults": {"tool_errors": 2}}, "Invalid faults"),
        ({"dataset": [{"id": 1, "input": "x", "target": 1}] * 2}, "row 2: the id 1 is used twice"),
        ({"scorer": "number"}, "row 1: the scorer number cannot use"),
    ],
)
async def test_a_mistake_is_found_before_any_trial(lab, home, keys, cause):
    with pytest.raises(ExperimentError, match=cause):
        await lab.run("a", model=lab.model("x"), **keys)
    assert not list(home.glob("journals/*.db"))
