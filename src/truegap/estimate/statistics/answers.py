"""Cases that keep their single answers, for the statistics that a case's mean would mislead."""

from dataclasses import replace

import polars as pl

from truegap.scores.cases import GROUPS, Cases, reduce
from truegap.scores.table import Scores


def with_answers(
    scores: Scores, *columns: str, rows: pl.DataFrame | None = None
) -> dict[str, Cases]:
    """Each version's cases, with the `score` and `columns` of their answers in `values`.

    `rows` are the answers, where they are not the rows of the table. If any case of any version
    has several, `values` holds lists.
    """
    rows = scores.frame if rows is None else rows
    rows = rows.select("version", "case", values=pl.struct("score", *columns))
    cases, parts = reduce(scores), rows.partition_by("version", as_dict=True)
    repeated = rows.height > sum(side.frame.height for side in cases.values())

    def attached(side: Cases) -> Cases:
        own = parts[side.version,].drop("version")
        if repeated:
            own = own.group_by("case").agg("values")
        if own["case"].equals(side.frame["case"]):
            return replace(side, frame=side.frame.with_columns(own["values"]))
        return replace(side, frame=side.frame.join(own, on="case", maintain_order="left"))

    return {version: attached(side) for version, side in cases.items()}


def repeated(cases: Cases) -> bool:
    return isinstance(cases.frame["values"].dtype, pl.List)


def answers_of(cases: Cases) -> pl.DataFrame:
    """A row for each answer that counts: its case's `place` and groups, and its `share` of it.

    The score is null only for an unscored answer that counts as a failure.
    """
    groups = [group for group in GROUPS if group in cases.frame]
    frame = cases.frame.select(*groups, "answers", "values").with_row_index("place")
    if repeated(cases):
        frame = frame.explode("values")
    frame = frame.unnest("values")
    # A case that the version never ran holds the other version's answers, for what they say of it.
    frame = frame.with_columns(score=pl.when(pl.col("answers") > 0).then("score")).drop("answers")
    if cases.failure is None:
        frame = frame.drop_nulls("score")
    return frame.with_columns(share=1 / pl.len().over("place") if repeated(cases) else 1.0)


def case_means(cases: Cases, answers: pl.DataFrame, *values: pl.Expr) -> list[pl.Series]:
    """For each of `cases`, the mean of each of these `values` over its `answers`."""
    named = {f"value{place}": value.cast(pl.Float64) for place, value in enumerate(values)}
    frame = answers.select("place", **named)
    if repeated(cases):
        # Rounding keeps the order of the rows out of the last digit, and so out of ties.
        frame = frame.group_by("place").agg(pl.all().mean().round_sig_figs(13)).sort("place")
    return frame.drop("place").get_columns()
