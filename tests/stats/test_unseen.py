"""Rare values that a sample may miss. Coverage is enumerated over how many of them it holds."""

import numpy as np
import pytest
from scipy.stats import binom, t

from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.sample import Sample
from truegap.stats.unseen import plausible_change, unseen_drop


def coverage(fit_of, usual, rare, cases, expected):
    """Of the mean of `usual` values, `expected` of which are replaced by the `rare` one."""
    rate, counts = expected / cases, np.arange(20)
    truth = (1 - rate) * usual + rate * rare
    fits = (fit_of(Sample.of([usual, rare], [cases - count, count])) for count in counts)
    return binom.pmf(counts, cases, rate) @ [fit.at(0.05).side(truth) == 0 for fit in fits]


@pytest.mark.parametrize("cases", [30, 400])
@pytest.mark.parametrize("usual", [0, 0.1, -0.3])
def test_a_conservative_gap_in_ratings_holds_against_rare_collapses(cases, usual):
    def gap(sample):
        return fit_paired_gap(sample, (1, 5), pass_fail=False, conservative=True)

    assert min(coverage(gap, usual, -4, cases, k / 4) for k in range(1, 20)) >= 0.93


def test_thirty_small_gains_prove_a_gain_unless_collapses_are_feared():
    # If 8% of cases lose the whole scale there is no gain, and 8% of samples hold none of them.
    gains = Sample.of(np.linspace(0.07, 0.1, 30))
    assert fit_paired_gap(gains, (0, 1), pass_fail=False).at(0.05).side() == 1
    assert fit_paired_gap(gains, (0, 1), False, conservative=True).at(0.05).side() == 0


def test_the_unseen_drop_cancels_the_gain_and_is_missed_one_time_in_twenty():
    gains = Sample.of(np.linspace(-0.02, 0.1, 30))
    seen, share, size = unseen_drop(gains, span=1, alpha=0.05)
    assert seen == 0.02
    assert binom.pmf(0, 30, share) == pytest.approx(0.05)
    assert (1 - share) * 0.04 - share * size == pytest.approx(0)


@pytest.mark.parametrize("gains", [[0.3, 0.5] * 15, [-0.01, -0.02] * 15, [0.1] * 20 + [-0.9]])
def test_no_drop_is_named_if_it_is_too_large_for_the_scale_or_was_observed(gains):
    assert unseen_drop(Sample.of(gains), span=1, alpha=0.05) is None


def test_fifty_small_falls_are_a_fall():
    falls = Sample.of(-np.linspace(0.02, 0.06, 50))
    assert fit_paired_gap(falls, (0, 1), pass_fail=False).at(0.05).side() == -1


def test_rounding_error_is_no_change():
    assert plausible_change(Sample.of([0.1 + 0.2 - 0.3, 0.7 + 0.1 - 0.8, 0]), span=1) == 1


@pytest.mark.parametrize("bounds", [(0, 1), (0, np.inf)])
def test_a_fine_grained_score_is_about_as_sharp_as_students_t(bounds):
    def width(scores, conservative):
        margin = t.ppf(0.975, 49) * scores.std(ddof=1) / 50**0.5
        return fit_score(Sample.of(scores), bounds, False, conservative).at(0.05).margin / margin

    samples = np.random.default_rng(0).normal(0.55, 0.02, (40, 50))
    assert 1 < np.median([width(scores, False) for scores in samples]) < 1.2
    assert width(samples[0], True) > 4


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


def test_a_dozen_gains_of_one_rating_do_not_prove_a_gain_conservatively():
    # If one case in five falls by 4 there is no gain, and 7% of such samples hold none of them.
    fit = fit_paired_gap(Sample.of([1] * 12), (1, 5), pass_fail=False, conservative=True)
    assert fit.at(0.05).side() == 0
