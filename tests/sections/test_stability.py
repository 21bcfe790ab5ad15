from itertools import combinations

import numpy as np
import polars as pl
import pytest
from made_up import codes, repeated, words

import truegap


def stability_of(frame, **options):
    return truegap.score(frame, **options).stability.versions[0]


def test_tau_bench_gives_its_published_pass_all_k(shared):
    tries = stability_of(shared / "data" / "taubench_airline.csv").tries
    assert [round(row.pass_all_k.estimate, 3) for row in tries] == [0.420, 0.273, 0.220, 0.200]
    assert all(row.pass_all_k.low < row.pass_all_k.estimate < row.pass_all_k.high for row in tries)


def test_pass_at_k_is_the_average_over_every_choice_of_k_answers():
    patterns = ["110", "0001", "11101", "000", "111111"]
    tries = stability_of(repeated(patterns)).tries
    assert [row.k for row in tries] == [1, 2, 3]
    for row in tries:
        for rule, rate in ((any, row.pass_at_k), (all, row.pass_all_k)):
            each = [[rule(c) for c in combinations(map(int, p), row.k)] for p in patterns]
            assert rate.estimate == pytest.approx(np.mean([np.mean(case) for case in each]))


def test_a_few_cases_with_fewer_answers_are_named_and_do_not_cap_k():
    result = truegap.score(repeated(["110"] * 30 + ["1??"]))
    last = result.stability.versions[0].tries[-1]
    assert (last.k, last.cases) == (3, 30)
    assert "fewer_answers" in codes(result)


def test_retrying_only_the_failures_gives_no_pass_at_k():
    assert stability_of(repeated(["1"] * 30 + ["01"] * 10)).tries == ()


def test_unscored_answers_can_count_as_failures():
    tries = stability_of(repeated(["1?", "11", "10", "11"]), missing="fail").tries
    assert tries[1].pass_all_k.estimate == 0.5


def test_where_lower_is_better_a_pass_is_a_zero():
    tries = stability_of(repeated(["00", "00", "00", "10"]), lower_is_better=True).tries
    assert (tries[1].pass_all_k.estimate, tries[1].pass_at_k.estimate) == (0.75, 1)


def test_the_flakiest_cases_come_first():
    stability = stability_of(repeated(["1111", "1110", "1100", "0000"]))
    assert [row.case for row in stability.flaky_cases] == ["c2", "c1"]
    assert stability.disagreement.estimate == pytest.approx((3 / 6 + 4 / 6) / 4)


def test_ratings_are_flaky_when_they_move_far():
    patterns = ["554", "152", "33", "4145"]
    stability = stability_of(repeated(patterns))
    apart = [np.mean([abs(a - b) for a, b in combinations(map(int, p), 2)]) for p in patterns]
    assert stability.disagreement.estimate == pytest.approx(np.mean(apart))
    assert ([row.case for row in stability.flaky_cases], stability.tries) == (["c1", "c3"], ())


@pytest.mark.parametrize("unpaired", [False, True])
def test_a_less_stable_version_is_found_behind_an_equal_score(unpaired):
    old = repeated(["1111", "0000"] * 28 + ["1100"] * 4)
    result = truegap.compare(pl.concat([old, repeated(["1100"] * 60, "v2")]), unpaired=unpaired)
    assert (result.verdict, result.stability.verdict) == ("not_proven", "less_stable")


def test_more_repeats_do_not_make_a_version_look_less_stable():
    rng = np.random.default_rng(0)
    old, new = (
        ["".join(rng.choice(["0", "1"], n, p=[0.2, 0.8])) for _ in range(400)] for n in (2, 8)
    )
    stability = truegap.compare(pl.concat([repeated(old), repeated(new, "v2")])).stability
    assert stability.versions[1].flaky > 2 * stability.versions[0].flaky
    assert stability.verdict == "not_proven"


def test_cached_repeats_count_once_and_give_no_claim_of_stability():
    result = truegap.score(repeated(["111", "111", "000", "000"]))
    assert result.versions[0].cases == 4
    assert result.stability.versions == ()
    assert "cached_repeats" in codes(result)


def test_a_cached_version_is_not_called_more_stable():
    frame = pl.concat([repeated(["10"] * 80), repeated(["11", "00"] * 40, "v2")])
    result = truegap.compare(frame)
    assert result.stability.verdict is None
    assert "more stable" not in words(result)


def test_the_answers_text_tells_a_steady_model_from_a_cache():
    frame = repeated(["11", "00"] * 20)
    fresh = frame.with_columns(answer=pl.format("{} {}", "case", "repeat"))
    assert stability_of(fresh).disagreement.estimate == 0
    copied = repeated(["11", "10"] * 20).with_columns(answer="case")
    assert truegap.score(copied).stability.versions == ()


def test_rows_for_several_raters_are_one_answer():
    frame = repeated(["10", "11", "00", "11"]).join(
        pl.DataFrame({"rater": ["rater1", "rater2"]}), how="cross"
    )
    assert [(row.k, row.pass_all_k.estimate) for row in stability_of(frame).tries] == [
        (1, 0.625),
        (2, 0.5),
    ]


def test_a_wavering_judge_does_not_make_a_case_flaky():
    marks = {"a": ["110", "101"], "b": ["111", "001"]}
    rows = [
        (case, repeat, run, int(mark))
        for case, answers in marks.items()
        for repeat, answer in enumerate(answers)
        for run, mark in enumerate(answer)
    ]
    frame = pl.DataFrame(rows, schema=["case", "repeat", "judge_run", "score"], orient="row")
    assert [row.case for row in stability_of(frame).flaky_cases] == ["b"]
