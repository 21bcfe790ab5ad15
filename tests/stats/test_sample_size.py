from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.power import TTestPower
from statsmodels.stats.proportion import (
    confint_proportions_2indep,
    samplesize_proportions_2indep_onetail,
)

from truegap.plan.evidence import intraclass_correlation
from truegap.plan.prices import corrected_power
from truegap.stats.planned_eval import OUTCOME_PAIRS, ErrorRates, PlannedEval
from truegap.stats.sample import Sample
from truegap.stats.sample_size import (
    exact_power,
    minimum_detectable_effect,
    normal_sample_size,
    power_at,
    required_sample_size,
)

PAIRED = PlannedEval(old=0.82, gap=0.03, discordance=0.1)
rates = st.floats(0, 0.45)


def mcnemar_power(cases, fixed, broken):
    b, c = np.indices((cases + 1, cases + 1))
    probabilities = stats.binom.pmf(c, cases, broken) * stats.binom.pmf(
        b, cases - c, fixed / (1 - broken)
    )
    return probabilities[b - c > stats.norm.ppf(0.975) * np.sqrt(b + c)].sum()


@pytest.mark.parametrize("cases", [60, 300, 870])
def test_paired_power_is_mcnemars_over_every_table(cases):
    assert exact_power(PAIRED, cases) == pytest.approx(mcnemar_power(cases, 0.065, 0.035), abs=1e-4)


def test_unpaired_power_is_newcombes_over_every_table():
    power = sum(
        stats.binom.pmf(old, 20, 0.4) * stats.binom.pmf(new, 20, 0.8)
        for old, new in product(range(21), repeat=2)
        if confint_proportions_2indep(new, 20, old, 20, method="newcomb")[0] > 0
    )
    assert exact_power(PlannedEval(old=0.4, gap=0.4, pairing="unpaired"), 20) == pytest.approx(
        power, abs=1e-4
    )


def test_the_formula_for_separate_sets_is_that_of_statsmodels():
    theirs = samplesize_proportions_2indep_onetail(0.05, 0.7, power=0.9, alpha=0.01)
    ours = normal_sample_size(
        PlannedEval(old=0.7, gap=0.05, pairing="unpaired", power=0.9, alpha=0.01)
    )
    assert ours == pytest.approx(theirs)


def test_where_the_formula_asks_for_too_many_the_plan_follows_the_real_power():
    design = replace(PAIRED, gap=0.1)
    assert mcnemar_power(round(normal_sample_size(design)), 0.1, 0) > 0.9
    assert 0.79 < mcnemar_power(required_sample_size(design), 0.1, 0) < 0.82


def test_a_large_eval_of_ratings_needs_what_a_t_test_does():
    design = PlannedEval(old=3, gap=0.05, sd=0.9, bounds=(1, 5))
    theirs = TTestPower().solve_power(0.05 / 0.9, alpha=0.05, power=0.8)
    assert required_sample_size(design) == pytest.approx(theirs, rel=0.01)


def test_very_many_clusters_cost_only_kishs_design_effect():
    small = replace(PAIRED, gap=0.003)
    clustered = replace(small, cluster_size=11, icc=0.1)
    assert required_sample_size(clustered) / required_sample_size(small) == pytest.approx(
        2, rel=0.01
    )


def test_a_drop_takes_as_many_cases_as_the_rise_back():
    drop = PlannedEval(old=0.85, gap=-0.03, discordance=0.1, direction=-1)
    assert required_sample_size(drop) == 870


@pytest.mark.parametrize(
    "changes", [{"pairing": "unpaired"}, {"grader": ErrorRates(0.2, 0.05)}, {"cluster_size": 5}]
)
def test_the_detectable_gap_has_the_planned_power(changes):
    design = replace(PAIRED, **changes)
    detectable = replace(design, gap=minimum_detectable_effect(design, 500))
    assert power_at(detectable, 500) == pytest.approx(0.8, abs=0.02)


@given(rates, rates, st.floats(0, 1), st.sampled_from(OUTCOME_PAIRS))
def test_sharing_leaves_each_versions_error_rates_alone(false_fail, false_pass, shared, truth):
    grader = ErrorRates(false_fail, false_pass, shared)
    assert sum(grader.probability(truth, graded) for graded in OUTCOME_PAIRS) == pytest.approx(1)
    passes = grader.probability(truth, (1, 0)) + grader.probability(truth, (1, 1))
    assert passes == pytest.approx(1 - false_fail if truth[0] else false_pass)


@given(rates, rates, st.floats(0, 1), st.floats(0.03, 0.33))
def test_the_true_discordance_is_recovered_from_the_observed_one(
    false_fail, false_pass, shared, true
):
    grader = ErrorRates(false_fail, false_pass, shared)
    observed = grader.observed_discordance(0.82, 0.03, true)
    assert grader.true_discordance(0.82, 0.03, observed) == pytest.approx(true)


def test_what_an_audit_saw_outweighs_the_graders_rates_in_a_corrected_comparison():
    flawless = {(truth, truth): 1e9 for truth in OUTCOME_PAIRS}
    erring = replace(PAIRED, grader=ErrorRates(0.1, 0.1))
    perfect = corrected_power(replace(PAIRED, grader=ErrorRates(1e-6, 1e-6)), {}, 1500, 400)
    assert corrected_power(erring, flawless, 1500, 400) == pytest.approx(perfect, abs=0.01)
    assert corrected_power(erring, {}, 1500, 400) < perfect - 0.1


def test_the_correlation_within_clusters_follows_from_the_f_ratio():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 6)) + 0.5 * rng.normal(size=(40, 1))
    ratio = stats.f_oneway(*values).statistic
    sample = Sample(values.ravel(), np.ones(240), np.repeat(np.arange(40), 6))
    icc, (low, high) = intraclass_correlation([sample], 0.05)
    assert icc == pytest.approx((ratio - 1) / (ratio + 5))
    assert low < 0.25 / 1.25 < high
