"""Questions that ask the same, and questions that only look alike."""

from itertools import product

import pytest

import truegap

ROUTE = "What is the fastest train route between the two biggest cities of {}?"


def checked(*cases, **columns):
    rows = [
        {"case": f"q{n}", "version": version, "score": 1, "question": question}
        | ({"reference": reference[0]} if reference else {})
        | {name: values[n] for name, values in columns.items()}
        for n, (question, *reference) in enumerate(cases)
        for version in ("v1", "v2")
    ]
    return truegap.check(rows)


@pytest.mark.parametrize(
    "other",
    [
        ROUTE.format("Spain"),
        "what is the  fastest train route between the two biggest cities of spain",
        "Please tell me: what is the fastest train route between the two biggest cities in Spain?",
        "What's the fastest train route between the two biggest cities of Spain?",
        "What is the fastest train route between the two biggest cities of Spain today?",
        "What is the fastest train route betwen the two biggest cities of Spain?",
    ],
)
def test_case_punctuation_filler_an_added_word_or_a_typo_makes_a_duplicate(other):
    result = checked((ROUTE.format("Spain"),), (other,), ("Who wrote Emma?",))
    assert result.duplicates == (("q0", "q1"),)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ROUTE.format("Austria"), ROUTE.format("Australia")),
        (ROUTE.format("gambia"), ROUTE.format("zambia")),
        (ROUTE.format("Guinea"), ROUTE.format("Equatorial Guinea")),
        (ROUTE.format("Spain in 1990"), ROUTE.format("Spain in 1991")),
        ("What is 12 + 7?", "What is 12 * 7?"),
        ("What is 12 - 7?", "What is 7 - 12?"),
        (
            "Which of these seven large animals is a mammal?",
            "Which of these seven large animals is not a mammal?",
        ),
        ("How long is a flight from Rome to Oslo?", "How long is a flight from Oslo to Rome?"),
        (
            "Which vitamin deficiency is treated by vitamin A?",
            "Which vitamin deficiency is treated by vitamin D?",
        ),
    ],
)
def test_another_name_number_or_negation_makes_another_question(first, second):
    assert checked((first, "x"), (second, "y")).duplicates == ()


def test_a_word_in_the_place_of_a_function_word_is_not_an_added_word():
    assert (
        checked(("Turn on the kitchen lights",), ("Turn off the kitchen lights",)).duplicates == ()
    )


def test_a_reworded_question_is_a_duplicate_if_its_reference_is_the_same():
    reworded = ROUTE.format("Spain").replace("biggest", "largest")
    assert checked((ROUTE.format("Spain"), "AVE"), (reworded, "AVE")).duplicates == (("q0", "q1"),)
    assert checked((ROUTE.format("Spain"), "AVE"), (ROUTE.format("Italy"), "AVE")).duplicates == ()


def test_in_lower_case_a_replaced_word_may_be_a_name():
    asked = [(ROUTE.format(land).lower(), "by night") for land in ("Spain", "Italy")]
    assert checked(*asked).duplicates == ()


def test_groups_whose_references_conflict_come_first():
    emma, dune = "Who wrote Emma?", "Who wrote Dune?"
    result = checked(
        (emma, "Austen"), (emma, "Jane Austen | austen"), (dune, "Herbert"), (dune, "Asimov")
    )
    assert result.duplicates == (("q2", "q3"), ("q0", "q1"))
    assert result.conflicting == (("q2", "q3"),)


def test_one_question_about_different_passages_is_no_duplicate():
    asked = [("What is the main idea?",)] * 3
    assert checked(*asked, context=["Bees.", "Tides.", "Bees."]).duplicates == (("q0", "q2"),)


def test_a_near_duplicate_is_found_among_a_thousand_questions_of_one_template():
    towns = [
        f"{first}{last}" for first, last in product("bcdfgh", ("ora", "ilo", "una", "emi", "axu"))
    ]
    asked = [(f"which night bus goes from {a}ton to {b}bury",) for a, b in product(towns, towns)]
    result = checked(*asked, (asked[7][0] + " nowadays",))
    assert result.duplicates == (("q7", "q900"),)


def test_ids_that_other_commands_merge_are_reported():
    asked = [(f"Who wrote book {n}?",) for n in (*range(12), 3)]
    assert checked(*asked).duplicates == (("q12", "q3"),)
