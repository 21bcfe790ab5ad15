import numpy as np
import pytest

from truegap.stats.ppi import fit_ppi
from truegap.stats.two_phase import TwoPhaseSample


def graded(random, cases, flips=0.15):
    truth = (random.random(cases) < 0.7) * 1.0
    return truth, np.abs(truth - (random.random(cases) < flips))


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
