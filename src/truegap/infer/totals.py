"""Tell the rows that are totals from those that are cases, and refuse a table with only totals.

A row is a total if its scores are the mean or the sum of the others', and it also stands out from
them, by its label or by its value. Either sign alone may be chance.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from truegap.core.cells import lenient_numbers
from truegap.core.messages import InputError, Message, Note
from truegap.core.units import counted
from truegap.formats.shapes import holds_only_totals
from truegap.formats.table import Table

# These need no arithmetic, so that a weighted mean or "27 passed" is left out too.
_NAME = re.compile(r"(?i) *(grand )?(totals?|sum|mean|average|avg|overall|pass rate|accuracy):?\s*")
# Totals stand at the ends of a longer table than this, and recur if they stand inside it too.
_SEARCHED_ROWS = 5_000
_MOST_LABELS, _MOST_WORDS = 60, 4
# What a cell may show its row to be, the weightiest first. A statistic may be one by chance.
_CASE, _TOTAL, _STATISTIC, _UNKNOWN = range(4)
_ONLY_TOTALS = (
    "{} holds only totals or settings, and no result for each case. Totals cannot show which "
    "cases changed, or by how much the scores vary. Give the results with a row for each case."
)


def refuse_only_totals(table: Table) -> None:
    """Refuse a plain table that has a row for each version or metric, and none for a case."""
    is_plain = not (table.roles or table.metrics or table.format == "Python")
    if is_plain and holds_only_totals(table.frame):
        raise InputError(_ONLY_TOTALS, table.name, code="only_totals")


def without_totals(
    table: Table, case: Sequence[str], version: str | None, scores: Sequence[str]
) -> Table:
    """The `table` without its rows of totals and with a note, or the same object if it has none.

    `case`, `version` and `scores` are the columns that have those roles, if any do.
    """
    frame = table.frame
    if table.run or table.format == "Python" or "case" in table.roles or frame.height < 2:
        return table
    if version and not case and frame.height <= _MOST_LABELS and frame[version].is_unique().all():
        raise InputError(_ONLY_TOTALS, table.name, code="only_totals")
    ids = (frame[name] for name in case or frame.columns[:1] if name not in (*scores, version))
    labels = max(ids, key=lambda cells: cells.head(200).n_unique(), default=None)
    if labels is None or not scores or not (rows := _total_rows(frame, labels, version, scores)):
        return table
    count, place = counted(len(rows), "row"), table.locate(rows[0])
    message = Message("Left out {} of totals in {} ({}).", count, table.name, place)
    kept = pl.repeat(True, frame.height, eager=True).scatter(rows, False).arg_true()
    cases = table.with_rows(kept).with_notes(Note("summary_rows", message))
    # Some measures, such as the number of cases, are reported only as totals.
    metrics = tuple(name for name in table.metrics if cases.frame[name].count()) or table.metrics
    return replace(cases, frame=cases.frame.drop({*table.metrics} - {*metrics}), metrics=metrics)


def _total_rows(
    frame: pl.DataFrame, labels: pl.Series, version: str | None, scores: Sequence[str]
) -> list[int]:
    """The rows whose label is a total's wherever it occurs, and the statistics beside them."""
    labels = labels.cast(pl.String).fill_null("")
    odd, unusual = _suspects(labels, frame[scores[0]])
    if not odd | unusual:
        return []
    rows = labels.is_in(odd | unusual | {""}).arg_true().head(10 * _MOST_LABELS).to_list()
    # Among free text, a suspect is probably a case, and so belongs in the others' totals.
    is_case = ~labels.is_in({"", *odd, *filter(_NAME.fullmatch, unusual)})
    columns = [lenient_numbers(frame[name].set(~is_case, None)) for name in scores]
    places = pl.int_range(frame.height, eager=True)
    kinds: dict[str, set[int]] = {}
    for before, row in pairwise([-1, *rows]):
        label, others = labels[row], is_case & (places != row)
        own = others & frame[version].eq_missing(frame[version][row]) if version else others
        groups = [own if own.any() else others]
        # A subtotal is of the rows since the last one.
        groups += [own & places.is_between(before, row)] if label in odd else []
        kind_of = partial(_kind, is_named=bool(_NAME.fullmatch(label)), is_odd=label in odd)
        cells = [frame[name].slice(row, 1) for name in scores]
        found = [min(map(kind_of, cells, (c.filter(group) for c in columns))) for group in groups]
        kinds.setdefault(label, set()).add(_TOTAL if _TOTAL in found else found[0])
    totals = {label for label in kinds if min(kinds[label]) == _TOTAL}
    totals |= {label for label in filter(_NAME.fullmatch, kinds) if kinds[label] == {_UNKNOWN}}
    totals |= {label for label in odd if totals and kinds.get(label) == {_STATISTIC}}
    rows = [row for row in rows if labels[row] in totals]
    return rows if len(rows) < frame.height else []


def _suspects(labels: pl.Series, cells: pl.Series) -> tuple[set[str], set[str]]:
    """The labels that break the others' numbering; failing those, any other likely totals."""
    if is_long := len(labels) > _SEARCHED_ROWS:
        labels, cells = (pl.concat([each.head(100), each.tail(100)]) for each in (labels, cells))
    distinct = labels.unique(maintain_order=True)
    patterns = distinct.str.replace_all(r"\b[0-9a-f-]{8,}\b|\d+", "0")
    lone = distinct.filter(patterns.is_unique()).to_list()
    is_series = len(lone) <= _MOST_LABELS and 2 * len(lone) < len(distinct)
    # A sentence is a question, however unlike the others it is.
    lone = [label for label in lone if len(label.split()) <= _MOST_WORDS and "?" not in label]
    if is_series:
        return set(lone), set()
    unusual = set(filter(_NAME.fullmatch, lone))
    if 2 * cells.n_unique() <= len(cells):
        unusual |= set(labels.filter(cells.is_unique()).head(_MOST_LABELS)).intersection(lone)
    elif not is_long:
        unusual |= {*lone[:1], *lone[-1:]}
    return {label for label in lone if not label.strip()}, unusual


def _kind(cell: pl.Series, others: pl.Series, is_named: bool, is_odd: bool) -> int:
    """What one `cell` shows its row to be, beside the scores of the `others`.

    The row's label may be named as a total, or odd among the others' labels.
    """
    value, text, scores = lenient_numbers(cell)[0], str(cell[0]), others.drop_nulls().to_numpy()
    if value is None or not len(scores):
        return _UNKNOWN
    if (is_new := value not in scores) and is_named:
        return _TOTAL
    # Among so few scores, arithmetic is no evidence.
    if len(scores) < 3:
        return _STATISTIC
    decimals = len(re.sub(r"^[^.,]*[.,]?|\D", "", text)) + 2 * ("%" in text)
    # A whole number among whole numbers must be exact, and any other may have been rounded.
    tolerance = 1e-9 + (0.6 * 10.0**-decimals if decimals else 0)
    mean, spread = scores.mean(), scores.std(ddof=1)
    miss = min(
        abs(value - each) for each in (mean, scores.sum(), 100 * mean if value > 1 else mean)
    )
    if miss > tolerance:
        counts = len(scores), len(scores) - scores.sum()
        rest = (spread, scores.std(), np.median(scores), scores.min(), scores.max(), *counts)
        return _STATISTIC if any(abs(value - each) <= tolerance for each in rest) else _CASE
    # The narrower the match is against the spread of the scores, the less it can be chance.
    closeness = spread / (tolerance if miss > 1e-9 else tolerance / 10)
    if is_odd:
        stands_out = closeness > 5 and (is_new or bool(2 * value % 1))
    elif 2 * len(np.unique(scores)) <= len(scores):
        stands_out = is_new and closeness > 20 and bool(2 * value % 1)
    else:
        stands_out = decimals > 0 and tolerance * 2_000 < spread
    is_above_all = len(scores) > 3 and value > scores.max()
    return _TOTAL if stands_out or is_above_all or (is_named and decimals) else _STATISTIC
