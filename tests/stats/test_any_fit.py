"""What must hold for every fit, on any mix of values, counts, clusters and weights."""

from itertools import pairwise
from math import inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from truegap.stats.means import fit_mean_ratio, fit_paired_gap, fit_score, fit_unpaired_gap
from truegap.stats.quantiles import fit_quantile, fit_quantile_ratio
from truegap.stats.sample import Sample
from truegap.stats.unseen import TIMEOUT

ALPHAS = [0.999, 0.8, 0.5, 0.2, 0.1, 0.06, 0.05, 0.04, 0.01, 1e-3, 1e-6, 1e-15]
SCALES = {
    "pass/fail": ((0, 1), lambda rng, n: rng.random(n) < rng.choice([0, 0.05, 0.5, 0.95, 1])),
    "rating": ((1, 5), lambda rng, n: 1 + rng.binomial(4, rng.choice([0, 0.5, 0.98]), n)),
    "share": ((0, 1), lambda rng, n: rng.beta(20, 2, n)),
    "latency": ((0, inf), lambda rng, n: rng.lognormal(0, rng.choice([0, 0.3, 2]), n)),
}


@st.composite
def versions(draw):
    """The old and new scores of the same cases, and the name of their scale."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, scale = draw(st.sampled_from([2, 3, 8, 40, 150])), draw(st.sampled_from(list(SCALES)))
    clusters, strata = (
        rng.permutation(np.arange(n) % rng.integers(2, n + 1)) if draw(st.booleans()) else None
        for _ in range(2)
    )
    shares = None if strata is None else rng.dirichlet(np.ones(strata.max() + 1))
    counts = rng.integers(1, draw(st.sampled_from([2, 20])), n).astype(float)
    old, new = (np.asarray(SCALES[scale][1](rng, n), dtype=float) for _ in range(2))
    return (*(Sample(side, counts, clusters, strata, shares) for side in (old, new)), scale)


def paired_gap(old, new, scale, conservative=False):
    changes = new.with_values(new.values - old.values)
    return fit_paired_gap(changes, SCALES[scale][0], scale == "pass/fail", conservative)


FITS = {
    "score": lambda old, new, scale: fit_score(new, SCALES[scale][0], scale == "pass/fail"),
    "paired": paired_gap,
    "unpaired": lambda old, new, scale: fit_unpaired_gap(
        old, new, SCALES[scale][0], scale == "pass/fail"
    ),
    "ratio": lambda old, new, _: fit_mean_ratio(old, new, True),
    "unpaired ratio": lambda old, new, _: fit_mean_ratio(old, new, False),
    "guarded ratio": lambda old, new, _: fit_mean_ratio(old, new, True, TIMEOUT),
    "p95": lambda old, new, _: fit_quantile(new, 0.95),
    "median ratio": lambda old, new, _: fit_quantile_ratio(old, new, 0.5),
    "paired median ratio": lambda old, new, _: fit_quantile_ratio(
        old, new.with_values(old.values + new.values / 9), 0.5, paired=True
    ),
}


@pytest.mark.parametrize("name", FITS)
@given(versions())
def test_limits_hold_the_estimate_and_widen_as_alpha_falls(name, drawn):
    fit = FITS[name](*drawn)
    if fit is not None:
        nested = [(fit.estimate, fit.estimate), *map(fit.limits, ALPHAS)]
        for (low, high), (wider_low, wider_high) in pairwise(nested):
            assert wider_low <= low + 1e-7
            assert wider_high >= high - 1e-7


@pytest.mark.parametrize("name", ["score", "paired", "unpaired"])
@given(versions())
def test_a_mean_never_has_an_interval_of_zero_width(name, drawn):
    assert FITS[name](*drawn).at(0.05).margin > 0


@given(versions())
def test_swapping_the_versions_mirrors_the_gap(drawn):
    old, new, scale = drawn
    low, high = paired_gap(old, new, scale).limits(0.05)
    assert paired_gap(new, old, scale).limits(0.05) == pytest.approx((-high, -low), abs=1e-5)


@given(versions())
def test_the_conservative_gap_holds_the_default_one(drawn):
    low, high = paired_gap(*drawn).limits(0.05)
    wide_low, wide_high = paired_gap(*drawn, conservative=True).limits(0.05)
    assert wide_low <= low + 1e-7
    assert wide_high >= high - 1e-7
