"""Quantiles from order statistics. The values 1 to n stand for their own ranks."""

from math import inf

import numpy as np
import pytest
from scipy.stats import binom, quantile_test

from truegap.stats.quantiles import fit_quantile, fit_quantile_ratio
from truegap.stats.sample import Sample


def ranks(n):
    return Sample.of(np.arange(n, 0, -1))


@pytest.mark.parametrize(
    ("n", "estimate", "low", "high"), [(72, 69, 64, 72), (100, 95, 90, 100), (200, 190, 184, 197)]
)
def test_p95_reference_ranks(n, estimate, low, high):
    fit = fit_quantile(ranks(n), 0.95)
    assert (fit.estimate, *fit.limits(0.05)) == (estimate, low, high)


def test_below_72_cases_p95_has_no_upper_limit():
    assert fit_quantile(ranks(71), 0.95).limits(0.05)[1] == inf
    assert fit_quantile_ratio(ranks(500), ranks(71), 0.95).limits(0.05)[1] == inf


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9, 0.99])
def test_limits_match_scipy(q):
    values = np.random.default_rng(0).lognormal(size=700)
    expected = quantile_test(values, p=q).confidence_interval(0.9)
    assert fit_quantile(Sample.of(values), q).limits(0.1) == tuple(expected)


def test_p95_never_covers_less_than_its_level():
    for n in range(72, 501, 7):
        low, high = fit_quantile(ranks(n), 0.95).limits(0.05)
        assert binom.cdf(high - 1, n, 0.95) - binom.cdf(low - 1, n, 0.95) >= 0.95


def test_counted_values_give_the_same_limits_as_listed_ones():
    values, counts = [3, 1, 2, 9, 7], [40, 90, 60, 4, 6]
    listed = fit_quantile(Sample.of(np.repeat(values, counts)), 0.95)
    assert fit_quantile(Sample.of(values, counts), 0.95).at(0.05) == listed.at(0.05)


def test_slow_cases_that_share_a_cluster_widen_the_limits():
    values = np.arange(1.0, 1001)
    together = Sample(values, np.ones(1000), np.arange(1000) // 10)
    low, high = fit_quantile(Sample.of(values), 0.5).limits(0.05)
    wide_low, wide_high = fit_quantile(together, 0.5).limits(0.05)
    assert (wide_high - wide_low) / (high - low) == pytest.approx(10**0.5, rel=0.1)


def test_weights_move_the_quantile():
    strata = np.repeat([0, 1], [900, 100])
    sample = Sample(np.arange(1.0, 1001), np.ones(1000), None, strata, np.array([0.5, 0.5]))
    assert fit_quantile(sample, 0.75).estimate == 950


def test_there_is_no_ratio_to_a_quantile_of_zero():
    assert fit_quantile_ratio(Sample.of([0] * 100), ranks(100), 0.95) is None


@pytest.mark.parametrize("clusters", [None, np.arange(300) // 3])
def test_pairing_narrows_a_ratio_only_if_the_same_cases_are_slow(clusters):
    latencies = np.random.default_rng(0).lognormal(0, 0.5, 300)
    old = Sample(latencies, np.ones(300), clusters)

    def narrowing(values):
        fits = (fit_quantile_ratio(old, old.with_values(values), 0.9, paired) for paired in (1, 0))
        return np.divide(*(fit.at(0.05).margin for fit in fits))

    assert narrowing(latencies * 1.05) < 0.5
    assert narrowing(1 / latencies) == 1


def test_a_paired_ratio_holds_when_a_few_cases_become_very_slow():
    rng = np.random.default_rng(0)
    # With 3% far beyond the rest, the new p95 is the old quantile at 0.95 / 0.97.
    truth, covered = 1 / 0.97, 0
    for old in rng.random((300, 200)):
        new = np.where(rng.random(200) < 0.03, 10, old)
        fit = fit_quantile_ratio(Sample.of(old), Sample.of(new), 0.95, paired=True)
        covered += fit.at(0.05).side(truth) == 0
    assert covered / 300 >= 0.93
