import json

import polars as pl
import pytest

from truegap.core.matching import (
    alternatives,
    holds_words,
    matches_exactly,
    normalised,
    normalised_pairs,
    word_overlap,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  The Eiffel\u00a0Tower. ", "eiffel tower"),
        ("an apple, a pear", "apple pear"),
        ("Kobol’s red-billed U.S. bird", "kobols red billed us bird"),
        ("It is -3.5, not 3.5.", "it is -3.5 not 3.5"),
        ("$1,234,567.00", "1234567"),
        ("-$5", "-5"),
        ("1/2 of 10-12", "1/2 of 10 12"),
        ("A", "a"),
        ("Vitamin A.", "vitamin a"),
        ("北京市", "北 京 市"),
        ("...", None),
        (None, None),
    ],
)
def test_the_normal_form_drops_only_what_does_not_change_an_answer(text, expected):
    assert normalised(pl.Series([text], dtype=pl.String)).to_list() == [expected]


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("Nixon | c. 497/6; or later", ["Nixon", "c. 497/6; or later"]),
        ("1977/in 1977/2 May 1977", ["1977", "in 1977", "2 May 1977"]),
        ("about 1/2 cup/half a cup", ["about 1/2 cup", "half a cup"]),
        (json.dumps(["Röntgen", 'a "b", c']), ["Röntgen", 'a "b", c']),
        (str(["Kobol's", "x|y"]), ["Kobol's", "x|y"]),
    ],
)
def test_alternatives_are_split_as_users_write_them(reference, expected):
    assert alternatives(pl.Series([reference])).to_list() == [expected]


@pytest.mark.parametrize(
    "reference",
    [
        *("1/2", "on 3/4/2020", "2020/03/04", "https://example.com/docs", "/usr/bin", "60 km/h"),
        *("N/A", "[1, 2, 3]", "word " * 30 + "; and more", "x = 1;\ny = 2;", "A; C", "src/main.py"),
    ],
)
def test_fractions_dates_links_and_prose_are_one_answer(reference):
    assert alternatives(pl.Series([reference])).to_list() == [[reference]]


@pytest.mark.parametrize(
    ("answer", "reference", "exact", "lenient"),
    [
        ("the Nile", "Amazon | Nile", True, True),
        ("It is the Nile.", "Nile", False, True),
        ("Nixon", "Richard Nixon", False, True),
        ("180", "18", False, False),
        ("-18", "18", False, False),
        ("1.8", "18", False, False),
        ("12", "1/2", False, False),
        ("input/output", "input/output", True, True),
        ("a", "A", True, True),
        ("x < 5", "x > 5", False, False),
        ("x>5", "x > 5", True, True),
        ("1/18", "18", False, False),
        ("x != 5", "x = 5", False, False),
        ("```sql\nSELECT 1\n```", "SELECT 1", True, True),
        ("12 / 7", "12 - 7", False, False),
        ("Nile", "Amazon/Nile", True, True),
        ("2*3", "2+3", False, False),
        ("C", "C++", False, True),
        ("**Paris**", "Paris", True, True),
        ("B is a good choice", "A", False, False),
        ("首都是北京。", "北京", False, True),
        ("", "Nile", None, None),
        ("Nile", None, None, None),
    ],
)
def test_exact_and_lenient_matches(answer, reference, exact, lenient):
    texts = pl.Series([answer], dtype=pl.String), pl.Series([reference], dtype=pl.String)
    assert matches_exactly(*texts).to_list() == [exact]
    answer, reference = pl.col("answer"), pl.col("reference")
    either = holds_words(answer, reference) | holds_words(reference, answer)
    assert normalised_pairs(*texts).select(either.any()).item() == bool(lenient)


def test_list_cells_and_numbers_are_references_too():
    lists = pl.Series([["Paris", "Lutetia"], [], None])
    assert matches_exactly(pl.Series(["lutetia", "x", "x"]), lists).to_list() == [True, None, None]
    assert matches_exactly(pl.Series([18, 19]), pl.Series([18.0, 18.0])).to_list() == [True, False]


@pytest.mark.parametrize("match", [matches_exactly, word_overlap])
def test_no_answers_give_no_matches(match):
    nothing = pl.Series([], dtype=pl.String)
    assert match(nothing, nothing).to_list() == []


def test_exact_match_reproduces_the_published_scores_of_nq301(shared):
    frame = pl.read_csv(shared / "data/nq301_text.csv", infer_schema_length=None)
    exact = matches_exactly(frame["answer"], frame["reference"]).fill_null(False)
    assert (exact == (frame["score"] == 1)).mean() > 0.99
