"""Datasets, experiment files and scorers, with nothing run."""

import csv
import io
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard import ExperimentError
from callboard.experiments.dataset import read_cases
from callboard.experiments.grid import arms_of
from callboard.experiments.scorers import check_for
from callboard.experiments.scoring import scorer_of
from callboard.experiments.spec import experiment_of
from tests.cli.support import COMMAND

CASES = [{"id": "a", "input": "2, 3;\n5", "target": "é"}, {"id": "b", "input": "x", "target": "y"}]
CLEAN = 'id,input,target\na,"2, 3;\n5",é\nb,x,y\n'


def cases_in(file, data):
    file.write_bytes(data if isinstance(data, bytes) else data.encode())
    return [located.case for located in read_cases(experiment_of(None, {"dataset": file}))]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        'sep=;\nID;Input ;TARGET;;\na;"2, 3;\n5";é;;\n;;;;\nb;x;y;;',
        'My "input" cases,,\n\ntarget\tid\tinput\né\ta\t"2, 3;\n5"\n\ny\tb\tx\n\n',
        'id, input, target\na, "2, 3;\n5", é\nid, input, target\nb, x, y',
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, text):
    assert cases_in(tmp_path / "cases.CSV", text) == CASES


@given(
    st.lists(st.text('ab,;\t|"\n=é ').map(str.strip).filter(bool), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_cell_is_read_as_it_was_written(tmp_path_factory, inputs, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(
        [("id", "input"), *enumerate(inputs)]
    )
    cases = cases_in(tmp_path_factory.getbasetemp() / "any.csv", text.getvalue())
    assert [case["input"] for case in cases] == inputs


def test_json_as_lines_or_as_a_list(tmp_path):
    expected = [{"id": 1, "input": {"a": 1}, "target": None}]
    assert cases_in(tmp_path / "a.jsonl", '\ufeff\r\n{"Input": {"a": 1}}\r\n\r\n') == expected
    assert cases_in(tmp_path / "a.json", '[\n {"input": {"a": 1}}\n]') == expected


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.csv", CLEAN.encode("cp1252"), "not UTF-8"),
        ("a.csv", "question,answer\n1,2", "no column is called input"),
        ("a.csv", "input,target\n\nx,1,5", "line 3: more cells than columns"),
        ("a.csv", 'input,target\n"x,1\ny,2', "line 2: .*Close each quoted cell"),
        ("a.csv", "input,target\nx,1\n,3", "line 3: this case has no input"),
        ("a.csv", "input,Input\nx,1", "two columns"),
        ("a.csv", "input,target\n", "no cases"),
        ("a.jsonl", '{"input": "x"}\n{"input": }', "line 2: Expecting value"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.xlsx", "", "save the dataset as"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_dataset_that_cannot_be_read_gets_its_cause(tmp_path, name, data, cause):
    with pytest.raises(ExperimentError, match=f"{name}.*{cause}"):
        cases_in(tmp_path / name, data)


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
    ("scorer", "target", "right", "wrong"),
    [
        ("exact", 4, " 4\n", "4."),
        ("exact", ["a", "b"], "b", "B"),
        ("exact", [1, 2], [1, 2], [2, 1]),
        ("exact", 0, "0", ""),
        ("contains", "Paris", "It is PARIS.", "Lyon"),
        ("regex", r"^\d+$", "12", "12a"),
        ("number", "1234.5", "Not 7, but 1,234.50.", "1234.5 or 7"),
        ("number", -3, "It is \N{MINUS SIGN}3", "5-3"),
        ("number", 10**7, "1e7", "10000001"),
    ],
)
def test_the_built_in_scorers(scorer, target, right, wrong):
    check = check_for(scorer, target)
    assert (check(right), check(wrong)) == (True, False)


@pytest.mark.parametrize(("scorer", "target"), [("number", "1,234"), ("regex", "("), ("exact", "")])
def test_a_target_that_its_scorer_cannot_use(scorer, target):
    with pytest.raises(ValueError, match=r"^it"):
        check_for(scorer, target)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("exakt", "Did you mean 'exact'"),
        ("missing.py:f", "cannot be loaded"),
        ("mine.py:g", "no function 'g'"),
        ("mine.py:f", "parameter 'third'"),
    ],
)
def test_a_wrong_scorer_gets_its_cause(tmp_path, name, cause):
    (tmp_path / "mine.py").write_text("def f(a, b, third): ...")
    with pytest.raises(ExperimentError, match=cause):
        scorer_of(name, tmp_path)


def test_an_empty_cell_of_a_data_frame_is_missing_and_not_a_number():
    rows = [{"input": "a", "target": float("nan")}, {"input": float("nan")}]
    cases = read_cases(experiment_of(None, {"dataset": rows}))
    assert next(cases).case["target"] is None
    with pytest.raises(ExperimentError, match="row 2: this case has no input"):
        next(cases)


@pytest.mark.parametrize(
    ("option", "cause"), [("--out=e.toml", "is a file"), ("--model=local", "grid names the models")]
)
def test_an_option_that_cannot_apply_is_refused(lab, option, cause):
    lab.write("e.toml", 'dataset = "cases.csv"\ngrid.model = ["script:a.json"]')
    command = [*COMMAND, "experiment", "run", "e.toml", option]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 2 and cause in ended.stderr
