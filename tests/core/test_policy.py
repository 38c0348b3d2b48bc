from hypothesis import given
from hypothesis import strategies as st

from callboard_actors.core import Supervision
from callboard_actors.core.supervision import policy

rules = st.builds(
    Supervision,
    strategy=st.sampled_from(["one_for_one", "one_for_all", "rest_for_one"]),
    max_restarts=st.integers(0, 8) | st.just(10**6),
    window=st.integers(1, 60),
    backoff=st.floats(0, 2),
    max_backoff=st.floats(0, 10),
)


@given(rules, st.lists(st.integers(0, 30)))
def test_an_actor_fails_exactly_when_its_window_is_full(rules, pauses):
    now, counted, history = 0, (), []
    for pause in pauses:
        now += pause
        counted = policy.recent(rules, counted, now)
        full = sum(moment > now - rules.window for moment in history) >= rules.max_restarts
        assert (policy.delay(rules, len(counted)) is None) == full
        if not full:
            counted += (now,)
            history.append(now)


@given(rules, st.integers(0, 5000))
def test_the_first_restart_is_at_once_and_later_ones_wait_longer_up_to_a_limit(rules, restarts):
    delay, following = policy.delay(rules, restarts), policy.delay(rules, restarts + 1)
    assert policy.delay(rules, 0) in (0, None)
    assert following is None or delay <= following <= rules.max_backoff


@given(rules, st.integers(0, 5), st.integers(0, 5))
def test_who_restarts_along_with_a_child(rules, older, younger):
    before, child, after = ["older"] * older, object(), ["younger"] * younger
    expected = {
        "one_for_one": [child],
        "rest_for_one": [child, *after],
        "one_for_all": [*before, child, *after],
    }
    assert policy.affected(rules, [*before, child, *after], child) == expected[rules.strategy]
