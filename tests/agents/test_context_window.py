"""What to prune and what to summarise."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from callboard_actors.agents import context_window
from callboard_actors.agents.context_window import PRUNED, SPARED, STEP, ContextWindow, tokens
from callboard_actors.flows.transcript import SUMMARY, split, summarised
from callboard_actors.models.history import repair
from callboard_actors.protocol.chat import (
    AssistantMessage,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)


def conversation(steps):
    """A number is a user's message of that many tokens; a list, a turn with such results."""
    messages = [UserMessage(text="go")]
    for number, step in enumerate(steps):
        if isinstance(step, int):
            messages.append(UserMessage(text="word" * step))
            continue
        calls = tuple(ToolCall(id=f"{number}.{at}", name="f") for at in range(len(step)))
        messages.append(AssistantMessage(text="so", calls=calls))
        messages += (
            ToolMessage(call_id=c.id, text="word" * n) for c, n in zip(calls, step, strict=True)
        )
    return messages


sizes = st.integers(0, 25_000)
conversations = st.lists(sizes | st.lists(sizes, max_size=3), max_size=12).map(conversation)
windows = st.integers(500, 200_000)


def prune(messages):
    return list(ContextWindow(messages).messages)


def total(messages):
    return sum(map(tokens, messages))


@given(conversations)
def test_pruning_spares_the_newest_output_and_all_that_is_unread(messages):
    pruned, newer, read = prune(messages), 0, False
    for before, after in zip(messages[::-1], pruned[::-1], strict=True):
        read |= isinstance(before, AssistantMessage)
        if after != before:
            assert read and newer >= SPARED
            assert (after.call_id, after.text) == (before.call_id, PRUNED)
        elif isinstance(before, ToolMessage) and read and newer >= SPARED + STEP:
            assert len(before.text) <= len(PRUNED)
        newer += tokens(before) if isinstance(before, ToolMessage) else 0


@given(conversations, st.data())
def test_what_has_been_pruned_stays_pruned(messages, data):
    end = data.draw(st.integers(0, len(messages)))
    earlier = prune(messages[:end])[:end]
    for then, now in zip(earlier, prune(messages), strict=False):
        assert then == now or now.text == PRUNED


def test_the_start_of_a_request_changes_once_a_step_and_not_every_turn():
    requests = [prune(conversation([[996]] * turns)) for turns in range(1, 121)]
    changed = [len(now) // 2 for then, now in pairwise(requests) if now[: len(then)] != then]
    assert changed == [60, 80, 100, 120]


def test_the_size_is_anchored_on_the_last_report():
    messages = conversation([[996], [996]])
    assert ContextWindow(messages).size(50) == 50 + total(messages)
    messages[3] = messages[3].model_copy(update={"usage": Usage(input_tokens=7000, calls=1)})
    assert ContextWindow(messages).size(50) == 7000 + total(messages[3:])
    assert ContextWindow(messages).plan(20_000, 50) is None
    assert ContextWindow(messages).plan(10_000, 50) == 1
    shorter = summarised(messages, 1, "brief")
    assert ContextWindow(shorter).size(50) == 50 + total(shorter)


def test_pruning_since_the_last_report_counts():
    messages = conversation([[996]] * 60)
    messages[-2] = messages[-2].model_copy(update={"usage": Usage(input_tokens=60_000, calls=1)})
    assert 41_000 < ContextWindow(messages).size(0) < 42_000


@given(conversations, windows, st.integers(0, 5000))
def test_a_summary_is_planned_only_when_full_and_divides_no_turn(messages, limit, overhead):
    kept = ContextWindow(messages).plan(limit, overhead)
    if kept is None:
        return
    assert ContextWindow(messages).size(overhead) > 0.8 * limit
    at = split(messages, kept)
    older, newer = messages[:at], messages[at:]
    assert (repair(older), repair(newer)) == (older, newer)
    assert any(isinstance(message, AssistantMessage) for message in older)
    assert sum(isinstance(message, AssistantMessage) for message in newer) == kept
    assert kept == 0 or total(prune(messages)[at:]) <= limit / 2
    assert not isinstance(older[-1], UserMessage)
    assert summarised(messages, kept, "s") == [
        UserMessage(text=SUMMARY + "s"),
        *newer,
    ]


def test_a_prompt_that_fills_the_window_is_not_answered_with_a_summary_every_turn():
    assert ContextWindow(conversation([[10], [10], [10]])).plan(10_000, 9000) is None


def test_a_blank_summary_loses_nothing():
    messages = conversation([[10], [10]])
    assert summarised(messages, 0, " \n") == messages


@given(conversations, windows, st.text())
def test_what_is_quoted_for_a_summary_fits(messages, limit, text):
    quoted = context_window.quote([*messages, UserMessage(text=text)], limit)
    assert context_window.text_tokens(quoted) <= 0.6 * limit
    assert quoted.startswith("User: go")
