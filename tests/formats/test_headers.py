"""A header in two rows is joined into that of an ordinary wide table. All data are made up."""

import pandas as pd
import pytest

import truegap
from truegap.formats.headers import labelled_from_the_left
from truegap.formats.spreadsheets import read_delimited


def lines(*rows):
    body = (f"q{n},{int(n < 32)},{n % 5 + 1},{int(n < 16)},{n % 5 + 1}" for n in range(40))
    return "\n".join([*rows, *body, ""])


def read(text):
    return read_delimited(text.encode(), "a.csv", "a").frame


def check(result):
    assert result.cases == 40
    assert (result.old.score.estimate, result.new.score.estimate) == pytest.approx((0.8, 0.4))


@pytest.mark.parametrize("title", [[], ["Run of 3 May"], ["Run of 3 May", ""]])
@pytest.mark.parametrize(
    "header",
    [
        [",old,,new,", "Fall,Correct,Ton,Correct,Ton"],
        [",old,old,new,new", "Fall,Correct,Ton,Correct,Ton"],
        ["Fall,old,,new,", ",Correct,Ton,Correct,Ton"],
        [",old,old,new,new", ",Correct,Ton,Correct,Ton", "Fall,,,,"],
        ["arm,old,old,new,new", "what,Correct,Ton,Correct,Ton", "Fall,,,,"],
    ],
)
def test_labels_above_repeated_names_are_joined_to_them(title, header):
    frame = read(lines(*title, *header))
    assert frame.columns == ["Fall", "old Correct", "old Ton", "new Correct", "new Ton"]
    assert frame.height == 40


@pytest.mark.parametrize("title", ["Run of 3 May,,,,", "Run,,,3 May,", ",Run of 3 May,,,"])
def test_a_title_above_repeated_names_is_no_label(title):
    assert read(lines(title, "id,a,b,a,b")).columns == ["id", "a", "b", "a (2)", "b (2)"]


@pytest.mark.parametrize("first", ["q,good,x,good,x", "q,refused,,refused,", "q,error,,error,"])
def test_a_first_row_of_equal_words_is_no_header(first):
    frame = read(lines("id,a,b,c,d", first))
    assert (frame.columns, frame.height) == (["id", "a", "b", "c", "d"], 41)


def test_a_first_case_with_no_scores_is_not_the_name_of_an_index():
    assert read(lines(",old,,new,", "id,a,b,a,b", "first,,,,")).height == 41


@pytest.mark.parametrize("index", [None, "case"])
@pytest.mark.parametrize("metrics", [["score"], ["score", "latency"]])
@pytest.mark.parametrize("form", ["csv", "xlsx", "frame"])
def test_a_multi_index_of_pandas_is_a_wide_table(tmp_path, form, metrics, index):
    columns = {
        (version, metric): [int(n < passes) if metric == "score" else n + 0.5 for n in range(40)]
        for version, passes in (("old", 32), ("new", 16))
        for metric in metrics
    }
    frame = pd.DataFrame(columns, pd.Index([f"q{n}" for n in range(40)], name=index))
    path = tmp_path / f"results.{form}"
    if form != "frame":
        frame.to_csv(path) if form == "csv" else frame.to_excel(path)
    check(truegap.compare(frame if form == "frame" else path))


@pytest.mark.parametrize("names", [("old answer", "new answer"), ("before", "after")])
def test_a_repeated_name_takes_its_label_from_the_column_before_it(write, names):
    rows = (f"Why {n}?,So {n},{'ny'[n < 32]},Thus {n},{'ny'[n < 16]}" for n in range(40))
    check(truegap.compare(write("\n".join(["prompt,{},ok?,{},ok?".format(*names), *rows]))))


def test_unlike_columns_label_no_repeated_name():
    columns = ["id", "answer", "a", "reason", "a (2)"]
    assert labelled_from_the_left(columns) == columns
