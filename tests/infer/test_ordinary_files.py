"""Kinds of file that teams keep, each of which is easy to misread. All are made up."""

import json

import polars as pl
import pytest
from results_made_up import codes

from truegap import InputError, compare, score
from truegap.pipeline.read import read
from truegap.pipeline.resolve import resolve_scores


def test_a_question_that_is_unlike_the_others_is_no_total():
    marks = [4.0, *[3.0, 5.0, 3.67, 4.33] * 10]
    questions = ["Who wrote this odd one out", *(f"What is rule {n}?" for n in range(40))]
    assert score(pl.DataFrame({"question": questions, "score": marks})).versions[0].cases == 41


def test_a_row_of_totals_under_a_column_for_each_version_is_left_out(write):
    rows = "".join(f"{n},{'YYYN'[n % 4]},{'YN'[n % 2]}\n" for n in range(40))
    result = compare(write(f"id,old,new\n{rows}Total,30,20\n"))
    assert (result.cases, result.gap.estimate, "summary_rows" in codes(result)) == (40, -0.25, True)


@pytest.mark.parametrize("unit", ["", "%"])
def test_a_column_of_differences_is_no_cluster(table, unit):
    def row(n):
        change = n % 17 - 12
        return n, f"{50 + n % 7}{unit}", f"{50 + n % 7 + change}{unit}", f"{change}{unit}"

    result = compare(table("wide.csv", "id,old_score,new_score,delta", row))
    assert (result.verdict, result.clusters) == ("worse", None)


def test_zeros_in_a_count_of_errors_are_scores(pair):
    path = pair("factual_errors", lambda n: 3 * (n % 10 == 0), lambda n: (2 + n % 3) * (n % 5 < 2))
    assert compare(path).verdict == "worse"


def test_commas_in_sentences_do_not_hide_semicolons(write):
    rows = "".join(f"{n};Tak, raty {n}, teraz?;{('TAK', 'NIE')[n % 2]};1,05\n" for n in range(20))
    path = write(f"lp;pytanie;poprawna;czas_s\n{rows}")
    assert score(path).versions[0].score.estimate == 0.5


def test_a_list_of_versions_beside_the_records_is_no_case(write):
    tests = [
        {"text": f"Is room {n} free?", "by": {"v1": {"score": 1}, "v2": {"score": n % 2}}}
        for n in range(30)
    ]
    path = write(json.dumps({"versions": ["v1", "v2"], "tests": tests}), "comparison.json")
    assert (compare(path).cases, compare(path).broken) == (30, 15)


@pytest.mark.parametrize(
    "names",
    [
        ("agent-r41", "agent-r42"),
        ("bot-2025-03", "bot-2025-05"),
        ("March", "June"),
        ("base", "rag"),
        ("Rev B", "Rev C"),
    ],
)
def test_a_hint_in_the_names_gives_the_order_only_if_the_rows_agree(table, names):
    def results(order):
        return table("runs.csv", "id,system,score", lambda n: [(n, name, n % 2) for name in order])

    assert compare(results(names)).old.version == names[0]
    if names[0] == "base":
        assert compare(results(names[::-1])).old.version == "base"
    else:
        with pytest.raises(InputError, match="which version is old"):
            compare(results(names[::-1]))


@pytest.mark.parametrize("names", [("1.9", "1.1"), ("Sheet1", "Sheet2"), ("0.85", "0.9")])
def test_names_that_can_be_read_in_either_order_give_none(table, names):
    path = table("runs.csv", "id,version,score", lambda n: [(n, name, n % 2) for name in names])
    with pytest.raises(InputError, match="which version is old"):
        compare(path)


def flags(truth, old, new):
    """100 cases, of which 30 are true. `old` finds just those, and `new` wrongly flags 20 more."""
    found = {truth: 30, old: 30, new: 50}
    columns = {name: [int(n < count) for n in range(100)] for name, count in found.items()}
    return pl.DataFrame({"id": range(100), **columns})


@pytest.mark.parametrize("truth", ["label", "ground_truth", "gold"])
def test_flags_that_agree_with_a_named_truth_are_predictions(truth):
    result = compare(flags(truth, "v1", "v2"))
    assert (result.metric.name, result.gap.estimate) == ("accuracy", pytest.approx(-0.2))


@pytest.mark.parametrize(
    ("truth", "flag"), [("is_spam", "flagged"), ("soll", "ist"), ("human_verdict", "llm_verdict")]
)
def test_flags_that_agree_with_any_other_column_of_the_case_are_asked_about(truth, flag):
    frame = flags(truth, "a", "b")
    runs = [frame.select("id", truth, pl.col(name).alias(flag)) for name in "ab"]
    with pytest.raises(InputError, match="may be a prediction"):
        compare(*runs)
    assert compare(*runs, prediction=flag, truth=truth).gap.estimate == pytest.approx(-0.2)


@pytest.mark.parametrize(
    "derived",
    [
        pl.col("gpt") - pl.col("claude"),
        pl.mean_horizontal("gpt", "claude"),
        pl.max_horizontal("gpt", "claude"),
        pl.col("gpt") > pl.col("claude"),
        pl.when(pl.col("gpt") > pl.col("claude")).then(pl.lit("A")).otherwise(pl.lit("B")),
    ],
)
def test_a_column_that_is_worked_out_from_the_scores_is_no_version_or_slice(derived):
    scores = {"gpt": [n % 7 / 10 for n in range(60)], "claude": [n % 5 / 10 for n in range(60)]}
    result = compare(pl.DataFrame({"id": range(60), **scores}).with_columns(zqx=derived), old="gpt")
    assert (result.new.version, result.clusters) == ("claude", None)
    assert "with zqx" not in str(result)


@pytest.mark.parametrize(
    "header", ["v1_rework,v2_rework", "rework_v1,rework_v2", "a_rework,b_rework"]
)
def test_a_wide_table_does_not_guess_which_way_is_good(table, header):
    path = table("wide.csv", f"id,{header}", lambda n: (n, int(n % 10 == 0), int(n % 2 == 0)))
    assert compare(path, old=header.split(",")[0]).verdict == "higher"


@pytest.mark.parametrize("metric", ["accuracy", "score"])
def test_a_wide_table_takes_the_shared_name_of_its_metric(table, metric):
    path = table("wide.csv", "id,old_accuracy,new_accuracy", lambda n: (n, 1, n % 2))
    assert compare(path, metric=metric).gap.estimate == -0.5


def test_a_name_that_only_contains_fold_or_review_marks_no_repeats(table):
    path = table("runs.csv", "id,scaffold,score", lambda n: [(n, "x", 1), (n, "y", n % 2)])
    assert compare(path, old="x").verdict == "worse"


def test_an_empty_column_is_no_id(table):
    path = table("run.csv", "id,test_id,score", lambda n: (n, "", n % 2))
    assert score(path).versions[0].score.estimate == 0.5


def test_turns_can_be_sliced_where_the_score_has_no_known_name(table):
    def run(name, every):
        return table(name, "talk,turn,zzz", lambda n: [(n, t, int(n % every == 0)) for t in (1, 2)])

    assert compare(run("a.csv", 1), run("b.csv", 2), by="turn").gap.estimate == -0.5


def test_a_status_that_never_varies_does_not_hide_a_nested_score():
    runs = [
        [{"id": n, "success": True, "metadata": {"score": n % 5 / scale}} for n in range(40)]
        for scale in (5, 10)
    ]
    with pytest.raises(InputError, match=r"metadata\.score"):
        compare(*runs, gate="not-worse")


def test_peoples_scores_of_every_answer_are_gated_beside_another_metric(table):
    header = "id,human_score,json_valid"
    old = table("old.csv", header, lambda n: (n, 4 + n % 2, 1))
    new = table("new.csv", header, lambda n: (n, 1 + n % 3, 1))
    assert compare(old, new, gate="not-worse").passed is False


def test_a_few_numbered_cases_may_have_many_repeats():
    runs = [
        pl.DataFrame({"zqx": [f"q{n // 10}" for n in range(50)], "passed": [passed] * 50})
        for passed in (1, 0)
    ]
    assert compare(*runs).cases == 5


def test_counts_of_passes_and_failures_under_the_cases_are_totals(write):
    rows = "".join(f"{n},{int(n % 4 > 0)}\n" for n in range(40))
    assert score(write(f"id,passed\n{rows}Passed,30\nFailed,10\n")).versions[0].cases == 40


@pytest.mark.parametrize(
    ("shared", "options", "expected"),
    [(True, {}, "said"), (False, {}, "gold"), (True, {"answer_column": "answer"}, "gold")],
)
def test_an_answer_column_that_versions_share_beside_a_prediction_is_the_reference(
    shared, options, expected
):
    rows = [
        {"case": n, "version": version, "score": n % 2, "prediction": f"said {n} {version}"}
        | {"answer": f"gold {n} {shared or version}"}
        for n in range(10)
        for version in ("v1", "v2")
    ]
    frame = resolve_scores(read([rows], options), options).frame
    assert frame["answer"].str.starts_with(expected).all()
    assert ("reference" in frame) == (expected == "said")
