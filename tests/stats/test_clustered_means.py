"""Clustered cases: reference values, statsmodels as a referee, and properties of any design."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power

from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.sample import Sample, cr2_variance, design_effect, effective_cases


def clustered(*groups):
    """One entry per case, from each cluster's (passes, cases)."""
    values = np.concatenate([np.arange(cases) < passes for passes, cases in groups])
    clusters = np.repeat(np.arange(len(groups)), [cases for _, cases in groups])
    return Sample(values.astype(float), np.ones(len(values)), clusters)


def counted(*groups):
    """The same sample, with like cases counted together."""
    counts = np.ravel([(passes, cases - passes) for passes, cases in groups]).astype(float)
    return Sample(np.tile([1.0, 0.0], len(groups)), counts, np.arange(len(counts)) // 2)


@pytest.mark.parametrize("build", [clustered, counted])
def test_ten_clean_clusters_give_the_reference_interval(build):
    sample = build(*[(10, 10)] * 10)
    assert design_effect(sample) == pytest.approx((3.25, 9), abs=6e-5)
    assert effective_cases(sample)[0] == pytest.approx(100 / 3.25, abs=1e-3)
    limits = fit_score(sample, (0, 1), pass_fail=True).limits(0.05)
    assert limits == pytest.approx((0.8574, 1), abs=6e-5)


@pytest.mark.parametrize("build", [clustered, counted])
def test_failures_in_every_cluster_leave_just_bell_and_mccaffreys_figures(build):
    groups = (9, 10), (9, 10), (18, 20), (10, 20), (4, 5), (14, 15)
    plain = clustered(*groups)
    # Their formulas, with the matrices written out.
    residual = np.eye(80) - 1 / 80
    columns = []
    for cluster in range(6):
        rows = plain.clusters == cluster
        adjustment = fractional_matrix_power(residual[np.ix_(rows, rows)], -0.5)
        columns.append(residual[:, rows] @ adjustment.sum(axis=1) / 80)
    columns = np.array(columns)
    effect = ((columns @ plain.values) ** 2).sum() / (plain.values.var(ddof=1) / 80)
    roots = np.linalg.eigvalsh(columns @ columns.T)
    df = roots.sum() ** 2 / (roots @ roots)
    assert design_effect(build(*groups)) == pytest.approx((effect, df))
    assert design_effect(build(*groups), conservative=True)[1] == pytest.approx(3.9522, abs=6e-5)


def test_cr2_of_equal_clusters_is_the_t_test_of_their_means():
    means = np.random.default_rng(0).normal(size=7)
    effects = [means.mean() - np.delete(means, index).mean() for index in range(7)]
    variance, df = cr2_variance(np.array(effects), np.full(7, 1 / 7))
    assert (variance, df) == pytest.approx((means.var(ddof=1) / 7, 6))


def test_with_many_clusters_the_margin_is_the_usual_cluster_robust_one():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(2000), 5)
    values = np.clip(rng.normal(0, 0.2, 2000)[clusters] + rng.normal(0, 0.2, 10_000), -1, 1)
    robust = sm.OLS(values, np.ones(10_000)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    fit = fit_paired_gap(Sample(values, np.ones(10_000), clusters), (0, 1), pass_fail=False)
    assert fit.at(0.05).margin == pytest.approx(1.96 * robust.bse[0], rel=0.01)


def test_copies_of_a_case_within_its_cluster_add_no_evidence():
    copies = clustered(*[(20, 20)] * 30, *[(0, 20)] * 10)
    assert effective_cases(copies)[0] <= 40


groups = st.lists(
    st.integers(1, 30).flatmap(lambda cases: st.tuples(st.integers(0, cases), st.just(cases))),
    min_size=2,
    max_size=12,
)


@given(groups)
def test_clusters_never_count_for_more_than_independent_cases(groups):
    sample = counted(*groups)
    cases, df = effective_cases(sample)
    assert 0 < cases <= sample.size
    assert 1 <= df <= len(groups) - 1 + 1e-9
    assert design_effect(sample) == pytest.approx(design_effect(clustered(*groups)))


def test_the_conservative_interval_allows_for_clusters_that_fail_whole():
    # If a quarter of all clusters do, ten clean ones still turn up 5.6% of the time.
    fit = fit_score(clustered(*[(10, 10)] * 10), (0, 1), pass_fail=True, conservative=True)
    assert fit.at(0.05).low < 0.75


def test_a_gap_measures_its_variance_as_bell_and_mccaffrey_do():
    sizes = np.tile([2, 3, 40], 300)
    clusters, n = np.repeat(np.arange(900), sizes), sizes.sum()
    values = np.random.default_rng(0).choice([-1.0, 1.0], 900)[clusters]
    residuals = np.bincount(clusters, values - values.mean())
    variance = (residuals**2 / (1 - sizes / n)).sum() / n**2
    cases, _ = effective_cases(Sample(values, np.ones(n), clusters))
    assert cases == pytest.approx(values.var(ddof=1) / variance, rel=0.002)


def test_a_rate_holds_when_its_failures_bunch_in_a_few_clusters():
    rng = np.random.default_rng(0)
    # Each cluster's own rate is drawn so that the mean is 93% and the correlation 0.5.
    draws = np.sort(rng.binomial(10, rng.beta(0.93, 0.07, (1500, 20))))
    covered = 0
    for passes, times in zip(*np.unique(draws, axis=0, return_counts=True), strict=True):
        sample = counted(*((count, 10) for count in passes))
        covered += times * (fit_score(sample, (0, 1), pass_fail=True).at(0.05).side(0.93) == 0)
    assert covered / 1500 >= 0.93
