"""Coverage of the pass/fail defaults, by exact enumeration, and the tails behind them."""

import numpy as np
import pytest
from scipy.special import gammaincinv
from scipy.stats import binom, poisson

from truegap.stats.rates import (
    binomial_at_least,
    filled_tango,
    modified_wilson,
    poisson_lower_limit,
    tango,
    wilson,
)


def worst_coverage(interval, cases):
    """The lowest coverage at any rate: it is reached just outside one of the limits."""
    lows, highs = np.array([interval(passes, cases, 0.05) for passes in range(cases + 1)]).T
    rates = np.concatenate([lows - 1e-9, highs + 1e-9])
    rates = rates[(rates > 0) & (rates < 1), None]
    covered = (lows <= rates) & (rates <= highs)
    return (binom.pmf(np.arange(cases + 1), cases, rates) * covered).sum(axis=1).min()


@pytest.mark.parametrize("cases", [1, 2, 5, 10, 19, 30, 51, 100, 273])
def test_a_rate_is_covered_93_percent_of_the_time_at_worst(cases):
    assert worst_coverage(wilson, cases) < 0.93 <= worst_coverage(modified_wilson, cases)


def test_filling_the_dips_adds_under_one_percent_to_the_width():
    filled, plain = (
        sum(np.ptp(interval(passes, 50, 0.05)) for passes in range(51))
        for interval in (modified_wilson, wilson)
    )
    assert filled < 1.01 * plain


@pytest.mark.parametrize(
    ("passes", "cases", "low", "high"),
    [(95, 100, 88.8, 97.8), (90, 100, 82.6, 94.5), (0, 20, 0, 16.1), (184, 200, 87.4, 95.0)],
)
def test_the_usual_examples_keep_wilsons_limits(passes, cases, low, high):
    assert [round(100 * limit, 1) for limit in modified_wilson(passes, cases, 0.05)] == [low, high]


def test_a_gap_of_fixes_alone_is_covered_where_tango_dips():
    def coverage(interval):
        limits = (interval(fixed, 0, 100, 0.05) for fixed in range(101))
        return binom.pmf(range(101), 100, 0.055) @ [low <= 0.055 <= high for low, high in limits]

    assert coverage(tango) < 0.93 <= coverage(filled_tango)


@pytest.mark.parametrize("counts", [(15, 12, 200), (4, 0, 50), (0, 4, 50), (0, 0, 50)])
def test_the_usual_examples_keep_tangos_limits(counts):
    assert filled_tango(*counts, 0.05) == pytest.approx(tango(*counts, 0.05))


@pytest.mark.parametrize("cases", [1, 2, 7, 50, 3000, 10**6, 10**9])
@pytest.mark.parametrize("rate", [0, 1e-7, 0.03, 0.5, 0.999, 1])
def test_binomial_tails_are_scipys(cases, rate):
    spread = (cases * rate * (1 - rate)) ** 0.5
    around = (round(cases * rate + z * spread) for z in (-6, -2, 0, 1, 2, 9, 30))
    for count in {0, 1, cases, cases + 1, *around}:
        expected = binom.sf(count - 1, cases, rate)
        assert binomial_at_least(count, cases, rate) == pytest.approx(
            expected, rel=1e-11 + cases * 2e-14
        )


@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-8, 1e-100, 1e-300])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_poisson_limit_leaves_alpha_in_the_tail(count, alpha):
    assert poisson.sf(count - 1, poisson_lower_limit(count, alpha)) / alpha == pytest.approx(1)
    assert poisson_lower_limit(count, alpha) / gammaincinv(count, alpha) == pytest.approx(1)


def test_a_poisson_limit_never_exceeds_the_count():
    assert poisson_lower_limit(2, 0.99) == 2
