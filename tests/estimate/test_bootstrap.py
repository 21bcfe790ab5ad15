import numpy as np
import polars as pl
import pytest
from pytest import approx
from results_made_up import ends, paired
from scipy import stats

from truegap import InputError, compare, score


def test_seventeen_of_twenty_is_about_70_to_100_on_every_run():
    runs = [score([1] * 17 + [0] * 3, method="bootstrap").versions[0].score for _ in range(2)]
    assert runs[0] == runs[1]
    assert ends(runs[0]) == approx((0.7, 1.0))


def test_the_paired_bootstrap_of_fifteen_fixed_and_twelve_broken():
    gap = compare(*paired(172, 15, 12, 1), method="bootstrap").gap
    assert ends(gap, 100) == approx((-3.5, 6.5), abs=0.51)


def test_a_bootstrap_of_cases_that_never_vary_has_width():
    assert ends(score([0] * 20, method="bootstrap").versions[0].score) == approx(
        (0, 0.161), abs=1e-3
    )
    assert compare([3] * 30, [3] * 30, statistic="median").gap.margin > 0


@pytest.mark.parametrize("cases", [151, 3000])
@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_the_paired_bootstrap_agrees_with_scipy(cases, statistic):
    rng = np.random.default_rng(0)
    old = rng.beta(2, 3, cases)
    new = np.clip(old + rng.normal(0.03, 0.1, cases), 0, 1)
    summary = getattr(np, statistic)
    expected = stats.bootstrap(
        (old, new),
        lambda a, b, axis: summary(b, axis=axis) - summary(a, axis=axis),
        paired=True,
        method="percentile",
        n_resamples=2000,
        random_state=rng,
    ).confidence_interval
    gap = compare(old, new, method="bootstrap", statistic=statistic).gap
    assert gap.estimate == approx(summary(new) - summary(old))
    assert ends(gap) == approx(tuple(expected), abs=0.15 * gap.margin)


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_copies_within_a_cluster_add_no_certainty(statistic):
    values = np.random.default_rng(0).random(80)
    copies = pl.DataFrame(
        {"case": range(800), "score": np.repeat(values, 10), "cluster": np.repeat(range(80), 10)}
    )
    alone, clustered = (
        score(source, method="bootstrap", statistic=statistic).versions[0].score
        for source in (values, copies)
    )
    assert clustered.margin == approx(alone.margin, rel=0.15)


def test_the_median_of_pass_fail_is_refused():
    with pytest.raises(InputError, match="median of pass/fail"):
        score([1, 0, 1], statistic="median")
