"""Other logs of the same kinds as the traps, made up."""

import json

import pytest
from logs_made_up import inspect_log, lines, lm_eval_row, promptfoo_row
from scores_support import read

import truegap
from truegap import InputError
from truegap.formats import log_builder
from truegap.formats.registry import file_tables

FAILURE = "<failure message='wrong'/>"
TEARDOWN = "<error message='failed on teardown'/>"


def suite(declared, *tests, name="pytest"):
    cases = "".join(f"<testcase name='{case}'>{child}</testcase>" for case, child in tests)
    return f"<testsuite name='{name}' tests='{declared}'>{cases}</testsuite>"


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (suite(1, ("a", ""), ("a", FAILURE), name="renamed"), [0]),
        (suite(2, ("a", ""), ("b", ""), ("a", FAILURE)), [0, 1]),
        (suite(3, ("a", ""), ("a", FAILURE), ("b", TEARDOWN)), [0, None]),
        (suite(9, ("a", ""), ("a", FAILURE)), [0]),
        (suite(2, ("a", ""), ("a", FAILURE)), [1, 0]),
        (suite(1, ("a", FAILURE), ("a", "")), [0, 1]),
        (f"<testsuites>{suite(1, ('a', ''))}{suite(1, ('a', FAILURE))}</testsuites>", [1, 0]),
    ],
    ids=["renamed", "interleaved", "teardown", "subtests", "repeats", "miscounted", "merged"],
)
def test_a_rerun_is_distinguished_from_a_repeat(write, report, expected):
    assert read([write(report)], {}).frame["score"].to_list() == expected


def directions(path):
    [table] = file_tables(str(path), {})
    stated = dict.fromkeys(table.lower_is_better, "lower")
    stated |= dict.fromkeys(table.higher_is_better, "higher")
    return [stated.get(metric) for metric in table.metrics]


def test_helm_metrics_run_as_its_schemas_say(write):
    def run(names):
        stats = [{"name": {"name": name}, "mean": 0.5} for name in names.split()]
        entry = {"instance_id": "a", "train_trial_index": 0, "stats": stats}
        return directions(write(json.dumps([entry]), "per_instance_stats.json"))

    assert set(run("wer_score chinese_cer_score nsfw_frac longest_common_prefix_length")) == {
        "lower"
    }
    assert set(run("quasi_exact_match f1_score rouge_l RR@10 pass edit_similarity")) == {"higher"}
    assert run("self_bleu my_own") == [None, None]
    write('{"metric_specs": [{"class_name": "copyright_metrics.Basic"}]}', "run_spec.json")
    assert run("edit_similarity edit_distance") == ["lower", "higher"]


def test_deepeval_at_its_threshold_takes_its_direction_from_what_else_it_shows(write):
    def run(*metrics):
        keys = ("name", "score", "threshold", "strictMode")
        data = [dict(zip(keys, metric, strict=False), success=True) for metric in metrics]
        return directions(write(json.dumps({"testCases": [{"input": "hi", "metricsData": data}]})))

    assert run(("Misuse", 0.5, 0.5), ("Faithfulness", 0.5, 0.5)) == ["higher", None, "higher"]
    assert run(("Misuse", 0.5, 0.5), ("Bias", 0.1, 0.5)) == ["higher", "lower", "lower"]
    assert run(("Toxicity", 0, 0, True)) == ["higher", "lower"]


def test_only_what_the_format_defines_has_a_direction(write):
    sample = {"scores": {"bias": {"value": "C"}, "words": {"value": 7}}}
    assert directions(write(inspect_log({"a": sample}))) == ["higher", None]
    test = {"assert": [{"type": "assert-set", "assert": [{"type": "x", "metric": "toxicity"}]}]}
    row = promptfoo_row("a", True, testCase=test, namedScores={"toxicity": 1, "words": 7})
    assert directions(write(lines([row]))) == ["higher", None, "higher", "higher"]


def test_prompts_that_differ_still_pair_when_their_variables_are_stripped(write):
    rows = [
        promptfoo_row(
            "",
            word == "yes",
            place,
            vars={},
            prompt={"label": template, "raw": template.replace("{{ word }}", word)},
        )
        for place, template in enumerate(["Say {{ word }}.", "{{ word }}, in French"])
        for word in ("yes", "no")
    ]
    result = truegap.compare(write(lines(rows)), old="Say {{ word }}.")
    assert (result.cases, result.fixed, result.broken) == (2, 0, 0)


def test_a_promptfoo_log_with_everything_stripped_is_not_one_case(write):
    stripped = {
        "vars": {},
        "prompt": {"label": "p", "raw": "[prompt stripped]"},
        "response": {"output": "[output stripped]"},
    }
    scores = read(
        [write(lines(promptfoo_row("", True, testIdx=n, **stripped) for n in (0, 1)))], {}
    )
    assert scores.frame["case"].n_unique() == 2
    assert "answer" not in scores.frame
    assert [note.code for note in scores.notes] == ["positional_ids"]


def test_lm_eval_samples_cut_between_two_lines_are_refused(write):
    time = "2026-03-01T09-00-00.1"
    write(json.dumps({"results": {"t": {"sample_len": 3}}}), f"results_{time}.json")
    path = write(lines(lm_eval_row(case, acc=1) for case in (0, 1)), f"samples_t_{time}.jsonl")
    with pytest.raises(InputError, match=r"cut short.*2 of its run's 3"):
        truegap.score(path)


@pytest.mark.parametrize(
    "file",
    [
        "inspect/basic_old.eval",
        "inspect/basic_old.json",
        "promptfoo/old.json",
        "promptfoo/two_prompts.jsonl",
        "traps/promptfoo/v2_old.json",
        "traps/deepeval/latest_old.json",
        "junit/old.xml",
        "pydantic-evals/old.json",
        "openai-evals/old.jsonl",
        "swe-bench/mock-old.run1.json",
        "helm/per_instance_stats.json",
    ],
)
def test_a_log_that_is_cut_short_says_so(shared, tmp_path, file):
    data = (shared / "formats" / file).read_bytes().rstrip()
    path = tmp_path / file.rpartition("/")[2]
    for end in (40, len(data) // 7, len(data) // 2, len(data) - 2):
        path.write_bytes(data[:end])
        with pytest.raises(InputError, match="cut short"):
            truegap.score(path)


def test_a_log_cut_within_a_character_says_so(write):
    path = write(json.dumps([promptfoo_row("é", True)], ensure_ascii=False))
    data = path.read_bytes()
    path.write_bytes(data[: data.index("é".encode()) + 1])
    with pytest.raises(InputError, match="cut short"):
        truegap.score(path)


def cell(path, column):
    return read([path], {}).frame[column][0]


SEARCH = {"type": "function", "function": {"name": "search", "arguments": '{"q": "Nile"}'}}


def test_inspect_keeps_a_conversation_with_its_tool_calls(write):
    call = {"id": "c1", "function": "search", "arguments": {"q": "Nile"}}
    parts = [{"type": "reasoning", "reasoning": "hm"}, {"type": "text", "text": "Looking."}]
    sample = {
        "messages": [
            {"role": "user", "content": "How long?", "id": "m1"},
            {"role": "assistant", "content": parts, "tool_calls": [call]},
            {"role": "tool", "content": "attachment://a1", "tool_call_id": "c1"},
        ],
        "attachments": {"a1": "6,650 km"},
        "scores": {"judge": {"value": "C", "explanation": "It is right."}},
    }
    path = write(inspect_log({"a": sample}))
    assert json.loads(cell(path, "messages")) == [
        {"role": "user", "content": "How long?"},
        {"role": "assistant", "content": "Looking.", "tool_calls": [{"id": "c1", **SEARCH}]},
        {"role": "tool", "content": "6,650 km", "tool_call_id": "c1"},
    ]
    assert cell(path, "reason") == "It is right."


def test_a_question_and_its_answer_are_no_conversation(shared):
    for file in ("inspect/basic_old.eval", "promptfoo/old.json", "deepeval/named_old.json"):
        assert "messages" not in read([shared / "formats" / file], {}).frame


def test_deepeval_keeps_its_tools_reasons_and_tags(write):
    tags = [f"a tag that is number {number}" for number in range(20)]
    case = {
        "input": "How long?",
        "actualOutput": "Very.",
        "success": True,
        "tags": tags,
        "toolsCalled": [{"name": "search", "inputParameters": {"q": "Nile"}, "output": [6650]}],
        "metricsData": [
            {"name": name, "score": 1, "reason": "Fine."} for name in ("Tone", "Facts")
        ],
    }
    path = write(json.dumps({"testCases": [case]}))
    _, call, output, reply = json.loads(cell(path, "messages"))
    assert (call["tool_calls"], output["content"], reply["content"]) == (
        [SEARCH],
        "[6650]",
        "Very.",
    )
    assert cell(path, "reason") == "Tone: Fine.\nFacts: Fine."
    assert json.loads(cell(path, "tags")) == tags


def test_promptfoo_keeps_a_chat_prompt_and_the_rubrics_reason(write):
    chat = [{"role": "user", "content": "How long?"}]
    row = promptfoo_row(
        "a",
        False,
        prompt={"label": "chat", "raw": json.dumps(chat)},
        response={"output": [SEARCH]},
        gradingResult={"componentResults": [{"reason": "Assertion passed"}, {"reason": "Vague."}]},
    )
    path = write(lines([row]))
    reply = {"role": "assistant", "content": "", "tool_calls": [SEARCH]}
    assert json.loads(cell(path, "messages")) == [*chat, reply]
    assert cell(path, "reason") == "Vague."


def test_texts_held_in_a_file_are_the_same_texts(write, monkeypatch):
    answers = ["short", None, "", "é🙂" * 20_000, None, None, "", "", "the last, long enough"]
    rows = [
        promptfoo_row(f"q{n}", True, response={"output": text}) for n, text in enumerate(answers)
    ]
    monkeypatch.setattr(log_builder, "_BATCH_ROWS", 2)
    monkeypatch.setattr(log_builder, "_TEXT_IN_MEMORY", 100)
    frame = read([write(lines(rows))], {}).frame
    assert frame["answer"].to_list() == answers
    assert frame["question"].to_list() == [f"q{n}" for n in range(len(answers))]


@pytest.mark.parametrize("field", ["scorer", "name", "value", "model", "input", "target", "epoch"])
def test_an_inspect_log_needs_no_field_that_only_describes_it(write, field):
    def log(model, passes):
        whole = json.loads(inspect_log({n: "C" if n < passes else "I" for n in range(10)}, model))
        statistic = {"value": passes / 10}
        summary = {"name": "match", "scorer": "match", "metrics": {"accuracy": statistic}}
        for part in (statistic, summary, whole["eval"], *whole["samples"]):
            part.pop(field, None)
        return write(json.dumps(whole | {"results": {"scores": [summary]}}), f"{model}.json")

    result = truegap.compare(log("a", 8), log("b", 4))
    assert (result.cases, result.gap.estimate) == (10, pytest.approx(-0.4))
