"""Each test adds one made-up answer to a version, and asks whether its mark is overturned."""

import numpy as np
import polars as pl
import pytest

from truegap.compare.lenient import regraded

FILLER = "and so on " * 15


def mark_after(answer, reference, mark=0, reads_sentences=True, question="", references=None):
    """`reads_sentences` says whether the grader passes other right answers that are not exact."""
    rows = [(question, reference, answer, mark)]
    for case in range(60):
        known, right = (
            references[case % len(references)] if references else f"Town{case}",
            case < 40,
        )
        said = known if right else "Nowhere"
        rows.append(("", known, f"It is {said}." if reads_sentences else said, int(right)))
    frame = pl.DataFrame(rows, ["question", "reference", "answer", "mark"], orient="row")
    marks = frame["mark"].to_numpy().astype(float)
    return regraded(frame.drop("mark"), marks, [np.arange(len(rows))])[0]


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("paris.", "Paris"),
        ("The capital is Paris.", "Lutetia | Paris"),
        ("Nixon", "Richard Nixon"),
        ("That comes to 1,200 dollars.", "$1200"),
        ("The play is To Be or Not to Be.", "To Be or Not to Be"),
    ],
)
def test_a_short_answer_that_states_the_reference_is_passed(answer, reference):
    assert mark_after(answer, reference) == 1


@pytest.mark.parametrize("reads_sentences", [True, False])
@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("It is Paris or Rome.", "Paris"),
        ("Rome, Oslo, Paris", "Paris"),
        ("It is not Paris.", "Paris"),
        ("First 42 and then 43.", "42"),
        ("Paris lies near " + " ".join(f"Town{case}" for case in range(60)), "Paris"),
        ("1965", "1 August 1965"),
        ("x > 3", "x < 3"),
        (f"A summary {FILLER} with more", f"A summary {FILLER}"),
    ],
)
def test_hedges_lists_luck_code_and_long_references_are_left_to_the_grader(
    answer, reference, reads_sentences
):
    assert mark_after(answer, reference, reads_sentences=reads_sentences) == 0


@pytest.mark.parametrize(
    ("answer", "reference", "context"),
    [
        (f"{FILLER} Paris {FILLER}", "Paris", {}),
        ("First 41 and then 42.", "42", {}),
        ("Rome beats Paris.", "Paris", {"question": "Is Paris or Rome older?"}),
        ("There is no doubt.", "no", {"references": ["yes", "no"]}),
        ("I pick C.", "C", {"references": list("ABCD")}),
    ],
)
def test_a_match_that_may_be_luck_counts_only_against_a_grader_that_reads_no_sentences(
    answer, reference, context
):
    assert mark_after(answer, reference, reads_sentences=True, **context) == 0
    assert mark_after(answer, reference, reads_sentences=False, **context) == 1


def test_a_passed_answer_is_failed_if_it_gives_another_cases_reference():
    assert mark_after("It is Town7.", "Paris", mark=1) == 0


@pytest.mark.parametrize("answer", ["The City of Light", "Not Town7", f"{FILLER} Town7"])
def test_a_passed_answer_that_may_be_a_paraphrase_stays_passed(answer):
    assert mark_after(answer, "Paris", mark=1) == 1


def test_a_score_that_has_nothing_to_do_with_the_reference_is_not_regraded():
    answers = ["Paris", "Paris", "Rome", "Rome"] * 20
    texts = pl.DataFrame({"question": "", "reference": "Paris", "answer": answers})
    assert regraded(texts, np.array([0.0, 1.0] * 40), [np.arange(80)]) is None
