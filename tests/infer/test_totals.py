"""Rows of totals are told from cases by arithmetic, whatever they are called."""

import pytest

import truegap
from truegap import InputError

MARKS = [1, 1, 0, 1, 0, 1, 1, 0, 1, 1]
NUMBERED = [f"q{case}" for case in range(10)]
NAMED = "add sort parse merge split join trim pad wrap fold".split()  # noqa: SIM905


def table(ids, marks, extra, at):
    lines = [f"{case},{mark}" for case, mark in zip(ids, marks, strict=True)]
    lines.insert(at, extra)
    return "\n".join(["case,score", *lines])


@pytest.mark.parametrize("ids", [NUMBERED, NAMED])
@pytest.mark.parametrize("at", [0, 5, 10])
@pytest.mark.parametrize("total", ["Gesamt,0.7", "合計,7", "all,70%", ",0.70", "Итого (10),7/10"])
def test_a_total_is_left_out_wherever_it_stands(write, ids, at, total):
    result = truegap.score(write(table(ids, MARKS, total, at)))
    assert (result.versions[0].cases, result.versions[0].score.estimate) == (10, 0.7)
    assert "summary_rows" in [note.code for note in result.notes]


@pytest.mark.parametrize(
    ("ids", "marks", "extra"),
    [
        (NUMBERED, MARKS, "all,1"),
        (NAMED, MARKS, "sum,1"),
        (NAMED, [1] * 10, "all,1"),
        (NUMBERED, [1] * 10, "smoke,1"),
        (NUMBERED, [n / 10 for n in range(10)], "q10,0.45"),
        (NUMBERED, [n / 10 for n in range(10)], "all,0.9"),
        (NAMED, [1, 2, 3, 4, 5] * 2, "zip,3"),
    ],
)
def test_a_case_that_only_resembles_a_total_is_kept(write, ids, marks, extra):
    assert truegap.score(write(table(ids, marks, extra, 10))).versions[0].cases == 11


def test_statistics_beside_a_total_go_with_it(write):
    text = table(NUMBERED, MARKS, "Mittel,0.7\nStreuung,0.48\nAnzahl,10", 10)
    assert truegap.score(write(text)).versions[0].cases == 10


def test_each_version_and_metric_may_have_its_total(write):
    lines = ["version,metric,case,value"]
    for version, shift in (("old", 0.0), ("new", 0.1)):
        for metric in ("ndcg", "recall"):
            lines += [f"{version},{metric},{n},{n / 20 + shift:.2f}" for n in range(11)]
            lines += [f"{version},{metric},alle,{0.25 + shift:.2f}"]
        lines += [f"{version},num_q,alle,11"]
    assert truegap.compare(write("\n".join(lines)), metric="ndcg").cases == 11


def test_subtotals_are_left_out(write):
    text = "case,score\na1,1\na2,0\na3,1\nTeil A,2\nb1,1\nb2,1\nb3,0\nb4,1\nTeil B,3\nSumme,5\n"
    assert truegap.score(write(text)).versions[0].cases == 7


@pytest.mark.parametrize("options", [{}, {"unpaired": True}])
@pytest.mark.parametrize(
    "text",
    [
        "version,accuracy,n\nold,0.92,1000\nnew,0.61,1000\n",
        "metric,old,new\naccuracy,0.92,0.61\nf1,0.9,0.6\n",
        "model,metric,value\nold,f1,0.9\nold,recall,0.9\nnew,f1,0.6\nnew,recall,0.6\n",
    ],
)
def test_a_table_of_totals_is_refused(write, text, options):
    with pytest.raises(InputError, match="only totals"):
        truegap.compare(write(text), gate="not-worse", **options)
