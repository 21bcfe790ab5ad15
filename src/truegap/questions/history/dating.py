"""When each answer was given: by a column, a harness's log, or a name. Never by a file's age."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.infer.dates import ISO_DAY, Moment, dates_in, parse_dates
from truegap.scores.table import Scores


@dataclass(frozen=True, eq=False)
class Dates:
    """`cells` has a spelling for each row, or null; `moments` gives each spelling's meaning."""

    cells: pl.Series
    moments: Mapping[str, Moment]
    taken_from: tuple[str, ...]


def find_dates(
    scores: Scores, column: str | None, order: str | None, by_day: bool = False
) -> Dates:
    """`by_day` says that the time of day does not matter, which spares reading a million times."""
    frame = scores.frame
    named = column is not None
    column = scores.column(column, "--date-column") if column else "date"
    cells = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    if column in frame and (named or not _dates_of_cases(scores, column)):
        cells = _filled(scores, scores.text(column))
    if by_day:
        cells = cells.str.slice(0, 10).zip_with(cells.str.contains(ISO_DAY).fill_null(False), cells)
    taken = ["the results"] if cells.count() else []
    sources = dict(
        frame.group_by("version", maintain_order=True).agg(pl.min("_origin")).iter_rows()
    )
    shared = {origin for origin, count in Counter(sources.values()).items() if count > 1}
    inputs = {version: scores.inputs[origin] for version, origin in sources.items()}
    for kind, names in (
        ("version names", {name: name for name in sources if sources[name] in shared}),
        ("file names", {version: source.name for version, source in inputs.items()}),
        ("version names", {name: name for name in sources}),
    ):
        undated = set(frame["version"].filter(cells.is_null()).unique())
        names = {version: name for version, name in names.items() if version in undated}
        if found := _named_dates(names):
            spelt = frame["version"].replace_strict(found, default=None, return_dtype=pl.String)
            cells = cells.fill_null(spelt)
            taken.append(kind)

    def where(spelling: str) -> str:
        row = (cells == spelling).arg_true()[0]
        in_column = column in frame and (scores.text(column)[row] or "").startswith(spelling)
        return scores.where(row) if in_column else inputs[frame["version"][row]].name

    spellings = cells.drop_nulls().unique(maintain_order=True).to_list()
    moments = dict(zip(spellings, parse_dates(spellings, where, order), strict=True))
    return Dates(cells, moments, tuple(dict.fromkeys(taken)))


def _dates_of_cases(scores: Scores, column: str) -> bool:
    """Whether each case keeps one date in every version, like the day that it was written."""
    frame = scores.frame
    if len(scores.versions) < 2 or frame[column].n_unique() < 2:
        return False
    cases = frame.group_by("case").agg(pl.n_unique(column), pl.n_unique("version"))
    return cases[column].max() == 1 and bool((cases["version"] == len(scores.versions)).any())


def _filled(scores: Scores, cells: pl.Series) -> pl.Series:
    """An empty date is that of the version's other rows, if they all have the same."""
    if not cells.null_count():
        return cells
    rows = pl.DataFrame({"version": scores.frame["version"], "date": cells})
    known = pl.col("date").drop_nulls()
    rows = rows.select(one=known.first().over("version"), count=known.n_unique().over("version"))
    if (open_ := cells.is_null() & (rows["count"] > 1)).any():
        raise InputError(
            f"{scores.where(open_.arg_true()[0])}: the date is empty, so the row belongs to no "
            "run. Fill it in, or remove the row."
        )
    return cells.fill_null(rows["one"])


def _named_dates(names: Mapping[str, str]) -> dict[str, str]:
    """The date in each name. One that all share, such as a model's release, is not the run's."""
    found = {version: dates_in(name) for version, name in names.items()}
    common = set.intersection(*map(set, found.values())) if found else set()
    # Names that all start with a date are filed by it.
    filed = all(re.match(r"\d{4}", PurePath(name).name) for name in names.values())
    dates = {}
    for version, spellings in found.items():
        own = [spelling for spelling in spellings if spelling not in common] or spellings
        # A folder for the day may hold a file for the hour.
        own = [one for one in own if not any(other.startswith(f"{one} ") for other in own)]
        if len(own) > 1 and filed and (leading := dates_in(PurePath(names[version]).name)):
            own = [one for one in own if one == leading[0]] or own
        if len(own) > 1:
            raise InputError(
                f"The name {quoted(names[version], 120)} holds more than one date: {listing(own)}. "
                "Leave only that of the run, or add a date column."
            )
        if own:
            dates[version] = own[0]
    return dates
