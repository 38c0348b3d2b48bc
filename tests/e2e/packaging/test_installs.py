"""Callboard as users install it: in a new environment, with the checkout out of reach."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest
from uv import find_uv_bin

from callboard.testing import call, script, when
from tests.plugins.support import plugin, python, require_private_wheel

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


def run_scripted(programs, folder, *replies, options):
    """The answer of `callboard run`, with no uv on the PATH."""
    model = script(folder / "model.json", *replies)
    environment = os.environ | {"PATH": str(programs), "PIP_NO_INDEX": "1"}
    command = [programs / "callboard", "run", "Go", "--model", model, "--json", *options]
    return json.loads(run(*command, cwd=folder, env=environment).splitlines()[-1])["answer"]


def test_the_base_install_is_under_80_mb(wheel, tmp_path):
    """It counts what the wheels hold, programs included, and no bytecode."""
    files = install(wheel, "3.11", tmp_path / "env").parent.rglob("*")
    counted = [file for file in files if file.is_file() and not file.is_symlink()]
    megabytes = sum(file.lstat().st_size for file in counted if file.suffix != ".pyc") / 1e6
    assert 10 < megabytes < 80


def test_surfaces_say_how_to_get_their_library_and_work_with_it(wheel, tmp_path):
    programs = install(wheel, "3.11", tmp_path / "env")
    components = [{"id": "root", "component": "Text", "text": "Hello"}]
    replies = call("create_a2ui_surface", surface_id="s", components=components), "{{results}}"
    answer = run_scripted(programs, tmp_path, *replies, options=["--add", "visuals"])
    assert "Run: pip install 'a2ui-core" in answer
    run(find_uv_bin(), "pip", "install", "--python", programs / "python", f"{wheel}[visuals]")
    answer = run_scripted(programs, tmp_path, *replies, options=["--add", "visuals"])
    assert answer == "The surface s is shown."


def test_without_uv_a_plugins_requirements_are_installed_with_pip(wheel, tmp_path):
    programs = install(wheel, "3.11", tmp_path / "env")
    source = "import private\n@tool(read_only=True)\ndef version() -> int: return private.VERSION"
    files = python("tools", source)
    root = plugin(tmp_path / "market", "p", files | {"pip.py": "raise SystemExit('not pip')"})
    require_private_wheel(root, 7)
    options = ["--from", tmp_path / "market", "--add", "p"]
    command = [programs / "callboard", "plugin", "check", tmp_path / "market"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": ""})
    assert "neither uv nor pip was found" in done.stdout + done.stderr
    run(programs / "python", "-m", "ensurepip")
    assert run_scripted(programs, tmp_path, call("version"), "{{results}}", options=options) == "7"


def test_a_misuse_of_ask_is_a_type_error(wheel, tmp_path):
    from mypy import api

    python = install(wheel, "3.11", tmp_path / "env") / "python"
    (file := tmp_path / "user.py").write_text(MISUSE)
    options = ["--config-file=", f"--cache-dir={tmp_path}", f"--python-executable={python}"]
    report, _, _ = api.run([*options, "--strict", str(file)])
    assert [line.split(":")[1] for line in report.splitlines() if "error:" in line] == ["10", "11"]
