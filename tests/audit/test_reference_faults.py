"""Where people reject an answer that matches the reference, the reference takes the blame."""

import json
import shlex

import polars as pl
import pytest
from audit_support import label_all, spelt

import truegap
from truegap.audit import draw, report
from truegap.render.blocks import Command, unfolded


def faithful():
    """A grader that follows the reference perfectly, which is wrong in the first 40 of 200 cases.

    There v1 repeats the reference. v2 gives the truth in 20 of them, and
    rewords the reference in the other 20. Both get 120 of the other 160 right.
    """
    rows = []
    for case in range(200):
        reference = f"{'Wrong' if case < 40 else 'Right'} {spelt(case)}"
        for version in ("v1", "v2"):
            answer = reference if case < 160 else "Wrong guess"
            if case < 40 and version == "v2":
                answer = "Right after all" if case < 20 else f"{reference}, I think"
            score, human = answer.startswith(reference), answer.startswith("Right")
            rows.append((f"q{case:03}", version, reference, answer, int(score), int(human)))
    columns = ["case", "version", "reference", "answer", "score", "human"]
    return pl.DataFrame(rows, columns, orient="row")


def test_a_grader_that_follows_a_wrong_reference_is_not_blamed():
    assert report(faithful().drop("reference"), labels="human").biased
    card = report(faithful(), labels="human")
    assert [fault.case for fault in card.reference_faults] == [f"q{at:03}" for at in range(40)]
    assert (card.biased, card.examples) == (False, ())
    assert card.false_pass.estimate == pytest.approx(60 / 140)
    assert card.without_reference_faults.false_pass.estimate == 0
    assert card.without_reference_faults.counts.wrong == 80
    assert card.blocks()[0].decision == "FAULTY REFERENCES"
    assert "the score favours" in card.blocks()[0].reason
    assert "Fix first: the faulty references" in repr(card)


def test_the_gap_still_takes_peoples_word():
    assert truegap.compare(faithful(), labels="human").gap.estimate == pytest.approx(0.1)
    assert "would report a gap" in " ".join(repr(truegap.plan(faithful(), labels="human")).split())


def test_the_listed_cases_can_be_excluded():
    card = report(faithful(), labels="human")
    [command] = [block for block in unfolded(card.blocks()) if isinstance(block, Command)]
    rest = report(faithful(), labels="human", exclude=shlex.split(command.text)[2:-2])
    assert (rest.reference_faults, rest.without_reference_faults) == ((), None)
    assert rest.counts == card.without_reference_faults.counts


def test_an_audit_file_alone_shows_the_faults(tmp_path):
    draw(faithful(), out=tmp_path / "a.db", cases=40)
    label_all(tmp_path / "a.db")
    card = report(tmp_path / "a.db")
    assert len(card.reference_faults) == 40
    assert card.blocks()[0].decision == "FAULTY REFERENCES"


@pytest.mark.parametrize(
    ("answer", "reference", "is_fault"),
    [
        ("the Nile.", "Nile", True),
        ("Nile", "Amazon | Nile", True),
        ("Nile", ["Amazon", "Nile"], True),
        ("B", "B", True),
        ("x + 1", "x+1", True),
        ("Not the Nile", "Nile", False),
        ("C", "C++", False),
        ("x < 1", ["x > 1"], False),
        ("-5", "5", False),
        ("", "", False),
    ],
)
def test_only_an_exact_match_blames_the_reference(answer, reference, is_fault):
    rows = [
        {"case": case, "answer": answer, "reference": reference, "score": 1, "human": int(case > 0)}
        for case in range(20)
    ]
    card = report(pl.DataFrame(rows), labels="human", metric="score")
    assert (len(card.reference_faults), len(card.examples)) == (is_fault, not is_fault)


def test_a_rating_rejects_an_answer_in_the_worse_half_of_its_scale():
    table = pl.DataFrame({"case": range(5), "human": range(1, 6), "score": [5, 5, 4, 4, 1]})
    table = table.with_columns(answer=pl.lit("Paris"), reference=pl.lit("Paris"))
    for lower, cases in ((False, ["0", "1"]), (True, ["3", "4"])):
        card = report(table, labels="human", lower_is_better=lower)
        assert [fault.case for fault in card.reference_faults] == cases


def test_no_text_hides_the_questions_that_name_faulty_cases():
    table = faithful().with_columns(question="What is the secret of " + pl.col("case") + "?")
    card = report(table.drop("case"), labels="human")
    assert "secret" in card.to_html()
    assert "Wrong bc" in card.to_html()
    shown = card.to_html(text=False) + card.to_markdown(False) + json.dumps(card.to_dict(False))
    assert "secret" not in shown
    assert "Wrong bc" not in shown


def test_real_exact_matches_that_people_reject_are_all_the_references_fault(shared):
    table = pl.read_csv(shared / "data/nq301_text.csv")
    card = report(table, labels="human")
    rejected = table.filter(score=1, human=0).select("case", "version").rows()
    assert {(fault.case, fault.version) for fault in card.reference_faults} == set(rejected)
    assert (round(card.j.estimate, 3), card.biased) == (0.541, True)


def test_real_answers_that_only_contain_the_reference_stay_the_graders_mistakes(shared):
    card = report(shared / "data/evouna_nq_text.csv", labels="human")
    assert card.reference_faults == ()
    assert sum(example.kind == "wrongly_passed" for example in card.examples) == 5
