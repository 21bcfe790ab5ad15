"""Scores beside their maximum, such as `points` and `out_of`, or `n_correct` and `n_total`.

Where the maximum varies, each score is compared as a share of its own. Where it is the same in
every row, the scores stay as they are, so that a limit such as `at-least:4` keeps its meaning.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product

import polars as pl

from truegap.core.cells import lenient_numbers, sampled
from truegap.core.messages import InputError, Message, Note, Option, UserText
from truegap.core.names import has_word, is_expense, words_of
from truegap.core.scores import Scores

_LIMIT = {"max", "maximum", "possible", "available", "attainable", "outof", "denominator", "full"}
_TOTAL = {"total", "n", "num", "number", "count", "run"}
# What is awarded, and what is counted. Either may be the subject of a maximum of any score.
_POINTS = {"score", "scores", "points", "pts", "marks", "mark", "rating", "grade", "stars", "scale"}
_ITEMS = r"(sub)?(test|case|question|item|check|assertion|claim|task|problem)s?|criteria"
_COUNTED = r"pass(ed|es|ing)?|correct|right|solved|met|matched|supported|fail(ed|ures)"
_EARNED = {"earned", "awarded", "obtained", "achieved", "got"}
# Up to this share of the scores may exceed a maximum, by mistake. With more, it is something else.
_MOST_ABOVE = 0.1


def maximum_columns(frame: pl.DataFrame, decimal_comma: bool) -> set[str]:
    """The columns of a table that are the maximum of another, and so are not scores themselves."""
    names = frame.columns
    pairs = product(filter(_may_be_maximum, names), names)
    named = (pair for pair in pairs if _is_named_for(*pair, names))
    numbers = cache(lambda name: lenient_numbers(sampled(frame[name]), decimal_comma))
    return {limit for limit, metric in named if _can_be_maximums(numbers(limit), numbers(metric))}


def is_maximum(name: str, columns: Sequence[str]) -> bool:
    """Whether a column's name says that it is the maximum of another of the `columns`.

    >>> [is_maximum(name, ["score", name]) for name in ("max_score", "out_of", "max_tokens")]
    [True, True, False]
    """
    return _may_be_maximum(name) and any(_is_named_for(name, other, columns) for other in columns)


def find_maximum(scores: Scores, values: pl.Series, name: str, main: bool) -> pl.Series | None:
    """The maximums of the metric `name`, under the user's name for their column.

    A column with a plain name belongs to the `main` metric.
    """
    commas = all(origin.decimal_comma for origin in scores.origins)
    found = []
    # A column that names the metric comes before one that does not.
    for column in sorted(filter(_may_be_maximum, scores.names), key=lambda n: -len(_subject(n))):
        cells = scores.frame.get_column(scores.names[column], default=None)
        if cells is not None and _is_named_for(column, name, [] if main else scores.columns):
            limits = lenient_numbers(cells, commas).alias(column)
            # A `total` beside points may add up several scores. Beside a count, it cannot.
            no_sum = _LIMIT & _words(column) or has_word(_COUNTED, _words(name))
            if _can_be_maximums(limits, values) and (no_sum or _is_set_beforehand(scores, limits)):
                found.append(limits)
    if not found:
        return None
    # A `max_score` beside a `min_score` that varies is a summary of several scores.
    twin = scores.find(re.sub("(?i)max", "min", found[0].name))
    if (
        twin
        and twin != scores.find(found[0].name)
        and scores.frame[twin].drop_nulls().n_unique() > 2
    ):
        return None
    # Two files may each have their own name for it.
    return pl.select(pl.coalesce(found)).to_series()


def as_shares(
    scores: Scores, values: pl.Series, limits: pl.Series, bounds: tuple[float, float]
) -> tuple[pl.Series, Note]:
    """Each value as a share of its maximum, on a scale with these `bounds`, and a note of that."""
    (low, high), name = bounds, UserText(limits.name)
    if (unfit := values.is_not_null() & (values > limits).fill_null(True)).any():
        row = int(unfit.arg_true()[0])
        fault = "has no" if limits[row] is None else "is above its"
        raise InputError(
            "{}: the score {:g} {} {}, which varies from row to row. Correct the row or, to "
            "compare the scores as they are, add {}.",
            *(scores.where(row), values[row], fault, name, Option("scale", "0-inf")),
        )
    start = low if low > 0 and not (values < low).any() else 0.0
    # A share of nothing, as when no test ran, is unscored.
    shares = ((values - start) / (limits - start)).fill_nan(None)
    template = "Each score was read as a share of its {}, which varies from {:g} to {:g}."
    message = Message(template, name, limits.min(), limits.max())
    return (low + shares * (high - low)).alias(values.name), Note("share_of_maximum", message)


def _words(name: str) -> set[str]:
    return set(" ".join(words_of(name)).replace("out of", "outof").split())


def _subject(name: str) -> set[str]:
    """The words of a name that say what it is the maximum of, without those that fit any score."""
    own = _words(name) - _LIMIT - _TOTAL - _POINTS - {"of", "value"}
    return {word for word in own if not re.fullmatch(_ITEMS, word)}


@lru_cache(maxsize=10_000)
def _may_be_maximum(name: str) -> bool:
    words = _words(name)
    is_result = is_expense(name) or has_word(_COUNTED, words) or words & _EARNED
    counts_items = (words & _TOTAL and has_word(_ITEMS, words)) or words == {"tests"}
    return not is_result and bool(words & _LIMIT or "total" in words or counts_items)


def _is_a_tally(name: str) -> bool:
    """Whether a name is that of points awarded, or of items that passed."""
    return bool(_words(name) & (_POINTS | _EARNED)) or has_word(_COUNTED, _words(name))


def _is_named_for(column: str, metric: str, columns: Sequence[str]) -> bool:
    """Whether the names say that `column` is the maximum of `metric`, among these `columns`."""
    if column == metric or is_expense(metric) or _LIMIT & (words := _words(metric)):
        return False
    if subject := _subject(column):
        return subject <= words
    if items := {word.rstrip("s") for word in _words(column) if re.fullmatch(_ITEMS, word)}:
        if items & {word.rstrip("s") for word in words}:
            return not _may_be_maximum(metric)
        return has_word(_COUNTED, words) and not has_word(_ITEMS, words)
    if not _LIMIT & _words(column):
        return _is_a_tally(metric)
    rivals = (name for name in columns if name != metric and not _may_be_maximum(name))
    return (_is_a_tally(metric) and not _subject(metric)) or not any(map(_is_a_tally, rivals))


def _is_set_beforehand(scores: Scores, limits: pl.Series) -> bool:
    """Whether a column depends only on the version, or only on the case, as no result does."""
    rows = scores.frame.select("case", "version", limit=limits).drop_nulls()
    if rows.n_unique(["version", "limit"]) == rows["version"].n_unique():
        return True
    return rows.height > rows.n_unique(["case", "limit"]) == rows["case"].n_unique()


def _can_be_maximums(limits: pl.Series, values: pl.Series) -> bool:
    """Whether the `limits`, by their name and their numbers, can be the maximums of `values`."""
    is_total = not _LIMIT & _words(limits.name)
    limits, values = pl.DataFrame({"limit": limits, "value": values}).drop_nulls()
    if (values < 0).any() or (limits * 4 % 1 != 0).any() or (is_total and (values * 2 % 1).sum()):
        return False
    # Scores that never pass 1 are shares already, or say only whether every test passed.
    return (values > 1).any() and (values > limits).sum() <= _MOST_ABOVE * len(values)
