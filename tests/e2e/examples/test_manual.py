"""The manual's commands, and the examples of the pages on getting started and testing."""

import re
import shlex
import subprocess
import sys

import pytest
import trio
import typer

from callboard.cli import _app
from tests.manual import blocks
from tests.models.endpoint import in_order, serve, turn

PAGES = ["getting-started", "cli", "experiments", "server", "clusters"]
PAGES += ["clusters/ray", "clusters/slurm", "clusters/ssh"]


@pytest.mark.parametrize("page", ["README", *(f"docs/{page}" for page in PAGES)])
def test_every_command_parses(page):
    text = "".join(blocks(f"{page}.md", "sh")).replace("\\\n", "")
    lines = re.findall(r"^callboard (.*?)(?: &)?$", text, re.MULTILINE)
    assert lines
    for line in lines:
        words = shlex.split(line, comments=True)
        command = typer.main.get_command(_app(words[0]))
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("callboard", words)


def test_the_first_script(tmp_path, monkeypatch):
    (tmp_path / "first.py").write_text(*blocks("docs/getting-started.md", "python"))
    (tmp_path / "replies.yaml").write_text(*blocks("docs/getting-started.md", "yaml"))
    monkeypatch.setenv("CALLBOARD_MODEL", "script:replies.yaml")
    printed = subprocess.check_output([sys.executable, "first.py"], cwd=tmp_path, text=True)
    assert printed == "done The sum is 5.\n"


async def test_the_script_in_the_readme(tmp_path, monkeypatch):
    (tmp_path / "first.py").write_text(*blocks("README.md", "python"))
    async with serve(in_order(turn(calls=[("add", {"a": 2, "b": 3})]), "Five.")) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        run = await trio.run_process([sys.executable, tmp_path / "first.py"], capture_stdout=True)
    assert run.stdout == b"done Five.\n"
    assert endpoint.requests[1].body["messages"][-1]["content"] == "5"


def test_the_tests_of_a_new_marketplace(cli, tmp_path):
    assert cli("plugin", "new", ".").status == 0
    conftest, *tests = blocks("docs/testing.md", "python")
    (tmp_path / "conftest.py").write_text(conftest)
    (tmp_path / "test_assistant.py").write_text("\n\n".join(tests))
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "4 passed" in done.stdout, done.stdout + done.stderr
