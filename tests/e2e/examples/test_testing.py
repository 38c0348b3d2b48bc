import pytest

from callboard import ModelError
from callboard.testing import call, script, together

ASK = call("ask_user", question="Which?")


@pytest.fixture
def marketplace(cli, tmp_path):
    assert cli("plugin", "new", "mine").status == 0
    return tmp_path / "mine"


def test_calls_made_together_are_each_recorded(run_agent):
    both = together(call("count_words", text="a"), call("count_words", text="a b"))
    run = run_agent("Count", both, "{{results}}")
    assert run.answer == "1\n2"
    assert {each.input["text"]: each.value for each in run.calls("count_words")} == {
        "a": 1,
        "a b": 2,
    }


def test_a_question_with_no_answers_waits(run_agent):
    run = run_agent("Ask", ASK)
    assert (run.status, run.questions[0]["text"]) == ("waiting", "Which?")


def test_too_few_answers_fail_the_test(run_agent):
    with pytest.raises(AssertionError, match="nothing left for the question: Which"):
        run_agent("Ask", ASK, answers=["a"])


def test_a_malformed_reply_is_refused_at_once(tmp_path):
    with pytest.raises(ModelError, match="toll"):
        script(tmp_path / "model.json", {"toll": "add"})
