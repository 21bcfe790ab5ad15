from dataclasses import replace

import numpy as np
import pytest

from truegap.stats.correction.audited import Audited, Signals
from truegap.stats.correction.prediction import predict
from truegap.stats.correction.rounds import level_after
from truegap.stats.correction.two_phase import fit_two_phase
from truegap.stats.estimate import z_quantile

CASES = np.arange(2000)


def audit(seed, labels=150):
    """A grader that is a coin flip, and a signal that nearly gives the label away."""
    random = np.random.default_rng(seed)
    truth, scores = (random.random((2, len(CASES))) < 0.6) * 1.0
    signal = truth + random.normal(0, 0.25, len(CASES))
    drawn = random.choice(CASES, labels, replace=False)
    plain = Audited(scores.astype(np.intp), scores, drawn, truth[drawn])
    return plain, Signals(CASES, signal[:, None]), random


def test_a_good_signal_narrows_the_interval_and_keeps_its_coverage():
    audits = [audit(seed) for seed in range(300)]
    plain = fit_two_phase(audits[0][0], (0, 1)).at(0.05)
    found = [fit_two_phase(replace(a, signals=s), (0, 1)).at(0.05) for a, s, _ in audits]
    assert np.mean([one.margin for one in found]) < 0.6 * plain.margin
    assert np.mean([one.side(0.6) == 0 for one in found]) > 0.92


def test_signals_that_are_noise_are_left_out():
    plain, _, random = audit(0, labels=40)
    assert predict(plain, Signals(CASES, random.normal(size=(len(CASES), 12)))) is None


def test_a_prediction_is_that_of_a_fit_without_the_case_and_its_copies():
    plain, signals, _ = audit(1, labels=60)
    twins = np.arange(60) // 2
    for values in plain.strata, signals.values:
        values[plain.labelled[1::2]] = values[plain.labelled[::2]]
    plain.labels[1::2] = plain.labels[::2]
    signals = replace(signals, twins=twins)
    rest = replace(plain, labelled=plain.labelled[2:], labels=plain.labels[2:])
    without = predict(rest, replace(signals, twins=twins[2:]))[1][plain.labelled[0]]
    assert predict(plain, signals)[0][0] == pytest.approx(without)


def test_a_grader_that_is_wrong_about_whole_clusters_is_covered():
    random, covered = np.random.default_rng(2), 0
    clusters, ones = CASES // 100, np.ones(len(CASES))
    for _ in range(200):
        truth = (random.random(len(CASES)) < random.beta(1.4, 0.6, 20)[clusters]) * 1.0
        drawn = random.choice(CASES, 300, replace=False)
        audited = Audited(0 * CASES, ones, drawn, truth[drawn], clusters=clusters)
        covered += fit_two_phase(audited, (0, 1)).at(0.05).side(0.7) == 0
    assert covered >= 184


def test_a_budget_gives_the_obrien_fleming_boundary():
    assert z_quantile(level_after(0.05, 3, 200, 200, 400)) == pytest.approx(3.1698, abs=1e-3)


@pytest.mark.parametrize("budget", [400, None])
def test_ten_looks_at_a_random_walk_keep_the_error_rate(budget):
    looks = np.arange(1, 11)
    walks = np.random.default_rng(0).normal(size=(100_000, 10)).cumsum(axis=1) / looks**0.5
    limits = [z_quantile(level_after(0.05, k, 40 * k, 40 * k, budget)) for k in looks]
    assert (np.abs(walks) > limits).any(axis=1).mean() < 0.05
