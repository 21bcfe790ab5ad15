"""Results that differ in names or units give the right gap, or a refusal: never a false one."""

import duckdb
import polars as pl
import pytest
from results_made_up import codes

from truegap import InputError, compare, describe, history, run_until_clear, score, side_by_side

CASES = range(100)


def test_times_are_brought_to_one_unit_where_both_are_stated(table):
    old = table("old.csv", "id,score,latency_ms", lambda n: (n, 1, 1000))
    new = table("new.csv", "id,score,Latency (s)", lambda n: (n, 1, 2))
    assert compare(old, new, guard="latency:+10%").guards.checks[0].status == "broken"
    assert compare(old, new, metric="latency").gap.estimate == pytest.approx(1000)
    unstated = table("new.csv", "id,score,latency", lambda n: (n, 1, 2))
    for options in ({"guard": "latency:+10%"}, {"metric": "latency"}):
        with pytest.raises(InputError, match="different units"):
            compare(old, unstated, **options)


def test_a_column_spelt_two_ways_is_one_column(table):
    old = table("old.csv", "id,score,Is Safe", lambda n: (n, 1, 1))
    new = table("new.csv", "id,score,is_safe", lambda n: (n, 1, n % 2))
    assert compare(old, new, guard="is_safe:-5%").guards.checks[0].status == "broken"


def test_one_metric_is_not_compared_with_another_that_both_files_hold(table):
    old = table("old.csv", "id,accuracy,f1", lambda n: (n, n % 2, 0.9))
    new = table("new.csv", "id,f1", lambda n: (n, 0.8))
    with pytest.raises(InputError, match='metric="f1"'):
        compare(old, new)


@pytest.mark.parametrize("header", ["id,question,score", "note,prompt,score"])
def test_a_file_with_no_ids_is_paired_by_its_questions(table, header):
    old = table("old.csv", "question,score", lambda n: (f"Why {n}?", n % 2))
    new = table("new.csv", header, lambda n: (f"x{n}", f"Why {n}?", n % 2), CASES[::-1])
    result = compare(old, new)
    assert (result.cases, result.fixed, result.broken) == (100, 0, 0)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("error", "cases"),
    [("Request timed out", 70), ("HTTP 429", 70), ("true", 70), ("expected 500, got 4", 100)],
)
def test_a_zero_beside_a_failed_call_is_unscored(error, cases, lazy):
    rows = [
        {"case": n, "version": v, "score": 1 - bad, "error": error if bad else None}
        for n in CASES
        for v in ("v1", "v2")
        for bad in [v == "v1" and n < 30]
    ]
    frame = pl.DataFrame(rows)
    result = compare(duckdb.from_arrow(frame) if lazy else frame, old="v1", new="v2")
    assert (result.cases, result.fixed) == (cases, cases - 70)


@pytest.mark.parametrize("column", ["status", "success"])
def test_that_a_call_succeeded_is_not_taken_for_the_score(table, column):
    for metric in ("f1", "tone"):
        path = table("run.csv", f"id,{column},{metric}", lambda n: (n, "ok", n / 100))
        assert score(path).metric.name == metric


def test_a_perfect_run_is_read_beside_columns_that_describe_its_cases(table):
    path = table("run.csv", "id,success,difficulty,long", lambda n: (n, "true", 1 + n % 3, n % 2))
    assert score(path).versions[0].score.estimate == 1


def test_tokens_are_never_guessed_to_be_the_score(table):
    path = table("run.csv", "id,tokens,style", lambda n: (n, n, n % 2))
    assert score(path).versions[0].score.estimate == 0.5


def test_two_prompts_are_versions_and_not_repeats(table):
    path = table("run.csv", "id,prompt,score", lambda n: (n // 2, "ab"[n % 2], n % 2))
    assert compare(path, old="a", new="b").fixed == 50
    assert [version.version for version in score(path).versions] == ["a", "b"]


def test_rows_with_one_number_of_a_repeat_are_not_averaged_silently(table):
    path = table("run.csv", "id,repeat,score", lambda n: (n % 25, n % 2, n % 3 > 0))
    assert "numbered_twice" in codes(score(path))


def test_a_metric_that_sounds_bad_is_better_when_lower(table):
    path = table("run.csv", "id,hallucinated", lambda n: (n, n % 2))
    assert score(path).metric.lower_is_better is True
    assert score(path, lower_is_better=False).metric.lower_is_better is False


def test_a_folder_of_numbered_runs_is_a_history_without_its_settings(table, write):
    for number in (10, 2, 1):
        table(f"runs/run{number}.csv", "id,score", lambda n, number=number: (n, n >= 4 * number))
    result = history(write('{"temperature": 0.7}', "runs/config.json").parent)
    assert [run.version for run in result.versions] == ["run1", "run2", "run10"]
    assert result.verdict == "worse"


def test_rows_still_to_be_filled_in_do_not_spend_the_budget(table):
    path = table("run.csv", "id,old,new", lambda n: (n, 1, 1) if n < 40 else (n, "", ""))
    result = compare(path, sequential=True, budget=100).sequential
    assert (result.decision, result.cases) == ("continue", 40)


def test_the_cells_of_a_frame_reach_a_scoring_function_as_they_are(tmp_path):
    cases = pl.DataFrame({"id": CASES, "hard": [False] * 100, "answers": [[1, 2]] * 100})
    run = run_until_clear(
        cases,
        lambda case: bool(case["hard"]),
        lambda case: case["answers"] == [1, 2],
        results=tmp_path / "run.jsonl",
    )
    assert run.verdict == "better"


def test_verdicts_are_described_and_a_bare_win_is_refused(table):
    path = table("verdicts.csv", "id,winner", lambda n: (n, "AB"[n % 2]))
    result = describe(path)
    assert (result.problems, result.cases) == ((), 100)
    assert result.commands[0].command.startswith("truegap side-by-side")
    with pytest.raises(InputError, match="for which version"):
        side_by_side(["win", "loss"] * 10)
