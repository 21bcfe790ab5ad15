"""Logs that the harnesses themselves wrote, against the values that they printed or imply."""

import gzip

import pytest
from scores_support import read

import truegap
from truegap import InputError

STRICT = {"task": "quiz_gen", "filter": "strict-match"}
FLEXIBLE = {"task": "quiz_gen", "filter": "flexible-extract"}
FAIL = {"missing": "fail"}

# Files (a * stands for old, then new), options, the two means, paired, fixed, broken, unscored.
COMPARISONS = [
    ("inspect/basic_*.eval", {}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("inspect/basic_*.json", {}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("inspect/epochs_*.eval", {}, 0.5417, 0.7917, 16, 7, 2, (0, 0)),
    ("inspect/errors_*.eval", {}, 0.5333, 0.8, 14, 4, 1, (1, 1)),
    ("inspect/errors_*.json", {}, 0.5333, 0.8, 14, 4, 1, (1, 1)),
    ("inspect/errors_*.eval", {"metric": "rubric"}, 0.6786, 0.8571, 13, 4, 1, (2, 2)),
    ("inspect/errors_*.json", {"metric": "scores.rubric"}, 0.6786, 0.8571, 13, 4, 1, (2, 2)),
    ("promptfoo/two_prompts.json", {}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("promptfoo/two_prompts.jsonl", {}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("promptfoo/two_prompts.csv", {}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("promptfoo/two_providers.json", {}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("promptfoo/*.json", {}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("promptfoo/repeat_errors.json", {}, 0.5625, 0.75, 16, 6, 1, (1, 1)),
    ("promptfoo/repeat_errors.jsonl", {}, 0.5625, 0.75, 16, 6, 1, (1, 1)),
    ("promptfoo/repeat_errors.csv", {}, 0.5625, 0.75, 16, 6, 1, (1, 1)),
    ("promptfoo/repeat_errors.json", FAIL, 0.5312, 0.75, 16, 7, 1, (1, 1)),
    ("lm-eval/*", STRICT, 0.375, 0.6875, 16, 6, 1, (0, 0)),
    ("lm-eval/*", FLEXIBLE, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("lm-eval/*", {"metric": "exact_match,flexible-extract"}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("lm-eval/old lm-eval/new_edited", STRICT, 0.375, 0.6875, 15, 6, 1, (0, 0)),
    ("lm-eval/*", {"task": "quiz_mc", "metric": "acc"}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("lm-eval/*", {"metric": "acc_norm"}, 0.25, 0.4375, 16, 3, 0, (0, 0)),
    ("lm-eval/*", {"metric": "all_rules_met"}, 0.4375, 0.6875, 16, 5, 1, (0, 0)),
    ("lm-eval/*", {"metric": "rules_met"}, 0.6667, 0.8333, 16, 6, 1, (0, 0)),
    ("junit/*.xml", {}, 0.5385, 0.8462, 12, 4, 1, (3, 3)),
    ("pydantic-evals/*.json", {"metric": "EqualsExpected"}, 0.5333, 0.8, 14, 4, 1, (1, 1)),
    ("pydantic-evals/*.json", {"metric": "Closeness"}, 0.7143, 0.8929, 13, 4, 1, (2, 2)),
    ("pydantic-evals/repeat_*.json", {}, 0.5625, 0.75, 16, 6, 1, (0, 0)),
    ("deepeval/named_*.json", {"metric": "Exact Match"}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("deepeval/named_*.json", {"metric": "Closeness"}, 0.7333, 0.9, 14, 4, 1, (1, 1)),
    ("deepeval/unnamed_*.json", {}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("openai-evals/*.jsonl", {}, 0.5625, 0.75, 16, 4, 1, (0, 0)),
    ("swe-bench/mock-*.run1.json", FAIL, 0.4286, 0.6429, 14, 4, 1, (0, 1)),
]


@pytest.fixture
def logs(shared):
    def paths(pattern):
        names = [pattern.replace("*", side) for side in ("old", "new")]
        return [
            shared / "formats" / name for name in (names if "*" in pattern else pattern.split())
        ]

    return paths


def notes(result):
    return {note.code: note.message for note in result.notes}


def means(result):
    return [version.score.estimate for version in result.versions]


@pytest.mark.parametrize("row", COMPARISONS, ids=lambda row: f"{row[0]} {list(row[1].values())}")
def test_a_log_gives_its_known_values(logs, row):
    files, options, old, new, *counts, unscored = row
    assert means(truegap.score(*logs(files), **options)) == pytest.approx([old, new], abs=1e-4)
    result = truegap.compare(*logs(files), **options)
    assert [result.cases, result.fixed, result.broken] == counts
    assert (result.old.unscored, result.new.unscored) == unscored


@pytest.mark.parametrize(
    ("file", "options", "mean", "cases", "unscored"),
    [
        ("inspect/reducers_old.eval", {}, 0.5417, 16, 0),
        ("inspect/dictscore_old.eval", {}, 0.5625, 16, 0),
        ("inspect/dictscore_old.eval", {"metric": "length"}, 2.875, 16, 0),
        ("inspect/aborted_old.eval", {}, 0.5, 10, 2),
        ("junit/edge.xml", {}, 0.75, 8, 1),
        ("helm", {}, 0.1111, 9, 0),
        ("helm/stats.json", {"metric": "exact_match"}, 0.1111, 9, 0),
        ("helm/per_instance_stats.json", {"split": "valid"}, 0, 1, 0),
        ("deepeval/named_old.json", FAIL, 0.5, 16, 1),
        ("deepeval/named_new.json", FAIL, 0.75, 16, 1),
    ],
)
def test_a_single_run_gives_its_known_score(logs, file, options, mean, cases, unscored):
    [version] = truegap.score(*logs(file), **options).versions
    assert version.score.estimate == pytest.approx(mean, abs=1e-4)
    assert (version.cases, version.unscored) == (cases, unscored)


@pytest.mark.parametrize(
    ("metric", "paired_means"), [("match", [0.5714, 0.7857]), ("rubric", [0.6923, 0.8462])]
)
def test_a_comparison_shows_the_means_of_the_paired_cases(logs, metric, paired_means):
    result = truegap.compare(*logs("inspect/errors_*.eval"), metric=metric)
    estimates = [result.old.score.estimate, result.new.score.estimate]
    assert estimates == pytest.approx(paired_means, abs=1e-4)


def test_the_brier_score_is_worked_out_for_each_case_and_lower_is_better(logs):
    result = truegap.score(*logs("lm-eval/*"), metric="brier_score")
    assert means(result) == pytest.approx([0.6635, 0.4083], abs=1e-4)
    assert (result.metric.scale, result.metric.lower_is_better) == ("0 to 2", True)


def test_epochs_are_repeats_of_sixteen_cases(logs):
    [version] = truegap.score(*logs("inspect/epochs_old.eval")).versions
    assert (version.cases, version.answers) == (16, 48)


@pytest.mark.parametrize(
    ("file", "options", "words"),
    [
        ("inspect/reducers_old.eval", {}, ["68.8%", "54.2%", '"max"']),
        ("promptfoo/repeat_errors.csv", {}, ["53.1%", "56.2%", "errors as failures"]),
        ("lm-eval/old", {"metric": "rules_met"}, ["68.8%", "66.7%", "pools"]),
        ("deepeval/named_old.json", {}, ["50.0%", "53.3%", "error"]),
    ],
)
def test_a_mean_that_differs_from_the_harness_is_explained(logs, file, options, words):
    message = notes(truegap.score(*logs(file), **options))["harness_differs"]
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize("files", ["inspect/errors_*.eval", "openai-evals/*.jsonl", "helm"])
def test_a_mean_that_agrees_needs_no_note(logs, files):
    assert "harness_differs" not in notes(truegap.score(*logs(files)))


def test_a_stopped_run_says_how_far_it_got_and_passes_no_gate(logs):
    files = logs("inspect/basic_old.eval inspect/aborted_old.eval")
    result = truegap.compare(*files, gate="within:30%")
    assert "12 of 16" in notes(result)["run_unfinished"]
    assert not result.passed


def test_a_question_that_changed_under_its_id_is_named(logs):
    result = truegap.compare(*logs("lm-eval/old lm-eval/new_edited"), **STRICT)
    assert 'changed under "2"' in notes(result)["id_clash"]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ("lm-eval/*", {}, '"quiz_gen", "quiz_list", "quiz_mc".*task='),
        ("lm-eval/*", {"task": "quiz_gen"}, '"strict-match", "flexible-extract".*filter='),
        ("lm-eval/*", {"task": "quiz_mc", "metric": "f1"}, 'no metric "f1".*"acc"'),
        ("lm-eval/*", {"task": "quizz"}, "No task.*quiz_gen"),
        ("junit/*.xml", {"filter": "x"}, "no filter"),
    ],
)
def test_a_choice_is_listed_and_never_guessed(logs, files, options, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        truegap.compare(*logs(files), **options)


@pytest.mark.parametrize(
    ("file", "options", "fields"),
    [
        ("inspect/basic_old.eval", {}, "question answer reference cost latency date category"),
        ("promptfoo/two_prompts.json", {}, "question answer reference cost latency date category"),
        ("lm-eval/old", {"metric": "acc"}, "question answer reference date category"),
        ("pydantic-evals/repeat_old.json", {}, "question answer reference cost latency category"),
        ("deepeval/named_old.json", {}, "question answer reference cost latency category"),
        ("openai-evals/old.jsonl", {}, "question answer reference date"),
    ],
)
def test_a_reader_brings_all_that_its_format_holds(logs, file, options, fields):
    frame = read(logs(file), options).frame
    assert set(fields.split()) <= set(frame.columns)
    row = frame.filter(frame["question"].str.contains("12 jars")).row(0, named=True)
    assert (row["answer"], row["reference"]) == ("84", "84")


def test_a_log_is_known_by_content_under_any_name_or_from_a_pipe(logs, tmp_path, cli):
    old, new = (path.read_bytes() for path in logs("inspect/basic_*.eval"))
    (tmp_path / "old.csv").write_bytes(gzip.compress(old))
    done = cli("compare", tmp_path / "old.csv", "-", input=new)
    assert "fixed 4 cases and broke 1" in done.stdout


def test_one_run_in_two_of_its_formats_pairs_case_for_case(logs):
    files = logs("promptfoo/two_prompts.csv promptfoo/new.json")
    result = truegap.compare(*files, old="old", new="mock")
    assert (result.cases, result.fixed, result.broken) == (16, 4, 1)


@pytest.mark.parametrize(
    ("files", "options", "metrics"),
    [
        ("lm-eval/*", {"task": "quiz_mc"}, ["acc", "acc_norm", "brier_score"]),
        ("pydantic-evals/*.json", {}, ["EqualsExpected", "Closeness"]),
    ],
)
def test_a_log_with_no_main_metric_shows_them_all(logs, files, options, metrics):
    report = truegap.compare(*logs(files), **options).to_dict()
    assert ([metric["name"] for metric in report["metrics"]], report["gap"]) == (metrics, None)
