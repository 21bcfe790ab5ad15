"""Weave: the `predict_and_score` calls of an evaluation."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from truegap.formats.records import text
from truegap.formats.tools.contents import roles_among
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.row import Row

# A reference is a URI in JSON, and an `ObjectRef(...)` in a frame.
_ROW = re.compile(r"""rows(?:/|', ')id(?:/|', ')(\w+)""")
_MODEL = re.compile(r"""/(?:object|op)/([^:/]+):(\w+)|name='([^']+)', _digest='(\w+)""")
_REASON = re.compile(r"(.*\.)?(reason|reasoning|explanation|rationale|comment)")
_NO_SCORE = re.compile(r".*\.(metadata|extras|usage|threshold|\w*tokens|_\w+)(\..*)?")


def _calls(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if re.search("predict_and_score|predictAndScore", row["op_name"]))


def _leaves(scores: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in scores.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None and not _NO_SCORE.fullmatch(prefix + key):
            yield prefix + key, value


def _scores(row: Row) -> Iterator[ScoreField]:
    """A scorer returns a value, or a mapping of them."""
    parts = dict(_leaves(row.mapping("output.scores")))
    reasons = {key.rpartition(".")[0]: parts.pop(key) for key in [*parts] if _REASON.fullmatch(key)}
    for key, value in parts.items():
        scorer, _, part = key.partition(".")
        yield ScoreField(scorer if part == scorer else key, value, reasons.pop(scorer, None))


def _example(row: Row) -> dict[str, Any]:
    example = row["inputs.example"]
    found = example if isinstance(example, Mapping) else {}
    return {key: value for key, value in found.items() if not key.startswith("_")}


def _expected(example: dict[str, Any]) -> str:
    """In a data set, "answer" is the right one."""
    roles = roles_among(tuple(example))
    return roles.get("reference") or roles.get("answer") or "label"


def _question(row: Row) -> dict[str, Any]:
    example = _example(row)
    return {key: value for key, value in example.items() if key != _expected(example)}


def _case(row: Row) -> str | None:
    """The digest of the data set's row, which stays the same when the rows change places."""
    found = _ROW.search(text(row["inputs.example._ref|inputs.example"]) or "")
    return f"row-{found[1][:12]}" if found else None


def _model(row: Row) -> tuple[str | None, str | None]:
    found = _MODEL.search(text(row["inputs.model._ref|inputs.model"]) or "")
    return (found[1] or found[3], (found[2] or found[4])[:8]) if found else (None, None)


def _error(row: Row) -> Any:
    if row["exception"] or row["output"] is None:
        return row["exception"] or "the call did not finish"
    answered = row["output.output|output.model_output"] is not None or any(_scores(row))
    return None if answered else "the model raised an error"


EXPORT = Export(
    "Weave",
    _scores,
    {
        "case": _case,
        "content": _case,
        "version": lambda row: _model(row)[0],
        "run": lambda row: _model(row)[1],
        "question": _question,
        "answer": "output.output|output.model_output",
        "reference": lambda row: (example := _example(row)).get(_expected(example)),
        "error": _error,
        "latency": "output.model_latency",
        "date": "started_at",
    },
    metadata="inputs.example",
    # The reader keeps the other parts of the question.
    details=lambda row: {},
    own=(
        r"id|\w+_id|op_name|display_name|inputs|output|exception|summary|attributes|\w+_at|wb_\w+"
        r"|\w*storage_size_bytes"
    ),
    path="output.scores.{}",
    answers=_calls,
)
