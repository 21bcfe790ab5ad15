"""Tell the rows that are totals from those that are cases, and refuse a table with only totals.

A row is a total if its scores are the mean or the sum of the others', and it also stands out from
them, by its label or by its value. Either sign alone may be chance.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import polars as pl

from truegap.core.cells import lenient_numbers
from truegap.core.messages import InputError, Message, Note
from truegap.core.units import counted
from truegap.formats.shapes import holds_only_totals
from truegap.formats.table import Table

# These need no arithmetic, so that a weighted mean or "27 passed" is left out too.
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|mean|average|avg|overall|pass rate|accuracy):?")
# Totals stand at the ends of a longer table than this, and recur if they stand inside it too.
_SEARCHED_ROWS = 5_000
_MOST_LABELS = 60
# What a cell may show its row to be, the weightiest first. A "statistic" may be one by chance.
_KINDS = ("case", "total", "statistic", "unknown")


def refuse_only_totals(table: Table) -> None:
    """Refuse a plain table that has a row for each version or metric, and none for a case."""
    is_plain = not (table.roles or table.metrics or table.format == "Python")
    if is_plain and holds_only_totals(table.frame):
        raise _only_totals_error(table)


def without_totals(
    table: Table, case: Sequence[str], version: str | None, scores: Sequence[str]
) -> Table:
    """The `table` without its rows of totals and with a note, or the same object if it has none.

    Args:
        table: The cells, with a column for each metric.
        case: The columns of the case's id, if any.
        version: The column of the version, if any.
        scores: The columns that hold scores.
    """
    frame = table.frame
    if table.run or table.format == "Python" or "case" in table.roles:
        return table
    is_short = 1 < frame.height <= _MOST_LABELS
    if version and not case and is_short and frame[version].is_unique().all():
        raise _only_totals_error(table)
    names = [name for name in case or frame.columns[:1] if name not in (*scores, version)]
    if not (names and scores) or frame.height < 2:
        return table
    labels = max((frame[name] for name in names), key=lambda cells: cells.head(200).n_unique())
    if not (rows := _total_rows(frame, labels.cast(pl.String), version, scores)):
        return table
    kept = pl.repeat(True, frame.height, eager=True).scatter(rows, False).arg_true()
    cases = frame[kept]
    # Some measures, such as the number of cases, are reported only as totals.
    emptied = [name for name in table.metrics if not cases[name].count()]
    emptied = emptied if len(emptied) < len(table.metrics) else []
    count, place = counted(len(rows), "row"), table.locate(rows[0])
    message = Message("Left out {} of totals in {} ({}).", count, table.name, place)
    return replace(
        table.with_notes(Note("summary_rows", message)),
        frame=cases.drop(emptied),
        metrics=tuple(name for name in table.metrics if name not in emptied),
        locate=lambda row: table.locate(kept[row]),
    )


def _only_totals_error(table: Table) -> InputError:
    return InputError(
        "{} holds only totals or settings, and no result for each case. Totals cannot show which "
        "cases changed, or by how much the scores vary. Give the results with a row for each case.",
        table.name,
        code="only_totals",
    )


def _total_rows(
    frame: pl.DataFrame, labels: pl.Series, version: str | None, scores: Sequence[str]
) -> list[int]:
    odd, unusual = _suspects(labels, frame[scores[0]])
    if not odd | unusual:
        return []
    rows = labels.is_in(odd | unusual).fill_null(True).arg_true().to_list()[: 10 * _MOST_LABELS]
    # Among free text, a suspect is probably a case, and so belongs in the others' totals.
    is_case = ~labels.is_in(odd | set(filter(_is_total, unusual))).fill_null(True)
    columns = {name: lenient_numbers(frame[name].set(~is_case, None)) for name in scores}
    versions = frame[version] if version else pl.repeat(0, frame.height, eager=True)
    places = pl.int_range(frame.height, eager=True)
    verdicts: dict[str, dict[int, str]] = {}
    for before, row in pairwise([-1, *rows]):
        label, others = labels[row] or "", is_case & (places != row)
        own = others & versions.eq_missing(versions[row])
        groups = [own if own.any() else others]
        # A subtotal is of the rows since the last one.
        groups += [own & places.is_between(before, row)] if label in odd else []
        cells = {name: frame[name].slice(row, 1) for name in scores}
        kinds = [
            {_kind(cells[name], columns[name].filter(group), label, label in odd) for name in cells}
            for group in groups
        ]
        best = next((kind for kind in kinds if "total" in kind and "case" not in kind), kinds[0])
        verdicts.setdefault(label, {})[row] = min(best, key=_KINDS.index)
    seen = {label: set(by_row.values()) for label, by_row in verdicts.items()}
    totals = {label for label, kinds in seen.items() if min(kinds, key=_KINDS.index) == "total"}
    totals |= {label for label in seen if _is_total(label) and seen[label] == {"unknown"}}
    if totals:
        totals |= {label for label in odd & set(seen) if seen[label] == {"statistic"}}
    found = sorted(row for label in totals for row in verdicts[label])
    return found if len(found) < frame.height else []


def _suspects(labels: pl.Series, cells: pl.Series) -> tuple[set[str], set[str]]:
    """The labels that break the others' numbering; failing those, any other likely totals."""
    if is_long := len(labels) > _SEARCHED_ROWS:
        labels, cells = (pl.concat([each.head(100), each.tail(100)]) for each in (labels, cells))
    labels = labels.fill_null("")
    distinct = labels.unique(maintain_order=True)
    patterns = distinct.str.replace_all(r"\b[0-9a-f-]{8,}\b|\d+", "0")
    lone = distinct.filter(patterns.is_unique()).to_list()
    if len(lone) <= _MOST_LABELS and 2 * len(lone) < len(distinct):
        return set(lone), set()
    unusual = set(filter(_is_total, lone))
    if 2 * cells.n_unique() <= len(cells):
        unusual |= set(labels.filter(cells.is_unique()).head(_MOST_LABELS)).intersection(lone)
    elif not is_long:
        unusual |= {*lone[:1], *lone[-1:]}
    return {label for label in lone if not label.strip()}, unusual


def _is_total(label: str) -> bool:
    return bool(_TOTAL.fullmatch(label.strip()))


def _kind(cell: pl.Series, others: pl.Series, label: str, is_odd: bool) -> str:
    """Which of the `_KINDS` one `cell` shows its row to be, beside the scores of the `others`."""
    value, text, others = lenient_numbers(cell)[0], str(cell[0]), others.drop_nulls()
    if value is None or others.is_empty():
        return "unknown"
    is_new = not (others == value).any()
    if _is_total(label) and is_new:
        return "total"
    # Among so few scores, arithmetic is no evidence.
    if len(others) < 3:
        return "statistic"
    decimals = len(re.sub(r"^[^.,]*[.,]?|\D", "", text)) + 2 * ("%" in text)
    # A whole number among whole numbers must be exact, and any other may have been rounded.
    tolerance = 1e-9 + (0.6 * 10.0**-decimals if decimals else 0)
    mean, total, spread, *rest = _statistics(others)
    miss = min(abs(value - each) for each in (mean, total, *([100 * mean] if value > 1 else [])))
    if miss > tolerance:
        is_statistic = any(abs(value - each) <= tolerance for each in (spread, *rest))
        return "statistic" if is_statistic else "case"
    # The narrower the match is against the spread of the scores, the less it can be chance.
    closeness = spread / (tolerance if miss > 1e-9 else tolerance / 10)
    if is_odd:
        stands_out = closeness > 5 and (is_new or decimals > 0)
    elif 2 * others.n_unique() <= len(others):
        stands_out = is_new and closeness > 20 and bool(2 * value % 1)
    else:
        stands_out = decimals > 0 and tolerance * 2_000 < spread
    is_above_all = len(others) > 3 and (others < value).all()
    return "total" if stands_out or is_above_all or (_is_total(label) and decimals) else "statistic"


def _statistics(values: pl.Series) -> list[float]:
    """The mean, the sum and the standard deviation, and then what else is written beside them."""
    first = (values.mean(), values.sum(), values.std())
    rest = (values.std(0), values.median(), values.min(), values.max(), len(values))
    return [float(str(statistic or 0)) for statistic in (*first, *rest)]
