import numpy as np
import pytest
from scipy import stats

from truegap.stats import panel
from truegap.stats.sequential import audit_alpha
from truegap.stats.stratified import Stratum, VarianceAdjustment, fit_strata

PANEL = VarianceAdjustment(panel=True)


def flipped(rng, truth, *rates):
    return np.array([np.abs(truth - (rng.random(len(truth)) < rate)) for rate in rates])


def test_the_consensus_follows_three_good_graders_against_three_that_guess():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=2000) * 1.0
    marks = flipped(rng, truth, 0.5, 0.5, 0.45, 0.02, 0.02, 0.02)
    wrong = (panel.consensus(marks[0], marks[1:], True).mark > 0.5) != truth
    assert wrong.mean() < 0.01 < 0.05 < ((marks.mean(axis=0) > 0.5) != truth).mean()


def test_the_audited_grader_settles_a_tie():
    scores, other = np.array([1.0, 0, 1, 0, 1, 0]), np.array([[1.0, 0, 1, 0, 0, 1]])
    assert ((panel.consensus(scores, other, True).mark >= 0.5) == scores).all()


def test_a_missing_mark_is_no_vote():
    scores = np.tile([1.0, 0.0], 10)
    signals = np.array([scores, np.where(np.arange(20) < 2, np.nan, scores)])
    assert panel.consensus(scores, signals, True).mark.tolist() == pytest.approx(scores.tolist())


def test_logistic_predictions_are_those_of_scikit_learn_with_and_without_each_group():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    features = rng.normal(size=(2, 300, 3))
    features = (features - features.mean(axis=(0, 1))) / features.std(axis=(0, 1))
    labelled, groups = np.arange(100), np.arange(100) // 2
    labels = 1.0 * (features[:, labelled, 0] + rng.logistic(size=(2, 100)) > 0)
    predicted, fitted = panel.logistic_predictions(features, labelled, labels, groups, penalty=4)

    def referee(kept, cases):
        model = LogisticRegression(C=1 / 4, tol=1e-9)
        model.fit(features[:, labelled[kept]].reshape(-1, 3), labels[:, kept].ravel())
        return model.predict_proba(features[:, cases].reshape(-1, 3))[:, 1].reshape(2, -1)

    assert fitted == pytest.approx(referee(groups >= 0, np.arange(300)), abs=1e-3)
    for group in range(5):
        left_out = groups == group
        expected = referee(~left_out, labelled[left_out])
        assert predicted[:, left_out] == pytest.approx(expected, abs=2e-3)


def test_a_panels_allowance_is_that_of_unseen_mistakes_alone_where_they_matter_most():
    # No label shows a mistake, and one would move the gap by 1/200 in any stratum. The mid-p limit
    # on their number is -ln(0.05).
    strata = [Stratum(3200, {0: 160}), Stratum(400, {1: 40}), Stratum(400, {-1: 40})]
    tight, plain = (fit_strata(strata, (-1, 1), each).at(0.05) for each in (PANEL, None))
    assert tight.high == pytest.approx(-np.log(0.05) / 200, rel=0.01)
    assert plain.high > 1.3 * tight.high


def test_a_panels_interval_agrees_with_its_p_value():
    strata = [Stratum(1600, {0: 118, -1: 2}), Stratum(300, {1: 50, 0: 5}), Stratum(100, {-1: 25})]
    fit = fit_strata(strata, (-1, 1), PANEL)
    assert [fit.p_value(limit) for limit in fit.limits(0.05)] == pytest.approx([0.05] * 2, abs=1e-4)


@pytest.mark.parametrize("fooled", [0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1])
@pytest.mark.parametrize(("seen_as", "labels"), [(0, 160), (1, 40)])
def test_a_panels_allowance_covers_whatever_share_of_the_cases_fools_it(fooled, seen_as, labels):
    # Some broken cases pass for unchanged, or for fixed. This is exact over the mistakes that the
    # labels show, with the first phase's error taken as normal.
    sizes, error, covered = {0: 1600, 1: 200, -1: 200}, (0.2 / 2000) ** 0.5, 0.0
    truth = -(1 + seen_as) * fooled * sizes[seen_as] / 2000
    for seen in range(40):
        counts = {0: {0: 160}, 1: {1: 40}, -1: {-1: 40}}
        counts[seen_as] = {seen_as: labels - seen, -1: seen}
        fit = fit_strata([Stratum(sizes[each], counts[each]) for each in sizes], (-1, 1), PANEL)
        inside = np.diff(stats.norm.cdf(fit.limits(0.05), truth, error))[0]
        covered += stats.binom.pmf(seen, labels, fooled) * inside
    assert covered > 0.935


def test_a_single_round_may_be_checked_after_every_label():
    labels = np.arange(1, 201)
    z_scores = np.random.default_rng(0).normal(size=(20_000, 200)).cumsum(axis=1) / labels**0.5
    levels = np.array([audit_alpha(0.05, 1, labelled, 200, budget=200) for labelled in labels])
    assert levels[-1] == 0.05
    assert (np.abs(z_scores) > stats.norm.isf(levels / 2)).any(axis=1).mean() < 0.055
