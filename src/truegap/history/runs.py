"""From dated answers to runs, oldest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePath

import numpy as np
import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import key
from truegap.core.scores import Scores
from truegap.infer.dates import ISO_DAY, Moment, dates_in, parse_dates
from truegap.stats.sample import Codes

# MERGED: When each answer was given: by a column, a harness's log, or a name. Never by a file's
# age.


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
    column = scores.column(column, Option("date_column")) if column else "date"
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
                "The name {} holds more than one date: {}. Leave only that of the run, or add a "
                "date column.",
                UserText(names[version], 120),
                listing(own),
            )
        if own:
            dates[version] = own[0]
    return dates


# MERGED: From dated answers to runs, oldest first.


MOST_RUNS = 5000
_RUN_COLUMNS = ("run", "runid", "runname")
_HOUR = 3600


@dataclass(frozen=True, eq=False)
class _Run:
    version: str
    source: str
    moment: Moment | None
    rows: Codes


def split_runs(scores: Scores, dates: Dates) -> tuple[Scores, dict[str, Moment | None]]:
    """The table with a version for each run, oldest first, and when each began."""
    runs = []
    for run in _runs(scores, dates):
        runs.append(run)
        if len(runs) > MOST_RUNS:
            raise InputError(
                "There are over {:,} runs, which is more than history takes. If the wrong column "
                "was taken for the date or the version, use {} or {}.",
                MOST_RUNS,
                Option("date_column"),
                Option("version_column"),
            )
    if len(runs) < 2:
        raise InputError(
            "A history takes two runs or more, and there is one. Give a folder of runs, or a "
            "table with a date column; {} names it.",
            Option("date_column"),
        )
    runs, notes = _in_order(_plainly_named(runs), scores)
    _refuse_side_by_side(runs)
    names = _names(runs)
    places = np.zeros(scores.frame.height, np.intp)
    for place, run in enumerate(runs):
        places[run.rows] = place
    frame = scores.frame.with_columns(version=pl.Series(names).gather(places))
    cut_short = (
        name for name, run in zip(names, runs, strict=True) if run.version in scores.unfinished
    )
    table = replace(
        scores,
        frame=frame,
        versions=tuple(names),
        notes=(*scores.notes, *notes),
        unfinished=tuple(cut_short),
    )
    return table, {name: run.moment for name, run in zip(names, runs, strict=True)}


def _runs(scores: Scores, dates: Dates) -> Iterator[_Run]:
    frame, moments = scores.frame, list(dates.moments.values())
    places = {spelling: place for place, spelling in enumerate(dates.moments)}
    answer = [name for name in ("case", "repeat", "judge_run") if name in frame]
    named = [frame[name] for name in frame.columns if key(name) in _RUN_COLUMNS]
    rows = pl.DataFrame([frame["version"], frame["_origin"], *named]).with_columns(
        _moment=dates.cells.replace_strict(places, default=-1, return_dtype=pl.Int64),
        _answer=frame.select(answer).hash_rows(),
    )
    seconds = np.array([moment.seconds for moment in moments])
    days = np.array([moment.day.toordinal() for moment in moments])
    groups = ["version", *(column.name for column in named)]
    for part in rows.with_row_index("_place").partition_by(groups):
        version, source = part["version"][0], scores.inputs[part["_origin"][0]].name
        at, own = part["_moment"].to_numpy(), part["_place"].to_numpy().astype(np.intp)
        if at[0] < 0:
            yield _Run(version, source, None, own)
            continue
        answers = part["_answer"].to_numpy()
        for sitting in _sittings(seconds[at], days[at]):
            for piece in _passes(seconds[at[sitting]], answers[sitting]):
                chosen = sitting[piece]
                yield _Run(version, source, moments[at[chosen[0]]], own[chosen])


def _sittings(seconds: np.ndarray, days: np.ndarray) -> list[Codes]:
    """The rows of each day, in order of time. A run that works through midnight stays whole."""
    order = np.argsort(seconds, kind="stable")
    begun = days[order]
    for burst in np.split(
        np.arange(len(order)), np.flatnonzero(np.diff(seconds[order]) > _HOUR) + 1
    ):
        # Traffic that never pauses is still told apart by its days.
        if seconds[order[burst[-1]]] - seconds[order[burst[0]]] < 12 * _HOUR:
            begun[burst] = begun[burst[0]]
    return np.split(order, np.flatnonzero(np.diff(begun)) + 1)


def _passes(seconds: np.ndarray, answers: np.ndarray) -> list[Codes]:
    """One day's rows, cut at its longest pauses if it went through the cases several times."""

    def most_times(rows: Codes) -> int:
        stamps = pl.DataFrame({"answer": answers[rows], "seconds": seconds[rows]}).unique()
        return int(stamps["answer"].unique_counts().to_numpy().max())

    everything = np.arange(len(seconds))
    if seconds[0] == seconds[-1] or (times := most_times(everything)) == 1:
        return [everything]
    pauses = np.diff(seconds)
    cuts = np.sort(np.argsort(-pauses, kind="stable")[: times - 1])
    pieces = np.split(everything, cuts + 1)
    # A few cases tried again, or repeats one after another, are not a run of their own.
    whole = 2 * min(map(len, pieces)) >= len(np.unique(answers))
    stamped = np.count_nonzero(pauses) == times - 1
    if stamped or (whole and all(most_times(piece) == 1 for piece in pieces)):
        return pieces
    return [everything]


def _plainly_named(runs: list[_Run]) -> list[_Run]:
    """Without the "(file)" that tells one version's files apart, since dates do that here."""
    bases = [
        PurePath(run.source).name
        if PurePath(run.version) == PurePath(run.source)
        else re.sub(r" \([^()]*\)$", "", run.version)
        for run in runs
    ]
    sources = defaultdict(set)
    for base, run in zip(bases, runs, strict=True):
        sources[base].add(run.source)
    return [
        replace(run, version=base) if run.moment and len(sources[base]) > 1 else run
        for base, run in zip(bases, runs, strict=True)
    ]


def _natural(name: str) -> list[tuple[int, str]]:
    parts = re.split(r"([0-9]{1,15})", name)
    return [(int(part), "") if place % 2 else (0, part) for place, part in enumerate(parts)]


def _in_order(runs: list[_Run], scores: Scores) -> tuple[list[_Run], list[Note]]:
    runs = sorted(runs, key=lambda run: run.rows.min())
    sources = [source.name for source in scores.inputs]
    # A folder or a shell lists run-10 before run-9; any other order was meant.
    if sources == sorted(sources):
        runs.sort(key=lambda run: _natural(run.source))
    if undated := [run for run in runs if run.moment is None]:
        if len(undated) == len(runs) and (found := _without_dates(runs, scores)):
            return found
        raise InputError(
            "There is no date for {}. Add a date column ({} names one), or put the date in each "
            "file's name, as in 2026-03-14.csv. The time a file was saved is not used, since "
            "copying changes it.",
            listing({run.version: 0 for run in undated}, 3),
            Option("date_column"),
        )
    runs.sort(key=lambda run: run.moment.seconds if run.moment else 0)
    tied = [
        str(first.moment)
        for first, second in pairwise(runs)
        if first.moment and second.moment and first.moment.seconds == second.moment.seconds
    ]
    message = Message(
        "Several runs have the date {}, and were taken in the order given. Add the time of day if "
        "that is wrong.",
        listing(dict.fromkeys(tied), 3),
    )
    return runs, [Note("same_date", message)] if tied else []


def _without_dates(runs: list[_Run], scores: Scores) -> tuple[list[_Run], list[Note]] | None:
    """Runs that are numbered, or that the user put in order. A shell sorts by name, not by age."""
    sources = [source.name for source in scores.inputs]
    apart = len(runs) == len(sources)
    if apart and all(source.sha256 is None for source in scores.inputs):
        return runs, []
    names = [run.version for run in runs]
    by_name = sources in (sorted(sources), sorted(sources, key=key))
    if apart and scores.ordered and not by_name:
        how = "the order given"
    elif len(set(names)) == len(names) and len({re.sub(r"\d+", "0", n) for n in names}) == 1:
        runs, how = (
            sorted(runs, key=lambda run: _natural(run.version)),
            "the order of their numbers",
        )
    else:
        return None
    return runs, [Note("no_dates", f"The runs have no dates, and were taken in {how}.")]


def _refuse_side_by_side(runs: Sequence[_Run]) -> None:
    """Two systems that run every night are two histories: a step between them means nothing."""
    days = defaultdict(list)
    for run in runs:
        if run.moment is not None:
            days[run.moment.day].append(run.version)
    together = Counter(
        pair for names in days.values() for pair in set(pairwise(sorted(set(names))))
    )
    for (one, other), count in together.most_common(1):
        if count > 1 and 2 * count > len(days):
            raise InputError(
                "{one} and {other} ran side by side on {count:,} days, so these are several "
                "histories. Give the runs of one, or choose it with {where}.",
                one=UserText(one),
                other=UserText(other),
                count=count,
                where=Option("where", "COLUMN=VALUE"),
            )


def _names(runs: Sequence[_Run]) -> list[str]:
    """Each run goes by its version; where several share that, by its date too."""
    alone = len({run.version for run in runs}) == 1

    def choices(run: _Run) -> list[str]:
        if run.moment is None:
            return [run.version] * 3
        day = str(run.moment.day) if alone else f"{run.version} {run.moment.day}"
        return [run.version, day, f"{day} {run.moment.clock[:5]}".strip()]

    names = [run.version for run in runs]
    for depth in (1, 2):
        used = Counter(names)
        names = [
            choices(run)[depth] if used[name] > 1 else name
            for name, run in zip(names, runs, strict=True)
        ]
    used, seen = Counter(names), Counter[str]()
    for place, name in enumerate(names):
        seen[name] += 1
        names[place] = f"{name} #{seen[name]}" if used[name] > 1 else name
    return names
