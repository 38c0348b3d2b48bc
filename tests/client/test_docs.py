"""The examples of the agents and flows pages, run as scripts outside the checkout."""

import json
import os
import subprocess
import sys

import pytest

import callboard
from tests.manual import blocks


def script(folder, *replies):
    (folder / "replies.json").write_text(json.dumps(replies))
    return f"script:{folder / 'replies.json'}"


LOOK_UP = {"tool": "half_life", "arguments": {"nuclide": "Ba-137m"}}


@pytest.mark.parametrize(
    ("page", "number", "replies", "printed"),
    [
        ("agents.md", 0, [LOOK_UP, '{"seconds": {{results}} }'], "done seconds=153.1 2\n"),
        ("agents.md", 1, ["Hello."], "done\n2\n"),
        ("flows.md", 0, ["{{user}}"], 'Save the summary? {"rows": [5, 4], "tolerance": 0.2}\n'),
    ],
)
def test_an_example_script(tmp_path, page, number, replies, printed):
    (tmp_path / "example.py").write_text(blocks(f"docs/{page}", "python")[number])
    environment = os.environ | {"CALLBOARD_MODEL": script(tmp_path, *replies)}
    command = [sys.executable, "example.py"]
    ran = subprocess.run(
        command, cwd=tmp_path, env=environment, input="yes\n", capture_output=True, text=True
    )
    assert (ran.stdout, ran.stderr) == (printed, "")


def test_the_example_workflow(tmp_path):
    def measure(sample: str) -> int:
        return len(sample)

    task = {"workflow": json.loads(blocks("docs/flows.md", "json")[0]), "task": "drift"}
    model = script(tmp_path, "{{user}}")
    result = callboard.run_sync(task, flow="workflow", tools=[measure], model=model)
    assert result.answer == "Compare 2 with 3 for: drift"
