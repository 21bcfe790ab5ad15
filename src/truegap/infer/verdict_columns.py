"""The columns of a table of verdicts: who met, who won, and who was shown first."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from truegap.errors import InputError, listing
from truegap.formats.table import Table
from truegap.infer.layout import settle
from truegap.spec.roles import find_roles, key, named_column
from truegap.spec.score_words import WORDS

VERDICT_NAMES = (
    "winner|verdict|preference|preferred|choice|judgement|judgment|decision|vote|better",
    "result|outcome|label|score",
)
_ORDERS = (
    "order|ordering|presentationorder|first|shownfirst|firstshown|swapped|swap|flipped|reversed"
)
_VERSION = "(model|version|system|variant|player)"
_SIDES = (f"{_VERSION}(a|1|left)|left{_VERSION}", f"{_VERSION}(b|2|right)|right{_VERSION}")
# Chatbot Arena's public files have a column of 0 and 1 for each outcome.
_TICKS = {"A": "winnermodela", "B": "winnermodelb", "tie": "winnertie"}
_SAMPLE = 500


def matching(columns: Iterable[str], *patterns: str) -> list[str]:
    """The columns that fit the first of `patterns` that any fits."""
    keys = {column: key(column) for column in columns}
    tiers = ([name for name in keys if re.fullmatch(one, keys[name])] for one in patterns)
    return next(filter(None, tiers), [])


def side_columns(columns: Sequence[str]) -> list[str]:
    """The two columns that name each row's versions; none if the table has no such pair."""
    for patterns in (_SIDES, ("winner", "loser")):
        if all(sides := [matching(columns, pattern) for pattern in patterns]):
            return [found[0] for found in sides]
    return []


def holds_matches(table: Table) -> bool:
    """Whether each row names two versions. Columns of such names may also hold their scores."""
    if table.metrics or not (sides := side_columns(table.frame.columns)):
        return False
    a, b = (trimmed(table.frame[side].head(_SAMPLE)).str.to_lowercase() for side in sides)
    both = pl.concat([a, b]).drop_nulls()
    marks = both.str.contains(r"^[-+]?[\d.,]+%?$") | both.is_in(list(WORDS))
    # Scores are often alike, where a version seldom meets itself.
    alike = (a == b).sum()
    if 2 * marks.sum() <= len(both):
        return bool(matching(table.frame.columns, *VERDICT_NAMES)) or 10 * alike < len(a)
    # Versions may go by numbers, but then they recur.
    recur = 4 * both.n_unique() < len(both)
    return recur and not alike and bool(matching(table.frame.columns, *VERDICT_NAMES))


def trimmed(cells: pl.Series) -> pl.Series:
    """Text with null for an empty cell."""
    text = cells.cast(pl.String).str.strip_chars()
    return text.set(empty.fill_null(False), None) if (empty := text == "").any() else text


def by_role(
    table: Table, verdict: str | None, order: str | None, case: str | None, taken: Sequence[str]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The table with a row per verdict and a column for each role, and where each came from.

    The columns that are `taken` have another job, unless nothing else could be the verdict.
    """
    columns, source = table.frame.columns, table.name
    free = [column for column in columns if column not in taken]
    if not matching(free, *VERDICT_NAMES, _TICKS["A"]):
        free = columns

    def one(role: str, given: str | None, *patterns: str) -> str | None:
        if given is not None:
            return named_column(given, columns, f"--{role}-column", source)
        if len(found := matching(free, *patterns)) > 1:
            raise InputError(
                f"{source}: more than one column could be the {role}: {listing(found)}. "
                f"Name one with --{role}-column."
            )
        return found[0] if found else None

    both = [matching(free, f"({'|'.join(VERDICT_NAMES)}|){way}") for way in ("ab", "ba")]
    twice = verdict is None and order is None and all(len(found) == 1 for found in both)
    usual = find_roles(columns, ())
    if case is None and (candidates := usual.get("case") or usual.get("question")):
        case = settle("case", candidates, source)
    roles = {
        "case": one("case", case),
        "verdict": both[0][0] if twice else one("verdict", verdict, *VERDICT_NAMES),
        "order": None if twice else one("order", order, _ORDERS),
        **dict(zip("ab", side_columns(columns), strict=False)),
    }
    named = {role: column for role, column in roles.items() if column is not None}
    own = {f"_{role}": trimmed(table.frame[column]) for role, column in named.items()}
    if "verdict" not in named:
        own["_verdict"], named["verdict"] = _ticked(table)
    frame = table.frame.select(pl.exclude("^_.*$"), _order=pl.lit(None, pl.String))
    frame = frame.with_columns(**own).with_row_index("_row")
    if twice:
        named["order"] = " and ".join(found[0] for found in both)
        second = frame.with_columns(_verdict=trimmed(table.frame[both[1][0]]), _order=pl.lit("BA"))
        frame = pl.concat([frame.with_columns(_order=pl.lit("AB")), second])
    return frame, named


def _ticked(table: Table) -> tuple[pl.Series, str]:
    """The verdicts of a table that has a column for each outcome, and the names of those."""
    columns = table.frame.columns
    ticks = {word: found[0] for word in _TICKS if (found := matching(columns, _TICKS[word]))}
    if not {"A", "B"} <= set(ticks):
        raise InputError(
            f"{table.name}: no column holds the verdict (A, B or tie). Name it with "
            f"--verdict-column. The columns are {listing(columns, 20)}."
        )
    on = {
        word: trimmed(table.frame[name]).str.to_lowercase().is_in(["1", "1.0", "true"])
        for word, name in ticks.items()
    }
    # Two ticks in a row make a verdict that is refused, with its place.
    words = [pl.when(on[word]).then(pl.lit(word)) for word in ticks]
    joined = pl.select(pl.concat_str(words, separator=" and ", ignore_nulls=True)).to_series()
    return trimmed(joined), ", ".join(ticks.values())
