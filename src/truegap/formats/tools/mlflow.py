"""MLflow: `result_df` of `mlflow.genai.evaluate`, or the frame of `search_traces`."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import polars as pl

from truegap.core.messages import InputError
from truegap.formats.source import Source
from truegap.formats.table import Table
from truegap.formats.tools.export import Export, ScoreField, seconds
from truegap.formats.tools.row import Row, data

_EXPECTED = re.compile(r"expect(ed_\w+|ations)/value")


def _assessments(row: Row, kind: str) -> list[Row]:
    """Feedback or expectations, without any that a later one overrides."""
    found = row.rows("assessments")
    return [one for one in found if one.cells.get(kind) and one.cells.get("valid") is not False]


def _scores(row: Row) -> Iterator[ScoreField]:
    if "assessments" not in row.cells:
        for column in row.cells:
            if column.endswith("/value") and not _EXPECTED.fullmatch(column):
                yield ScoreField(column.removesuffix("/value"), row[column])
    feedback = _assessments(row, "feedback")
    graded = {one["assessment_name"] for one in feedback if one["source.source_type"] != "HUMAN"}
    for one in feedback:
        name, value = one["assessment_name"], one["feedback.value"]
        if name not in graded or one["source.source_type"] != "HUMAN":
            error = one["feedback.error.error_message|feedback.error.error_code"]
            yield ScoreField(name, None if value == "unknown" else value, one["rationale"], error)


def _reference(row: Row) -> Any:
    found = _assessments(row, "expectation")
    values = "expectation.value|expectation.serialized_value.value"
    expected = {one["assessment_name"]: one[values] for one in found}
    return expected.get("expected_response") or expected or row["expected_response/value"]


def _error(row: Row) -> str | None:
    state = str(row["state"]).rpartition(".")[2]
    if state == "IN_PROGRESS":
        return "the trace is still in progress"
    if state != "ERROR":
        return None
    spans = data(row["spans"])
    messages = (Row(span)["status.message"] for span in spans) if isinstance(spans, list) else ()
    return next(filter(None, messages), "the trace ended in an error")


def _answer(row: Row) -> Any:
    if (answer := row["response"]) is not None:
        return answer
    # The copy in the metadata is JSON, in which text has quotes round it.
    copy = row["trace_metadata.mlflow.traceOutputs"]
    return copy and (listed[0] if isinstance(listed := data(f"[{copy}]"), list) else copy)


def _tags(row: Row) -> dict[str, Any]:
    return {key: tag for key, tag in row.mapping("tags").items() if not key.startswith("mlflow.")}


def _usage(key: str, part: str) -> Any:
    return lambda row: row.mapping(f"trace_metadata.mlflow.trace.{key}").get(part)


def _date(row: Row) -> str | None:
    if not str(time := row["request_time"]).isdigit():
        return None
    return datetime.fromtimestamp(int(time) / 1000, UTC).isoformat()


def _whole_questions(table: Table, source: Source) -> Table:
    """Without its spans a trace holds only the start of a long request, which others may share."""
    if "question" in table.roles:
        question = pl.col(table.roles["question"])
        cut = question.str.starts_with('{"') & question.str.ends_with("...")
        asked = [table.roles[role] for role in ("version", "question") if role in table.roles]
        if table.frame.filter(cut).select(asked).is_duplicated().any():
            raise InputError(
                f"{table.name} holds only the start of each long request, so its cases cannot be "
                "told apart. Export it again with search_traces(include_spans=True)."
            )
    return table


EXPORT = Export(
    "MLflow",
    _scores,
    {
        "question": "request|trace_metadata.mlflow.traceInputs",
        "answer": _answer,
        "reference": _reference,
        "error": _error,
        "latency": seconds("execution_duration"),
        "cost": _usage("cost", "total_cost"),
        "input_tokens": _usage("tokenUsage", "input_tokens"),
        "output_tokens": _usage("tokenUsage", "output_tokens"),
        "run": lambda row: (row["trace_metadata.mlflow.sourceRun"] or "")[:8] or None,
        "date": _date,
    },
    metadata="tags",
    details=_tags,
    own=(
        "trace|trace_id|client_request_id|state|request_time|execution_duration|request|response"
        "|trace_metadata|tags|spans|assessments|.*/(value|rationale|error_message|error_code)"
    ),
    path="{}/value",
    higher=(
        r"correctness|equivalence|fluency|summarization|knowledge_retention|relevance_to_query"
        r"|(\w+_)?(safety|guidelines|completeness|role_adherence)|(retrieval|\w*tool_call)_[\w/]+"
    ),
    finish=_whole_questions,
)
