"""A status, a counter or a confidence is never the score, and scores may be several."""

import pytest
from scores_support import read

from truegap import InputError, compare, describe, rank, score
from truegap.infer.layout import AnalysisNeeds
from truegap.infer.metrics import measure


def metrics(*sources, **options):
    scores = read(sources, options, AnalysisNeeds(several=True))
    return [metric.name for metric in scores.metrics], scores.first_decides


@pytest.mark.parametrize(
    ("column", "ran"), [("success", "true"), ("status", "ok"), ("status", 200)]
)
def test_a_status_gives_way_to_the_metric_beside_it(pair, column, ran):
    path = pair(f"{column},faithfulness", lambda n: (ran, 0.9), lambda n: (ran, 0.5 + n % 9 / 50))
    result = compare(path, gate="not-worse")
    assert (result.metric.name, result.verdict, result.passed) == ("faithfulness", "worse", False)


def test_a_success_that_fails_only_where_nothing_was_scored_is_a_status(pair):
    path = pair("success,f1", lambda n: (1, 0.9), lambda n: (1, 0.5) if n % 9 else (0, ""))
    assert metrics(path) == (["f1"], True)


def test_a_classifiers_confidence_is_no_score(pair):
    def row(sure):
        return lambda n: ("ab"[n % 2], "ab"[n % 3 % 2], sure + n % 10 / 100)

    with pytest.raises(InputError, match='prediction="prediction", truth="label"'):
        compare(pair("label,prediction,score", row(0.6), row(0.9)))


def test_a_graders_mark_beside_predictions_is_a_score(pair):
    def row(n):
        return "a", "ab"[n % 2], 1 if n % 2 == 0 else n % 7 / 10

    assert compare(pair("label,prediction,score", row, row)).gap.estimate == 0


def test_a_counter_is_never_the_score(table):
    with pytest.raises(InputError, match="no column holds scores"):
        score(table("run.csv", "id,retries,n_words", lambda n: (n, n % 3, 10 + n)))


def test_bookkeeping_labels_lengths_and_costs_are_not_among_the_metrics(pair):
    def row(shift):
        return lambda n: ((n + shift) % 2, n / 200, (n + shift) % 5, n % 2, 40 + n, 0.01, 7, n % 2)

    path = pair("accuracy,toxicity,tone,human,words,cost,seed,is_hard", row(0), row(1))
    assert metrics(path) == (["accuracy", "toxicity", "tone"], False)
    assert metrics(path, metric=["tone", "accuracy"]) == (["tone", "accuracy"], True)


def test_a_column_called_score_stands_alone_unless_the_settings_name_another(pair):
    path = pair("score,toxicity", lambda n: (n % 2, 0.1), lambda n: (1, 0.2))
    assert metrics(path) == (["score"], True)
    assert metrics(path, metrics={"toxicity": {}}) == (["score", "toxicity"], True)


def test_every_published_metric_of_a_real_table_is_found(shared):
    names = ["rouge1", "rouge_l", "meteor", "chrf", "bertscore", "moverscore", "repetition"]
    assert metrics(shared / "data" / "hanna_metrics.csv") == (names, False)


@pytest.mark.parametrize("header", ["name,value", "metric,score", "kind,value"])
def test_a_long_table_has_two_metrics_and_no_repeats(table, header):
    def rows(n):
        marks = {"accuracy": n % 2, "fluency": 1 + n % 5}
        return [(n, version, *mark) for version in ("v1", "v2") for mark in marks.items()]

    path = table("long.csv", f"id,version,{header}", rows)
    assert metrics(path) == (["accuracy", "fluency"], False)
    result = compare(path, metric="fluency")
    assert (result.new.score.estimate, result.new.answers) == (3, 100)


def test_the_one_metric_of_a_long_table_gives_the_direction(pair):
    path = pair("metric,score", lambda n: ("wer", n % 7 / 100), lambda n: ("wer", 0.3))
    assert compare(path).verdict == "worse"


def test_files_may_list_their_metrics_in_any_order_and_one_that_is_lacking_is_named(table):
    old = table("old.csv", "id,f1,wer,bleu", lambda n: (n, 0.5, 0.1, 0.3))
    new = table("new.csv", "id,wer,f1", lambda n: (n, 0.2, 0.6))
    scores = read([old, new], {}, AnalysisNeeds(several=True))
    means = {
        metric.name: scores.measuring(metric).frame["score"].mean() for metric in scores.metrics
    }
    assert means == pytest.approx({"f1": 0.55, "wer": 0.15})
    assert scores.left_out == {"bleu": ("new",)}


@pytest.mark.parametrize("columns", ["faithfulness,relevancy,tone", "rouge_1,rouge_2,rouge_l"])
def test_metrics_are_not_versions(table, columns):
    path = table("run.csv", f"id,{columns}", lambda n: (n, n % 3 / 3, n % 5 / 5, n % 7 / 7))
    with pytest.raises(InputError, match="metric="):
        rank(path)


@pytest.mark.parametrize("columns", ["llama,qwen,mistral", "llama_f1,qwen_f1,mistral_f1"])
def test_versions_are_not_metrics(table, columns):
    path = table("run.csv", f"id,{columns}", lambda n: (n, n % 3 / 3, n % 5 / 5, n % 7 / 7))
    assert len(rank(path).versions) == 3


def test_a_code_meant_for_ratings_leaves_the_failures_of_a_guard_alone(table):
    path = table("run.csv", "id,score,safe,tone", lambda n: (n, n % 6, n % 2, n % 6))
    scores = read([path], {"unscored": "0"})
    assert measure(scores, "safe").frame["score"].null_count() == 0
    assert measure(scores, "tone").frame["score"].null_count() == 17


def test_a_success_that_one_file_shows_to_be_a_score_is_one_in_both(table):
    old = table("old.csv", "id,success,f1", lambda n: (n, 1, 0.5))
    new = table("new.csv", "id,success,f1", lambda n: (n, n % 2, 0.5))
    assert metrics(old, new) == (["f1", "success"], False)


def test_two_files_may_have_their_own_words_for_one_plain_score(table):
    old = table("old.csv", "id,passed,f1", lambda n: (n, 1, 0.5))
    new = table("new.csv", "id,correct,f1", lambda n: (n, n % 2, 0.5))
    assert metrics(old, new) == (["passed", "f1"], True)


def test_a_rating_that_no_version_changes_may_be_the_truth(pair):
    path = pair("rating,judge", lambda n: (1 + n % 5, 1), lambda n: (1 + n % 5, n % 2))
    with pytest.raises(InputError, match='metric="judge"'):
        compare(path, gate="not-worse")


def test_versions_may_be_named_like_settings(table):
    path = table("run.csv", "id,temp_0,temp_1,claude_code", lambda n: (n, n % 2, 1, n % 3 // 2))
    assert len(rank(path).versions) == 3


def test_a_setting_of_a_version_is_no_metric(pair):
    path = pair("f1,use_rag", lambda n: (n / 100, False), lambda n: (n / 200, True))
    assert metrics(path) == (["f1"], True)


def test_a_success_that_is_always_true_gives_no_verdict_beside_a_column_that_fell(pair):
    path = pair("success,judge", lambda n: (True, 1), lambda n: (True, n % 2))
    with pytest.raises(InputError, match='metric="judge:higher"'):
        compare(path, gate="not-worse")


@pytest.mark.parametrize("columns", ["label,prediction", "gold,pred", "target,predicted_class"])
def test_predictions_beside_their_truth_are_a_classifier_and_no_score(pair, columns):
    path = pair(columns, lambda n: (n % 2, n % 2), lambda n: (n % 2, 1))
    result = compare(path)
    assert (result.metric.name, result.verdict) == ("accuracy", "worse")
    assert result.new.score.estimate == 0.5


def test_a_persons_label_is_not_the_truth_of_a_written_answer(pair):
    def row(n):
        return ("pass", "fail")[n % 2], f"Answer {n}"

    with pytest.raises(InputError, match="no column holds scores"):
        compare(pair("label,prediction", row, row))


def test_describe_pins_the_classifier_and_not_its_confidence(pair):
    def row(n):
        return "ab"[n % 2], "ab"[n % 3 % 2], 0.6 + n % 10 / 100

    settings = describe(pair("label,prediction,score", row, row)).settings
    assert 'prediction = "prediction"\ntruth = "label"' in settings
    assert 'metric = "score"' not in settings


def test_columns_beside_one_response_are_its_metrics_whatever_their_names(table):
    path = table(
        "one.csv", "id,response,pith,tone_fit", lambda n: (n, f"Text {n}", n % 2, n % 3 % 2)
    )
    assert metrics(path) == (["pith", "tone_fit"], False)
    with pytest.raises(InputError, match="reference_column"):
        rank(path)
    assert len(rank(path, reference_column="response").versions) == 2


def test_a_confidence_in_whole_percents_is_no_score(pair):
    def row(n):
        return "ab"[n % 2], "ab"[n % 3 % 2], 60 + n % 30

    with pytest.raises(InputError, match="confidence"):
        compare(pair("label,prediction,score", row, row))


def test_an_unfamiliar_metric_is_not_passed_over_for_a_label_and_a_prediction(pair):
    path = pair("label,prediction,pith", lambda n: (n % 2, 1, 0.8), lambda n: (n % 2, 1, 0.2))
    assert compare(path, changed="grader").verdict == "lower"


def test_two_ragas_frames_in_one_table_are_paired_by_their_input(table):
    def rows(n):
        return [(f"Question {n}", "Text", "v1", 1), (f"Question {n}", "Text", "v2", n % 2)]

    path = table("both.csv", "user_input,response,version,correct", rows)
    assert compare(path).gap.estimate == -0.5


def test_the_score_of_a_nested_file_is_no_counter():
    rows = [{"uid": n, "usage": {"tokens": n}, "eval": {"tone": n % 2}} for n in range(20)]
    assert score(rows).metric.name == "eval.tone"
