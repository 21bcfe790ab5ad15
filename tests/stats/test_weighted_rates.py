import numpy as np
import pytest
from scipy.stats import binom, binomtest, pearsonr
from statsmodels.stats.inter_rater import cohens_kappa

from truegap.stats.agreement import fit_correlation, fit_kappa, fit_shared_errors
from truegap.stats.weighted_rates import Rate, Weighting


def hits(count, size):
    return 1.0 * (np.arange(size) < count)


@pytest.mark.parametrize(("count", "size"), [(0, 20), (1, 1), (1, 50), (16, 164), (30, 30)])
def test_equal_weights_give_the_exact_interval(count, size):
    found = Rate.of(Weighting.census(np.arange(size)), hits(count, size)).fit().limits(0.05)
    assert found == pytest.approx(tuple(binomtest(count, size).proportion_ci()))


def test_a_case_whose_answers_always_agree_counts_once():
    twice = Rate.of(Weighting.census(np.arange(100) // 2), hits(10, 100)).fit().limits(0.05)
    assert twice == pytest.approx(tuple(binomtest(5, 50).proportion_ci()))


def test_coverage_holds_where_a_heavy_stratum_may_show_nothing():
    cells = np.repeat([0, 1], [900, 100])
    weighting = Weighting(cells, np.arange(1000), np.r_[0:20, 900:920])
    limits = np.array(
        [
            [
                Rate.of(weighting, np.r_[hits(heavy, 20), hits(light, 20)]).fit().limits(0.05)
                for light in range(21)
            ]
            for heavy in range(21)
        ]
    )
    for heavy in (0.005, 0.03, 0.08, 0.15, 0.5):
        for light in (0.05, 0.5, 0.95):
            chances = np.outer(binom.pmf(range(21), 20, heavy), binom.pmf(range(21), 20, light))
            true = 0.9 * heavy + 0.1 * light
            assert chances[(limits[..., 0] <= true) & (true <= limits[..., 1])].sum() >= 0.94


@pytest.mark.parametrize("graded", [False, True])
def test_kappa_agrees_with_statsmodels(graded):
    table = np.array([[30, 6, 2], [9, 20, 5], [1, 7, 20]])
    first, second = (np.repeat(side.ravel(), table.ravel()) / 2 for side in np.indices((3, 3)))
    found = fit_kappa(first, second, np.arange(100), graded).at(0.05)
    theirs = cohens_kappa(table, wt="quadratic" if graded else None)
    assert found.estimate == pytest.approx(theirs.kappa)
    assert (found.low, found.high) == pytest.approx((theirs.kappa_low, theirs.kappa_upp), abs=0.07)


def test_raters_who_always_agree_still_get_an_interval():
    assert fit_kappa(hits(10, 20), hits(10, 20), np.arange(20)).at(0.05).low < 0.7
    assert fit_kappa(hits(20, 20), hits(20, 20), np.arange(20)) is None


def test_correlation_agrees_with_scipy():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    found = fit_correlation(Weighting.census(np.arange(200)), x, x + noise, np.ones(200, bool))
    theirs = pearsonr(x, x + noise)
    assert found.estimate == pytest.approx(theirs.statistic)
    assert found.limits(0.05) == pytest.approx(tuple(theirs.confidence_interval()), abs=0.01)


@pytest.mark.parametrize(("split", "shared"), [(0.244, 0), (0.162, 0.5), (0.08, 1)])
def test_sharing_is_on_the_scale_that_plan_uses(split, shared):
    """With 10% of cases truly differing and both error rates at 10%, verdicts split on 24.4% if
    mistakes are independent, and on 8% if they are fully shared."""
    kinds = {
        # Rightly passed, wrongly failed, wrongly passed, rightly failed: how many if independent,
        # and how many if shared.
        (2, 0, 0, 0): (6480, 7200),
        (1, 1, 0, 0): (1440, 0),
        (0, 2, 0, 0): (80, 800),
        (0, 0, 0, 2): (810, 900),
        (0, 0, 1, 1): (180, 0),
        (0, 0, 2, 0): (10, 100),
        (1, 0, 0, 1): (810, 800),
        (1, 0, 1, 0): (90, 100),
        (0, 1, 0, 1): (90, 100),
        (0, 1, 1, 0): (10, 0),
    }
    counts = (np.array(list(kinds.values())) @ [1 - shared, shared]).astype(int)
    outcomes = np.repeat(list(kinds), counts, axis=0)
    assert (outcomes[:, 0] + outcomes[:, 2] == 1).mean() == pytest.approx(split)
    assert fit_shared_errors(outcomes, np.ones(10_000)).estimate == pytest.approx(shared, abs=1e-9)
