import json

import numpy as np
import polars as pl
import pytest

import truegap
from benchmarks.habits import answers, table
from truegap.render.blocks import Lines


def changed(fixed, broken, cases):
    same = cases - fixed - broken
    return [0] * fixed + [1] * (broken + same), [1] * fixed + [0] * broken + [1] * same


def look(fixed, broken, cases, **options):
    return truegap.compare(*changed(fixed, broken, cases), sequential=True, **options)


def limits(result):
    return pytest.approx((result.gap.low, result.gap.high), abs=6e-5)


def test_the_reference_intervals():
    assert limits(look(15, 12, 200, budget=400)) == (-0.0758, 0.1077)
    assert limits(look(15, 12, 200)) == (-0.0746, 0.1063)
    assert limits(truegap.compare(*changed(15, 12, 200), tried=5)) == (-0.0565, 0.0880)


def test_a_gain_that_one_try_proves_is_not_proven_as_the_best_of_twenty():
    once, picked = (truegap.compare(*changed(20, 8, 200), tried=n) for n in (1, 20))
    assert (once.verdict, picked.verdict) == ("better", "not_proven")
    assert picked.p_value == pytest.approx(20 * once.p_value, rel=1e-4)
    assert look(40, 8, 200, tried=20).gap.margin > look(40, 8, 200).gap.margin


@pytest.mark.parametrize(
    ("counts", "options", "decision", "headline"),
    [
        ((40, 8, 200), {}, "better", "STOP: BETTER"),
        ((8, 40, 200), {"budget": 300}, "worse", "STOP: WORSE"),
        ((8, 40, 200), {"lower_is_better": True}, "better", "STOP: BETTER"),
        ((20, 20, 2000), {"gap": "3%"}, "no_gap_worth_having", "STOP: NO GAP WORTH HAVING"),
        ((20, 20, 2000), {}, "continue", "CONTINUE"),
        ((15, 12, 200), {"gap": "3%"}, "continue", "CONTINUE"),
        ((15, 12, 200), {"budget": 200}, "budget_spent", "STOP: NOT PROVEN"),
    ],
)
def test_the_decision_comes_first(counts, options, decision, headline):
    result = look(*counts, **options)
    assert result.sequential.decision == decision
    assert repr(result).startswith(headline)
    assert (result.sequential.more_cases is None) == result.sequential.stop
    assert (result.p_value < 0.05) == (result.verdict != "not_proven")


def test_no_gap_worth_having_does_not_pass_for_no_harm():
    text = " ".join(repr(look(5, 20, 300, gap="3%")).split())
    assert "NO GAP WORTH HAVING" in text
    assert "A loss is not" in text


@pytest.mark.parametrize("budget", [None, 2000])
def test_about_the_promised_number_of_cases_brings_the_verdict(budget):
    needed = 200 + look(16, 6, 200, budget=budget).sequential.more_cases

    def verdict(cases):
        return look(round(cases * 0.08), round(cases * 0.03), round(cases), budget=budget).verdict

    assert (verdict(needed * 0.7), verdict(needed * 1.2)) == ("not_proven", "better")


def test_more_cases_never_exceeds_what_the_budget_has_left():
    section = look(15, 12, 200, budget=250).sequential
    assert (section.more_cases, section.budget_may_suffice) == (50, False)


def test_a_passed_budget_widens_the_interval_and_says_so():
    spent, passed = look(24, 10, 200, budget=200), look(24, 10, 200, budget=100)
    assert (spent.verdict, passed.verdict) == ("better", "not_proven")
    assert "budget_passed" in [note.code for note in passed.notes]
    assert look(60, 10, 200, budget=100).verdict == "better"


def test_cases_not_yet_run_are_not_failures_even_for_a_gate():
    old, new = (dict(enumerate(side)) for side in changed(40, 5, 200))
    old |= dict.fromkeys(range(200, 400), 1)
    result = truegap.compare(old, new, sequential=True, budget=400, gate="better")
    assert (result.sequential.cases, result.verdict, result.passed) == (200, "better", True)


def test_unscored_answers_use_up_the_budget_and_cannot_rule_out_a_gain():
    old, new = changed(10, 10, 1000)
    old[-100:] = [None] * 100
    result = truegap.compare(old, new, sequential=True, budget=1000, gap="3%")
    assert result.gap.high < 0.03
    assert result.sequential.decision == "budget_spent"


def test_repeats_do_not_count_as_cases():
    old, new = ([[score] * 4 for score in side] for side in changed(15, 12, 200))
    result = truegap.compare(old, new, sequential=True)
    assert result.sequential.cases == 200
    assert limits(result) == (-0.0746, 0.1063)


def test_a_gain_that_lies_in_a_few_clusters_is_no_reason_to_stop():
    frame = table(np.array(changed(40, 0, 400), float), cluster=np.arange(400) // 20)
    options = {"old": "v0", "sequential": True}
    assert truegap.compare(frame, cluster="none", **options).verdict == "better"
    assert truegap.compare(frame, **options).sequential.decision == "continue"


@pytest.mark.parametrize("budget", [None, 800])
@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "group"},
        {"by": "topic", "weights": "0=70%,1=30%"},
        {"unpaired": True},
        {"labels": "human"},
        {"method": "conservative"},
        {"metric": "stars"},
        {"metric": "latency"},
    ],
    ids=str,
)
def test_every_design_is_wider_than_for_one_look(options, budget):
    random, places = np.random.default_rng(1), np.arange(400)
    frame = table(answers(random, [0.7, 0.8], 400), group=places // 5, topic=places % 2)
    frame = frame.with_columns(
        human=pl.when(pl.col("case") % 3 == 0).then("score"),
        stars=random.integers(1, 6, 800),
        latency=random.lognormal(size=800),
    )
    once = truegap.compare(frame, old="v0", **options)
    often = truegap.compare(frame, old="v0", sequential=True, budget=budget, **options)
    assert often.gap.estimate == pytest.approx(once.gap.estimate)
    assert often.gap.margin > 1.3 * once.gap.margin
    assert often.sequential.cases == (134 if "labels" in options else 400)
    json.dumps(often.to_dict(), allow_nan=False)


def test_a_slice_is_judged_by_how_far_the_whole_comparison_has_come():
    old, new = changed(0, 15, 1000)
    frame = table(np.array([old, new], float), topic=np.arange(1000) // 100)
    result = truegap.compare(frame, old="v0", by="topic", sequential=True, budget=1000)
    assert result.slices.dropped


@pytest.mark.parametrize("options", [{"method": "bootstrap"}, {"statistic": "median"}])
def test_methods_with_poor_tails_are_refused(options):
    with pytest.raises(truegap.InputError, match="Leave out one of the two"):
        truegap.compare([1, 2, 3] * 9, [2, 3, 5] * 9, sequential=True, **options)


def test_the_path_shows_what_each_earlier_look_would_have_said():
    old, new = answers(np.random.default_rng(2), [0.7, 0.8], 200).tolist()
    result = truegap.compare(old, new, sequential=True, budget=400)
    path = {point.cases: point.gap for point in result.sequential.path}
    assert path[100] == truegap.compare(old[:100], new[:100], sequential=True, budget=400).gap
    assert path[200] == result.gap
    assert any(isinstance(block, Lines) for block in result.blocks())


@pytest.mark.parametrize("options", [{}, {"budget": 10**6}, {"unpaired": True}])
def test_the_very_first_case_can_be_looked_at(options):
    assert look(1, 0, 1, **options).sequential.decision == "continue"


def test_a_gain_with_an_open_guard_is_no_reason_to_stop():
    frame = table(np.array(changed(40, 5, 200), float))
    frame = frame.with_columns(cost=np.random.default_rng(0).lognormal(size=400))
    result = truegap.compare(frame, old="v0", sequential=True, guard="cost:+5%")
    assert (result.verdict, result.sequential.decision) == ("better", "continue")
