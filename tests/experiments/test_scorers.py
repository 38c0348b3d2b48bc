"""The built-in scorers, and finding a user's scorer."""

import pytest

from callboard import ExperimentError
from callboard.experiments.scorers import check_for
from callboard.experiments.scoring import scorer_of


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
