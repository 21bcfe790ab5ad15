"""One sample of an Inspect AI log, as an answer."""

import re
from collections.abc import Iterator
from typing import Any

from truegap.formats.harnesses.conversation import asked, conversation, reasons, said, tool_call
from truegap.formats.harnesses.log import Log, digest, only

_LETTERS = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_USAGE = ("total_cost", "input_tokens", "output_tokens")


def add_sample(log: Log, sample: dict[str, Any], spec: dict[str, Any]) -> None:
    error, scores = _error(sample), sample.get("scores") or {}
    question = _attached(asked(sample["input"]) or "", sample)
    output, used = sample.get("output") or {}, _usage(sample, spec)
    answer = output.get("completion") or _last_message(output)
    # A scorer that only matches text gives the answer again as its explanation.
    explained = {
        name: None if score.get("explanation") == answer else score.get("explanation")
        for name, score in scores.items()
    }
    messages = conversation([_turn(message) for message in sample.get("messages") or ()])
    for message in messages or ():
        message["content"] = _attached(message["content"], sample)
    log.add(
        sample["id"],
        {} if error else {name: _value(score["value"]) for name, score in scores.items()},
        sample.get("metadata"),
        repeat=sample.get("epoch"),
        question=question,
        content=digest([question, sample["choices"]] if sample.get("choices") else question),
        reference=only(sample.get("target")) or None,
        answer=answer,
        messages=messages,
        reason=reasons(explained),
        error=error,
        cost=used.get("total_cost"),
        latency=None if error else sample.get("total_time"),
        input_tokens=used.get("input_tokens"),
        output_tokens=used.get("output_tokens"),
    )


def lettered(sample: dict[str, Any]) -> Iterator[str]:
    """The metrics that are marked correct or incorrect, which says which way they run."""
    for name, score in (sample.get("scores") or {}).items():
        value = score["value"]
        parts = {f".{key}": part for key, part in value.items()} if isinstance(value, dict) else {}
        for suffix, part in (parts or {"": value}).items():
            if isinstance(part, str) and part in _LETTERS:
                yield name + suffix


def _error(sample: dict[str, Any]) -> Any:
    if invalidation := sample.get("invalidation"):
        return f"invalidated: {invalidation.get('reason') or 'no reason given'}"
    error = sample.get("error")
    return error and (error.get("message") or "error" if isinstance(error, dict) else error)


def _value(value: Any) -> Any:
    """Other text stays, to be refused if it is the score: Inspect would count it as 0."""
    if isinstance(value, dict):
        return {key: _value(part) for key, part in value.items()}
    return _LETTERS.get(value, value) if isinstance(value, str) else value


def _attached(words: str, sample: dict[str, Any]) -> str:
    """Long text is stored once, and linked to."""
    stored = sample.get("attachments") or {}
    return re.sub(r"attachment://(\w+)", lambda link: stored.get(link[1], link[0]), words)


def _last_message(output: dict[str, Any]) -> str | None:
    """Older logs have no `completion`."""
    return asked([choice["message"] for choice in (output.get("choices") or [])[:1]]) or None


def _turn(message: dict[str, Any]) -> dict[str, Any]:
    content = message.get("content")
    if isinstance(content, list):
        # A model's private reasoning is no part of what it said.
        content = said([part for part in content if part.get("type") != "reasoning"])
    return {
        "role": message.get("role"),
        "content": content or (message.get("error") or {}).get("message"),
        "name": message.get("function"),
        "tool_call_id": message.get("tool_call_id"),
        "tool_calls": [
            tool_call(call.get("function"), call.get("arguments"), call.get("id"))
            for call in message.get("tool_calls") or ()
        ],
    }


def _usage(sample: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    """What the answer used. Usage is kept by model, and the model under test may also grade."""
    model = spec.get("model")
    total: dict[str, Any] = (sample.get("model_usage") or {}).get(model) or {}
    keys = [key for key in _USAGE if total.get(key) is not None]
    calls = list(_calls(sample.get("events") or (), model))
    if any(grading for grading, _ in calls):
        answering = [used for grading, used in calls if not grading]
        return {key: sum(used.get(key) or 0 for used in answering) for key in keys}
    grader = (spec.get("model_roles") or {}).get("grader")
    if not calls and isinstance(grader, dict) and grader.get("model") == model:
        graded = (sample.get("role_usage") or {}).get("grader") or {}
        return {key: round(total[key] - (graded.get(key) or 0), 12) for key in keys}
    return total


def _calls(events: Any, model: str | None) -> Iterator[tuple[bool, dict[str, Any]]]:
    """For each paid call of the model: whether a scorer made it, and what it used."""
    spans: set[str] = set()
    # Older logs mark steps, which follow one another, in place of spans.
    in_step = False
    for event in events:
        kind, scorer = event.get("event"), event.get("type") in ("scorer", "scorers")
        if kind == "span_begin" and (scorer or event.get("parent_id") in spans):
            spans.add(event["id"])
        elif kind == "step" and scorer:
            in_step = event.get("action") == "begin"
        elif kind == "model" and event.get("model") == model and event.get("cache") != "read":
            used = (event.get("output") or {}).get("usage") or {}
            yield in_step or event.get("span_id") in spans, used
