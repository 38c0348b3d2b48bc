"""Which changes to Callboard and to the user's files make finished trials run again."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trio

import callboard
from callboard.testing import call
from tests.support import eventually


def test_trials_survive_a_move_and_new_code_but_not_a_new_prompt_or_schema(lab):
    lab.model("x")
    lab.write("cases.csv", "input,target\nx,x\n")
    lab.write("e.toml", 'dataset = "cases.csv"\nmodel = "script:model.json"')
    copy = lab.folder / "elsewhere" / "callboard"
    shutil.copytree(Path(callboard.__file__).parent, copy)
    plugins = copy / "builtin" / "plugins"

    def trials_run(**variables):
        command = [sys.executable, "-m", "callboard", "experiment", "run", "e.toml", "--json"]
        return json.loads(subprocess.check_output(command, env=os.environ | variables))["ran"]

    def edit(file, old, new):
        text = file.read_text()
        assert old in text
        file.write_text(text.replace(old, new))

    assert trials_run() == 1
    for file in plugins.rglob("*.py"):
        file.write_text(f"{file.read_text()}\n# Another release.\n")
    edit(plugins / "core/plugin.json", '"version": "', '"version": "1')
    assert trials_run(PYTHONPATH=str(copy.parent)) == 0
    edit(plugins / "core/ai.iowarp.clio/prompt/guidelines.md", "never", "do not")
    assert trials_run(PYTHONPATH=str(copy.parent)) == 1
    [tools] = plugins.glob("memory/ai.iowarp.clio/tools/*.py")
    edit(tools, 'key: str = ""', 'key: str = "note"')
    assert trials_run(PYTHONPATH=str(copy.parent)) == 1


async def test_an_edit_to_a_shell_hook_reruns_trials(lab, home):
    config = 'hooks_enabled = true\n[[hooks]]\ntrigger = "before_agent"\ncommand = "true {}"'
    lab.write(home / "config.toml", config.format(1))
    model = lab.model("x")
    assert [(await lab.run("a", model=model)).ran for _ in range(2)] == [1, 0]
    lab.write(home / "config.toml", config.format(2))
    assert (await lab.run("a", model=model)).ran == 1


@pytest.mark.parametrize(("edited", "runs"), [("lab/README.md", 1), ("lab/plugins/spare/a.txt", 2)])
async def test_an_unfinished_trial_restarts_only_if_its_subagent_changed(lab, edited, runs):
    gate = lab.folder / "gate"
    steps = call("mark", log=str(lab.log), name="ran"), call("look", gate=str(gate))
    model = lab.model(*steps, call("subagent_helper", goal="help"), "done")
    keys = {"model": model, "marketplace": "lab", "agent": "lab/one"}
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: lab.run("a", **keys))
        await eventually(lambda: any(lab.folder.glob("gate-*")), 90)
        nursery.cancel_scope.cancel()
    gate.touch()
    lab.write(edited, "An edit.")
    assert (await lab.run("a", **keys)).rows[0]["status"] == "done"
    assert lab.log.read_text().split() == ["ran"] * runs
