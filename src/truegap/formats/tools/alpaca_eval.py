"""AlpacaEval: `annotations.json`, which is both a version's scores and verdicts on a pair."""

from dataclasses import replace

import polars as pl

from truegap.formats.harnesses.log import case_from
from truegap.formats.source import Source
from truegap.formats.table import Table
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.row import Row


def _win(row: Row) -> float | None:
    """A preference runs from 1, for the baseline, to 2. An older code for a draw is 0."""
    preference = 1.5 if (given := row.number("preference")) == 0 else given
    return preference - 1 if preference is not None and 1 <= preference <= 2 else None


def _winner(row: Row) -> str | None:
    if (win := _win(row)) is None:
        return None
    return "tie" if win == 0.5 else "B" if win > 0.5 else "A"


def _in_random_order(table: Table, source: Source) -> Table:
    """The file does not say which answer the judge saw first."""
    frame = table.frame.with_columns(order=pl.lit(None, pl.String))
    return replace(table, frame=frame, scales={"win_rate": (0, 1)})


EXPORT = Export(
    "AlpacaEval",
    lambda row: [ScoreField("win_rate", _win(row))],
    {
        "case": lambda row: case_from(row["instruction"]),
        "version": "generator_2",
        "question": "instruction",
        "answer": "output_2",
        # Wins over different baselines cannot be compared.
        "content": lambda row: [row["instruction"], row["generator_1"]],
        "model_a": "generator_1",
        "model_b": "generator_2",
        "winner": _winner,
    },
    own=r"instruction|(output|generator)_[12]|preference\w*|\w*raw_completion|\w+_per_example",
    path="preference",
    higher=".*",
    finish=_in_random_order,
)
