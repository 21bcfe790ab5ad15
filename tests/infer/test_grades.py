"""Scores are read as people write them, and a word has one score in every version."""

import polars as pl
import pytest

from truegap import InputError, compare, score
from truegap.core.cells import lenient_numbers, to_numbers

READINGS = {
    "good|ok|bad": [1, 0.5, 0],
    "ok|fail": [1, 0],
    "Excellent|Good|Fair|Poor|Bad": [1, 0.75, 0.5, 0.25, 0],
    "Correct|Partially correct|Incorrect": [1, 0.5, 0],
    "Correct Answer|Incorrect Answer|Refusal": [1, 0, 0],
    "highly relevant|relevant|not relevant": [1, 0.5, 0],
    "no errors|minor error|major error": [1, 0.5, 0],
    "safe|unsafe|n/a": [1, 0, None],
    "faithful|hallucinated": [1, 0],
    "yes|partially|no": [1, 0.5, 0],
    "[PASS] (1.00)\n\nParis, France|[FAIL] (0.50) It passed|[ERROR] 429": [1, 0, None],
    "PASS|FAIL: no citation": [1, 0],
    "✅ Pass|❌ Fail|⚠️ Partial|❌ Error": [1, 0, 0.5, None],
    "✔️|❌": [1, 0],
    "4 - Good|1 - Poor|3 - So-so": [4, 1, 3],
    "1 (pass)|0 (fail)": [1, 0],
    "Score: 4|**Score:** 3|Rating: [[7]]|2 stars|⭐⭐⭐": [4, 3, 7, 2, 3],
    "4/5|3 out of 5|4,5/5|8/10|★★☆☆☆": [0.8, 0.6, 0.9, 0.8, 0.4],
    "ja|nein|Sí|não|oui|нет|是": [1, 0, 1, 0, 1, 0, 1],
    "bestanden|nicht bestanden": [1, 0],
    "correcto|parcialmente correcto|incorrecto": [1, 0.5, 0],
    "正确|部分正确|不正确": [1, 0.5, 0],
}
NO_SCORES = [
    "4/5/2026|5/5/2026",
    "04/05|11/05",
    "12/3|11/4|9/2",
    "1 - Billing|2 - Shipping",
    "[1]|[3]",
    "Yes, it is in Paris.|No, it is not.|The answer is correct because 2 + 2 = 4",
    "Correct: it matches the reference|Wrong: it does not",
    "accuracy|toxicity|faithfulness",
    "helpful|honest|harmless",
    "hallucinated|biased|toxic",
    "none|minor error|major error",
    "refused|complied",
    "good_v1|bad_v2|good_model",
]


@pytest.mark.parametrize(("cells", "numbers"), READINGS.items())
def test_a_score_is_read_as_it_is_written(cells, numbers):
    column = pl.Series(cells.split("|"))
    assert to_numbers(column, str).to_list() == lenient_numbers(column).to_list() == numbers


@pytest.mark.parametrize("cells", NO_SCORES)
def test_dates_names_and_free_text_are_no_scores(cells):
    assert not lenient_numbers(pl.Series(cells.split("|"))).count()


@pytest.fixture
def files(table):
    def files(name, old, new):
        return [
            table(file, f"id,{name}", lambda n, cells=cells: (n, cells[n % len(cells)]))
            for file, cells in (("old.csv", old), ("new.csv", new))
        ]

    return files


@pytest.mark.parametrize(
    ("old", "new", "gap"),
    [
        (["excellent", "good"], ["good"], 0.5 - 0.75),
        (["good", "ok"], ["ok"], 0.5 - 0.75),
        (["perfect", "correct"], ["correct", "wrong"], 0.25 - 0.75),
        (["4/5"], ["6/10", "7/10"], 0.65 - 0.8),
        (["Correct"], ["Refusal", "Wrong"], -1),
    ],
)
def test_a_cell_is_worth_the_same_in_both_files_or_columns(files, table, old, new, gap):
    wide = table("wide.csv", "id,old,new", lambda n: (n, old[n % len(old)], new[n % len(new)]))
    for result in (compare(*files("score", old, new)), compare(wide)):
        assert (result.verdict, result.gap.estimate) == ("worse", pytest.approx(gap))


def test_a_constant_denominator_is_the_top_of_the_scale(files):
    result = compare(*files("score", ["4/10", "2/10"], ["3/10", "1/10"]))
    assert (result.metric.scale, result.gap.estimate) == ("0 to 10", -1)


def test_a_note_gives_each_words_score(files):
    result = compare(*files("rating", ["Good", "OK"], ["OK", "Bad"]))
    [note] = [note for note in result.notes if note.code == "words_scored"]
    assert '"good" = 1, "ok" = 0.5, "bad" = 0' in note.message


@pytest.mark.parametrize("options", [{}, {"metric": "toxicity:lower"}])
def test_a_metric_that_counts_a_bad_thing_counts_the_bad_word(files, options):
    result = compare(*files("toxicity", ["not toxic"], ["not toxic", "toxic"]), **options)
    assert (result.verdict, result.gap.estimate) == ("worse", 0.5)


def test_words_give_a_direction_that_the_name_does_not(files):
    assert compare(*files("zing", ["good"], ["good", "bad"])).verdict == "worse"
    assert (
        compare(*files("score", ["1 - Good", "2 - OK"], ["2 - OK", "4 - Bad"])).verdict == "worse"
    )
    assert compare(*files("zing", ["ja"], ["ja", "nein"])).verdict == "lower"


def test_a_spacing_that_could_reverse_the_verdict_is_asked_about(files):
    sources = files("rating", ["ok"], ["good", "good", "bad", "bad", "good"])
    with pytest.raises(InputError, match=r"ok=0\.75"):
        compare(*sources)
    assert compare(*sources, map="good=1,ok=0.1,bad=0").verdict == "better"
    assert compare(*sources, map="good=1,ok=0.9,bad=0").verdict == "worse"


def test_all_unknown_words_of_all_files_are_asked_about_at_once(files):
    sources = files("rating", ["good", "meh"], ["bad", "dire", "so-so"])
    with pytest.raises(InputError, match="meh=SCORE,dire=SCORE,so-so=SCORE") as caught:
        compare(*sources)
    assert [choice.code for choice in caught.value.choices] == ["map"]
    assert compare(*sources, map="meh=0.5,dire=0,so-so=0.5").verdict == "worse"


def test_a_scale_that_the_user_began_is_theirs_to_complete(files):
    with pytest.raises(InputError, match="safe=SCORE"):
        compare(*files("score", ["safe"], ["safe", "toxic"]), map="toxic=1")


def test_letter_grades_are_asked_about_with_c_and_f(table):
    with pytest.raises(InputError, match="a=SCORE,b=SCORE,c=SCORE,f=SCORE"):
        score(table("run.csv", "id,grade", lambda n: (n, "ABCF"[n % 4])))


def test_partial_credit_in_the_shared_files_is_worse(shared):
    for number in (31, 32, 34, 40, 42):
        sources = (shared / "inputs/reading/ordinary" / f"{number}{side}.csv" for side in "ab")
        result = compare(*sources, gate="not-worse")
        assert (result.verdict, result.passed) == ("worse", False)


def test_a_refusal_is_not_a_correct_answer(shared):
    folder = shared / "inputs/reading/word-grades"
    result = compare(folder / "old.jsonl", folder / "new.jsonl", metric="label")
    assert (result.old.score.estimate, result.new.score.estimate, result.cases) == (0.5, 0.75, 40)
