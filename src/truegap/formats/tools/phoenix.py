"""Arize Phoenix: an experiment's download, as JSON or CSV."""

import re
from collections.abc import Iterator

from truegap.formats.tools.export import Export, ScoreField, seconds
from truegap.formats.tools.row import Row, data

_PARTS = ("score", "label", "explanation", "error")


def _scores(row: Row) -> Iterator[ScoreField]:
    """An evaluator may give a label and no number."""
    found = [(one["name"], [one[part] for part in _PARTS]) for one in row.rows("annotations")]
    for column in row.cells:
        if re.fullmatch(r"annotation_(?!.*_metadata\.).+_score", column):
            stem = column.removesuffix("score")
            found.append((stem[len("annotation_") : -1], [row[stem + part] for part in _PARTS]))
    for name, (score, label, explanation, error) in sorted(found, key=lambda one: one[0]):
        yield ScoreField(name, label if score is None else score, explanation, error)


EXPORT = Export(
    "Phoenix",
    _scores,
    {
        "case": "example_id",
        "repeat": "repetition_number",
        "question": "input",
        "answer": "output",
        "reference": lambda row: data(row["reference_output"]),
        "error": "error",
        "latency": seconds("latency_ms"),
        "input_tokens": "prompt_token_count",
        "output_tokens": "completion_token_count",
        "date": "start_time",
    },
    metadata="metadata",
    own=(
        "example_id|repetition_number|input|reference_output|output|metadata|error|trace_id"
        "|(start|end)_time|(prompt|completion)_token_count|annotations|annotation_.*"
    ),
    path="annotation_{}_score",
)
