"""Reading datasets, with nothing run."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard import ExperimentError
from callboard.experiments.dataset import read_cases
from callboard.experiments.spec import experiment_of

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
        ("a.csv", "input,target\n\nx,1,5", "line 3: this row has more cells than columns"),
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


def test_an_empty_cell_of_a_data_frame_is_missing_and_not_a_number():
    rows = [{"input": "a", "target": float("nan")}, {"input": float("nan")}]
    cases = read_cases(experiment_of(None, {"dataset": rows}))
    assert next(cases).case["target"] is None
    with pytest.raises(ExperimentError, match="row 2: this case has no input"):
        next(cases)
