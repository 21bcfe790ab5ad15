"""A classifier's confusion table, on the cases that its score or its gap is estimated on."""

from collections.abc import Sequence

import polars as pl

from truegap.estimate.study import Study
from truegap.results.confusion import Cell, Confusion
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs

_MOST_CELLS = 500
_MOST_VERSIONS = 6
# A prediction that is no class may be an answer's whole text, which a table must not show.
_NO_CLASS, _UNSCORED = "(no such class)", "(unscored)"


def compare_confusion(study: Study, pairs: Pairs) -> Confusion | None:
    """`pairs` are the counted ones."""
    return _confusion(study, [pairs.old, pairs.new], compared=True)


def score_confusion(study: Study, sides: Sequence[Cases]) -> Confusion | None:
    if len(sides) > _MOST_VERSIONS:
        return None
    return _confusion(study, [study.counted_cases(side) for side in sides], compared=False)


def _confusion(study: Study, sides: Sequence[Cases], compared: bool) -> Confusion | None:
    if "_prediction" not in study.scores.frame:
        return None
    # Where the truth is always yes, or always no, the other is still a class.
    classes = study.scores.frame["_truth"].unique().cast(pl.String).append(pl.Series(["0", "1"]))
    counts = pl.concat(_counts(study, side, classes, place) for place, side in enumerate(sides))
    own = [
        pl.col("cases").filter(place=place).sum().alias(f"{place}") for place in range(len(sides))
    ]
    table = counts.group_by("truth", "said").agg(own)
    size, wrong = pl.sum_horizontal(table.columns[2:]), pl.col("truth") != pl.col("said")
    order = [(pl.col("1") - pl.col("0")).abs().round(6), wrong] if compared else [wrong]
    order.append(size.round(6))
    table = table.sort("truth", "said").sort(order, descending=True, maintain_order=True)
    return Confusion(
        versions=tuple(side.version for side in sides),
        cells=tuple(Cell(row[0], row[1], row[2:]) for row in table.head(_MOST_CELLS).rows()),
        left_out=max(table.height - _MOST_CELLS, 0),
        compared=compared,
    )


def _counts(study: Study, cases: Cases, classes: pl.Series, place: int) -> pl.DataFrame:
    rows = study.scores.frame.select("version", "case", "_truth", "_prediction")
    rows = rows.filter(version=cases.version)
    if cases.size < study.cases[cases.version].size:
        rows = rows.join(cases.frame.select("case"), on="case", how="semi")
    if cases.failure is None:
        rows = rows.drop_nulls("_prediction")
    share = 1 / pl.len().over("case") if rows.height > cases.size else pl.lit(1.0)
    cells = rows.with_columns(cases=share).group_by("_truth", "_prediction").agg(pl.sum("cases"))
    said = pl.col("_prediction").cast(pl.String)
    named = pl.when(said.is_in(classes.implode())).then(said).otherwise(pl.lit(_NO_CLASS))
    return cells.select(
        pl.col("cases").round(9),
        truth=pl.col("_truth").cast(pl.String),
        said=pl.when(said.is_null()).then(pl.lit(_UNSCORED)).otherwise(named),
        place=place,
    )
