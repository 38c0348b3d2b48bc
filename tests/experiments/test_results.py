"""What an experiment leaves, through the command line and the blocking functions."""

import csv
import json
import os
import re
import shutil
import subprocess

import pytest

import callboard
from callboard.cli import dispatch
from callboard.experiments import report
from callboard.testing import when
from tests.manual import blocks

MARKUP = '</script><img src=x onerror="document.title=1"><!--'
FORMULAS = ["=1+1", "@SUM(A1)", "-2+3", " +A1"]


def run_echoing(lab, *inputs, **keys):
    rows = [{"id": text, "input": text, "target": text} for text in inputs]
    return callboard.run_experiment(dataset=rows, model=lab.model("{{user}}"), out=lab.out, **keys)


def test_text_stays_text_in_the_spreadsheet_and_the_page(lab):
    result = run_echoing(
        lab, *FORMULAS, "-5", MARKUP, name=MARKUP, grid={"instructions": [MARKUP, ""]}
    )
    with (lab.out / "results.csv").open(newline="") as file:
        answers = [row["answer"] for row in csv.DictReader(file)][::2]
    assert answers == [*(f"'{formula}" for formula in FORMULAS), "-5", MARKUP]
    assert result.rows[0]["answer"] == "=1+1"
    assert "<img" not in (lab.out / "report.html").read_text()


@pytest.mark.real
@pytest.mark.parametrize("plain_bytes", [0, 10**6])
def test_a_browser_shows_a_transcript_with_its_markup_as_text(lab, monkeypatch, plain_bytes):
    monkeypatch.setattr(report, "_PLAIN_BYTES", plain_bytes)
    run_echoing(lab, *map(str, range(60)), MARKUP, isolation="none")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --timeout=5000 --virtual-time-budget=5000"
    )
    command = [shutil.which("chromium") or "chromium", *flags.split(), "--dump-dom"]
    command += [f"--user-data-dir={lab.folder}/browser", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    page = subprocess.run(
        [*command, f"{(lab.out / 'report.html').as_uri()}#61"], capture_output=True, text=True
    ).stdout
    assert "51 to 61 of 61" in page
    assert re.search(r'<details class="call model".*&lt;/script&gt;&lt;img', page)
    assert "<img" not in page


def test_the_report_command_scores_again_without_running(lab, capfd):
    lab.model("It is {{user}}.")
    lab.write("cases.csv", "id,input,target\na,1,1\nb,2,3\n")
    lab.write("e.toml", 'dataset = "cases.csv"\nmodel = "script:model.json"\n')
    lab.write("mine.py", "async def half(answer, case):\n    return 0.5 / (case['id'] == 'a')")

    def command(*words):
        status = dispatch(["experiment", *words, "--json"])
        return status, json.loads(capfd.readouterr().out)

    assert command("run", "e.toml")[1]["arms"][0]["mean"] == 0
    os.remove("model.json")
    assert command("report", "e-results", "--scorer", "number")[1]["arms"][0]["mean"] == 0.5
    lab.write("cases.csv", "id,input,target\na,1,1\nb,2,2\n")
    lab.write("e.toml", 'dataset = "cases.csv"\nscorer = "contains"\n')
    assert command("report", "e-results")[1]["arms"][0]["mean"] == 1
    status, summary = command("report", "e-results", "--scorer", "mine.py:half")
    assert (status, summary["unscored"], summary["arms"][0]["mean"]) == (1, 1, 0.5)
    assert "ZeroDivisionError" in summary["warnings"][0]
    status, refusal = command("report", ".")
    assert (status, refusal["errors"][0]["code"]) == (2, "experiment_invalid")


def test_a_judge_is_asked_once_about_each_answer(lab):
    run_echoing(lab, "good", "bad", "odd")
    verdicts = when("Not incorrect, so CORRECT", user='"good"'), when("INCORRECT", user='"bad"')
    judged = callboard.report_experiment(lab.out, f"judge:{lab.model(*verdicts, 'Hmm.')}")
    assert [row["score"] for row in judged.rows] == [1, 0, None]
    lab.model("That is correct.")
    assert [row["score"] for row in callboard.report_experiment(lab.out).rows] == [1, 0, 1]


def test_the_example_and_the_manual(pytestconfig, tmp_path, monkeypatch, capsys):
    shutil.copytree(pytestconfig.rootpath / "examples/experiment", tmp_path / "example")
    monkeypatch.chdir(tmp_path / "example")
    cases = tmp_path / "example/cases.jsonl"
    cases.write_text("".join(cases.read_text().splitlines(keepends=True)[:2]))
    result = callboard.run_experiment("experiment.toml", repeats=1, concurrency=2)
    assert [row["flow"] for row in result.rows] == ["react", "council", "debate"] * 2
    assert all(re.fullmatch(r"channel \d+", row["answer"]) for row in result.rows)

    for number, text in enumerate(blocks("docs/experiments.md", "toml")):
        (file := tmp_path / f"example/{number}.toml").write_text(text)
        assert callboard.run_experiment(file, repeats=1, concurrency=1).summary.unscored == 0
    [source] = blocks("docs/experiments.md", "python")
    (tmp_path / "example/replies.yaml").write_text("['5']")
    exec(source, {})
    assert capsys.readouterr().out == "Be brief. 0.5\nShow your work. 0.5\n"
