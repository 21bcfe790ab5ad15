"""Pairs of answers, drawn from side-by-side verdicts."""

import polars as pl
import pytest
from audit_support import drawn, label_all, made_up, read_rows, write_rows

import truegap
from truegap import InputError
from truegap.audit import draw, export, import_
from truegap.audit_file.store import open_audit
from truegap.labels.stored import labelled_scores


def verdicts(cases=120):
    """People prefer the answer that says so: ash's in a quarter of the cases. Sides alternate."""
    rows = []
    for case in range(cases):
        answers = {"yew": f"Fine {case}", "ash": f"{'Poor' if case % 4 else 'Best'} {case}"}
        a, b = ("yew", "ash")[:: 1 if case % 3 else -1]
        winner = ("model_a", "model_b", "tie")[case % 5 % 3]
        rows.append((case, f"Question {case}?", a, b, answers[a], answers[b], winner))
    names = ["case", "question", "model_a", "model_b", "answer_a", "answer_b", "winner"]
    return pl.DataFrame(rows, names, orient="row")


def test_pairs_are_blind_in_random_order_and_their_labels_find_their_version(tmp_path):
    path, sheet = tmp_path / "a.db", tmp_path / "sheet.csv"
    sample = draw(verdicts(), old="yew", new="ash", cases=120, into=path)
    assert [stratum.grader for stratum in sample.strata] == [
        "preferred yew",
        "called a tie",
        "preferred ash",
    ]
    export(path, sheet)
    rows = read_rows(sheet)
    assert not any(word in sheet.read_text("utf-8") for word in ("yew", "ash", "model"))
    assert 40 < sum(row["first answer"].startswith("Fine") for row in rows) < 80
    for row in rows:
        row["label"] = "first" if row["first answer"] < row["second answer"] else "2"
    assert import_(path, write_rows(sheet, rows), rater="rater1").added == 120
    with open_audit(path) as audit:
        assert labelled_scores(audit)[1].values.mean() == 0.25
    export(path, tmp_path / "history.csv", history=True)
    assert sum(row["label"] == "ash" for row in read_rows(tmp_path / "history.csv")) == 30


def test_a_pair_keeps_its_label_whichever_version_is_the_new_one(tmp_path):
    draw(verdicts(), old="yew", new="ash", cases=120, into=tmp_path / "a.db")
    label_all(tmp_path / "a.db", judge=lambda item: 0.5)
    table = verdicts().with_columns(pl.col("model_a", "model_b").replace({"yew": "elm"}))
    assert draw(table, old="ash", new="elm", cases=120, into=tmp_path / "a.db").answers == 0


def test_pairs_with_no_text_go_by_code_names(shared, tmp_path):
    table, path = shared / "data/pandalm_pairs.csv", tmp_path / "a.db"
    sample = draw(table, old="llama-7b", new="pythia-6.9b", verdict_column="pandalm", into=path)
    assert sorted(sample.code_names.values()) == ["llama-7b", "pythia-6.9b"]
    assert {item.texts["first answer"] for item in drawn(path)} == set(sample.code_names)


def test_preferences_and_labels_of_single_answers_never_mix(audit, tmp_path):
    with pytest.raises(InputError, match="Draw pairs into another file"):
        draw(verdicts(), old="yew", new="ash", into=audit)
    draw(verdicts(), old="yew", new="ash", into=tmp_path / "pairs.db")
    with pytest.raises(InputError, match="holds preferences"):
        truegap.compare(made_up(), labels=tmp_path / "pairs.db")
