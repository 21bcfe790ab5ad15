"""Read the logs of frameworks for writing evals: DeepEval, pydantic-evals and OpenAI Evals."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from truegap.formats.json_stream import JsonStream
from truegap.formats.log_builder import (
    LogBuilder,
    case_id_from,
    content_hash,
    conversation,
    is_chat,
    joined_reasons,
    prompt_text,
    tool_call,
    unwrapped,
)
from truegap.formats.records import cell_text
from truegap.formats.source import Source
from truegap.formats.table import DirectionChange, LogHeader, ReportedMean, Table

# Before release 4.2 these metrics are the share of violations, and from then on 1 minus that share.
_DEEPEVAL_CHANGE = DirectionChange("4.2", ("Bias", "Hallucination", "Misuse", "Toxicity"))
_DEEPEVAL_LISTS = ("testCases", "conversationalTestCases")
_DEEPEVAL_HEADER = ("identifier", "hyperparameters", "testPassed", "testFailed")
_DEEPEVAL_FILE_TIME = re.compile(r"test_run_(\d{8})_(\d{6})")
# The metrics that the built-in kinds of eval record.
_OPENAI_HIGHER = ("correct", "accuracy", "f1_score", "score")


def read_deepeval(source: Source, prefix: str = "") -> Table:
    """Read a DeepEval test run.

    Args:
        source: The JSON file.
        prefix: The path of the run within it, with a final dot. `.latest_test_run.json` has one.
    """
    log, stream = LogBuilder(source, "DeepEval"), JsonStream(source)
    header: dict[str, Any] = {}
    lists = [prefix + key for key in _DEEPEVAL_LISTS]
    header_keys = [prefix + key for key in _DEEPEVAL_HEADER]
    signs: defaultdict[str, set[int]] = defaultdict(set)
    with log.parsing(lambda: stream.where):
        for case in stream.records(lists, header_keys, header):
            metrics = case.get("metricsData") or []
            _add_deepeval_case(log, case, metrics)
            for metric in metrics:
                signs[metric["name"]].add(_threshold_sign(metric))
        identifier, settings, passed, failed = map(header.get, header_keys)
        log.expect((passed or 0) + (failed or 0))
        time = _DEEPEVAL_FILE_TIME.search(source.stem)
        model = identifier or (settings or {}).get("model")
        directions = dict(_deepeval_directions(signs), success=1)
        pass_rate = 1 - failed / ((passed or 0) + failed) if failed else None
        why = "it counts a case as failed when a metric ends in an error"
        return log.build(
            LogHeader(model, date=f"{time[1]}T{time[2]}" if time else None),
            "success",
            lower_is_better=tuple(name for name, sign in directions.items() if sign < 0),
            higher_is_better=tuple(name for name, sign in directions.items() if sign > 0),
            reported=() if pass_rate is None else (ReportedMean("success", pass_rate, why),),
            direction_change=_DEEPEVAL_CHANGE,
        )


def _add_deepeval_case(
    log: LogBuilder, case: dict[str, Any], metrics: list[dict[str, Any]]
) -> None:
    errors = [f"{metric['name']}: {metric['error']}" for metric in metrics if metric.get("error")]
    scores = {
        metric["name"]: None if metric.get("error") else metric.get("score") for metric in metrics
    }
    question, answer = case.get("input"), case.get("actualOutput")
    if question is None:
        # In a conversation, every turn after the first may depend on the version's replies.
        turns = case.get("turns") or []
        opening = [turn for turn in turns if turn.get("role") == "user"][:1]
        question, answer = case.get("scenario") or prompt_text(opening), prompt_text(turns)
    else:
        reply = {"role": "assistant", "content": answer, "toolsCalled": case.get("toolsCalled")}
        turns = [{"role": "user", "content": question}, reply]
    name = case.get("name") or ""
    is_default_name = re.fullmatch(r"((conversational_)?test_case_\d+)?", name)
    metadata = case.get("metadata") or case.get("additionalMetadata") or {}
    log.add(
        case_id_from(question) if is_default_name else name,
        {"success": None if errors or not metrics else case.get("success"), **scores},
        {"tags": case.get("tags") or None, **metadata},
        question=question,
        content=content_hash([question, case["context"]] if case.get("context") else question),
        reference=case.get("expectedOutput") or case.get("expectedOutcome"),
        answer=answer,
        messages=conversation([message for turn in turns for message in _deepeval_messages(turn)]),
        reason=joined_reasons({metric["name"]: metric.get("reason") for metric in metrics}),
        error="; ".join(errors) or None,
        cost=case.get("tokenCost"),
        latency=case.get("completionTime"),
    )


def _deepeval_messages(turn: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A turn lists the tools that were called before it, each with its output."""
    for tool in turn.get("toolsCalled") or ():
        call = tool_call(tool.get("name"), tool.get("inputParameters"))
        yield {"role": "assistant", "tool_calls": [call]}
        if tool.get("output") is not None:
            yield {"role": "tool", "name": tool.get("name"), "content": cell_text(tool["output"])}
    yield turn


def _threshold_sign(metric: dict[str, Any]) -> int:
    """1 if this score shows the threshold to be a minimum, -1 if a maximum, and 0 if neither."""
    if metric.get("error") or None in map(metric.get, ("score", "threshold", "success")):
        return 0
    if excess := metric["score"] - metric["threshold"]:
        return 1 if (excess > 0) == metric["success"] else -1
    # Strict mode puts the threshold at the best score.
    return {0: -1, 1: 1}.get(metric["threshold"], 0) if metric.get("strictMode") else 0


def _deepeval_directions(signs: dict[str, set[int]]) -> Iterator[tuple[str, int]]:
    """Each metric whose direction is clear, with 1 for higher is better and -1 for lower.

    No field holds a direction or the release, so both are deduced from which scores passed.
    """
    changed = _DEEPEVAL_CHANGE.metrics
    signs_of_release = {sign for name in changed for sign in signs.get(name, ()) if sign}
    for name, seen in signs.items():
        directions = seen - {0} or (signs_of_release if name in changed else {1})
        if len(directions) == 1:
            yield name, min(directions)


def read_pydantic_evals(source: Source) -> Table:
    """Read `source`, an `EvaluationReport` of pydantic-evals saved as JSON."""
    log, stream = LogBuilder(source, "pydantic-evals"), JsonStream(source)
    header: dict[str, Any] = {}
    assertions: dict[str, Any] = {}
    with log.parsing(lambda: stream.where):
        # A case whose task raised an exception is listed only under "failures".
        for case in stream.records(["cases", "failures"], ["name", "dataset_name"], header):
            _add_pydantic_case(log, case)
            assertions |= case.get("assertions") or {}
        run = LogHeader(header.get("name"), header.get("dataset_name"))
        return log.build(run, higher_is_better=tuple(assertions))


def _add_pydantic_case(log: LogBuilder, case: dict[str, Any]) -> None:
    def values(kind: str) -> dict[str, Any]:
        return {name: result["value"] for name, result in (case.get(kind) or {}).items()}

    name, inputs = case.get("source_case_name") or case["name"], case["inputs"]
    repeat = case.get("source_case_name") and re.search(r"\[(\d+)/\d+\]$", case["name"])
    grader_errors = [
        f"{failure.get('name', 'evaluator')}: {failure.get('error_message', 'error')}"
        for failure in case.get("evaluator_failures") or ()
    ]
    metadata, metrics = case.get("metadata"), dict(case.get("metrics") or {})
    cost = metrics.pop("cost", None)
    details = metadata if isinstance(metadata, dict) else {"metadata": metadata}
    grades = {**(case.get("assertions") or {}), **(case.get("scores") or {})}
    log.add(
        case_id_from(inputs) if re.fullmatch(r"Case \d+", name) else name,
        values("assertions") | values("scores"),
        {**(case.get("attributes") or {}), **metrics, **values("labels"), **details},
        repeat=repeat[1] if repeat else None,
        question=inputs,
        content=content_hash(inputs),
        reference=case.get("expected_output"),
        answer=case.get("output"),
        reason=joined_reasons({name: grade.get("reason") for name, grade in grades.items()}),
        error=case.get("error_message") or "; ".join(grader_errors) or None,
        cost=cost,
        latency=case.get("task_duration"),
    )


def read_openai_evals(source: Source) -> Table:
    """Read `source`, the events that `oaieval` records. Several events make up one case."""
    log, stream = LogBuilder(source, "OpenAI Evals"), JsonStream(source)
    samples: defaultdict[str, _SampleEvents] = defaultdict(_SampleEvents)
    header: dict[str, Any] = {}
    with log.parsing(lambda: stream.where):
        for event in stream.values():
            if "spec" in event or "final_report" in event:
                header |= event
            else:
                samples[event["sample_id"]].add(event["type"], event["data"])
        for case, sample in samples.items():
            if sample.details.get("choice") == "__invalid__":
                sample.fields.setdefault("error", "the grader's reply could not be read")
            scores = {} if "error" in sample.fields else sample.scores
            means = {name: fmean(values) for name, values in scores.items()}
            reason = sample.grader_reply if "choice" in sample.details else None
            log.add(case, means, sample.details, reason=reason, **sample.fields)
        if (report := header.get("final_report")) is None:
            log.mark_unfinished("it has no final report")
        why = "it pools all events, and scores a sample that ended in an error"
        reported = tuple(
            ReportedMean(metric, mean, why)
            for metric, key in (("correct", "accuracy"), ("score", "score"))
            if isinstance(mean := (report or {}).get(key), float)
        )
        spec = header.get("spec") or {}
        model = unwrapped((spec.get("completion_fns") or [])[:1])
        run = LogHeader(model, spec.get("eval_name"), spec.get("run_id"), spec.get("created_at"))
        main_metric = "correct" if "correct" in log.metrics() else "score"
        return log.build(run, main_metric, higher_is_better=_OPENAI_HIGHER, reported=reported)


@dataclass
class _SampleEvents:
    """What the events of one sample of OpenAI Evals have said so far."""

    scores: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    details: dict[str, Any] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)
    grader_reply: Any = None

    def add(self, kind: str, data: dict[str, Any]) -> None:
        if kind == "sampling" and "question" not in self.fields:
            question, answer = prompt_text(data.get("prompt")), unwrapped(data.get("sampled"))
            self.fields.update(question=question, content=content_hash(question), answer=answer)
            if is_chat(prompt := data.get("prompt")):
                reply = {"role": "assistant", "content": answer}
                self.fields["messages"] = conversation([*prompt, reply])
        elif kind == "sampling":
            # In a model-graded eval, any sampling after the first is the grader's.
            self.grader_reply = unwrapped(data.get("sampled"))
        elif kind == "match":
            self.scores["correct"].append(float(data["correct"]))
            self.fields["reference"] = unwrapped(data.get("expected"))
        elif kind == "metrics":
            for name, value in data.items():
                if isinstance(value, int | float):
                    self.scores[name].append(float(value))
                else:
                    self.details[name] = value
        elif kind == "error":
            self.fields["error"] = data.get("message") or "error"
