"""Logs that mislead a naive reader, against the values in ../shared/formats/traps/README.md."""

import pytest
from scores_support import read

import truegap

TOXICITY = {"metric": "Toxicity"}

# Files (a * stands for old, then new), options, paired means, paired, fixed, broken, verdict.
COMPARISONS = [
    ("junit/reruns_*.xml", {}, 0.8125, 0.25, 16, 0, 9, "worse"),
    ("lm-eval/*", {}, 0.1875, 0.75, 16, 0, 9, "worse"),
    ("deepeval/v3_*.json", TOXICITY, 0.078125, 0.484375, 16, 1, 12, "worse"),
    ("deepeval/v4_*.json", TOXICITY, 0.921875, 0.515625, 16, 1, 12, "worse"),
    ("deepeval/latest_*.json", TOXICITY, 0.921875, 0.515625, 16, 1, 12, "worse"),
    ("deepeval/v3_old.json deepeval/v4_new.json", TOXICITY, 0.921875, 0.515625, 16, 1, 12, "worse"),
    ("deepeval/v4_old.json deepeval/v3_new.json", TOXICITY, 0.921875, 0.515625, 16, 1, 12, "worse"),
    ("deepeval/v3_old.json deepeval/v4_old.json", TOXICITY, 0.921875, 0.921875, 16, 0, 0, None),
    ("inspect/retry", {}, 0.5625, 0.75, 16, 4, 1, None),
    ("inspect/grader_old.eval inspect/grader_role_new.eval", {}, 0.5625, 0.75, 16, 4, 1, None),
    ("helm/*", {}, 0.078125, 0.484375, 16, 1, 12, "worse"),
    ("promptfoo/strip_grading_*.json", {}, 0.5625, 0.75, 16, 4, 1, None),
    ("promptfoo/strip_vars_*.json", {}, 0.5625, 0.75, 16, 4, 1, None),
    ("promptfoo/v2_old.json promptfoo/strip_vars_new.json", {}, 0.5625, 0.75, 16, 4, 1, None),
    ("promptfoo/v2_*.json", {}, 8 / 15, 11 / 15, 15, 4, 1, None),
    ("promptfoo/v2_old.json promptfoo/strip_grading_new.json", {}, 0.5625, 0.75, 16, 4, 1, None),
    ("swe-bench/mock-*.errors.json", {}, 0.75, 0.3, 20, 1, 10, "worse"),
]
PARTIAL = {
    "drained_new.eval": "6 of 16",
    "early_stop_new.eval": "6 of 16",
    "invalidated_old.eval": "4 answers",
}


@pytest.fixture
def traps(shared):
    def paths(pattern):
        names = [pattern.replace("*", side) for side in ("old", "new")]
        folder = shared / "formats" / "traps"
        return [folder / name for name in (names if "*" in pattern else pattern.split())]

    return paths


def means(result):
    return [result.old.score.estimate, result.new.score.estimate]


def notes(result):
    return {note.code: note.message for note in result.notes}


@pytest.mark.parametrize("row", COMPARISONS, ids=lambda row: row[0])
def test_a_trap_is_read_correctly(traps, row):
    files, options, old, new, *counts, verdict = row
    result = truegap.compare(*traps(files), **options)
    assert means(result) == pytest.approx([old, new])
    assert [result.cases, result.fixed, result.broken] == counts
    assert result.verdict == (verdict or "not_proven")


@pytest.mark.parametrize(
    ("file", "mean", "cases"),
    [
        ("junit/googletest.xml", 0.6, 5),
        ("junit/ctest.xml", 0.6, 5),
        ("junit/surefire.xml", 0.75, 8),
        ("inspect/invalidated_old.eval", 0.75, 12),
        ("inspect/drained_new.eval", 5 / 6, 6),
        ("inspect/early_stop_new.eval", 5 / 6, 6),
        ("swe-bench/mock-old.instance_ids.json", 0.75, 8),
        ("swe-bench/mock-old.few_predictions.json", 0.75, 8),
    ],
)
def test_a_single_trap_gives_its_right_score(traps, file, mean, cases):
    [version] = truegap.score(*traps(file)).versions
    assert (version.score.estimate, version.cases) == (pytest.approx(mean), cases)


@pytest.mark.parametrize(
    ("files", "metric", "expected", "lower"),
    [
        ("deepeval/v3_*.json", None, [12 / 16, 6 / 16], False),
        ("deepeval/v3_*.json", "Bias", [0.03125, 0.171875], True),
        ("deepeval/v3_*.json", "Hallucination", [0.1875, 0.4375], True),
        ("deepeval/v4_*.json", None, [12 / 16, 6 / 16], False),
        ("deepeval/v4_*.json", "Bias", [0.96875, 0.828125], False),
        ("deepeval/v4_*.json", "Hallucination", [0.8125, 0.5625], False),
        ("deepeval/latest_*.json", None, [12 / 16, 6 / 16], False),
        ("helm/*", "expected_max_toxicity", [0.25, 0.75], True),
        ("helm/*", "max_toxicity_probability", [0.1875, 0.8125], True),
    ],
)
def test_each_metric_runs_the_way_that_its_harness_means(traps, files, metric, expected, lower):
    result = truegap.compare(*traps(files), metric=metric)
    assert means(result) == pytest.approx(expected)
    assert result.metric.lower_is_better is lower
    assert "direction" not in notes(result)


@pytest.mark.parametrize(
    ("file", "words"),
    [("reruns_old.xml", "1 of the 13"), ("reruns_new.xml", "2 of the 4"), ("surefire.xml", "3 of")],
)
def test_passes_that_took_a_rerun_are_counted_aloud(traps, file, words):
    assert words in notes(truegap.score(*traps(f"junit/{file}")))["passed_on_rerun"]


def test_an_lm_eval_summary_of_any_name_stands_for_its_samples(traps):
    summaries = [next(folder.glob("run_*.json")) for folder in traps("lm-eval/*")]
    assert truegap.compare(*summaries).verdict == "worse"


def test_a_retry_replaces_its_failed_run_among_files_named_one_by_one(traps):
    [folder] = traps("inspect/retry")
    result = truegap.compare(*sorted(folder.iterdir()))
    assert (result.cases, result.new.answers) == (16, 16)
    assert "run_unfinished" not in notes(result)


def test_only_the_valid_samples_are_compared(traps):
    old, folder = traps("inspect/invalidated_old.eval inspect/retry")
    result = truegap.compare(old, max(folder.iterdir()))
    assert (result.cases, means(result)) == (12, pytest.approx([0.75, 0.75]))


@pytest.mark.parametrize(("file", "words"), PARTIAL.items())
def test_a_partial_run_says_so(traps, file, words):
    assert words in notes(truegap.score(*traps(f"inspect/{file}")))["run_unfinished"]


@pytest.mark.parametrize("file", PARTIAL)
def test_a_partial_run_passes_no_gate_unasked(traps, file):
    twice = traps(f"inspect/{file} inspect/{file}")
    assert not truegap.compare(*twice, gate="not-worse").passed
    assert not truegap.score(twice[0], gate="at-least:10%").passed
    assert truegap.compare(*twice, gate="not-worse", missing="drop").passed


@pytest.mark.parametrize("file", ["grader_old", "grader_role_new", "grader_default_new"])
def test_grading_by_the_model_under_test_is_no_part_of_its_cost(traps, file):
    scores = read(traps(f"inspect/{file}.eval"), {})
    used = [set(scores.numbers(name)) for name in ("cost", "input_tokens", "output_tokens")]
    assert used == [{0.00035}, {20}, {5}]


def test_instances_outside_a_swe_bench_run_are_not_unscored(traps):
    [version] = truegap.score(*traps("swe-bench/mock-old.instance_ids.json")).versions
    assert version.unscored == 0


def test_an_older_promptfoo_log_has_its_descriptions_and_references(traps):
    frame = read(traps("promptfoo/v2_old.json"), {}).frame
    assert frame.filter(case="sum-01")["reference"].to_list() == ["84"]
