"""Made-up exports, for what each tool's source can write and the real samples do not show."""

import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truegap
from truegap import InputError
from truegap.formats.records import UnreadableCell, parse_literal
from truegap.formats.registry import file_tables


@pytest.fixture
def table(write):
    def table(rows, name="run.json"):
        [export] = file_tables(str(write(json.dumps(rows), name)), {})
        return export

    return table


def langsmith(case, **more):
    return {"example_id": case, "inputs.q": case, "error": None, "execution_time": 1} | more


def test_a_zero_that_a_grader_gave_to_an_error_is_no_score(table):
    rows = [
        langsmith("a", **{"feedback.ok": 0, "error": "boom"}),
        langsmith("b", **{"feedback.ok": 1}),
    ]
    assert table(rows).frame["feedback.ok"].to_list() == [None, "1"]


def test_a_grade_in_words_is_named_and_left_out(table):
    export = table([langsmith("a", **{"feedback.ok": 1, "feedback.tone": "curt"})])
    assert (export.metrics, export.roles["score"]) == (("feedback.ok",), "feedback.ok")
    assert "feedback.tone" in export.notes[0].message


def test_a_column_of_versions_that_the_user_added_is_used(write):
    rows = [
        langsmith(case, model=model, **{"feedback.correct": model == "v2"})
        for case in "abcdefgh"
        for model in ("v1", "v2")
    ]
    result = truegap.compare(write(json.dumps(rows), "both.json"))
    assert (result.old.version, result.fixed) == ("v1", 8)


def test_azure_gives_each_evaluator_one_score_and_its_direction(table):
    outputs = {
        "relevance.relevance": 4,
        "relevance.gpt_relevance": 4,
        "relevance.relevance_score": 4,
        "relevance.relevance_result": "pass",
        "relevance.relevance_passed": True,
        "relevance.relevance_threshold": 3,
        "relevance.relevance_total_tokens": 900,
        "relevance.relevance_reason": "On topic.",
        "f1.f1_score": 0.5,
        "f1.f1_score_score": 0.5,
        "f1.f1_score_result": "pass",
        "f1.f1_score_threshold": 0.5,
        "safety.violence": "Very low",
        "safety.violence_score": 0,
        "safety.violence_result": "pass",
    }
    row = {"inputs.query": "q", "inputs.response": "a"} | {
        f"outputs.{k}": v for k, v in outputs.items()
    }
    export = table({"rows": [row]})
    assert export.higher_is_better == ("relevance.relevance", "f1.f1_score")
    assert export.lower_is_better == ("safety.violence_score",)
    assert len(export.metrics) == 3
    assert export.frame["reason"][0] == "relevance.relevance: On topic."


def test_ragas_knows_its_own_metrics_and_their_directions(table):
    sample = {"user_input": "q", "response": "a", "retrieved_contexts": ["c"], "topic": "sums"}
    export = table([sample | {"faithfulness": 1.0, "noise_sensitivity(mode=relevant)": 0.2}])
    assert export.higher_is_better == ("faithfulness",)
    assert export.lower_is_better == ("noise_sensitivity(mode=relevant)",)
    assert (len(export.metrics), export.notes, export.frame["topic"][0]) == (2, (), "sums")


def test_one_question_with_two_references_is_two_cases(table):
    rows = [
        {"user_input": "Sum this up.", "response": "a", "reference": text, "faithfulness": 1}
        for text in "xyy"
    ]
    assert table(rows).frame["case"].n_unique() == 2


@pytest.mark.parametrize(
    "row",
    [
        {"id": "a", "user_input": "q", "response": "r", "passed": 1, "level": 3},
        {"id": "a", "inputs": {"query": "q"}, "outputs": {"run": {"step": 1}}, "score": 1},
        {"inputs": {"query": "q"}, "outputs": {"run": {"step": 1}}, "review": {"ok": 1}},
        {"doc": "d", "metric": "tone", "model_response": "r", "score": 1},
        {"question": "q", "answer": "a", "contexts": ["c"], "score": 1},
    ],
)
def test_a_plain_table_that_shares_some_of_a_tools_names_stays_plain(table, row):
    assert table([row]).format == "JSON"


def test_totals_beside_a_list_of_records_are_not_those_of_bfcl(table):
    totals = {"accuracy": 1, "correct_count": 1, "total_count": 1}
    assert table(totals | {"results": [{"id": "a", "score": 1}]}).format == "JSON"


def assessment(name, value, **more):
    return {"assessment_name": name, "feedback": {"value": value}} | more


def trace(*assessments, **more):
    row = {"trace_id": "tr-1", "request": {"q": "?"}, "execution_duration": 1500, "state": "OK"}
    return row | {"assessments": assessments} | more


def test_mlflow_averages_marks_of_one_name_and_skips_overridden_ones(table):
    failed = {"assessment_name": "tone", "feedback": {"error": {"error_message": "busy"}}}
    marks = [assessment("passages", "yes"), assessment("passages", "no"), failed]
    marks += [assessment("safety", "no", valid=False), assessment("safety", "yes")]
    row = table([trace(*marks)]).frame.row(0, named=True)
    assert (row["passages"], row["safety"], row["tone"]) == ("0.5", "yes", None)
    assert (row["error"], row["latency"]) == ("tone: busy", "1.5")


def test_runs_in_one_file_are_versions_and_not_repeats(table):
    rows = [trace(assessment("ok", True), trace_metadata={"mlflow.sourceRun": run}) for run in "ab"]
    export = table(rows)
    assert export.frame[export.roles["version"]].to_list() == ["a", "b"]


def test_requests_that_were_cut_to_the_same_start_are_refused(table):
    cut = trace(
        assessment("ok", 1), request=None, trace_metadata={"mlflow.traceInputs": '{"q": "a...'}
    )
    with pytest.raises(InputError, match="include_spans"):
        table([cut, cut])


def call(digest, scores):
    inputs = {"model": f"weave:///t/p/object/Model:{digest}", "example": {"question": "q"}}
    output = {"output": "a", "scores": scores}
    return {
        "op_name": "Evaluation.predict_and_score",
        "trace_id": "t",
        "inputs": inputs,
        "output": output,
    }


def test_two_states_of_a_weave_model_are_two_versions(table):
    scores = {"judge": {"passed": True, "reasoning": "Fine.", "usage": {"total": 9}}}
    export = table([call("aaa", scores), call("bbb", scores)])
    assert export.frame["version"].to_list() == ["Model (aaa)", "Model (bbb)"]
    assert (export.metrics, export.frame["reason"][0]) == (("judge.passed",), "Fine.")


def test_lighteval_takes_its_model_and_directions_from_the_runs_summary(write, tmp_path):
    time, metrics = (
        "2026-03-02T09-00-00.000001",
        [{"metric_name": "ter", "higher_is_better": False}],
    )
    write(
        json.dumps({"config_tasks": {"t|0": {"metrics": metrics}}}),
        f"results/org/m/results_{time}.json",
    )
    doc = {"id": "0", "query": "q", "choices": ["x", "y"], "gold_index": 1, "task_name": "t|0"}
    metric = {"ter": 0.2, "bleu": {"golds": ["y"], "preds": ["x"]}}
    path = write("", f"details/org/m/{time}/details_t_{time}.parquet")
    pl.DataFrame(
        [{"doc": doc, "metric": metric, "model_response": {"logprobs": [-1.0, -2.0]}}]
    ).write_parquet(path)
    [export] = file_tables(str(path), {})
    assert (export.version, export.metrics, export.lower_is_better) == ("org/m", ("ter",), ("ter",))
    assert export.frame.select("answer", "reference").row(0) == ("x", "y")


def test_a_harbor_job_that_is_still_running_says_so(table):
    evals = {"agent__model__set": {"reward_stats": {"reward": {"1.0": ["a__x", "a__y"]}}}}
    export = table({"n_total_trials": 9, "stats": {"n_completed_trials": 2, "evals": evals}})
    assert export.frame["case"].to_list() == ["a", "a"]
    assert [note.code for note in export.notes] == ["run_unfinished"]
    assert not export.finished


def test_the_folder_of_a_terminal_bench_run_is_its_results_file(write, tmp_path):
    trial = {
        "task_id": "a",
        "trial_name": "a.1-of-1.run",
        "is_resolved": True,
        "failure_mode": "unset",
    }
    write(json.dumps({"results": [trial]}), "runs/run/results.json")
    write(json.dumps(trial), "runs/run/a/a.1-of-1.run/results.json")
    write("{", "runs/run/a/a.1-of-1.run/agent-logs/debug.json")
    for folder in ("runs", "runs/run"):
        assert [len(run.frame) for run in file_tables(str(tmp_path / folder), {})] == [1]


def test_a_terminal_bench_run_with_no_end_is_unfinished(write, table):
    write('{"end_time": null}', "run_metadata.json")
    trial = {"task_id": "a", "trial_name": "a", "is_resolved": True, "failure_mode": "unset"}
    assert [note.code for note in table({"results": [trial]}).notes] == ["run_unfinished"]
    assert not table({"results": [trial]}).finished


def test_the_categories_of_a_bfcl_model_are_one_version(write, tmp_path):
    for model, failed in (("old", [0, 1]), ("new", [])):
        for category in ("simple", "live_multiple"):
            lines = [{"accuracy": 0, "correct_count": 5 - len(failed), "total_count": 5}]
            lines += [{"id": f"{category}_{n}-7-0", "valid": False} for n in failed]
            name = f"score/{model}/group/BFCL_v4_{category}_score.json"
            write("\n".join(map(json.dumps, lines)), name)
    result = truegap.compare(tmp_path / "score" / "old", tmp_path / "score" / "new")
    assert (result.cases, result.fixed, result.broken) == (10, 4, 0)


@pytest.mark.parametrize(
    ("failures", "message"), [(["simple_7"], "only the failures"), ([], "cut short")]
)
def test_bfcl_never_guesses_at_cases_that_it_cannot_see(write, failures, message):
    lines = [{"accuracy": 0.5, "correct_count": 1, "total_count": 2}]
    lines += [{"id": case, "valid": False} for case in failures]
    with pytest.raises(InputError, match=message):
        truegap.score(write("\n".join(map(json.dumps, lines)), "BFCL_v4_simple_score.json"))


def test_evalplus_with_only_base_tests_is_scored_on_those(table):
    samples = [
        {"solution": "", "base_status": status, "plus_status": None}
        for status in ("pass", "timeout")
    ]
    export = table({"date": "2026-03-02 09:00", "hash": "x", "eval": {"HumanEval/0": samples}})
    assert export.frame[export.roles["score"]].to_list() == ["true", "false"]


def test_evalplus_runs_on_different_tests_are_not_paired(write):
    tasks = {"HumanEval/0": [{"base_status": "pass", "plus_status": "pass"}]}
    runs = [json.dumps({"date": "", "hash": tests, "eval": tasks}) for tests in "ab"]
    with pytest.raises(InputError, match="data differ"):
        truegap.compare(write(runs[0], "old.json"), write(runs[1], "new.json"))


def test_mt_bench_finds_the_question_and_answer_in_the_judges_prompt(table):
    prompt = "[Question]\nWhy?\n\n[The Start of Assistant's Answer]\nSo.\n"
    prompt += "[The End of Assistant's Answer]"
    row = {"question_id": 81, "model": "m", "judge": ["j", "v1"], "judgment": "", "score": 7}
    export = table([row | {"turn": 1, "user_prompt": prompt}])
    assert export.frame.select("question", "answer").row(0) == ("Why?", "So.")


def test_alpaca_eval_reads_weighted_preferences_and_the_older_draw(table):
    row = {"instruction": "q", "generator_1": "a", "generator_2": "b"}
    export = table([row | {"preference": value} for value in (1.75, 0, -1)])
    assert export.frame["win_rate"].to_list() == ["0.75", "0.5", None]


PLAIN = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(PLAIN)
def test_what_python_prints_is_read_back(value):
    assert parse_literal(repr({"cell": value})) == {"cell": value}


def test_code_in_a_cell_is_never_run(tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w')"
    assert parse_literal(f"[{code}]") == [code]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        ("[" * 100_000, "nested"),
        ("{'a': " * 150 + "1" + "}" * 150, "nested"),
        ("['a', " + "-" * 100_000 + "1]", "nested"),
        ("[" + "'a'," * 2_000_000 + "]", "limit of 4 MB"),
        ("[{'a': 1", "cut short"),
    ],
    ids=range(5),
)
def test_a_cell_past_the_limits_is_refused(cell, why):
    with pytest.raises(UnreadableCell, match=why):
        parse_literal(cell)


def test_a_damaged_cell_is_refused_with_its_line(write):
    path = write("trace_id,request,execution_duration,assessments\ntr-1,q,1,[{'a': 1\n")
    with pytest.raises(InputError, match="line 2: the cell assessments is damaged"):
        truegap.score(path)


def test_errors_in_the_old_run_do_not_hide_a_loss_from_the_gate(write):
    def run(name, outcomes):
        trials = [
            {"task_id": n, "trial_name": f"{n}.1-of-1.{name}", "is_resolved": resolved}
            | {"failure_mode": "unknown_agent_error" if resolved is None else "unset"}
            for n, resolved in enumerate(outcomes)
        ]
        return write(json.dumps({"results": trials}), f"{name}.json")

    old, new = run("old", [None] * 30 + [True] * 30), run("new", [True] * 45 + [False] * 15)
    assert not truegap.compare(old, new, gate="not-worse").passed
    assert truegap.compare(old, new, gate="not-worse", missing="fail").passed
    sound = run("new", [True] * 59 + [False])
    assert truegap.compare(old, sound, gate="better").passed
