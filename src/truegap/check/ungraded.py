"""Answers that come with a reference and no score, which are graded by exact match.

The table may have a row for each answer, or a column of answers for each version.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from truegap.core.cells import is_number, is_result, sampled
from truegap.core.matching import matches_exactly
from truegap.core.messages import Message, Note, Option, UserText, listing
from truegap.core.names import find_roles, is_label, lower_by_name, match_name
from truegap.core.options import MeasureOptions
from truegap.core.scores import as_text
from truegap.formats.table import Table
from truegap.infer.categories import count_distinct
from truegap.infer.score_columns import graded_columns, may_be_metric

_SAMPLE = 1000
# A version matches the reference at least this often. Any other column does so only by accident.
_LEAST_MATCHING = 0.02
# Two versions that chance would make right together so often are so at least once.
_SURELY_TOGETHER = 5
_SCORE = "score"


def graded(
    tables: Sequence[Table], options: MeasureOptions
) -> tuple[Sequence[Table], MeasureOptions]:
    """The `tables` with a score, and the options to read them by; unchanged if any has scores."""
    if options.keys() & {"metric", "prediction", "truth", "positive", "statistic", "map"}:
        return tables, options
    scored = [each for table in tables if (each := _with_score(table, options))]
    if len(scored) < len(tables):
        return tables, options
    return scored, {**options, "metric": _SCORE}


def _with_score(table: Table, options: MeasureOptions) -> Table | None:
    columns = table.frame.columns
    roles = find_roles(columns, ())
    if table.roles or table.metrics or any(match_name(_SCORE, [name]) for name in columns):
        return None

    def column_of(role: str) -> str | None:
        if typed := options.get(f"{role}_column"):
            return match_name(str(typed), columns)
        return next(iter(roles.get(role, ())), None)

    answer, reference = column_of("answer"), column_of("reference")
    if answer and reference:
        versions, choices = [answer], set[str]()
    elif not column_of("version") and (reference := reference or answer):
        # With no other reference, a column called "answer" holds the right answers.
        taken = {reference, *map(column_of, ("case", "question"))}
        versions, choices = _answer_columns(table.frame, reference, taken)
    else:
        return None
    rest = [name for name in columns if name not in (reference, *versions, *choices)]
    # Scores need a column for each version. A lone column of numbers describes the case.
    numbers = graded_columns(table, filter(may_be_metric, rest), options)
    marks = {name for name in numbers if _is_score(table.frame, name, column_of("case"))}
    marks |= {name for name in roles.get("score", ()) if not is_label(name)}
    if len(marks) >= len(versions):
        return None
    message = Message(
        "No column holds a score, so an answer passes if it equals {}, apart from letter case, "
        "punctuation and articles.",
        UserText(reference),
    )
    if versions != [answer]:
        message += Message(" The versions are {}.", listing(versions, 3))
        table = _row_per_answer(table, versions, reference, column_of("case") is not None)
        answer, reference = "answer", reference if reference != answer else "reference"
    message += Message(" To use scores of your own, name them with {}.", Option("metric"))
    scores = _exact_match(table.frame[str(answer)], table.frame[reference])
    table = replace(table, frame=table.frame.with_columns(scores.alias(_SCORE)))
    return table.with_notes(Note("graded_by_match", message))


def _is_score(frame: pl.DataFrame, column: str, case: str | None) -> bool:
    """Whether a column that mostly holds grades is a score, and not a remark on the case."""
    if case and frame[case].n_unique() < frame.height:
        return count_distinct(frame, case, column) > frame[case].n_unique()
    return lower_by_name(column) is not None or all(
        map(is_result, frame[column].drop_nulls().unique())
    )


def _answer_columns(
    frame: pl.DataFrame, reference: str, taken: set[str | None]
) -> tuple[list[str], set[str]]:
    """The columns of different versions' answers, if there are several, and those of choices.

    Each often matches the reference. The choices of a multiple-choice question match it too, but
    no two of them are ever the same.
    """
    sample = frame.gather_every(frame.height // _SAMPLE + 1)
    if set(as_text(sampled(frame[reference])).str.to_lowercase()) <= {"0", "1", ""}:
        # Columns of 0 and 1 may as well be scores, which the rules for classifiers decide.
        return [], set()
    free = (cells for cells in sample if cells.name not in taken and not cells.dtype.is_nested())
    right = pl.DataFrame(
        (_exact_match(cells, sample[reference]) == 1).fill_null(False).alias(cells.name)
        for cells in free
        if _may_be_answers(cells.name)
    )
    right = right.select(c for c in right if c.sum() > _LEAST_MATCHING * right.height)
    if right.width < 2:
        return [], set()
    hits = right.to_numpy().astype(float)
    by_chance = np.outer(hits.sum(0), hits.sum(0)) / len(hits)
    rivals = Counter(
        right.columns[one]
        for one, other in np.argwhere((hits.T @ hits == 0) & (by_chance >= _SURELY_TOGETHER))
        if (as_text(sample[right.columns[one]]) == as_text(sample[right.columns[other]])).sum()
        <= _LEAST_MATCHING * right.height
    )
    # A version may shun one choice, but hardly two.
    choices = {name for name in rivals if rivals[name] > 1}
    found = [name for name in right.columns if name not in choices]
    # Beside answers in words, a column of numbers is a score that equals a reference by chance.
    if not all(map(is_number, sample[reference].drop_nulls())):
        found = [name for name in found if not set(as_text(sample[name])) <= {"0", "1", ""}]
    return found if len(found) > 1 else [], choices


def _may_be_answers(column: str) -> bool:
    """Whether a column's name allows that it holds a version's answers."""
    return not is_label(column) and not find_roles([column], ()).keys() - {"answer"}


def _row_per_answer(table: Table, versions: list[str], reference: str, has_ids: bool) -> Table:
    frame, rest = table.frame, table.frame.drop(versions)
    if "reference" not in find_roles([reference], ()) and "answer" in find_roles([reference], ()):
        rest = rest.rename({reference: "reference"})
    if not has_ids and "question" not in find_roles(rest.columns, ()):
        rest = rest.with_row_index("case", 1)
    answers = pl.concat(
        rest.with_columns(version=pl.lit(name), answer=frame[name].cast(pl.String))
        for name in versions
    )
    return replace(table, frame=answers, locate=lambda row: table.locate(row % frame.height))


def _exact_match(answers: pl.Series, references: pl.Series) -> pl.Series:
    """1 or 0 for each answer; null where it or its reference is empty, as for a classifier."""
    texts = pl.DataFrame({"answer": as_text(answers), "reference": as_text(references)})
    # Versions often give the same answer, so each distinct pair is compared once.
    texts = texts.with_columns(pair=texts.hash_rows())
    first = texts["pair"].arg_unique()
    pairs = texts[first]
    answer, reference = (pairs[name].str.strip_chars() for name in ("answer", "reference"))
    same = answer == reference
    others = (~same).arg_true()
    matches = matches_exactly(answer[others], references[first][others]).fill_null(False)
    scores = same.scatter(others, matches).cast(pl.Int8)
    scores = scores.set((answer == "") | (reference == ""), None)
    return texts["pair"].replace_strict(pairs["pair"], scores, return_dtype=pl.Int8)
