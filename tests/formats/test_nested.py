"""Nested files from tools that we do not know. All of them are made up."""

import json

import pandas as pd
import pytest

import truegap
from truegap import InputError

CASES = 30
# Each takes whether the answer was right, and a counter that rose from old to new.
LAYOUTS = {
    "checks.tone.score": lambda ok, n: {"shard": n, "checks": [{"name": "tone", "score": ok}]},
    "marks.0.points": lambda ok, n: {"success": bool(n), "marks": [{"points": ok}]},
    "review.rubric": lambda ok, n: {"job": {"step": n}, "review": {"rubric": ok}},
    "evals.tone.score": lambda ok, n: {"status": "ok", "evals": {"tone": {"score": ok}}},
}


@pytest.fixture
def runs(write):
    """A regression, from nearly all right to nearly all wrong."""

    def runs(layout, kind="json"):
        for side, n in (("old", 0), ("new", 1)):
            rows = [
                {"id": f"c{case}", **layout(int((case > 2) != n), n * (case % 9 > 0))}
                for case in range(CASES)
            ]
            text = json.dumps(rows) if kind == "json" else pd.DataFrame(rows).to_csv(index=False)
            yield write(text, f"{side}.{kind}")

    return lambda *args: list(runs(*args))


@pytest.mark.parametrize("kind", ["json", "csv"])
@pytest.mark.parametrize("path", LAYOUTS)
def test_describe_shows_the_path_of_a_score_and_the_flag_takes_it(runs, path, kind):
    files = runs(LAYOUTS[path], kind)
    assert path in [column.name for column in truegap.describe(*files).columns]
    result = truegap.compare(*files, metric=path, lower_is_better=False)
    assert (result.verdict, result.broken) == ("worse", CASES - 3)


def test_the_case_may_be_a_path_into_a_list(runs):
    files = runs(lambda ok, n: {"score": ok, "refs": [{"key": "ticket", "value": "t1"}]})
    assert truegap.describe(*files, case_column="refs.ticket.value").cases == 1


@pytest.mark.parametrize("kind", ["json", "csv"])
@pytest.mark.parametrize(
    "layout",
    [
        lambda ok, n: {"shard": n, "grading": {"by": "Ann"}},
        lambda ok, n: {"trace": {"cached": bool(n)}, "grading": {"by": "Ann"}},
        lambda ok, n: {"hits": [{"title": "a", "score": n}]},
        lambda ok, n: {"scores": {"count": n}},
        lambda ok, n: {"http": {"ok": bool(n)}, "cache": {"hit": n}, "grading": {"by": "Ann"}},
    ],
)
def test_bookkeeping_gets_no_verdict(runs, layout, kind):
    with pytest.raises(InputError, match="metric"):
        truegap.compare(*runs(layout, kind))


@pytest.mark.parametrize(
    "rose", [lambda n: {"success": bool(n)}, lambda n: {"job": {"pass_rate": n}}]
)
def test_a_nested_score_that_fell_fails_the_gate_whatever_rose_beside_it(runs, rose):
    files = runs(lambda ok, n: {**rose(n), "checks": [{"name": "accuracy", "score": ok}]})
    assert not truegap.compare(*files, gate="not-worse").gate.passed


@pytest.mark.parametrize(
    "layout",
    [
        lambda ok, n: {"scores": {"accuracy": ok}},
        lambda ok, n: {"shard": n, "judge": {"score": ok, "why": "Fine"}},
        lambda ok, n: {"marks": {"reward": ok, "parts": {"reward": n}}},
        lambda ok, n: {"passed": bool(ok), "steps": [{"n": n}]},
        lambda ok, n: {"success": bool(ok), "steps": [{"tool": "search"}]},
        lambda ok, n: {"bleu": ok, "metadata": {"topic": "sums"}, "contexts": [{"rank": n}]},
    ],
)
def test_a_nested_file_with_a_plain_score_needs_no_flag(runs, layout):
    assert truegap.compare(*runs(layout)).verdict == "worse"
