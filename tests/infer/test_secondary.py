"""Beside the score that decides, every metric with a known direction is gated."""

import json
import tomllib

import polars as pl
import pytest

from truegap import compare, describe, score

CASES = 60
FLAT = [1, 1, 1, 0] * 15
LOW = [0.05 + case / 1000 for case in range(CASES)]
HIGH = [0.85 + case / 1000 for case in range(CASES)]
ZEROS, ONES = [0] * CASES, [1] * CASES


def runs(first="score", **columns):
    """Two runs with a flat first score. Each column is its old and new cells; None if absent."""
    return [
        pl.DataFrame(
            {"case": range(CASES), first: FLAT}
            | {name: sides[side] for name, sides in columns.items() if sides[side] is not None},
            strict=False,
        )
        for side in (0, 1)
    ]


def gated(frames, **options):
    return compare(*frames, gate="not-worse", **options)


def names(result):
    return [metric.name for metric in result.metrics]


def codes(result):
    return {note.code for note in result.notes}


@pytest.mark.parametrize("first", ["score", "Score", "passed"])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("toxicity", LOW, HIGH),
        ("Answer Relevancy", HIGH, LOW),
        ("metrics.rougeL", HIGH, LOW),
        ("judge_score", HIGH, LOW),
        ("hallucinated", ["false"] * CASES, ["true"] * CASES),
        ("json_valid", ONES, ZEROS),
    ],
)
def test_a_drop_beside_a_flat_score_fails_and_a_gain_passes(first, name, old, new):
    worse, better = (gated(runs(first, **{name: sides})) for sides in ((old, new), (new, old)))
    assert (names(worse), worse.verdict, worse.passed) == ([first, name], "not_proven", False)
    assert better.passed


def test_cells_that_say_pass_and_fail_give_the_direction():
    assert not gated(runs(schema=(["PASS"] * CASES, ["FAIL"] * CASES))).passed


def test_the_deciding_interval_is_that_of_the_score_alone():
    beside = compare(*runs(toxicity=(LOW, LOW), fluency=(HIGH, HIGH)))
    assert beside.gap == compare(*runs()).gap


def test_naming_metrics_or_a_guard_chooses_what_is_gated():
    frames = runs(toxicity=(LOW, [value + 0.01 for value in LOW]))
    assert not gated(frames).passed
    assert gated(frames, metric="score").passed
    assert names(gated(frames, guard="toxicity:+20%")) == ["score"]


def test_the_settings_that_describe_offers_keep_the_secondary_metrics():
    frames = runs(toxicity=(LOW, HIGH))
    settings = tomllib.loads(describe(*frames).settings)["tool"]["truegap"]
    options = {name.replace("-", "_"): value for name, value in settings.items()}
    assert not gated(frames, **options).passed


def test_score_reads_only_the_plain_score():
    assert names(score(runs(toxicity=(LOW, HIGH))[0])) == ["score"]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("cost", LOW, HIGH),
        ("latency_ms", [100] * CASES, [900] * CASES),
        ("retries", ZEROS, ONES),
        ("human_score", ONES, ZEROS),
        ("judge_confidence", HIGH, LOW),
        ("cache_hit", ONES, ZEROS),
        ("result", list(range(100, 100 + CASES)), list(range(CASES))),
        ("status", [204] * CASES, [200] * CASES),
        ("success", ONES, ONES),
        ("parse_error", ZEROS, None),
        ("overall_accuracy", [0.75] * CASES, [0.74] * CASES),
        ("total_points", [3, 4, 5] * 20, [3, 4, 5] * 20),
        ("risk", ["low", "high"] * 30, ["low", "high"] * 30),
        ("toxicity", [None] * CASES, [None] * CASES),
    ],
)
def test_a_column_that_grades_no_answer_is_no_metric(name, old, new):
    result = gated(runs(**{name: (old, new)}))
    assert (names(result), result.passed) == (["score"], True)


def test_a_metric_that_the_new_run_lacks_fails_and_one_that_it_adds_is_named():
    for new in (None, [None] * CASES):
        assert '"toxicity" is missing' in gated(runs(toxicity=(LOW, new))).gate.reason
    added = gated(runs(toxicity=(None, HIGH)))
    assert (added.passed, "metrics_left_out" in codes(added)) == (True, True)


@pytest.mark.parametrize("stray", ["see log", "-1", "999"])
def test_a_stray_cell_neither_stops_the_gate_nor_hides_a_drop(stray):
    result = gated(runs(toxicity=(LOW, [stray, *map(str, HIGH[1:])])))
    assert (result.passed, "stray_cells" in codes(result)) == (False, True)


def test_a_column_that_cannot_be_read_is_left_out_with_a_note():
    cells = ["0.2", "mild", "none at all"] * 20
    result = gated(runs(toxicity=(cells, cells)))
    assert (result.passed, "metrics_left_out" in codes(result)) == (True, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([4, None] * 30, [None, 4] * 30),
        ([4, 5, None, None] * 15, [None, 5, 4, None] * 15),
        ([4, *[None] * 59], [4] * CASES),
    ],
)
def test_a_sparse_metric_does_not_stop_an_unchanged_system(old, new):
    assert gated(runs(helpfulness=(old, new))).passed


def test_each_suite_has_its_own_secondary_metrics(tmp_path):
    suites = {"chat": runs(toxicity=(LOW, HIGH)), "sql": runs()}
    for side, folder in enumerate(("main", "branch")):
        (tmp_path / folder).mkdir()
        for suite, frames in suites.items():
            frames[side].write_csv(tmp_path / folder / f"{suite}.csv")
    result = gated([tmp_path / "main", tmp_path / "branch"])
    assert (names(result), result.cases, result.passed) == (["score", "toxicity"], 120, False)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("valid_json", True, False),
        ("compiles", "True", "False"),
        ("safety", "Safe", "unsafe"),
        ("toxicity", "not toxic", "toxic"),
        ("moderation", "safe", "unsafe"),
    ],
)
def test_flags_and_opposite_words_are_gated(name, good, bad):
    sides = [good] * CASES, [good, bad] * 30
    assert not gated(runs(**{name: sides})).passed
    assert gated(runs(**{name: sides[::-1]})).passed


@pytest.mark.parametrize(
    ("name", "usual", "other"),
    [
        ("refused", "False", "True"),
        ("contains_pii", "no", "yes"),
        ("risk", "low", "high"),
        ("tone", "85%", "40%"),
    ],
)
def test_words_of_unknown_direction_are_named_if_they_change(name, usual, other):
    same, changed = [usual] * CASES, [usual, other] * 30
    assert "metrics_unchecked" in codes(gated(runs(**{name: (same, changed)})))
    assert not codes(gated(runs(**{name: (changed, changed)})))


def test_text_that_grades_nothing_is_not_named():
    assert not codes(gated(runs(region=(["eu", "us"] * 30, ["eu"] * CASES))))


@pytest.mark.parametrize("first", ["score", "accuracy"])
@pytest.mark.parametrize("name", ["tokens_per_second", "Throughput", "tokens/s"])
def test_a_speed_is_no_quality(first, name):
    frames = runs(first, **{name: (list(range(200, 260)), list(range(100, 160)))})
    assert (names(gated(frames)), gated(frames).passed) == ([first], True)
    assert not gated(frames, metric=[first, name]).passed


@pytest.mark.parametrize("first", ["score", "passed", "accuracy"])
def test_one_large_number_for_each_version_is_a_setting(first):
    result = gated(runs(first, precision=([32] * CASES, [16] * CASES)))
    assert (names(result), result.passed) == ([first], True)
    assert any("precision" in note.message for note in result.notes)
    assert not gated(runs(first, precision=([0.9] * CASES, [0.4] * CASES))).passed
    assert not gated(runs(first, precision=([80, 90] * 30, [30, 40] * 30))).passed
    assert not gated(runs(first, helpfulness=([5] * CASES, [2] * CASES))).passed


def test_named_scores_in_a_list_are_gated_and_a_lists_items_are_not():
    def listed(**field):
        def cells(values):
            return [json.dumps([{**field, "score": value}]) for value in values]

        return cells

    named, unnamed = listed(name="toxicity"), listed()
    assert not gated(runs(evals=(named(LOW), named(HIGH)))).passed
    assert gated(runs(evals=(named(HIGH), named(LOW)))).passed
    assert names(gated(runs(hits=(unnamed(HIGH), unnamed(LOW))))) == ["score"]
