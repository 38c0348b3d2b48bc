"""Experiment files, grids and options that are refused."""

import subprocess

import pytest

from callboard import ExperimentError
from callboard.experiments.grid import arms_of
from callboard.experiments.spec import experiment_of
from tests.cli.support import COMMAND


def arms_in(tmp_path, text):
    (file := tmp_path / "e.toml").write_text(f'\ufeffdataset = "a.csv"\r\n{text}')
    return arms_of(experiment_of(file, {}))


def test_a_grid_is_laid_over_what_all_arms_share(tmp_path):
    arms = arms_in(
        tmp_path,
        'settings = {max_tokens = 5}\n[grid]\nflow = ["react", {id = "debate", rounds = 3}]\n'
        "settings.temperature = [0, 1]",
    )
    assert [arm.label for arm in arms[1:3]] == [
        "react, temperature=1",
        "debate rounds:3, temperature=0",
    ]
    assert arms[1].options == {"flow": "react", "settings": {"max_tokens": 5, "temperature": 1}}
    assert arms[1].values == {"flow": "react", "settings.temperature": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("repeat = 3", "Did you mean 'repeats'"),
        ("repeats = 0", "repeats: "),
        ("repeats =", "not valid TOML"),
        ("[grid]\nmodels = []", "Did you mean 'model'"),
        ('[grid]\nmodel = "x"', "must be a list"),
        ("[grid]\nfaults = [1]", "takes a table"),
        (f"[grid]\nseed = {[*range(40)]}\nmax_tokens = {[*range(40)]}", "1,600 arms"),
    ],
)
def test_a_wrong_experiment_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(ExperimentError, match=f"e.toml: .*{cause}"):
        arms_in(tmp_path, text)


@pytest.mark.parametrize(
    ("option", "cause"), [("--out=e.toml", "is a file"), ("--model=local", "grid names the models")]
)
def test_an_option_that_cannot_apply_is_refused(lab, option, cause):
    lab.write("e.toml", 'dataset = "cases.csv"\ngrid.model = ["script:a.json"]')
    command = [*COMMAND, "experiment", "run", "e.toml", option]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 2 and cause in ended.stderr
