"""PPI, PPI++ and Rogan-Gladen."""

import numpy as np
import pytest

from truegap.stats import rogan_gladen
from truegap.stats.estimate import Fit
from truegap.stats.ppi import fit_ppi
from truegap.stats.rates import wilson
from truegap.stats.two_phase import TwoPhaseSample


def graded(random, cases, flips=0.15):
    truth = (random.random(cases) < 0.7) * 1.0
    return truth, np.abs(truth - (random.random(cases) < flips))


def reported(passes, cases):
    return Fit(passes / cases, "wilson", lambda alpha: wilson(passes, cases, alpha))


@pytest.mark.parametrize("tuned", [True, False])
def test_ppi_agrees_with_ppi_python_on_a_simple_random_sample(tuned, ppi_mean_ci):
    truth, scores = graded(np.random.default_rng(0), 1000)
    sample = TwoPhaseSample(scores.astype(np.intp), scores, np.arange(150), truth[:150])
    theirs = ppi_mean_ci(truth[:150], scores[:150], scores[150:], 0.05, lam=None if tuned else 1)
    ours = fit_ppi(sample, (0, 1), tuned, weighted=False).limits(0.05)
    assert ours == pytest.approx(np.ravel(theirs), abs=1e-12)


def test_ppi_weights_back_a_draw_that_favours_failures():
    random, covered = np.random.default_rng(1), 0
    for _ in range(300):
        truth, scores = graded(random, 1000)
        drawn = np.concatenate([np.flatnonzero(scores)[:80], np.flatnonzero(1 - scores)[:160]])
        sample = TwoPhaseSample(scores.astype(np.intp), scores, drawn, truth[drawn])
        low, high = fit_ppi(sample, (0, 1), tuned=True, weighted=True).limits(0.05)
        covered += low <= 0.7 <= high
    assert 0.91 < covered / 300 < 0.98


def test_ppi_gives_no_interval_of_zero_width():
    ones = np.ones(100)
    assert (
        fit_ppi(TwoPhaseSample(np.zeros(100, int), ones, np.arange(9), ones[:9]), (0, 1), 1, 0)
        is None
    )


def test_rogan_gladen_gives_82_and_an_error_one_over_j_times_as_large():
    seen = reported(756, 1000)
    found = rogan_gladen.fit_rate(
        seen, rogan_gladen.known_rate(0.1), rogan_gladen.known_rate(0.1)
    ).at(0.05)
    assert found.estimate == pytest.approx(0.82)
    assert found.margin == pytest.approx(seen.at(0.05).margin / 0.8)


def test_counted_error_rates_add_the_variance_of_rogan_and_gladens_formula():
    rates = rogan_gladen.counted_rate(1600, 16400), rogan_gladen.counted_rate(400, 3600)
    found = rogan_gladen.fit_rate(reported(75600, 100000), *rates).at(0.05)
    p, f, s = found.estimate, 1600 / 16400, 400 / 3600
    variance = 0.756 * 0.244 / 1e5 + p**2 * f * (1 - f) / 16400 + (1 - p) ** 2 * s * (1 - s) / 3600
    assert found.margin == pytest.approx(1.96 * variance**0.5 / (1 - f - s), rel=0.002)


def test_a_score_that_the_error_rates_cannot_give_keeps_an_interval():
    found = rogan_gladen.fit_rate(
        reported(990, 1000), rogan_gladen.known_rate(0.1), rogan_gladen.known_rate(0.1)
    ).at(0.05)
    assert found.low < found.estimate == found.high == 1
