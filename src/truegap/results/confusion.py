"""Which classes a classifier confuses, and which of them moved."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from truegap.render.blocks import Block, Text
from truegap.render.text import short_names
from truegap.results.base import HIDDEN, Section
from truegap.results.tables import short_table


@dataclass(frozen=True)
class Cell:
    """The cases of a true class that got one prediction, in each version. Repeats share a case."""

    truth: str
    prediction: str
    cases: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Confusion(Section):
    """`cells` come with the largest move first, or else the commonest mistake."""

    versions: tuple[str, ...]
    cells: tuple[Cell, ...]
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

    def _row(self, cell: Cell) -> tuple[str, ...]:
        said = f"{cell.prediction} (right)" if cell.prediction == cell.truth else cell.prediction
        counts = [f"{cases:,.1f}".removesuffix(".0") for cases in cell.cases]
        if self.compared:
            change = round(cell.cases[1] - cell.cases[0], 1)
            counts.append(f"{change:+,.1f}".removesuffix(".0") if change else "0")
        return cell.truth, said, *counts
