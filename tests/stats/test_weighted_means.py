"""Slices reweighted to a fixed mix."""

import numpy as np
import pytest
from scipy.stats import binom

from truegap.stats.means import fit_score
from truegap.stats.sample import Sample, effective_cases, kish_size, variance_of_mean


def sliced(shares, *slices):
    """A weighted sample, from each slice's (passes, cases)."""
    counts = np.ravel([(passes, cases - passes) for passes, cases in slices]).astype(float)
    strata = np.arange(len(counts)) // 2
    return Sample(np.tile([1.0, 0.0], len(slices)), counts, None, strata, np.array(shares))


def interval(sample):
    return fit_score(sample, (0, 1), pass_fail=True).at(0.05)


def test_the_interval_uses_the_same_weights_as_the_mean():
    sample = sliced([0.5, 0.5], (5, 10), (500, 1000))
    assert sample.mean == 0.5
    assert variance_of_mean(sample) ** 0.5 == pytest.approx(0.084, abs=5e-4)
    # A score interval at 50% is a little narrower than 1.96 standard errors.
    assert 0.8 * 1.96 * 0.084 < interval(sample).margin < 1.96 * 0.084


def test_the_effective_size_is_kishs():
    weights = np.repeat([0.5 / 10, 0.5 / 1000], [10, 1000])
    sample = sliced([0.5, 0.5], (5, 10), (500, 1000))
    assert kish_size(sample) == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert effective_cases(sample)[0] <= kish_size(sample)


def test_large_slices_give_the_textbook_stratified_interval():
    estimate = interval(sliced([0.7, 0.3], (9000, 10_000), (12_000, 20_000)))
    error = (0.7**2 * 0.9 * 0.1 / 10_000 + 0.3**2 * 0.6 * 0.4 / 20_000) ** 0.5
    assert estimate.estimate == pytest.approx(0.81)
    assert estimate.margin == pytest.approx(1.96 * error, rel=0.002)


def test_a_small_heavy_slice_that_all_passed_may_still_hide_failures():
    # Five passes of five happen more than 5% of the time at a true rate of 55%.
    assert interval(sliced([0.5, 0.5], (5, 5), (1000, 1000))).low < 0.5 * 0.55 + 0.5


@pytest.mark.parametrize("rates", [(0.5, 0.5), (0.8, 0.95), (0.97, 0.7)])
def test_exact_coverage_with_a_small_heavy_slice(rates):
    truth, covered = sum(rates) / 2, 0.0
    for small, large in np.ndindex(7, 21):
        chance = binom.pmf(small, 6, rates[0]) * binom.pmf(large, 20, rates[1])
        if chance > 1e-4:
            covered += chance * (
                interval(sliced([0.5, 0.5], (small, 6), (large, 20))).side(truth) == 0
            )
    assert covered >= 0.93
