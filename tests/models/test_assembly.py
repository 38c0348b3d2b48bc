"""Splitting a stream into events, and assembling them into a turn."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callboard_actors.models.config import Profile
from callboard_actors.models.history import CallIds
from callboard_actors.models.http.sse import MAX_EVENT_BYTES, EventSplitter
from callboard_actors.models.openai.stream import CompletionAssembly
from callboard_actors.models.retry import RequestFailure
from callboard_actors.protocol.chat import Usage
from tests.models.endpoint import DONE, delta, event, fragment

quick = settings(derandomize=True, deadline=None, database=None)
cuts = st.lists(st.integers(0, 200), max_size=20)


def cut(whole, points):
    return [whole[a:b] for a, b in pairwise([0, *sorted(points), None])]


def assemble(*pieces, history=()):
    turn = CompletionAssembly()
    for data in EventSplitter().feed(b"".join(pieces)):
        turn.add(data)
    return turn.finish("model", CallIds(history), Profile())


def made(*pieces):
    return [(call.name, call.arguments) for call in assemble(*pieces, DONE).calls]


@quick
@given(
    st.lists(st.text("a\u2028\u0085\x0b\x0c\n:é"), max_size=4),
    st.sampled_from(["\n", "\r", "\r\n"]),
    cuts,
)
def test_events_survive_any_line_ending_and_any_cuts(texts, end, points):
    wire = "\ufeff" + "".join(
        f"data: [\ndata:{json.dumps(text, ensure_ascii=False)}]\nid: 1\n\n:\n\ndata:\n\n"
        for text in texts
    )
    splitter = EventSplitter()
    chunks = cut(wire.replace("\n", end).encode(), points)
    assert [json.loads(data)[0] for chunk in chunks for data in splitter.feed(chunk)] == texts


@pytest.mark.parametrize("piece", [b"x" * 2**20, b"data: " + b"x" * 2**20 + b"\n"], ids=len)
def test_an_endless_event_is_refused(piece):
    splitter = EventSplitter()
    with pytest.raises(RequestFailure, match="more than 16 MiB"):
        for _ in range(MAX_EVENT_BYTES // 2**20 + 1):
            splitter.feed(piece)


LABELS = {
    "well formed": lambda n: ({"index": n, "id": f"c{n}"}, {"index": n}),
    "no index": lambda n: ({"id": f"c{n}"}, {}),
    "always index 0": lambda n: ({"index": 0, "id": f"c{n}"}, {"index": 0}),
    "no id": lambda n: ({"index": n}, {"index": n}),
    "one id": lambda n: ({"index": n, "id": "c"}, {"index": n, "id": "c"}),
    "one id, no index": lambda n: ({"id": "c"}, {}),
    "nothing": lambda n: ({}, {"id": ""}),
    "all repeated": lambda n: (
        {"index": n, "id": f"c{n}"},
        {"index": n, "id": f"c{n}", "name": "f"},
    ),
}


@pytest.mark.parametrize("style", LABELS)
@settings(quick, max_examples=30)
@given(st.lists(st.dictionaries(st.text("a{}"), st.text('{}" ')), min_size=1, max_size=3), cuts)
def test_calls_stay_apart_however_they_are_labelled(style, calls, points):
    pieces = []
    for number, arguments in enumerate(calls):
        first, later = LABELS[style](number)
        pieces.append(fragment("f", "", **first))
        pieces += (fragment(arguments=part, **later) for part in cut(json.dumps(arguments), points))
    reply = assemble(*pieces, DONE)
    assert [(call.arguments, call.problem) for call in reply.calls] == [(a, "") for a in calls]
    assert len({call.id for call in reply.calls if call.id}) == len(calls)


@pytest.mark.parametrize("label", [lambda n: {"index": n}, lambda n: {"id": f"c{n}"}])
def test_interleaved_calls(label):
    assert made(
        fragment("f", '{"a":', **label(0)),
        fragment("g", '{"b":', **label(1)),
        fragment(arguments="1}", **label(0)),
        fragment(arguments="2}", **label(1)),
    ) == [("f", {"a": 1}), ("g", {"b": 2})]


def test_the_providers_id_is_kept_unless_an_earlier_turn_used_it():
    first = assemble(fragment("f", "{}", id="x"), DONE)
    second = assemble(fragment("f", "{}", id="x"), DONE, history=[first])
    assert first.calls[0].id == "x" != second.calls[0].id


@pytest.mark.parametrize("arguments", ["", " ", None, "null", {}])
def test_empty_arguments_are_an_empty_object(arguments):
    [call] = assemble(fragment("f", arguments), DONE).calls
    assert (call.arguments, call.problem) == ({}, "")


@pytest.mark.parametrize(
    ("name", "arguments", "finish", "problem"),
    [
        ("f", '{"path": "/da', "tool_calls", "not valid JSON"),
        ("f", '{"a": NaN}', "tool_calls", "not valid JSON"),
        pytest.param("f", '{"a":' * 5000, "tool_calls", "not valid JSON", id="deep"),
        ("f", "[1]", "stop", "not a JSON object"),
        ("f", '{"a": 1', "length", "cut off"),
        ("f", "", "length", "cut off"),
        (None, "{}", "stop", "names no tool"),
    ],
)
def test_a_call_that_cannot_be_read_is_never_completed(name, arguments, finish, problem):
    [call] = assemble(fragment(name, arguments), delta(finish)).calls
    assert call.name and call.arguments == {} and problem in call.problem


def test_content_decides_what_a_turn_is():
    assert made(fragment("f", "{}"), delta("stop"), delta("stop")) == [("f", {})]
    assert assemble(delta(content="a"), delta("tool_calls"), DONE).text == "a"
    assert assemble(delta(content="a"), DONE, delta(content="late")).text == "a"
    assert assemble(delta(content=[{"type": "text", "text": "a"}]), delta("length")).truncated
    assert assemble(delta("stop")).text == ""


def test_the_last_usage_counts_and_none_is_unknown():
    usages = [event({"usage": {"prompt_tokens": 3, "completion_tokens": n}}) for n in (1, 2)]
    reply = assemble(delta(content="a"), *usages, event({"choices": [], "usage": None}), DONE)
    assert reply.usage == Usage(input_tokens=3, output_tokens=2, calls=1)
    assert assemble(delta(content="a"), DONE).usage == Usage(calls=1)


@pytest.mark.parametrize(
    ("pieces", "transient"),
    [
        ([delta(content="half")], True),
        ([DONE], True),
        ([delta("tool_calls"), DONE], True),
        ([delta(content="half"), delta("error"), DONE], True),
        ([event({"type": "error", "error": {"type": "overloaded_error"}})], True),
        ([event({"error": {"code": 502, "message": "upstream"}})], True),
        ([event({"error": {"code": 400, "message": "too long"}})], False),
        ([event({"error": "maximum context length exceeded"})], False),
        ([delta(content="half"), delta("content_filter")], False),
        ([delta("length"), DONE], False),
        ([b"data: junk\n\n"], False),
        ([event({"choices": 3})], False),
    ],
)
def test_what_is_not_an_answer(pieces, transient):
    with pytest.raises(RequestFailure) as failure:
        assemble(*pieces)
    assert failure.value.transient == transient


KEYS = "choices delta tool_calls function name arguments index id content usage error x text"
junk = st.recursive(
    st.none() | st.integers(0, 1) | st.text("{}a", max_size=2),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=6,
)


@quick
@given(junk)
def test_junk_anywhere_in_a_chunk_gives_a_turn_or_a_failure(value):
    places = [event(value), event({"choices": [value]}), event({"usage": value})]
    places += [delta(content=value), delta(tool_calls=[value]), fragment(value, value, id=value)]
    for piece in places:
        try:
            assert assemble(delta(content="a"), piece, piece, DONE).text.startswith("a")
        except RequestFailure as failure:
            assert str(failure)


def test_cached_tokens_are_part_of_the_input_and_may_have_their_own_price():
    counts = {"prompt_tokens": 10, "completion_tokens": 1}
    counts["prompt_tokens_details"] = {"cached_tokens": 8}
    usage = assemble(delta(content="a"), event({"usage": counts}), DONE).usage
    assert (usage.input_tokens, usage.cached_tokens) == (10, 8)
    prices = {"input_price": 2, "output_price": 5}
    assert (Profile(**prices).cost(usage), Profile(**prices, cached_price=1).cost(usage)) == (
        25e-6,
        17e-6,
    )
