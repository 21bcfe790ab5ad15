"""From a user's sources to the one table of scores."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.readers.identity import by_content
from truegap.readers.objects import is_path, object_table
from truegap.readers.options import ReadOptions, Wanted
from truegap.readers.sources import file_tables
from truegap.readers.table import Table
from truegap.readers.tidy import Tidy, tidy
from truegap.render.blocks import Note
from truegap.scores.scale import find_scale
from truegap.scores.table import Scores
from truegap.units import counted


def read(sources: Sequence[object], options: ReadOptions, wanted: Wanted | None = None) -> Scores:
    """Read paths, data frames, mappings and sequences."""
    wanted = wanted or Wanted()
    tables = read_tables(sources, options)
    parts = [tidy(table, options, wanted, alone=len(tables) == 1) for table in tables]
    return combine(parts, options, wanted)


def read_tables(sources: Sequence[object], options: ReadOptions) -> list[Table]:
    """The cells of each source, before any is given a meaning."""
    if not sources:
        raise InputError("Give at least one file of results.")
    tables: list[Table] = []
    for place, source in enumerate(sources):
        if is_path(source):
            tables += file_tables(source, options)
        else:
            tables.append(object_table(source, f"source {place + 1}"))
    return tables


def combine(parts: list[Tidy], options: ReadOptions, wanted: Wanted) -> Scores:
    """One table from several. Versions of different sources stay apart, whatever their names."""
    if len({part.metric.casefold() for part in parts if part.table.metrics}) > 1:
        raise InputError(
            f"The files are scored by different metrics: {listing({p.metric: 0 for p in parts})}. "
            "Name one that they share with --metric."
        )
    frames, versions = [], []
    for place, (part, names) in enumerate(zip(parts, _version_names(parts, wanted), strict=True)):
        columns = {"_origin": pl.lit(place, pl.UInt32)}
        if None in names:
            columns["version"] = pl.lit(names[None])
        elif any(own != name for own, name in names.items()):
            columns["version"] = pl.col("version").replace_strict(names)
        frames.append(part.frame.with_columns(**columns))
        versions += names.values()
    frame = frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed")
    notes = [note for part in parts for note in part.notes]
    if (pair_by := options.get("pair_by") or "content") not in ("content", "id"):
        raise InputError(f"--pair-by is {quoted(pair_by)}, but must be content or id.")
    if pair_by == "content":
        frame, clashes = by_content(frame, paired=len(versions) > 1)
        notes += clashes
    origins = tuple(part.origin for part in parts)

    def where(row: int) -> str:
        return origins[frame["_origin"][row]].locate(frame["_row"][row])

    first = parts[0]
    lower = options.get("lower_is_better")
    if lower is None and first.metric in first.table.lower_is_better:
        lower = True
    keys = {part.table.keyed if part.layout.case else "none" for part in parts}
    return Scores(
        frame=frame,
        versions=tuple(versions),
        metric=first.metric,
        scale=find_scale(frame["score"], first.metric, where, options.get("scale"), lower),
        origins=origins,
        names={own: name for part in reversed(parts) for own, name in part.names.items()},
        notes=tuple(dict.fromkeys([*notes, *_scored_errors(frame)])),
        keyed="id" if first.layout.wide else keys.pop() if len(keys) == 1 else "none",
        ordered=first.table.ordered if len(parts) == 1 else len(versions) == len(parts),
    )


def _version_names(parts: list[Tidy], wanted: Wanted) -> list[dict[str | None, str]]:
    """For each source, the name by which each of its versions will go."""
    unnamed = [f"version {place + 1}" for place in range(len(parts))]
    if len(parts) == 2:
        unnamed = list(wanted.versions) if len(wanted.versions) == 2 else ["old", "new"]
    choices = [
        {own: _choices(own or part.table.version or spare, part) for own in part.versions}
        for part, spare in zip(parts, unnamed, strict=True)
    ]
    depth = [dict.fromkeys(part.versions, 0) for part in parts]
    for _ in range(3):
        used = Counter(names[own][at[own]] for names, at in zip(choices, depth) for own in at)
        for names, at in zip(choices, depth, strict=True):
            for own in at:
                at[own] += used[names[own][at[own]]] > 1
    return [
        {own: names[own][at[own]] + f" ({place + 1})" * (at[own] == 3) for own in at}
        for place, (names, at) in enumerate(zip(choices, depth, strict=True))
    ]


def _choices(version: str, part: Tidy) -> list[str]:
    """Ever longer names for a version, for when another source uses the shorter one."""
    source = part.table.name
    stem = PurePath(source).stem
    if version == stem:
        return [version, version, source, source]
    return [version, *(f"{version} ({place})" for place in (stem, source, source))]


def _scored_errors(frame: pl.DataFrame) -> list[Note]:
    if "error" not in frame:
        return []
    text = frame["error"].cast(pl.String).str.strip_chars().str.to_lowercase()
    harmless = ["", "0", "false", "no", "none", "null", "nan", "-"]
    if not (both := (~text.is_in(harmless) & frame["score"].is_not_null()).sum()):
        return []
    message = (
        f"There is a score beside an error in {counted(int(both), 'row')}, and the score was "
        "used. If those answers were never graded, leave their scores empty."
    )
    return [Note("scored_errors", message)]
