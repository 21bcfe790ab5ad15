"""Whether rows that share an id are really the same case."""

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.render.blocks import Note
from truegap.units import counted


def by_content(frame: pl.DataFrame, paired: bool) -> tuple[pl.DataFrame, list[Note]]:
    """Where one id stands for different questions, tell those cases apart by their question."""
    source = next((name for name in ("_content", "question") if name in frame), None)
    if source is None:
        return frame, []
    text = pl.col(source).cast(pl.String).str.replace_all(r"\s+", " ").str.strip_chars()
    rows = frame.select(
        "case", "version", "_origin", content=text.str.to_lowercase().replace("", None)
    )
    known = rows.drop_nulls("content")
    several = known.select("case", "content").unique()["case"]
    clashing = several.filter(several.is_duplicated()).unique().sort()
    if clashing.is_empty():
        return frame, []
    shared = known.select("version", "content").unique()["content"].is_duplicated().any()
    within = known.select("version", "case", "content").unique().drop("content").is_duplicated()
    if paired and not shared and not within.any():
        first, second = known.filter(case=clashing[0])["content"].unique().sort()[:2]
        raise InputError(
            f"The versions use the same ids for different questions. Case {quoted(clashing[0])} "
            f"is {quoted(first)} in one, and {quoted(second)} in another.\n"
            "If only the wording of the prompt changed, add --pair-by id. If they are different "
            "cases, give them different ids and add --unpaired."
        )
    moved = known.filter(pl.col("case").is_in(clashing.implode()))["content"].unique()
    names = (
        known.filter(pl.col("content").is_in(moved.implode()))
        .sort("_origin", "version", "case", "content")
        .unique("content", keep="first", maintain_order=True)
        .with_columns(place=pl.int_range(1, pl.len() + 1).over("case"))
        .with_columns(
            name=pl.when(pl.col("place") == 1)
            .then("case")
            .otherwise(pl.format("{} (question {})", "case", "place"))
        )
    )
    renamed = rows["content"].replace_strict(names["content"], names["name"], default=None)
    message = (
        f"Different questions share an id in {counted(len(clashing), 'place')} "
        f"({listing(clashing, 5)}). Those cases were told apart and paired by their question. "
        "If they are the same cases, reworded, add --pair-by id."
    )
    return frame.with_columns(case=renamed.fill_null(rows["case"])), [Note("id_clash", message)]
