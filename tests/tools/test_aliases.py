import re

from hypothesis import given, settings
from hypothesis import strategies as st

from callboard_actors.tools.aliases import aliases

FIT = re.compile(r"[A-Za-z0-9_-]{1,64}")
clashing = st.text("ab._/", max_size=3)
names = st.lists(clashing | st.text(max_size=80) | clashing.map(lambda end: "x" * 63 + end))


@settings(derandomize=True)
@given(names)
def test_aliases_are_fit_distinct_and_independent_of_order(names):
    found = aliases(names)
    assert set(found) == set(names)
    assert all(FIT.fullmatch(alias) for alias in found.values())
    assert len(set(found.values())) == len(found)
    assert all(found[name] == name for name in names if FIT.fullmatch(name))
    assert aliases(names[::-1]) == found


def test_a_digest_is_added_only_to_settle_a_clash():
    assert aliases(["a.b"]) == {"a.b": "a_b"}
    assert re.fullmatch(r"a_b_[0-9a-f]{8}", aliases(["a.b", "a_b"])["a.b"])


def test_a_tool_named_like_anothers_alias_keeps_its_name():
    alias = aliases(["a.b", "a_b"])["a.b"]
    found = aliases(["a.b", "a_b", alias])
    assert found[alias] == alias != found["a.b"]
