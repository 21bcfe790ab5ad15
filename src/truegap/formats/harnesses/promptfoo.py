"""promptfoo: JSON and JSON Lines."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from truegap.formats.harnesses.conversation import conversation, is_chat, reasons
from truegap.formats.harnesses.log import digest, only
from truegap.formats.harnesses.promptfoo_gaps import OlderLayout, variables_of
from truegap.formats.harnesses.promptfoo_log import NO_REASON, Promptfoo
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source
from truegap.formats.table import Table

_FAILED, _ERROR = 1, 2
_HEADER = ("evalId", "results.timestamp", "results.prompts")
# Assertions whose value is the answer that was expected.
_EXPECTING = ("equals", "contains", "icontains", "similar", "factuality")


def read(source: Source) -> Table:
    first = next(JsonStream(source).records(["results.results"], (), {}), None)
    # The table comes after the rows, so it takes a pass of its own.
    older = isinstance(first, dict) and "promptIdx" not in first and OlderLayout(source)
    stream = JsonStream(source)
    header: dict[str, Any] = {}
    rows = stream.records(["results.results"], _HEADER, header)
    return _read(source, stream, map(older.completed, rows) if older else rows, header)


def read_lines(source: Source) -> Table:
    stream = JsonStream(source)
    return _read(source, stream, stream.values(), {})


def _read(source: Source, stream: JsonStream, rows: Iterator[Any], header: dict[str, Any]) -> Table:
    log = Promptfoo(source)
    with log.reading(lambda: stream.where):
        for row in rows:
            _add(log, row, header.get("results.prompts") or [])
        return log.finish(header.get("evalId"), header.get("results.timestamp"))


def _add(log: Promptfoo, row: dict[str, Any], prompts: list[dict[str, Any]]) -> None:
    test, response = row.get("testCase") or {}, row.get("response") or {}
    provider, usage = row["provider"], response.get("tokenUsage") or {}
    place, error = int(row["promptIdx"]), _error(row)
    # A cached answer costs nothing and takes no time, which says nothing about the version.
    timed = not (error or response.get("cached"))
    checks = list(_assertions(test))
    # An assertion's score is higher the better it is met. Other named scores are the user's own.
    log.higher.update(check["metric"] for check in checks if check.get("metric"))
    expected = [check.get("value") for check in checks if check.get("type") in _EXPECTING]
    metadata = {**(row.get("metadata") or {}), **(test.get("metadata") or {})}
    answer = None if response.get("output") == "[output stripped]" else response.get("output")
    variables = variables_of(row, prompts[place].get("raw") if place < len(prompts) else None)
    name = test.get("description") or row.get("description")
    known: dict[str, Any] = {}
    if not variables and not name:
        # Nothing says what was asked. Its assertions show when a test has moved.
        name = f"test {row.get('repeatGroupId', row.get('testIdx'))}"
        known["content"] = digest(checks) if checks else None
        log.by_position = True
    log.answer(
        (place, provider.get("label") or provider["id"], row["prompt"]["label"]),
        name,
        variables,
        {**(row.get("namedScores") or {}), "success": row["success"], "score": row.get("score")},
        error,
        {key: value for key, value in metadata.items() if key[:1] != "_" and key != "messages"},
        repeat=row.get("repeatIndex"),
        reference=only(expected),
        answer=answer,
        messages=conversation(metadata.get("messages") or _chat(row["prompt"].get("raw"), answer)),
        reason=None if error else _reason(row),
        cost=row.get("cost") if timed else None,
        latency=row["latencyMs"] / 1000 if timed and row.get("latencyMs") is not None else None,
        input_tokens=usage.get("prompt"),
        output_tokens=usage.get("completion"),
        **known,
    )


def _assertions(test: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for check in test.get("assert") or ():
        yield check
        yield from _assertions(check)


def _error(row: dict[str, Any]) -> Any:
    """`error` is also filled for an ordinary failure, and a grader's error looks like one."""
    grading, why = row.get("gradingResult"), row.get("failureReason")
    # The grading can be stripped from a log, so its absence alone does not mark an error.
    if why == _ERROR or (row.get("error") and not grading and why != _FAILED):
        return row.get("error") or "error"
    for part in (grading or {}).get("componentResults") or ():
        if (part.get("metadata") or {}).get("graderError"):
            return part.get("reason") or "the grader failed"
    return None


def _reason(row: dict[str, Any]) -> str | None:
    grading = row.get("gradingResult") or {"reason": row.get("error")}
    given = []
    for part in grading.get("componentResults") or [grading]:
        check, reason = part.get("assertion") or {}, part.get("reason")
        if reason not in NO_REASON:
            given.append((check.get("metric") or check.get("type") or "assertion", reason))
    return reasons(given)


def _chat(prompt: str | None, answer: Any) -> list[Any]:
    """A chat prompt is logged as JSON text, and a reply that calls tools as the calls."""
    turns = [{"role": "user", "content": prompt}]
    with suppress(ValueError, RecursionError):
        if prompt and prompt.lstrip().startswith("[") and is_chat(parsed := json.loads(prompt)):
            turns = parsed if all("role" in turn for turn in parsed) else turns
    if is_chat(answer) and all("function" in call for call in answer):
        return [*turns, {"role": "assistant", "tool_calls": answer}]
    if isinstance(answer, dict) and "tool_calls" in answer:
        return [*turns, {**answer, "role": "assistant"}]
    return [*turns, {"role": "assistant", "content": answer}]
