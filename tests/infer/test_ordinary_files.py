"""Kinds of file that teams keep, each of which is easy to misread. All are made up."""

import json

import polars as pl
import pytest
from results_made_up import codes

from truegap import InputError, compare, score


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
    ],
)
def test_a_hint_in_the_names_gives_the_order_only_if_the_rows_agree(table, names):
    def results(order):
        return table("runs.csv", "id,system,score", lambda n: [(n, name, n % 2) for name in order])

    assert compare(results(names)).old.version == names[0]
    if names[0] != "base":
        with pytest.raises(InputError, match="which version is old"):
            compare(results(names[::-1]))
