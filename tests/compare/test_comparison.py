import json
import random

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from results_made_up import codes, ends, paired
from statsmodels.stats.contingency_tables import mcnemar

from truegap import InputError, compare


def test_fifteen_fixed_twelve_broken_is_not_proven():
    result = compare(*paired(172, 15, 12, 1))
    assert (result.verdict, result.fixed, result.broken, result.cases) == (
        "not_proven",
        15,
        12,
        200,
    )
    assert result.gap.estimate == approx(0.015)
    assert ends(result.gap) == approx((-0.0378, 0.0689), abs=1e-4)
    assert result.p_value == approx(mcnemar([[172, 12], [15, 1]], False, False).pvalue)
    assert result.detectable == approx(0.072, abs=5e-4)
    assert "about 1,200" in str(result)


def test_cases_needed_follow_the_gap_worth_finding_not_the_one_seen():
    # 10% disagree, as in the planning formula's 870 for 3 points, whichever way they split.
    assert compare(*paired(170, 10, 10, 10)).cases_needed == 870
    assert compare(*paired(170, 12, 8, 10), gap="3pt").cases_needed == 870
    assert compare(*paired(170, 10, 10, 10), gap="6%").cases_needed < 870 / 3.9


def test_overlapping_intervals_do_not_decide_the_verdict():
    result = compare(*paired(160, 14, 2, 24))
    assert result.old.score.high > result.new.score.low
    assert result.verdict == "better"


def test_no_change_on_fifty_cases_is_not_certainty():
    assert ends(compare(*paired(50)).gap, 100) == approx((-7.1, 7.1), abs=0.05)


def test_a_verdict_on_few_changed_cases_says_so():
    result = compare(*paired(46, 4))
    assert (result.verdict, codes(result)) == ("better", {"few_changes"})


def test_the_conservative_method_corrects_for_continuity():
    result = compare(*paired(172, 15, 12, 1), method="conservative")
    assert ends(result.gap) == approx((-0.0433, 0.0743), abs=1e-4)


def test_separate_sets_use_newcombes_interval():
    result = compare([1] * 48 + [0] * 32, [1] * 56 + [0] * 14, unpaired=True)
    assert (result.design, result.fixed) == ("unpaired", None)
    assert ends(result.gap) == approx((0.0524, 0.3339), abs=1e-4)


def test_ratings_are_compared_on_their_scale():
    new = [2] * 6 + [3] * 24 + [4] * 17 + [5] * 3
    result = compare([3] * 50, new)
    assert result.metric.scale == "1 to 5"
    assert ends(result.gap) == approx((0.1220, 0.5679), abs=1e-4)


def test_lower_is_better_turns_the_verdict_and_not_the_gap():
    result = compare(*paired(160, 14, 2, 24), lower_is_better=True)
    assert (result.verdict, result.fixed, result.broken) == ("worse", 2, 14)
    assert result.gap.estimate == approx(0.06)


def test_cases_are_paired_by_id_and_the_rest_are_named():
    result = compare({"a": 1, "b": 0, "c": 1}, {"d": 0, "b": 1, "a": 1}, show_cases=True)
    assert result.to_dict()["changed_cases"] == [
        {"case": "b", "change": "fixed", "old": 0, "new": 1}
    ]
    assert ['"c"' in result.notes[0].message, '"d"' in result.notes[1].message] == [True, True]


def test_two_sources_with_no_shared_case_are_refused():
    with pytest.raises(InputError, match=r'(?s)"a1", "a2".*"b1".*unpaired='):
        compare({"a1": 1, "a2": 0}, {"b1": 1, "b2": 0})


def test_sequences_of_different_lengths_are_not_paired():
    with pytest.raises(InputError, match="cannot be paired by position"):
        compare([1, 0, 1], [1, 0])


def test_a_misspelt_keyword_is_an_error():
    with pytest.raises(TypeError, match="clusters"):
        compare([1], [1], clusters="repo")


def test_errors_do_not_lift_the_new_version():
    result = compare([1, 1, 0, 0], [1, 1, "error", "error"])
    assert (result.cases, result.gap.estimate, result.new.unscored) == (2, 0, 2)
    assert result.old.score.estimate == result.new.score.estimate
    assert '"3", "4"' in result.notes[0].message


@pytest.mark.parametrize(
    ("missing", "verdict"), [(None, "not_proven"), ("drop", "better"), ("fail", "not_proven")]
)
def test_a_verdict_must_survive_counting_unscored_answers_as_failures(missing, verdict):
    old, new = paired(160, 14, 2, 24)
    result = compare(old, [None] * 12 + new[12:], missing=missing)
    assert result.verdict == verdict
    assert (result.gap.low > 0) == (result.p_value < 0.05) == (verdict == "better")


def test_where_lower_is_better_a_failure_is_the_top_of_the_scale():
    result = compare([1, 1, 1, 1], [1, 1, None, None], scale="1-5", lower_is_better=True)
    assert result.gap_unscored_as_failures.estimate == 2


@pytest.mark.parametrize("missing", [None, "drop", "fail"])
def test_a_version_with_only_errors_cannot_be_compared(missing):
    with pytest.raises(InputError, match="Nothing to compare"):
        compare([1, 0], ["error", None], gate="not-worse", missing=missing)


def test_the_best_of_five_gets_a_wider_interval():
    result = compare(*paired(172, 15, 12, 1), tried=5)
    assert ends(result.gap) == approx((-0.0565, 0.0880), abs=1e-4)


def test_real_exact_match_results_read_worse(shared):
    path = shared / "data" / "nq301_exact_match.csv"
    result = compare(path, old="fid", new="davinci003-fewshot")
    assert (result.verdict, result.fixed, result.broken) == ("worse", 33, 75)
    assert result.gap.estimate == approx(-0.141, abs=5e-4)


VALUES = [[0, 1], [0, 1, None], [1, 2, 3, 4, 5], [0, 0.25, 0.3, 0.9, 1]]
results = st.sampled_from(VALUES).flatmap(
    lambda values: st.lists(st.tuples(*[st.sampled_from(values)] * 2), max_size=60).map(
        lambda rows: [(values[1], values[0]), *rows]
    )
)
ways = st.fixed_dictionaries(
    {
        "method": st.sampled_from(["default", "conservative", "bootstrap"]),
        "unpaired": st.booleans(),
        "confidence": st.sampled_from([0.8, 0.95, 0.99]),
    }
)


@given(results, ways)
def test_swapping_versions_negates_the_gap(rows, options):
    old, new = zip(*rows, strict=True)
    forward, back = compare(old, new, **options), compare(new, old, **options)
    assert back.gap.estimate == approx(-forward.gap.estimate)
    assert (-back.gap.high, -back.gap.low) == approx(ends(forward.gap), abs=1e-7)
    assert (back.fixed, back.broken) == (forward.broken, forward.fixed)


@given(results, ways)
def test_row_order_changes_nothing(rows, options):
    table = [
        (f"q{case % 40}", version, score, f"c{case % 40 % 7}")
        for case, scores in enumerate([*rows, rows[0]])
        for version, score in zip(("v1", "v2"), scores, strict=True)
    ]
    schema = {"case": pl.String, "version": pl.String, "score": pl.Float64, "cluster": pl.String}
    first, second = (
        compare(pl.DataFrame(order, schema, orient="row"), **options)
        for order in (table, random.Random(0).sample(table, len(table)))
    )
    assert (first.gap.estimate, *ends(first.gap)) == approx(
        (second.gap.estimate, *ends(second.gap))
    )
    assert (first.verdict, first.fixed, first.notes) == (second.verdict, second.fixed, second.notes)


@given(results, ways)
def test_intervals_have_width_stay_on_their_scale_and_agree_with_the_verdict(rows, options):
    result = compare(*zip(*rows, strict=True), **options)
    low, high = result.metric.low, result.metric.high
    assert low - high <= result.gap.low < result.gap.high <= high - low
    assert result.gap.low <= result.gap.estimate <= result.gap.high
    for side in (result.old, result.new):
        assert low <= side.score.low < side.score.high <= high
    proven = result.gap.low > 0 or result.gap.high < 0
    assert (result.verdict != "not_proven") == proven
    assert (result.p_value < 1 - options["confidence"]) == proven
    json.dumps(result.to_dict(), allow_nan=False)
