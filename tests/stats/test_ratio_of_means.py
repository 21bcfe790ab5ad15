"""Ratios of mean cost or latency."""

import numpy as np
import pytest
from scipy.stats import t

from truegap.stats.means import fit_mean_ratio, fit_score
from truegap.stats.sample import Sample
from truegap.stats.unseen import TIMEOUT


def ratio(old, new, paired=True, spike=None):
    return fit_mean_ratio(Sample.of(old), Sample.of(new), paired, spike)


def test_reference_value():
    fit = ratio([1, 2, 3, 4, 10], [2, 2, 5, 5, 16])
    assert (fit.estimate, *fit.limits(0.05)) == pytest.approx((1.5, 1.1966, 1.8804), abs=6e-5)


def test_on_light_tails_it_is_the_jackknife_done_the_long_way():
    old, new = np.random.default_rng(0).uniform(1, 3, (2, 40))
    left_out = np.log((new.sum() - new) / (old.sum() - old))
    margin = t.ppf(0.975, 39) * (39 * left_out.var()) ** 0.5
    expected = new.sum() / old.sum() * np.exp([-margin, margin])
    assert ratio(old, new).limits(0.05) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("old", "new"), [([0, 0], [1, 2]), ([1, 2], [0, 0]), ([-1, 5], [1, 2])])
def test_there_is_no_ratio_of_zero_or_negative_values(old, new):
    assert ratio(old, new) is None


@pytest.mark.parametrize("paired", [True, False])
def test_a_cost_that_never_varies_still_has_an_interval(paired):
    low, high = ratio([2] * 50, [3] * 50, paired).limits(0.05)
    assert low < 1.5 < high


@pytest.mark.parametrize("paired", [True, False])
def test_fifty_quiet_cases_cannot_rule_out_four_percent_of_timeouts(paired):
    # Such a version shows no timeout in 13% of samples, and its mean is 56% higher.
    quiet = np.linspace(0.9, 1.1, 50)
    assert ratio(quiet, quiet[::-1], paired, TIMEOUT).limits(0.05)[1] > 1.56


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("spike", [None, TIMEOUT])
def test_units_and_the_order_of_versions_do_not_matter(paired, spike):
    old, new = np.random.default_rng(1).lognormal(0, 1.5, (2, 60))
    low, high = ratio(old, new, paired, spike).limits(0.05)
    assert ratio(old * 1e-7, new * 1e-7, paired, spike).limits(0.05) == pytest.approx((low, high))
    assert ratio(new, old, paired, spike).limits(0.05) == pytest.approx((1 / high, 1 / low))


def test_one_spike_does_not_prove_that_a_mean_is_higher():
    # With one such spike in 10,000 cases the mean is 1.1, and 1 sample in 10 holds one.
    values = Sample.of([1, 1000], [999, 1])
    assert fit_score(values, (0, np.inf), pass_fail=False).limits(0.05)[0] < 1.1


def test_a_large_sample_of_latencies_gets_the_usual_interval():
    values = np.random.default_rng(0).lognormal(0, 0.5, 20_000)
    estimate = fit_score(Sample.of(values), (0, np.inf), pass_fail=False).at(0.05)
    assert estimate.margin == pytest.approx(1.96 * values.std() / 20_000**0.5, rel=0.02)
