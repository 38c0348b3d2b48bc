import re
import runpy
import shlex
import subprocess
from collections import Counter

import pytest
import trio

from callboard.testing import call, script, when
from tests.cli.support import COMMAND, NEVER
from tests.models.endpoint import in_order, serve, turn
from tests.support import all_dead

LAB = ["--from", "examples/lab", "--cwd", "examples/lab"]


@pytest.fixture
def demo(pytestconfig):
    """The command of `make demo`, for a model."""

    def command(model):
        make = ["make", "-sn", "--old-file=.venv/.ready", "demo", f"MODEL={model}"]
        recipe = subprocess.check_output(make, cwd=pytestconfig.rootpath, text=True)
        return [*COMMAND, *shlex.split(recipe.replace("\\\n", ""))[1:]]

    return command


async def run_demo(command, lab):
    """Runs it, checks all that does not depend on the model, and gives the review."""
    done = await trio.run_process(
        command, cwd=lab.parents[1], capture_stdout=True, capture_stderr=True, check=False
    )
    answer, log = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == 0, log
    assert "✓ fit_decay [tools]" in log
    assert "✓ nuclides_nearest [servers]" in log
    assert "✓ reviewer [worker-1]" in log
    assert "raw/ is read-only" in log
    assert "The half-life is 153.9 s. The nearest nuclide is Ba-137m" in answer
    assert not (lab / "raw/fit.md").exists()
    assert answer.startswith((lab / "results/fit.md").read_text())
    return re.search(r"Review: (.*)\n\nSaved", answer, re.DOTALL)[1]


@pytest.mark.real
@pytest.mark.timeout(900)
async def test_the_demo_on_the_embedded_model(demo, marketplace):
    review = await run_demo(demo("local"), marketplace)
    assert "good" in review


async def test_the_demo_on_an_endpoint(demo, marketplace, monkeypatch):
    fit = turn(calls=[("fit_decay", {"file": "raw/sample-a.csv"})])
    async with serve(in_order(fit, "Fitted.", "A sound fit.")) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        assert await run_demo(demo("openai:any"), marketplace) == "A sound fit."
    fitter, _, reviewer = (request.body for request in endpoint.requests)
    assert [tool["function"]["name"] for tool in fitter["tools"]] == ["ask_user", "fit_decay"]
    assert not reviewer.get("tools")
    assert (fitter["temperature"], reviewer["temperature"]) == (0, 0)


def test_a_survey_killed_halfway_repeats_nothing(cli, start, marketplace, tmp_path):
    held = [when(NEVER, user=nuclide) for nuclide in ("Cu-66", "Rn-220")]  # Samples d and e.
    model = script(tmp_path / "model.json", *held, "before the kill")
    run = start("run", "--flow", "survey", "--option", "resamples=50", "--model", model, *LAB)
    for _ in range(5):
        run.until(kind="model")
    roster = cli("ps", "--json").json
    kinds = {actor["kind"] for actor in roster["actors"]}
    assert {"supervisor", "flow", "subagent", "tool", "tool_server"} <= kinds
    run.popen.kill()
    trio.run(all_dead, *(node["pid"] for node in roster["nodes"]))
    assert cli("tasks", "list", "--json").json["tasks"][0]["status"] == "pending"

    script(tmp_path / "model.json", "after the kill")
    resumed = cli("tasks", "resume", run.task, "--json")
    attempts = Counter(event["task"] for event in resumed.lines if "node" in event)
    assert resumed.status == 3
    assert max(attempts[event["task"]] for event in run.events if event["type"] == "finished") == 1
    assert not (marketplace / "results").exists()

    assert cli("tasks", "answer", run.task, "yes").status == 0
    assert cli("tasks", "resume", run.task).status == 0
    report = (marketplace / "results/report.md").read_text()
    assert re.findall(r"Review: (\w+)", report) == ["before"] * 3 + ["after"] * 3
    assert re.findall(r"The fit is (\w+)", report) == ["good"] * 4 + ["poor", "good"]


def test_a_model_that_fits_nothing_is_not_papered_over(run_agent, marketplace):
    run = run_agent("Fit", call("fit_decay", file="../a.csv"), "It is 153 s.", cwd=marketplace)
    assert (run.status, run.details["stall"]) == ("failed", "no_fit")
    assert "outside the workspace" in run.calls("fit_decay")[0].error


def test_the_measurements_are_what_the_simulation_writes(marketplace, tmp_path):
    runpy.run_path(marketplace / "simulate.py")["simulate"](tmp_path)
    simulated = {file.name: file.read_text() for file in tmp_path.glob("*.csv")}
    assert simulated == {file.name: file.read_text() for file in marketplace.glob("raw/*")}


def test_measurements_as_a_spreadsheet_saves_them(cli, marketplace):
    text = (marketplace / "raw/sample-a.csv").read_text().upper().replace(",", "; ") + ";\n"
    (marketplace / "saved.csv").write_text("Run 7, bench 2\n\n" + text, "utf-8-sig", newline="\r\n")
    ended = cli("tool", "call", "fit_decay", *LAB, "--args", '{"file": "saved.csv"}', "--json")
    assert ended.json["value"] == {"half_life_seconds": 153.9, "reduced_chi2": 1.27}


def test_counts_with_thousands_marks_are_refused_rather_than_misread(cli, marketplace):
    text = (marketplace / "raw/sample-a.csv").read_text().replace("2900", "2.900")
    (marketplace / "saved.csv").write_text("Run 7\n" + text)
    ended = cli("tool", "call", "fit_decay", *LAB, "--args", '{"file": "saved.csv"}', "--json")
    assert "saved.csv, line 4: " in ended.json["error"]
