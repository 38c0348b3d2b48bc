"""Reading the replies of hooks, and merging them into a verdict."""

from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callboard_actors.protocol.hooks import (
    EVENTS,
    GUARDED,
    REFUSABLE,
    HookReply,
    Verdict,
    merge,
    read_reply,
)
from callboard_actors.protocol.specs import Code, HookSpec

CODE = Code(root="", file="m", name="f")


@pytest.mark.parametrize(
    "junk", [False, "deny", {"decision": "block"}, {"decison": "deny", "reason": "x"}, {"check": 1}]
)
def test_junk_is_a_failure(junk):
    assert read_reply(junk).failure


def test_a_reply_is_read_leniently_where_its_meaning_is_clear():
    reply = read_reply({"decision": "DENY", "reason": None, "colour": "red"})
    assert reply == HookReply(decision="deny", ignored=("colour",))
    assert read_reply({}) == read_reply(None) == HookReply()


REPLIES = st.just(HookReply(failure="crash")) | st.builds(
    HookReply,
    decision=st.sampled_from(["allow", "deny"]),
    additional_context=st.sampled_from(["", "a", "b"]),
)


@settings(max_examples=300)
@given(st.sampled_from(EVENTS), st.lists(st.tuples(REPLIES, st.booleans()), max_size=5))
def test_no_reply_erases_another(event, replies):
    said = [
        (HookSpec(id=f"p.{index}", event=event, fail_closed=closed, code=CODE), reply)
        for index, (reply, closed) in enumerate(replies)
    ]
    verdict = reduce(lambda verdict, pair: merge(verdict, *pair), said, Verdict())
    refusers = [h.id for h, r in said if r.decision == "deny" and event in REFUSABLE]
    broken = [h.id for h, r in said if r.failure and h.fail_closed and event in GUARDED]
    assert verdict.refused == bool(refusers or broken)
    assert verdict.broken == bool(broken and not refusers)
    assert verdict.hook == [*refusers, *broken, ""][0]
    assert list(verdict.context) == [r.additional_context for _, r in said if r.additional_context]
    assert sum("is broken" in w for w in verdict.warnings) == sum(bool(r.failure) for _, r in said)
