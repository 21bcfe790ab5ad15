"""Tell the rows that are totals from those that are cases, and refuse a table with only totals.

A row is a total if its scores are the mean or the sum of the others', and it also stands out from
them, by its label or by its value. Either sign alone may be chance.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from truegap.core.messages import InputError, Message, Note
from truegap.core.names import WORDS
from truegap.core.units import counted
from truegap.formats.shapes import holds_only_totals
from truegap.formats.table import Table

# These need no arithmetic, so that a weighted mean or "27 passed" is left out too.
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|mean|average|avg|overall|pass rate|accuracy):?")
# Totals stand at the ends of a longer table than this, and recur if they stand inside it too.
_SEARCHED_ROWS = 5_000
_MOST_LABELS = 60


def refuse_only_totals(table: Table) -> None:
    """Refuse a plain table that has a row for each version or metric, and none for a case."""
    if not (table.roles or table.metrics or table.format == "Python"):
        if holds_only_totals(table.frame):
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
    if version and not case and 1 < frame.height <= _MOST_LABELS:
        if frame[version].is_unique().all():
            raise _only_totals_error(table)
    names = [name for name in case or frame.columns[:1] if name not in (*scores, version)]
    if not names or frame.height < 2:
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
    )


def _total_rows(
    frame: pl.DataFrame, labels: pl.Series, version: str | None, scores: Sequence[str]
) -> list[int]:
    odd, at_ends = _suspects(labels)
    if not (suspects := odd | at_ends):
        return []
    is_suspect = labels.is_in(suspects).fill_null(True)
    # Among free text, a suspect is probably a case, and so belongs in the others' totals.
    is_case = ~labels.is_in(odd | {label for label in suspects if _is_total(label)}).fill_null(True)
    values = pl.DataFrame([_numbers(frame[name]) for name in dict.fromkeys(scores)])
    versions = frame[version] if version else pl.repeat(0, frame.height, eager=True)
    places = pl.int_range(frame.height, eager=True)
    verdicts: dict[str, dict[int, str]] = {}
    rows = is_suspect.arg_true().to_list()
    for before, row in zip([-1, *rows], rows[: 10 * _MOST_LABELS], strict=False):
        label = labels[row] or ""
        others = is_case & (places != row)
        own = others & versions.eq_missing(versions[row])
        # A subtotal is of the rows since the last one.
        groups = [own if own.any() else others]
        groups += [own & places.is_between(before, row)] if label in odd and before >= 0 else []
        kinds = [
            {
                _kind(frame[cells.name][row], cells[row], cells.filter(group), label, label in odd)
                for cells in values
            }
            - {"unknown"}
            for group in groups
        ]
        best = next((kind for kind in kinds if "total" in kind and "case" not in kind), kinds[0])
        order = ("case", "total", "statistic", "mean")
        verdict = next((kind for kind in order if kind in best), "unknown")
        verdicts.setdefault(label, {})[row] = verdict
    seen = {label: set(by_row.values()) for label, by_row in verdicts.items()}
    totals = {label for label, kinds in seen.items() if "total" in kinds and "case" not in kinds}
    totals |= {label for label in seen if _is_total(label) and seen[label] <= {"unknown", "mean"}}
    if totals:
        totals |= {label for label in odd & set(seen) if seen[label] <= {"statistic", "mean"}}
    found = sorted(row for label in totals for row in verdicts[label])
    return found if len(found) < frame.height else []


def _suspects(labels: pl.Series) -> tuple[set[str], set[str]]:
    """The labels that break the others' numbering, and the unnumbered ones where totals stand."""
    if len(labels) > _SEARCHED_ROWS:
        labels = pl.concat([labels.head(_MOST_LABELS), labels.tail(_MOST_LABELS * 5)])
    distinct = labels.fill_null("").unique(maintain_order=True)
    patterns = distinct.str.replace_all(r"\b[0-9a-f-]{8,}\b|\d+", "0")
    if (is_lone := patterns.is_unique()).not_().all():
        return set(), set()
    lone = distinct.filter(is_lone).to_list()
    if len(lone) <= _MOST_LABELS and 2 * len(lone) < len(distinct):
        return set(lone), set()
    ends = {*lone[:1], *lone[-5:], *filter(_is_total, lone)}
    return {label for label in lone if not label.strip()}, ends


def _is_total(label: str) -> bool:
    return bool(_TOTAL.fullmatch(label.strip()))


def _kind(cell: object, value: float | None, others: pl.Series, label: str, is_odd: bool) -> str:
    """What one cell shows its row to be, beside the scores of the `others`.

    It is a "total", a "case", a "mean" that may be so by chance, another "statistic", or "unknown".
    """
    others = others.drop_nulls()
    if value is None or others.is_empty():
        return "unknown"
    is_new = not (others == value).any()
    decimals = len(re.sub(r"^[^.,]*[.,]?|\D", "", str(cell))) + 2 * ("%" in str(cell))
    # The others may have been rounded too, but a whole number among whole numbers must be exact.
    tolerance = 1e-9 + (10.0**-decimals if decimals or is_new else 0)
    mean, total, *rest = (abs(value - each) <= tolerance for each in _statistics(others))
    if mean or total or (value > 1 and abs(value - 100 * float(str(others.mean()))) <= tolerance):
        spread = float(str(others.std() or 0))
        is_discrete = 2 * others.n_unique() <= len(others)
        stands_out = is_new and len(others) > 3 and (is_discrete or 500 * tolerance < spread)
        stands_out = stands_out or (total and is_new and len(others) > 3)
        is_labelled = _is_total(label) or (is_odd and spread > 0 and (is_new or decimals > 0))
        return "total" if stands_out or is_labelled else "mean"
    if _is_total(label) and is_new:
        return "total"
    return "statistic" if any(rest) else "case"


def _statistics(values: pl.Series) -> Iterator[float]:
    """The mean and the sum, and then what else is written beside them."""
    for statistic in (values.mean, values.sum, values.median, values.min, values.max, values.len):
        yield float(str(statistic()))
    yield from (float(str(values.std(ddof) or 0)) for ddof in (0, 1))


def _numbers(cells: pl.Series) -> pl.Series:
    """The cells as numbers, with null for any that is not plainly one."""
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        text = pl.first().str.strip_chars().str.to_lowercase().str.replace(",", ".", literal=True)
        parts = text.str.replace("%", "/100").str.extract_groups(r"^(\S+?)(?: ?/ ?(\d+))?(?: |$)")
        top, bottom = (parts.struct[index].cast(pl.Float64, strict=False) for index in (0, 1))
        words = text.replace_strict(WORDS, default=None, return_dtype=pl.Float64)
        read = words.fill_null(top / bottom.fill_null(1))
        numbers = cells.to_frame().select(read).to_series().alias(cells.name)
    return numbers.fill_nan(None)
