"""DeepEval: a test run as JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from truegap.formats.harnesses.conversation import asked, conversation, reasons, tool_call
from truegap.formats.harnesses.log import Log, case_from, digest
from truegap.formats.json_stream import JsonStream
from truegap.formats.records import text
from truegap.formats.source import Source
from truegap.formats.table import LogHeader, Reported, Table

# Before release 4.2, these score the share of violations. From it on, they score 1 minus that.
TURNED = ("Bias", "Hallucination", "Misuse", "Toxicity")
_LISTS = ("testCases", "conversationalTestCases")
_HEADER = ("identifier", "hyperparameters", "testPassed", "testFailed")
_TIME = re.compile(r"test_run_(\d{8})_(\d{6})")


def read_latest(source: Source) -> Table:
    """`.latest_test_run.json` has the run under one key."""
    return read(source, "testRunData.")


def read(source: Source, prefix: str = "") -> Table:
    log, stream = Log(source, "DeepEval"), JsonStream(source)
    header: dict[str, Any] = {}
    lists, kept = ([prefix + key for key in keys] for keys in (_LISTS, _HEADER))
    signs: defaultdict[str, set[int]] = defaultdict(set)
    with log.reading(lambda: stream.where):
        for case in stream.records(lists, kept, header):
            metrics = case.get("metricsData") or []
            _add(log, case, metrics)
            for metric in metrics:
                signs[metric["name"]].add(_sign(metric))
        identifier, settings, passed, failed = map(header.get, kept)
        why = "it counts a case as failed when a metric ends in an error"
        time = _TIME.search(source.stem)
        model = identifier or (settings or {}).get("model")
        directions = dict(_directions(signs), success=1)
        share = 1 - failed / ((passed or 0) + failed) if failed else None
        return log.table(
            LogHeader(model, date=f"{time[1]}T{time[2]}" if time else None),
            "success",
            lower_is_better=tuple(name for name, sign in directions.items() if sign < 0),
            higher_is_better=tuple(name for name, sign in directions.items() if sign > 0),
            reported=() if share is None else (Reported("success", share, why),),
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
    else:
        reply = {"role": "assistant", "content": answer, "toolsCalled": case.get("toolsCalled")}
        turns = [{"role": "user", "content": question}, reply]
    name = case.get("name") or ""
    unnamed = re.fullmatch(r"((conversational_)?test_case_\d+)?", name)
    metadata = case.get("metadata") or case.get("additionalMetadata") or {}
    log.add(
        case_from(question) if unnamed else name,
        {"success": None if errors or not metrics else case.get("success"), **scores},
        {"tags": case.get("tags") or None, **metadata},
        question=question,
        content=digest([question, case["context"]] if case.get("context") else question),
        reference=case.get("expectedOutput") or case.get("expectedOutcome"),
        answer=answer,
        messages=conversation([message for turn in turns for message in _messages(turn)]),
        reason=reasons({metric["name"]: metric.get("reason") for metric in metrics}),
        error="; ".join(errors) or None,
        cost=case.get("tokenCost"),
        latency=case.get("completionTime"),
    )


def _messages(turn: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A turn lists the tools that were called on the way to it, each with its output."""
    for tool in turn.get("toolsCalled") or ():
        call = tool_call(tool.get("name"), tool.get("inputParameters"))
        yield {"role": "assistant", "tool_calls": [call]}
        if tool.get("output") is not None:
            yield {"role": "tool", "name": tool.get("name"), "content": text(tool["output"])}
    yield turn


def _sign(metric: dict[str, Any]) -> int:
    """1 if this score shows the threshold to be a minimum, -1 if a maximum, and 0 if neither."""
    if metric.get("error") or None in map(metric.get, ("score", "threshold", "success")):
        return 0
    if above := metric["score"] - metric["threshold"]:
        return 1 if (above > 0) == metric["success"] else -1
    # Strict mode puts the threshold at the best score.
    return {0: -1, 1: 1}.get(metric["threshold"], 0) if metric.get("strictMode") else 0


def _directions(signs: dict[str, set[int]]) -> Iterator[tuple[str, int]]:
    """No field names the release or a direction. Only what passed and failed shows them."""
    release = {sign for name in TURNED for sign in signs.get(name, ()) if sign}
    for name, seen in signs.items():
        shown = seen - {0} or (release if name in TURNED else {1})
        if len(shown) == 1:
            yield name, min(shown)
