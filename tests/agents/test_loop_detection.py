"""Detecting a model that repeats the same calls."""

from hypothesis import given
from hypothesis import strategies as st

from callboard_actors.agents.loop_detection import LONGEST_CYCLE, LoopDetector
from callboard_actors.protocol.chat import ToolCall, ToolMessage


def verdicts(turns, width=1):
    """Each turn is an argument and the result that it got."""
    loops = LoopDetector()
    return [
        loops.add(
            [ToolCall(id=str(id), name="f", arguments={"x": x})] * width,
            [ToolMessage(call_id=str(id), text=str(result))] * width,
        )
        for id, (x, result) in enumerate(turns)
    ]


@given(st.integers(0, 10), st.integers(1, LONGEST_CYCLE))
def test_a_cycle_is_warned_of_once_in_its_third_round_and_stopped_in_its_fifth(before, length):
    turns = [(-1 - x, "") for x in range(before)] + [(x, "") for x in range(length)] * 5
    said = [(at + 1 - before, verdict) for at, verdict in enumerate(verdicts(turns)) if verdict]
    assert said == [(3 * length, "warn"), (5 * length, "stop")]


@given(st.lists(st.integers(0, 2), max_size=40))
def test_polling_whose_results_change_is_no_loop(arguments):
    assert not any(verdicts([(x, progress) for progress, x in enumerate(arguments)], width=5))


@given(st.lists(st.integers(0, 1), max_size=60))
def test_nobody_is_stopped_unwarned(arguments):
    said = [verdict for verdict in verdicts([(x, "") for x in arguments]) if verdict]
    assert said[:1] != ["stop"]


def test_a_model_that_takes_the_hint_starts_afresh():
    assert verdicts([(x, "") for x in "aaabcaaa"]) == ["", "", "warn", "", "", "", "", "warn"]
