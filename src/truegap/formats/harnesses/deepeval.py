"""DeepEval: a test run as JSON."""

import re
from typing import Any

from truegap.formats.files.json_stream import JsonStream
from truegap.formats.harnesses.log import Log, asked, case_from, digest, only
from truegap.formats.records import text
from truegap.formats.source import Source
from truegap.formats.table import Reported, RunInfo, Table

_HEADER = ("identifier", "hyperparameters", "testPassed", "testFailed")
_TIME = re.compile(r"test_run_(\d{8})_(\d{6})")


def read(source: Source) -> Table:
    log, stream = Log(source, "DeepEval"), JsonStream(source)
    header: dict[str, Any] = {}
    lower: set[str] = set()
    with log.reading(lambda: stream.where):
        for case in stream.records(["testCases", "conversationalTestCases"], _HEADER, header):
            metrics = case.get("metricsData") or []
            _add(log, case, metrics)
            lower |= {metric["name"] for metric in metrics if _lower_is_better(metric)}
        model = header.get("identifier") or (header.get("hyperparameters") or {}).get("model")
        passed, failed = header.get("testPassed") or 0, header.get("testFailed") or 0
        why = "it counts a case as failed when a metric ends in an error"
        time = _TIME.search(source.stem)
        return log.table(
            RunInfo(model, date=f"{time[1]}T{time[2]}" if time else None),
            "success",
            lower_is_better=tuple(sorted(lower)),
            reported=(Reported("success", passed / (passed + failed), why),) if failed else (),
        )


def _add(log: Log, case: dict[str, Any], metrics: list[dict[str, Any]]) -> None:
    errors = [f"{metric['name']}: {metric['error']}" for metric in metrics if metric.get("error")]
    scores = {one["name"]: None if one.get("error") else one.get("score") for one in metrics}
    question, answer = case.get("input"), case.get("actualOutput")
    if question is None:
        # In a conversation, all but the opening may depend on the version's own replies.
        turns = case.get("turns") or []
        opening = [turn for turn in turns if turn.get("role") == "user"][:1]
        question, answer = case.get("scenario") or asked(opening), asked(turns)
    name = case.get("name") or ""
    unnamed = re.fullmatch(r"((conversational_)?test_case_\d+)?", name)
    metadata = case.get("metadata") or case.get("additionalMetadata") or {}
    log.add(
        case_from(question) if unnamed else name,
        {"success": None if errors or not metrics else case.get("success"), **scores},
        {"tags": text(only(case.get("tags"))), **metadata},
        question=question,
        content=digest([question, case["context"]] if case.get("context") else question),
        reference=case.get("expectedOutput") or case.get("expectedOutcome"),
        answer=answer,
        error="; ".join(errors) or None,
        cost=case.get("tokenCost"),
        latency=case.get("completionTime"),
    )


def _lower_is_better(metric: dict[str, Any]) -> bool:
    """For bias, toxicity and the like, the threshold is a maximum. The log does not say so."""
    if metric.get("error") or None in map(metric.get, ("score", "threshold", "success")):
        return False
    above = metric["score"] - metric["threshold"]
    return bool(above and (above < 0) == metric["success"])
