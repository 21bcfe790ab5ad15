"""A classifier's confusion table, on the cases that its score or its gap is estimated on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.estimate.study import Study
from truegap.render.blocks import Block, Text
from truegap.render.phrases import short_table
from truegap.render.result import HIDDEN, Section
from truegap.render.text import short_names

# MERGED: Which classes a classifier confuses, and which of them moved.


@dataclass(frozen=True)
class ConfusionCell:
    """The cases of a true class that got one prediction, in each version. Repeats share a case."""

    truth: str
    prediction: str
    cases: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Confusion(Section):
    """`cells` come with the largest move first, or else the commonest mistake."""

    versions: tuple[str, ...]
    cells: tuple[ConfusionCell, ...]
    # Cells beyond those listed.
    left_out: int = 0
    compared: bool = field(default=False, metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        names = self.versions
        if self.compared:
            names = (*short_names((names[0], names[1])), "Change")
        title = "Cases by class, the largest moves first." if self.compared else "Cases by class."
        if self.left_out:
            title += f" {self.left_out:,} smaller pairs of classes are left out."
        yield Text(title)
        rows = [self._row(cell) for cell in self.cells]
        columns = ("Truth", "Predicted", *names)
        yield from short_table(columns, rows, "pairs of classes", "ll" + "r" * len(names))

    def _row(self, cell: ConfusionCell) -> tuple[str, ...]:
        said = f"{cell.prediction} (right)" if cell.prediction == cell.truth else cell.prediction
        counts = [f"{cases:,.1f}".removesuffix(".0") for cases in cell.cases]
        if self.compared:
            change = round(cell.cases[1] - cell.cases[0], 1)
            counts.append(f"{change:+,.1f}".removesuffix(".0") if change else "0")
        return cell.truth, said, *counts


# MERGED: A classifier's confusion table, on the cases that its score or its gap is estimated on.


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
        cells=tuple(
            ConfusionCell(row[0], row[1], row[2:]) for row in table.head(_MOST_CELLS).rows()
        ),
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
