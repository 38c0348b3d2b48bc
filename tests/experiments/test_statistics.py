from itertools import combinations
from statistics import fmean

import numpy
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

from callboard.experiments.statistics import estimate, p_value, pass_at, quantile
from callboard.experiments.store import Trial, TrialEnd
from callboard.experiments.summary import summarise

scores = st.integers(-100, 100).map(lambda number: number / 10)


def agrees_with_scipy(values):
    ours, theirs = estimate(values), stats.ttest_1samp(values, 0)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval()), abs=1e-9)
    assert p_value(ours) == pytest.approx(theirs.pvalue, abs=1e-9)


@settings(max_examples=50)
@given(st.lists(scores, min_size=2, max_size=40))
def test_intervals_p_values_and_quantiles_agree_with_scipy(values):
    assume(len(set(values)) > 1)
    agrees_with_scipy(values)
    assert quantile(0.95, sorted(values)) == pytest.approx(numpy.quantile(values, 0.95))


def test_so_do_those_of_many_cases():
    agrees_with_scipy(list(numpy.random.default_rng(1).normal(0.02, 1, 10_000)))


@given(st.lists(st.booleans(), min_size=1, max_size=7), st.data())
def test_pass_at_k_is_the_share_of_subsets_with_a_pass(passed, data):
    k = data.draw(st.integers(1, len(passed)))
    expected = fmean(any(subset) for subset in combinations(passed, k))
    assert pass_at(k, [(len(passed), sum(passed))]) == pytest.approx(expected)


def test_too_few_cases_give_no_interval():
    assert (estimate([]).mean, estimate([1]).low, p_value(estimate([1, 1]))) == (None, None, None)


def test_repeats_are_clustered_and_arms_are_paired():
    table = numpy.array([[[1, 1], [1, 1]], [[0, 0], [1, 0]], [[1, 0], [1, 1]], [[0, 0], [0, 0]]])
    trials = (
        Trial(0, "", case, arm, repeat, 0, float(score), "", {}, None, TrialEnd(status="done"))
        for (case, arm, repeat), score in numpy.ndenumerate(table)
    )
    arms = [{"label": label, "values": {}, "warnings": []} for label in "ab"]
    summary = summarise(trials, {"arms": arms, "repeats": 2, "budget": {}})
    first, [difference] = summary.arms[0], summary.differences

    residuals = (table[:, 0] - table[:, 0].mean()).sum(axis=1)
    cluster_robust = (4 / 3 * (residuals**2).sum()) ** 0.5 / 8
    assert (first.mean, first.standard_error) == pytest.approx((3 / 8, cluster_robust))
    assert first.pass_at == {1: 3 / 8, 2: 1 / 2}
    paired = stats.ttest_rel(table[:, 1].mean(axis=1), table[:, 0].mean(axis=1))
    assert (difference.low, difference.high) == pytest.approx(tuple(paired.confidence_interval()))
    assert difference.p_value == pytest.approx(paired.pvalue)
