"""Rare values that a sample may miss. Coverage is enumerated over how many of them it holds."""

import numpy as np
import pytest
from scipy.stats import binom, t

from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.sample import Sample


def coverage(fit_of, usual, rare, cases, expected):
    """Of the mean of `usual` values, `expected` of which are replaced by the `rare` one."""
    rate, counts = expected / cases, np.arange(20)
    truth = (1 - rate) * usual + rate * rare
    fits = (fit_of(Sample.of([usual, rare], [cases - count, count])) for count in counts)
    return binom.pmf(counts, cases, rate) @ [fit.at(0.05).side(truth) == 0 for fit in fits]


@pytest.mark.parametrize("cases", [30, 400])
@pytest.mark.parametrize("usual", [0, 0.1, -0.3])
def test_a_gap_in_ratings_holds_against_rare_collapses(cases, usual):
    def gap(sample):
        return fit_paired_gap(sample, (1, 5), pass_fail=False)

    assert min(coverage(gap, usual, -4, cases, k / 4) for k in range(1, 20)) >= 0.93


def test_thirty_small_gains_do_not_prove_a_gain():
    # If 8% of cases lose the whole scale there is no gain, and 8% of samples hold none of them.
    gains = Sample.of(np.linspace(0.07, 0.1, 30))
    assert fit_paired_gap(gains, (0, 1), pass_fail=False).at(0.05).side() == 0


def test_a_large_noisy_sample_is_not_widened():
    changes = np.repeat([-1, 0, 1], [100, 250, 150])
    margin = t.ppf(0.975, 499) * changes.std(ddof=1) / 500**0.5
    fit = fit_paired_gap(Sample.of(changes), (1, 5), pass_fail=False)
    assert fit.at(0.05).margin == pytest.approx(margin, rel=0.01)


@pytest.mark.parametrize("expected", [0.1, 0.17, 0.5, 1])
@pytest.mark.parametrize(("usual", "rare"), [(5, 4), (1, 5)])
def test_a_rating_holds_beside_the_end_of_its_scale(usual, rare, expected):
    def score(sample):
        return fit_score(sample, (1, 5), pass_fail=False)

    assert coverage(score, usual, rare, 200, expected) >= 0.93


def test_a_dozen_gains_of_one_rating_do_not_prove_a_gain():
    # If one case in five falls by 4 there is no gain, and 7% of such samples hold none of them.
    assert fit_paired_gap(Sample.of([1] * 12), (1, 5), pass_fail=False).at(0.05).side() == 0
