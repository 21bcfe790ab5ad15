"""Reference values worked out independently of this code, and other libraries as referees."""

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from truegap.stats.estimate import z_quantile
from truegap.stats.means import fit_paired_gap, fit_score, fit_unpaired_gap, score_limits
from truegap.stats.rates import clopper_pearson, modified_wilson, tango, wilson
from truegap.stats.sample import Sample


def near(*limits):
    return pytest.approx(limits, abs=6e-5)


def rate(passes, cases):
    return Sample.of([1, 0], [passes, cases - passes])


def changes(fixed, broken, cases):
    return Sample.of([1, -1, 0], [fixed, broken, cases - fixed - broken])


@pytest.mark.parametrize(
    ("passes", "cases", "low", "high"),
    [
        (45, 50, 0.7864, 0.9565),
        (49, 50, 0.8950, 0.9990),
        (50, 50, 0.9287, 1),
        (197, 200, 0.9568, 0.9959),
    ],
)
def test_modified_wilson_reference_values(passes, cases, low, high):
    assert modified_wilson(passes, cases, 0.05) == near(low, high)


@pytest.mark.parametrize("passes", [0, 1, 7, 19, 20])
def test_rate_intervals_match_statsmodels(passes):
    assert wilson(passes, 20, 0.1) == near(*proportion_confint(passes, 20, 0.1, "wilson"))
    assert clopper_pearson(passes, 20, 0.1) == near(*proportion_confint(passes, 20, 0.1, "beta"))


@pytest.mark.parametrize(
    ("counts", "correction", "low", "high"),
    [
        ((15, 12, 200), 0, -0.0378, 0.0689),
        ((15, 12, 200), 1, -0.0433, 0.0743),
        ((4, 0, 50), 0, 0.0029, 0.1884),
        ((0, 0, 50), 0, -0.0713, 0.0713),
    ],
)
def test_tango_reference_values(counts, correction, low, high):
    assert tango(*counts, 0.05, correction) == near(low, high)


@pytest.mark.parametrize(("fixed", "broken"), [(15, 12), (33, 75), (9, 9), (14, 2)])
def test_the_p_value_of_a_paired_gap_is_mcnemars(fixed, broken):
    expected = mcnemar([[0, fixed], [broken, 0]], exact=False, correction=False).pvalue
    fit = fit_paired_gap(changes(fixed, broken, 200), (0, 1), pass_fail=True)
    assert fit.p_value() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("new", "old", "low", "high"),
    [((56, 70), (48, 80), 0.0524, 0.3339), ((48, 50), (45, 50), -0.0502, 0.1772)],
)
def test_newcombe_reference_values(new, old, low, high):
    limits = fit_unpaired_gap(rate(*old), rate(*new), (0, 1), pass_fail=True).limits(0.05)
    assert limits == near(low, high)
    assert limits == near(*confint_proportions_2indep(*new, *old, method="newcomb"))


def test_a_rating_reference_value():
    fit = fit_score(Sample.of([5, 4, 2], [40, 8, 2]), (1, 5), pass_fail=False)
    assert fit.limits(0.05) == near(4.4340, 4.8514)


@pytest.mark.parametrize(
    ("values", "counts", "low", "high"),
    [
        ([-1, 0, 1, 2], [6, 24, 17, 3], 0.1220, 0.5679),
        ([0], [50], -0.2989, 0.2989),
        ([1], [30], 0.6329, 1.1224),
    ],
)
def test_rating_gap_reference_values(values, counts, low, high):
    fit = fit_paired_gap(Sample.of(np.repeat(values, counts)), (1, 5), pass_fail=False)
    assert fit.limits(0.05) == near(low, high)


@pytest.mark.parametrize(("a", "b"), [(15, 12), (4, 0), (0, 0), (0, 50), (25, 25)])
def test_the_bounded_interval_is_wilson_and_tango_on_their_data(a, b):
    z = z_quantile(0.05)
    assert score_limits(rate(b, 50), (0, 1), z) == near(*wilson(b, 50, 0.05))
    assert score_limits(changes(a, b, 50), (-1, 1), z) == near(*tango(a, b, 50, 0.05))
