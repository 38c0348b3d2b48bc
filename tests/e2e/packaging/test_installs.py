"""Callboard as users install it: in a new environment, with the checkout out of reach."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest
from uv import find_uv_bin

from callboard.testing import call, script, when

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

MISUSE = """\
from typing import Any

import callboard

class Add(callboard.Message[int]):
    amount: int

async def use(counter: callboard.Ref[Any]) -> None:
    right: int = await counter.ask(Add(amount=1))
    wrong: str = await counter.ask(Add(amount=1))
    await counter.ask("add")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(pytestconfig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--out-dir", folder, pytestconfig.rootpath)
    return next(folder.glob("*.whl"))


def install(requirement, version, folder):
    python = shutil.which(f"python{version}")
    assert python, f"this test needs python{version} on the PATH"
    run(find_uv_bin(), "venv", "--python", python, folder)
    run(find_uv_bin(), "pip", "install", "--python", folder / "bin/python", requirement)
    return folder / "bin"


def test_the_wheel_has_every_source_file(wheel, pytestconfig):
    tracked = run("git", "ls-files", "bus", "actors", "runtime", cwd=pytestconfig.rootpath)
    sources = {path.partition("/")[2] for path in tracked.splitlines()}
    with zipfile.ZipFile(wheel) as archive:
        packaged = {name for name in archive.namelist() if ".dist-info/" not in name}
    # TypeScript declarations are only for `make lint`.
    assert packaged == {path for path in sources if not path.endswith(".d.ts")}


@pytest.mark.parametrize("version", ["3.11", "3.13"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_example_lab_runs(source, version, wheel, pytestconfig, tmp_path):
    requirement = wheel if source == "wheel" else f"git+{pytestconfig.rootpath.as_uri()}"
    programs = install(requirement, version, tmp_path / "env")
    lab = shutil.copytree(pytestconfig.rootpath / "examples/lab", tmp_path / "lab")
    fit = when(call("fit_decay", file="raw/sample-a.csv"), "Fitted.", user="sample-a")
    model = script(tmp_path / "model.json", fit, "A sound fit.")
    command = [programs / "callboard", "run", "Fit raw/sample-a.csv", "--from", ".", "--json"]
    environment = os.environ | {"PATH": os.defpath, "CALLBOARD_MODEL": model}
    result = json.loads(run(*command, cwd=lab, env=environment).splitlines()[-1])
    assert result["status"] == "done"
    assert "Ba-137m" in result["answer"] and "Review: A sound fit." in result["answer"]


def test_a_misuse_of_ask_is_a_type_error(wheel, tmp_path):
    from mypy import api

    python = install(wheel, "3.11", tmp_path / "env") / "python"
    (file := tmp_path / "user.py").write_text(MISUSE)
    options = ["--config-file=", f"--cache-dir={tmp_path}", f"--python-executable={python}"]
    report, _, _ = api.run([*options, "--strict", str(file)])
    assert [line.split(":")[1] for line in report.splitlines() if "error:" in line] == ["10", "11"]
