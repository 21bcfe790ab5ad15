"""Holm's procedure, with statsmodels as a referee."""

import numpy as np
import pytest
from scipy.stats import norm
from statsmodels.stats.multitest import multipletests

from truegap.stats.estimate import Fit
from truegap.stats.multiple import holm_intervals, holm_p_values, smallest_testable_size

FAMILIES = [np.random.default_rng(seed).uniform(-4, 4, seed % 9 + 1) for seed in range(18)]


def normal(z):
    return Fit(z, "normal", lambda alpha: (z - norm.isf(alpha / 2), z + norm.isf(alpha / 2)))


@pytest.mark.parametrize("zs", FAMILIES)
def test_adjusted_p_values_are_those_of_statsmodels(zs):
    p_values = 2 * norm.sf(np.abs(zs))
    assert holm_p_values(list(p_values)) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("zs", FAMILIES)
def test_an_interval_leaves_out_zero_exactly_where_holm_rejects(zs):
    rejected = multipletests(2 * norm.sf(np.abs(zs)), method="holm")[0]
    assert [
        bool(estimate.side()) for estimate in holm_intervals([normal(z) for z in zs], 0.05)
    ] == list(rejected)


def test_a_later_step_moves_only_the_limit_beside_zero():
    _, second = holm_intervals([normal(5), normal(2.1)], 0.05)
    assert (second.low, second.high) == pytest.approx((2.1 - 1.959964, 2.1 + 2.241403))


def test_comparisons_that_are_not_given_still_count():
    assert holm_intervals([normal(2.5)], 0.05)[0].side() == 1
    assert holm_intervals([normal(2.5)], 0.05, family=20)[0].side() == 0


def test_a_thousand_tiny_groups_do_not_make_the_test_stricter():
    # Six changes one way have an exact two-sided p of 1/32.
    assert (
        smallest_testable_size([100], 0.05) == smallest_testable_size([100] + [2] * 1000, 0.05) == 6
    )
