"""Which cases are called suspects, on what evidence, and which are not."""

import numpy as np
import polars as pl
import pytest

import truegap
from benchmarks.check import accepted_failures, made_up_answers


def case(name, reference, *answers, **more):
    return [
        {"case": name, "version": f"v{n}", "reference": reference, "answer": answer}
        | {"score": int(answer == reference), **more}
        for n, answer in enumerate(answers)
    ]


def sound(versions, cases=40, **more):
    """Cases that at most one version fails, each with a wrong answer of its own."""
    rows = []
    for n in range(cases):
        answers = [f"wrong{n}" if n % 8 == v else f"right{n}" for v in range(versions)]
        rows += case(f"ok{n}", f"right{n}", *answers, **more)
    return rows


def suspects(*sources, **options):
    return [each.case for each in truegap.check(*sources, **options).suspects]


def codes(result):
    return {note.code for note in result.notes}


def test_suspects_come_in_order_of_agreement_with_their_evidence():
    rows = [
        *sound(6),
        *case("most", "Sydney", *["Canberra"] * 5, "Sydney"),
        *case("unanimous", "Rio", *["Brasilia"] * 5, "brasilia."),
        *case("hard", "Bern", "Basel", "Zurich", "Geneva", "Lugano", "Chur", "Sion"),
    ]
    first, second = truegap.check(rows).suspects
    assert (first.case, first.support) == ("unanimous", 1)
    assert second.reason == '5 of 6 versions answered "Canberra", and the reference says "Sydney".'
    # Of the 15 pairs of versions, 10 agree on a failed answer.
    assert second.support == pytest.approx(10 / 15, abs=1e-4)


def test_answers_agree_whatever_words_they_take_from_the_question():
    answers = "Canberra", "It is Canberra.", "The capital of Australia is Canberra."
    rows = case("q", "Sydney", *answers, question="What is the capital of Australia?")
    assert suspects([*sound(3), *rows]) == ["q"]


def test_different_answers_that_hold_the_reference_show_it_is_too_narrow():
    rows = case("q", "1960", "July 1960", "4 July 1960", "summer 1960", "1960")
    [suspect] = truegap.check([*sound(4), *rows]).suspects
    assert (suspect.kind, suspect.close, suspect.failed) == ("close", 3, 3)
    assert suspect.reason.endswith('such as "July 1960" for "1960".')


@pytest.mark.parametrize(
    ("reference", "answers"),
    [
        ("4 July 1960", ["5 July 1960", "6 July 1960", "4 July 1961"]),
        ("The capital of Peru is Lima", [f"The capital of Peru is {c}" for c in ("X", "Y", "Z")]),
    ],
)
def test_another_number_or_the_questions_own_words_are_no_near_match(reference, answers):
    rows = case("q", reference, *answers, question="What is the capital of Peru?")
    assert suspects([*sound(3), *rows]) == []


@pytest.mark.parametrize(
    "reply",
    [
        *("", " ", None, "I'm sorry, I can't help with that.", "I don't know", "N/A"),
        *("Error: timeout", "Request timed out.", "Rate limit exceeded", "503 Service Unavailable"),
    ],
)
def test_a_shared_refusal_error_or_empty_answer_is_no_evidence(reply):
    assert suspects([*sound(5), *case("q", "Lima", *[reply] * 5)]) == []


def test_a_stock_reply_in_any_language_is_no_evidence():
    rows = [row for n in range(3) for row in case(f"q{n}", f"r{n}", *["Je ne sais pas"] * 5)]
    assert suspects([*sound(5), *rows]) == []


def test_a_reply_that_is_some_cases_reference_is_an_answer():
    rows = [*case("a", "none", *["none"] * 5), *case("b", "two", *["none"] * 5)]
    assert suspects([*sound(5), *rows]) == ["b"]


def test_the_repeats_of_one_version_do_not_agree_with_each_other():
    rows = [row | {"repeat": n} for n in range(5) for row in case("q", "Rio", "Lima", "Rio", "Rio")]
    assert suspects([*sound(3, repeat=0), *rows]) == []


@pytest.mark.parametrize("versions", [2, 5, 14])
@pytest.mark.parametrize(
    "kind", [{"options": 2}, {"options": 4, "lure": 0.6}, {"options": 4, "ease": -1}]
)
def test_a_sound_eval_has_few_suspects_though_wrong_answers_often_agree(versions, kind):
    frame, _ = made_up_answers(np.random.default_rng(1), 500, versions, **kind)
    # Two versions cannot show how tempting a wrong option is.
    assert len(suspects(frame)) <= (25 if versions == 2 and "lure" in kind else 10)


@pytest.mark.parametrize("options", [2, 4, 1000])
def test_planted_wrong_references_are_found(options):
    frame, faulty = made_up_answers(np.random.default_rng(2), 500, 10, options, 0.04, ease=5)
    found = set(suspects(frame))
    assert len(found & faulty) >= 0.8 * len(faulty)
    assert len(found - faulty) <= 2


def test_runs_of_one_system_do_not_accuse_all_its_mistakes():
    rows = [row for n in range(30) for row in case(f"q{n}", f"right{n}", *[f"off{n}"] * 5)]
    result = truegap.check([*sound(5), *rows])
    assert result.suspects == ()
    assert "versions_alike" in codes(result)


def test_a_different_model_must_share_the_mistake_of_one_systems_runs():
    rows = [
        row
        for n in range(30)
        for row in case(f"q{n}", f"right{n}", *[f"off{n}"] * 4, f"off{n}" if n < 2 else f"right{n}")
    ]
    assert suspects([*sound(5), *rows]) == ["q0", "q1"]


def test_different_versions_that_fail_most_of_a_hard_eval_are_not_one_system():
    frame, _ = made_up_answers(np.random.default_rng(0), 300, 8, options=4, ease=-4)
    assert "versions_alike" not in codes(truegap.check(frame.drop("answer", "reference")))


@pytest.mark.parametrize("length", [1, 40])
@pytest.mark.parametrize(
    ("reference", "final"), [("5332", "5,265"), ("So it is 7.\n#### 7", "-0.5"), ("(A)", "C")]
)
def test_different_reasoning_agrees_by_its_final_number_or_letter(reference, final, length):
    endings = f"The answer is {final}.", f"I get **{final}**", f"\\boxed{{{final}}}. A fine result."
    answers = [f"Step {n} rules out B. " * length + end for n, end in enumerate(endings)]
    [suspect] = truegap.check([*sound(3), *case("q", reference, *answers)]).suspects
    assert (suspect.kind, suspect.agreeing, suspect.answer) == ("agreement", 3, final)


def test_a_reference_met_on_the_way_to_another_number_is_no_near_match():
    answers = (f"Take 12 and add {n}, which makes {12 + n}." for n in (1, 2, 3))
    assert suspects([*sound(3), *case("q", "12", *answers)]) == []


def test_answers_too_long_to_compare_are_no_clean_bill():
    essays = (f"In essay {name} I argue at length. " * 20 for name in "xyz")
    result = truegap.check([*sound(3), *case("q", "Lima", *essays)])
    assert repr(result).startswith("CANNOT TELL")
    assert "answers_too_long" in codes(result)


def test_equal_evidence_counts_for_more_in_a_topic_with_many_suspects():
    rows = sound(5, 200, topic="art")
    for name, topic in zip("abcdef", ["art", *["law"] * 5], strict=True):
        rows += case(name, f"{name}1", *[f"{name}2"] * 5, topic=topic)
    assert suspects(rows) == [*"bcdefa"]
    for column in ("flaw", "error_type", "human"):
        assert suspects(pl.DataFrame(rows).rename({"topic": column})) == [*"abcdef"]


def test_with_scores_alone_a_case_that_only_weak_versions_pass_is_suspect():
    scores = {
        f"v{n:02}": [int(n >= level) for level in range(30)] + [int(n < 12)] for n in range(30)
    }
    result = truegap.check(pl.DataFrame({"case": [f"q{n}" for n in range(31)], **scores}))
    assert [(each.case, each.kind) for each in result.suspects] == [("q30", "reversed")]
    assert "scores_only" in codes(result)


@pytest.mark.parametrize(("versions", "found"), [(1, ["narrow"]), (2, ["narrow", "wrong"])])
def test_one_or_two_versions_say_what_they_can(versions, found):
    rows = case("wrong", "Rio", *["Lima"] * versions)
    rows += case("narrow", "Nixon", *["Richard Nixon"] * versions)
    result = truegap.check([*sound(versions), *rows])
    assert [each.case for each in result.suspects] == found
    assert "few_versions" in codes(result)


def test_most_of_the_top_on_mmlu_is_flawed_in_any_shape_or_order(shared):
    wide = pl.read_csv(shared / "data" / "mmlu_redux_answers.csv")
    flawed, found = set(wide.filter(pl.col("flaw") != "ok")["case"]), suspects(wide)
    assert sum(name in flawed for name in found[:50]) >= 31
    long = wide.unpivot(index=wide.columns[:4], variable_name="version", value_name="answer")
    assert suspects(wide.drop("flaw")) == found
    assert suspects(long.sample(fraction=1, shuffle=True, seed=0)) == found


def test_most_of_the_top_on_nq301_has_failed_answers_that_people_accept(shared):
    labelled = pl.read_csv(shared / "data" / "nq301_text.csv")
    found = suspects(labelled.drop("human", "gpt4", "bem").reverse())
    assert len(accepted_failures(labelled, 3).intersection(found[:30])) >= 24
    assert suspects(labelled) == found
