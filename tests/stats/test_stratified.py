"""The stratified estimate from labels, and how labels are allocated to the strata."""

from itertools import product
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from truegap.stats.estimate import Fit
from truegap.stats.rates import tango, wilson
from truegap.stats.stratified import (
    Stratum,
    VarianceAdjustment,
    allocate,
    expected_width,
    fit_strata,
)

GAP = (-1.0, 1.0)
NOISY = (700, 80, 120, 100), [(1, 58, 1), (6, 6, 0), (0, 7, 9), (1, 10, 1)]
CLEAN = (800, 40, 60, 100), [(0, 30, 0), (5, 0, 0), (0, 0, 5), (0, 10, 0)]


def strata(sizes, counts):
    """Both pass, only old passes, only new passes, both fail; counts of -1, 0 and +1."""
    return [
        Stratum(size, dict(zip((-1, 0, 1), seen, strict=True)), grader_mean)
        for size, seen, grader_mean in zip(sizes, counts, (0, -1, 1, 0), strict=False)
    ]


def figures(fit):
    return [fit.estimate, *fit.limits(0.05)]


@pytest.mark.parametrize(
    ("audit", "expected"),
    [
        (NOISY, [0.0275, -0.0369, 0.0917]),
        (CLEAN, [0.02, -0.0747, 0.1143]),
        ((CLEAN[0], [*CLEAN[1][:3], (0, 0, 0)]), [0.02, -0.1772, 0.2166]),
    ],
)
def test_the_reference_audits(audit, expected):
    assert figures(fit_strata(strata(*audit), GAP)) == pytest.approx(expected, abs=5e-5)


def test_one_stratum_is_tangos_interval_or_wilsons():
    gap = fit_strata([Stratum(200, {1: 15, -1: 12, 0: 173})], GAP)
    assert gap.limits(0.05) == pytest.approx(tango(15, 12, 200, 0.05), abs=1e-6)
    assert gap.p_value() == pytest.approx(0.5637, abs=5e-5)
    rate = fit_strata([Stratum(900, {1: 45, 0: 5})], (0, 1))
    assert rate.limits(0.05) == pytest.approx(wilson(45, 50, 0.05), abs=1e-6)


def test_an_empty_stratum_changes_nothing():
    with_empty = [*strata(*NOISY), Stratum(0, {})]
    assert figures(fit_strata(with_empty, GAP)) == figures(fit_strata(strata(*NOISY), GAP))


def test_with_no_label_the_gap_could_be_anything():
    fit = fit_strata(strata(NOISY[0], [(0, 0, 0)] * 4), GAP)
    assert figures(fit) == pytest.approx([0.04, -1, 1])
    assert fit.p_value() == 1


def test_fully_labelled_strata_keep_the_uncertainty_of_the_cases():
    counts = [(0, 1600, 0), (120, 0, 0), (0, 0, 150), (0, 130, 0)]
    fit = fit_strata(strata((1600, 120, 150, 130), counts), GAP)
    assert fit.limits(0.05) == pytest.approx(tango(150, 120, 2000, 0.05), abs=1e-3)


def test_a_conservative_interval_holds_the_default():
    plain = fit_strata(strata(*NOISY), GAP).limits(0.05)
    wide = fit_strata(strata(*NOISY), GAP, VarianceAdjustment(conservative=True)).limits(0.05)
    assert wide[0] < plain[0] < plain[1] < wide[1]


counts = st.lists(st.tuples(*[st.integers(0, 40)] * 3), min_size=4, max_size=4)


@given(counts, st.sampled_from([VarianceAdjustment(), VarianceAdjustment(1e-4, 2.0, 9, True)]))
def test_the_p_value_is_where_the_interval_meets_zero(seen, adjustment):
    fit = fit_strata(strata((700, 130, 120, 150), seen), GAP, adjustment)
    by_search = Fit(fit.estimate, fit.method, fit.limits).p_value()
    assert fit.p_value() == pytest.approx(by_search, abs=1e-4)


@given(counts)
def test_swapping_the_versions_mirrors_the_interval(seen):
    low, high = fit_strata(strata((700, 130, 120, 150), seen), GAP).limits(0.05)
    swapped = [seen[h][::-1] for h in (0, 2, 1, 3)]
    mirrored = fit_strata(strata((700, 120, 130, 150), swapped), GAP).limits(0.05)
    assert low < high
    assert mirrored == pytest.approx((-high, -low), abs=1e-6)


@pytest.mark.parametrize("labels", [(25, 15), (70, 30)])
def test_one_versions_rate_is_covered_by_exact_enumeration(labels):
    shares = 0.8, 0.2
    outcomes = list(product(*(range(n + 1) for n in labels)))
    limits = np.array(
        [
            fit_strata(
                [
                    Stratum(share * 1e9, {1: x, 0: n - x})
                    for share, x, n in zip(shares, passes, labels, strict=True)
                ],
                (0, 1),
            ).limits(0.05)
            for passes in outcomes
        ]
    )
    coverage = []
    for rates in product((0.8, 0.9, 0.95, 0.98, 1), (0, 0.05, 0.2, 0.5)):
        truth = np.dot(shares, rates)
        chances = prod(binom.pmf(np.array(outcomes), labels, rates).T)
        coverage.append(chances @ ((limits[:, 0] <= truth) & (truth <= limits[:, 1])))
    # Wilson's own interval dips to 92.6% at 20 of 25.
    assert min(coverage) > 0.925
    assert np.mean(coverage) > 0.95


VERDICTS = [(1, 1), (1, 0), (0, 1), (0, 0)]
SIZES = [700, 80, 120, 100]


@pytest.mark.parametrize("verdicts", [None, VERDICTS])
def test_the_reference_allocation(verdicts):
    assert allocate(SIZES, 100, verdicts) == [61, 11, 15, 13]


def test_cases_that_differ_or_fail_are_drawn_at_a_higher_rate():
    rates = [n / size for n, size in zip(allocate(SIZES, 250, VERDICTS), SIZES, strict=True)]
    assert min(rates[1:]) > 1.5 * rates[0]


@given(st.lists(st.integers(0, 300), min_size=4, max_size=4), *[st.integers(0, 300)] * 2)
def test_drawing_in_rounds_changes_nothing(sizes, first, more):
    start, whole = allocate(sizes, first, VERDICTS), allocate(sizes, first + more, VERDICTS)
    assert allocate(sizes, first + more, VERDICTS, have=start) == whole
    assert sum(whole) == min(first + more, sum(sizes))
    assert all(a <= b <= size for a, b, size in zip(start, whole, sizes, strict=True))


def test_a_perfect_graders_width_is_that_of_the_clean_reference_audit():
    sizes, counts = [800, 40, 60, 100], [30, 5, 5, 10]
    width = expected_width(sizes, counts, VERDICTS, false_fail=0, false_pass=0)
    assert width == pytest.approx(0.1143 + 0.0747, abs=1e-4)


def test_identical_answers_narrow_the_interval_for_free():
    counts = allocate(SIZES, 100, VERDICTS)
    alone = expected_width(SIZES, counts, VERDICTS)
    assert expected_width(SIZES, counts, VERDICTS, identical=1000) == pytest.approx(alone / 2, 0.02)


def test_two_strata_give_their_weighted_gap_and_prove_it():
    agreed, fixed = Stratum(800, {0: 59, 1: 1}), Stratum(200, {0: 10, 1: 30})
    gap = fit_strata([agreed, fixed], bounds=(-1, 1)).at(0.05)
    assert (round(gap.estimate, 3), gap.side()) == (0.163, 1)


def test_a_hundred_labels_give_a_gap_14_points_wide_under_the_default_error_rates():
    verdicts = [(1, 1), (1, 0), (0, 1), (0, 0)]
    assert round(expected_width([700, 80, 120, 100], [61, 11, 15, 13], verdicts), 2) == 0.14
