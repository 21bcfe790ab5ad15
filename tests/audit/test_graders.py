"""Choosing a judge."""

import numpy as np
import polars as pl
import pytest
from audit_support import label_all, made_up
from sklearn.metrics import roc_auc_score, roc_curve

import truegap
from truegap.audit import draw, report
from truegap.stats.agreement import best_threshold, fit_auc
from truegap.stats.weighted_rates import Weighting


def numbers(table, apart=2.0, seed=0):
    """A judge whose number is `apart` standard deviations higher for right answers."""
    noise = np.random.default_rng(seed).normal(size=table.height)
    return pl.Series(1 / (1 + np.exp(apart / 2 - apart * table["human"].to_numpy() - noise)))


def test_real_graders_have_their_known_j_threshold_and_auc(shared):
    path = shared / "data/nq301_text.csv"
    key, gpt4, bem = report(path, labels="human", grader=["gpt4", "bem"]).graders
    assert [round(grader.j.estimate, 3) for grader in (key, gpt4)] == [0.541, 0.693]
    assert [grader.threshold for grader in (key, gpt4, bem)] == [None, None, 0.63]
    # On the labels that chose it, that threshold gives 0.684.
    assert 0.65 < bem.j.estimate < 0.684
    assert [grader.could_be_best for grader in (key, gpt4, bem)] == [False, True, True]
    assert key.cases_needed > 1.5 * gpt4.cases_needed
    card = report(path, labels="human", metric="bem", version="davinci003-fewshot")
    assert round(card.auc.estimate, 4) == 0.8392
    assert card.false_fail.estimate == pytest.approx(card.counts.failed / card.counts.correct)


def test_auc_and_threshold_agree_with_scikit_learn_under_weights_and_ties():
    random = np.random.default_rng(0)
    right, cells = random.random(300) < 0.6, np.repeat([0, 1, 1, 1, 1, 0], 150)
    scores = np.round(right + random.normal(size=300), 1)
    weighting = Weighting(cells, np.arange(900), np.arange(300))
    weights = weighting.weights
    auc = fit_auc(weighting, scores, right, np.ones(300, bool)).estimate
    assert auc == pytest.approx(roc_auc_score(right, scores, sample_weight=weights))
    slips, hits, cuts = roc_curve(right, scores, sample_weight=weights)
    best = cuts[np.argmax(hits - slips)]
    assert list(scores >= best_threshold(scores, right, weights)) == list(scores >= best)


def test_a_threshold_fitted_to_noise_earns_nothing():
    tables = (made_up(30, seed=seed) for seed in range(20))
    cards = [
        report(table.with_columns(score=numbers(table, 0, 100 + at)), labels="human")
        for at, table in enumerate(tables)
    ]
    assert np.mean([card.j.estimate for card in cards]) < 0.08
    assert sum(card.cases_needed is None for card in cards) >= 18


@pytest.mark.parametrize("name", ["judge", "judge:lower", "risk of error"])
def test_a_number_may_be_on_any_scale_and_run_either_way(name):
    table = made_up()
    judge = (numbers(table) * 100).round()
    plain = report(table.with_columns(score=judge / 100), labels="human")
    table = table.with_columns(
        (judge if name == "judge" else 100 - judge).alias(name.split(":")[0])
    )
    card = report(table, labels="human", grader=name).graders[1]
    assert (card.j, card.auc) == (plain.j, plain.auc)
    assert 30 < card.threshold < 70


def test_ratings_can_be_checked_against_pass_and_fail():
    table = made_up().with_columns(
        score=2 + 2 * pl.col("human") + pl.int_range(pl.len()) % 2,
        human=pl.col("human").replace_strict({1: "pass", 0: "fail"}),
    )
    card = report(table, labels="human")
    assert (card.threshold, card.j.estimate, card.auc.estimate) == (4, 1, 1)
    assert card.auc.low < 1


def test_only_a_grader_that_is_beaten_on_the_same_answers_drops_out(tmp_path):
    table, at = made_up(600), pl.int_range(pl.len())

    def erring(every, start=0):
        return pl.when(at % every == start).then(1 - pl.col("human")).otherwise("human")

    table = table.with_columns(score=erring(4), good=erring(21), twin=erring(21, 5))
    draw(table, into=tmp_path / "a.db", cases=200)
    label_all(tmp_path / "a.db")
    card = report(table, labels=tmp_path / "a.db", grader=["good", "twin"])
    assert [grader.could_be_best for grader in card.graders] == [False, True, True]
    assert card.to_frame()["grader"].to_list() == ["score", "good", "twin"]


def test_raters_of_a_scale_are_ranked_by_how_well_they_follow_people():
    random = np.random.default_rng(0)
    human = random.integers(1, 6, 400)
    noisy, close = (np.clip(human + random.normal(0, sd, 400), 1, 5) for sd in (1.5, 0.5))
    table = made_up().with_columns(score=noisy, close=close, human=human)
    cards = report(table, labels="human", grader="close").graders
    assert [card.could_be_best for card in cards] == [False, True]


def test_the_cases_that_a_grader_needs_are_what_plan_gives_for_it():
    table = made_up(4000)
    # Right in 70% of cases each, independently, so that the versions truly differ on 42%.
    planned = truegap.plan(
        old=0.7, gap=0.05, disagreement=0.42, false_fail=0.1, false_pass=0.1, shared=0
    )
    assert report(table, labels="human", gap="5%").cases_needed == pytest.approx(
        planned.cases_needed, rel=0.12
    )


def test_a_weighted_rate_is_not_set_beside_counts_that_deny_it(audit):
    label_all(audit)
    card = report(audit)
    assert f"{card.counts.failed} of {card.counts.correct}" not in repr(card)
    assert "weighted back to all 400 answers" in " ".join(repr(card).split())
