"""The two-phase estimate, and the checks that its labels were drawn at random."""

from dataclasses import replace

import numpy as np
import pytest

from truegap.stats.estimate import z_quantile
from truegap.stats.means import fit_paired_gap
from truegap.stats.sample import Sample
from truegap.stats.selection_bias import CRITICAL_Z, evenness, imbalance, is_bunched
from truegap.stats.sequential import audit_alpha
from truegap.stats.two_phase import Signals, TwoPhaseSample, fit_two_phase, predict

CASES = np.arange(2000)


def audit(seed, labels=150):
    """A grader that is a coin flip, and a signal that nearly gives the label away."""
    random = np.random.default_rng(seed)
    truth, scores = (random.random((2, len(CASES))) < 0.6) * 1.0
    signal = truth + random.normal(0, 0.25, len(CASES))
    drawn = random.choice(CASES, labels, replace=False)
    plain = TwoPhaseSample(scores.astype(np.intp), scores, drawn, truth[drawn])
    return plain, Signals(CASES, signal[:, None]), random


def test_a_good_signal_narrows_the_interval_and_keeps_its_coverage():
    audits = [audit(seed) for seed in range(300)]
    plain = fit_two_phase(audits[0][0], (0, 1)).at(0.05)
    fits = [fit_two_phase(replace(a, signals=s), (0, 1)).at(0.05) for a, s, _ in audits]
    assert np.mean([fit.margin for fit in fits]) < 0.6 * plain.margin
    assert np.mean([fit.side(0.6) == 0 for fit in fits]) > 0.92


def test_signals_that_are_noise_are_left_out():
    plain, _, random = audit(0, labels=40)
    assert predict(plain, Signals(CASES, random.normal(size=(len(CASES), 12)))) is None


def test_a_prediction_is_that_of_a_fit_without_the_case_and_its_copies():
    plain, signals, _ = audit(1, labels=60)
    duplicates = np.arange(60) // 2
    for values in plain.strata, signals.values:
        values[plain.labelled[1::2]] = values[plain.labelled[::2]]
    plain.labels[1::2] = plain.labels[::2]
    signals = replace(signals, duplicates=duplicates)
    rest = replace(plain, labelled=plain.labelled[2:], labels=plain.labels[2:])
    without = predict(rest, replace(signals, duplicates=duplicates[2:]))[1][plain.labelled[0]]
    assert predict(plain, signals)[0][0] == pytest.approx(without)


def test_a_grader_that_is_wrong_about_whole_clusters_is_covered():
    random, covered = np.random.default_rng(2), 0
    clusters, ones = CASES // 100, np.ones(len(CASES))
    for _ in range(200):
        truth = (random.random(len(CASES)) < random.beta(1.4, 0.6, 20)[clusters]) * 1.0
        drawn = random.choice(CASES, 300, replace=False)
        sample = TwoPhaseSample(0 * CASES, ones, drawn, truth[drawn], clusters=clusters)
        covered += fit_two_phase(sample, (0, 1)).at(0.05).side(0.7) == 0
    assert covered >= 184


def test_a_budget_gives_the_obrien_fleming_boundary():
    assert z_quantile(audit_alpha(0.05, 3, 200, 200, 400)) == pytest.approx(3.1698, abs=1e-3)


@pytest.mark.parametrize("budget", [400, None])
def test_ten_looks_at_a_random_walk_keep_the_error_rate(budget):
    looks = np.arange(1, 11)
    walks = np.random.default_rng(0).normal(size=(100_000, 10)).cumsum(axis=1) / looks**0.5
    limits = [z_quantile(audit_alpha(0.05, k, 40 * k, 40 * k, budget)) for k in looks]
    assert (np.abs(walks) > limits).any(axis=1).mean() < 0.05


def graded_metric(collapses):
    """Small changes that a grader follows closely. It sees `collapses` that are unlabelled."""
    random = np.random.default_rng(0)
    truth = random.normal(0.01, 0.02, len(CASES))
    truth[len(CASES) - collapses :] = -0.8
    scores = truth + random.normal(0, 0.005, len(CASES))
    signals = Signals(CASES, scores[:, None])
    sample = TwoPhaseSample(0 * CASES, scores, CASES[:50], truth[:50], signals=signals, paired=True)
    return sample, truth.mean()


def test_labels_on_a_fine_grained_metric_beat_the_same_labels_alone():
    sample, truth = graded_metric(collapses=0)
    result = fit_two_phase(sample, (-1, 1)).at(0.05)
    alone = fit_paired_gap(Sample.of(sample.labels), (0, 1), pass_fail=False).at(0.05)
    assert result.side(truth) == 0
    assert result.margin < alone.margin < fit_two_phase(sample, (-1, 1), True).at(0.05).margin


def test_collapses_that_only_the_grader_saw_are_allowed_for():
    sample, truth = graded_metric(collapses=60)
    assert truth < 0
    assert fit_two_phase(sample, (-1, 1)).at(0.05).side(truth) == 0


def test_the_conservative_correction_allows_for_clusters_that_fail_whole():
    plain, _, _ = audit(0, labels=1000)
    clustered = replace(plain, clusters=CASES // 200)
    default, wide = (fit_two_phase(clustered, (0, 1), flag).at(0.05) for flag in (False, True))
    assert wide.margin > 2 * default.margin


PLACES = np.arange(1000)
STRATA = np.random.default_rng(0).choice(4, 1000, p=[0.7, 0.08, 0.12, 0.1])


@pytest.mark.parametrize(
    "labelled",
    [
        PLACES[:3],
        PLACES[:10],
        PLACES[:900],
        PLACES[-100:],
        PLACES[400:450],
        PLACES[:200:2],
        np.r_[:100, 500, 731, 990],
    ],
)
def test_a_run_of_rows_is_noticed(labelled):
    assert is_bunched(PLACES, STRATA, labelled)


def test_a_whole_stratum_of_a_sorted_file_is_no_run_of_rows():
    strata = np.sort(STRATA)
    assert not is_bunched(PLACES, strata, np.flatnonzero(strata == 1))


@pytest.mark.parametrize("labels", [2, 5, 40, 200, 900, 995])
def test_random_draws_raise_no_alarm(labels):
    random = np.random.default_rng(labels)
    lengths, topics = random.lognormal(0, 2, 1000), random.zipf(2, 1000) % 30
    for _ in range(100):
        labelled = random.choice(1000, labels, replace=False)
        assert not is_bunched(PLACES, STRATA, labelled)
        assert abs(imbalance(lengths, STRATA, labelled)) < CRITICAL_Z
        assert evenness(topics, STRATA, labelled) > 1e-6


def test_labels_on_the_longest_answers_or_one_topic_are_noticed():
    lengths = np.random.default_rng(0).lognormal(0, 1, 1000)
    assert imbalance(lengths, STRATA, np.argsort(-lengths)[:30]) > CRITICAL_Z
    assert evenness(PLACES % 3, STRATA, PLACES[::30]) < 1e-6
