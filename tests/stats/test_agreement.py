import numpy as np
import pytest
from scipy.stats import pearsonr
from statsmodels.stats.inter_rater import cohens_kappa

from truegap.stats.agreement import fit_correlation, fit_kappa, fit_shared_errors
from truegap.stats.weighted_rates import Weighting


def hits(count, size):
    return 1.0 * (np.arange(size) < count)


@pytest.mark.parametrize("quadratic", [False, True])
def test_kappa_agrees_with_statsmodels(quadratic):
    table = np.array([[30, 6, 2], [9, 20, 5], [1, 7, 20]])
    first, second = (np.repeat(side.ravel(), table.ravel()) / 2 for side in np.indices((3, 3)))
    kappa = fit_kappa(first, second, np.arange(100), quadratic).at(0.05)
    theirs = cohens_kappa(table, wt="quadratic" if quadratic else None)
    assert kappa.estimate == pytest.approx(theirs.kappa)
    assert (kappa.low, kappa.high) == pytest.approx((theirs.kappa_low, theirs.kappa_upp), abs=0.07)


def test_raters_who_always_agree_still_get_an_interval():
    assert fit_kappa(hits(10, 20), hits(10, 20), np.arange(20)).at(0.05).low < 0.7
    assert fit_kappa(hits(20, 20), hits(20, 20), np.arange(20)) is None


def test_correlation_agrees_with_scipy():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    correlation = fit_correlation(
        Weighting.census(np.arange(200)), x, x + noise, np.ones(200, bool)
    )
    theirs = pearsonr(x, x + noise)
    assert correlation.estimate == pytest.approx(theirs.statistic)
    assert correlation.limits(0.05) == pytest.approx(tuple(theirs.confidence_interval()), abs=0.01)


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
