"""Ragas: the frame of `evaluate(...).to_pandas()`, which is the samples and then their metrics."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from truegap.core.metric_names import is_bookkeeping, is_expense, is_label
from truegap.core.names import main_roles_named
from truegap.formats.source import Source
from truegap.formats.table import Table
from truegap.formats.tools.contents import roles_among
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.row import Row, data

_SAMPLE = (
    r"user_input|response|reference|multi_responses|rubrics|(retrieved|reference)_context(s|_ids)"
    r"|reference_(tool_calls|topics)|question|answer|contexts|ground_truths?"
)
_ABOUT = r"query_style|\w+_name|column 1"
_HIGHER = (
    r"(\w*faithful\w*|\w*context_(precision|recall|entity_recall|relevanc[ey]|utilization)\w*"
    r"|answer_(accuracy|correctness|relevancy|similarity)|factual_correctness|semantic_similarity"
    r"|(bleu|chrf|rouge|summary|data_compare)_score|exact_match|string_present|topic_adherence"
    r"|non_llm_string_similarity|(agent_goal|tool_call|nv)_accuracy|tool_call_f1|relevance_rate"
    r"|(nv_)?response_groundedness|\w*sql\w*_equivalence\w*)(\(mode=\w+\))?"
)
_LOWER = r"noise_sensitivity.*"


@lru_cache(maxsize=64)
def _metrics(columns: tuple[str, ...]) -> list[str]:
    roles = {column for role, column in roles_among(columns).items() if role != "score"}
    return [
        column
        for column in columns
        if re.fullmatch(f"{_HIGHER}|{_LOWER}", column)
        or not (
            re.fullmatch(rf"(?s)({_SAMPLE})(\..*)?|{_ABOUT}", column)
            or column in roles
            or any(is_other(column) for is_other in (is_expense, is_bookkeeping, is_label))
        )
    ]


def _scores(row: Row) -> Iterator[ScoreField]:
    return (ScoreField(name, row[name]) for name in _metrics(tuple(row.cells)))


def _claims(columns: Sequence[str]) -> bool:
    """Anyone may call a column "user_input": a table with ids or versions is a plain one."""
    if any(re.fullmatch(f"{_HIGHER}|{_LOWER}", column) for column in columns):
        return True
    unscored = [name for name in columns if name == "score" or name not in _metrics(tuple(columns))]
    return "user_input" in columns and not main_roles_named(unscored)


def _question(row: Row) -> Any:
    """In a conversation, all but the opening may depend on the version's own replies."""
    asked = row["user_input|question"]
    match data(asked):
        case [{"content": opening}, *_]:
            return opening
    return asked


def _with_details(table: Table, source: Source) -> Table:
    """Every metric of Ragas is a number, so a column of words is its user's and no grade."""
    return replace(table, notes=tuple(one for one in table.notes if one.code != "other_metrics"))


EXPORT = Export(
    "Ragas",
    _scores,
    {"question": _question, "answer": "response|answer", "reference": "reference|ground_truth"},
    own=_SAMPLE,
    higher=_HIGHER,
    lower=_LOWER,
    claims=_claims,
    finish=_with_details,
)
