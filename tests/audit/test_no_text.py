"""`--no-text` hides a question or an answer that serves as the name of a slice or a class."""

import json

import polars as pl
import pytest

QUESTIONS = ("SECRET, what is the first thing?", "SECRET, what is the second thing?")


@pytest.fixture
def graded(tmp_path):
    """Results whose grader fails correct answers to only one of the questions."""
    rows = [
        {
            "case": f"c{case}",
            "version": version,
            "question": QUESTIONS[case % 2],
            "answer": f"SECRET answer {case % 3}",
            "reference": f"SECRET answer {case % 2}",
            "score": int(case % 5 > 0 and case % 4 > 0),
            "human": int(case % 5 > 0),
        }
        for version in ("v1", "v2")
        for case in range(120)
    ]
    pl.DataFrame(rows).write_csv(path := tmp_path / "results.csv")
    return path


def test_a_report_by_question_names_its_slices_by_id(cli, graded):
    words = ("audit", "report", graded, "--labels", "human", "--by", "question")
    assert QUESTIONS[0] in cli(*words, "--json").stdout
    page = graded.with_suffix(".html")
    text = cli(*words, "--no-text", "--html", page).stdout
    as_json = cli(*words, "--no-text", "--json").stdout
    assert "UNEVEN" in text
    assert "SECRET" not in text + as_json + page.read_text(encoding="utf-8")
    patterns = {pattern["kind"]: pattern for pattern in json.loads(as_json)["patterns"]}
    assert all(patterns["slice"][side].startswith("text-") for side in ("group", "other"))
    assert {patterns["version"][side] for side in ("group", "other")} == {"v1", "v2"}


def test_a_confusion_table_of_answers_names_its_classes_by_id(cli, graded):
    words = ("compare", graded, "--prediction", "answer", "--truth", "reference", "--no-text")
    text, as_json = cli(*words).stdout, cli(*words, "--json").stdout
    assert "Cases by class" in text
    assert "secret" not in (text + as_json).lower()


@pytest.mark.parametrize("more", [(), ("--holdout", "30%")])
def test_a_reports_next_command_does_not_quote_the_question_that_it_filters_by(cli, graded, more):
    words = ("audit", "report", graded, "--labels", "human", "--where", f"question={QUESTIONS[0]}")
    text = cli(*words, *more, "--no-text").stdout
    assert "--where question=text-" in text
    assert "SECRET" not in text
