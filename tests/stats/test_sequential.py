"""Stopping boundaries and the betting confidence sequence keep their error rates."""

import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.habits import peeking, peeking_at
from truegap.stats.estimate import alpha_of
from truegap.stats.means import fit_paired_gap
from truegap.stats.sample import Sample
from truegap.stats.sequential import (
    cases_to_stop,
    cases_to_stop_betting,
    fit_betting,
    mixture_boundary,
    stopping_boundary,
)


def test_the_mixture_boundary_is_where_the_mixed_likelihood_ratio_reaches_one_over_alpha():
    cases, prior = 300, stats.norm(0, 50**-0.5)
    total = mixture_boundary(0.05, cases) * cases**0.5
    ratio = integrate.quad(lambda m: np.exp(m * total - cases * m * m / 2) * prior.pdf(m), -1, 1)
    assert ratio[0] == pytest.approx(20)


def test_the_boundary_has_no_cliff_at_the_budget_and_never_falls_past_it():
    past = [stopping_boundary(0.05, cases, 500) for cases in (500, 501, 512, 600, 5000)]
    assert past == sorted(past)
    assert past[2] < 2.4
    assert past[-1] > mixture_boundary(0.05, 5000)


@pytest.mark.parametrize("budget", [400, 5000, 10**6, 10**9])
def test_an_overwhelming_gap_is_called_early_whatever_the_budget(budget):
    fit = fit_paired_gap(Sample.of([-1, 0], [120, 80]), (0, 1), pass_fail=True)
    assert fit.at(alpha_of(stopping_boundary(0.05, 200, budget))).side() == -1


@pytest.mark.parametrize("alpha", [0.2, 0.05, 0.01])
@pytest.mark.parametrize("budget", [30, 400, 3000])
def test_a_look_after_every_case_up_to_the_budget_errs_at_most_alpha(budget, alpha):
    # The density of a normal random walk that has not yet crossed, carried forward on a grid.
    totals = np.arange(-1500, 1501) / 8
    step = stats.norm.pdf(np.arange(-56, 57) / 8) / 8
    left = (totals == 0) * 1.0
    for cases in range(1, budget + 1):
        inside = (stopping_boundary(alpha, cases, budget) * cases**0.5 - np.abs(totals)) * 8 + 0.5
        left = np.convolve(left, step, "same") * inside.clip(0, 1)
    assert 0.7 * alpha < 1 - left.sum() <= alpha


def test_betting_stays_within_the_scale_when_every_case_agrees():
    low, high = fit_betting(Sample.of([1.0], [30]), (-1, 1)).limits(0.05)
    assert 0 < low < high == 1


def test_the_forecast_of_cases_is_where_the_interval_first_leaves_out_zero():
    cases = cases_to_stop_betting(0.04, 0.12 - 0.04**2, 0.05)

    def side(size):
        sample = Sample.of([1, -1, 0], np.array([0.08, 0.04, 0.88]) * size)
        return fit_betting(sample, (-1, 1)).at(0.05).side()

    assert (side(cases * 0.9), side(cases * 1.1)) == (0, 1)
    cases = cases_to_stop(0.04, 0.12, 0.05)
    assert 0.04 * (cases / 0.12) ** 0.5 == pytest.approx(stopping_boundary(0.05, cases))


def test_looking_every_ten_cases_fools_the_plain_interval():
    assert peeking("plain", 200) > 0.2


@pytest.mark.parametrize("rule", ["budget", "no budget"])
def test_looking_every_ten_cases_gives_a_false_verdict_at_most_5_percent_of_the_time(rule):
    assert peeking(rule, 2000, cases=200) <= 0.05


@pytest.mark.parametrize("design", ["ratings", "clusters", "unpaired"])
def test_other_designs_are_as_safe_with_no_budget(design):
    assert peeking_at(design, "no budget", 100, cases=200) <= 0.05


def test_running_far_past_the_budget_wins_nothing_by_chance():
    assert peeking("budget", 1500, cases=500, budget=100) <= 0.05
