"""The options of `history`."""

from typing import Annotated

from truegap.spec.options.option import Names, Option
from truegap.spec.options.study import StudyOptions, Unpaired


class HistoryOptions(StudyOptions, total=False):
    every: Annotated[
        str | None,
        Option("Group answers by their own times.", choices=("day", "week", "month")),
    ]
    gate: Annotated[
        Names | None,
        Option("Exit 1 unless: not-worse, at-least:80% or at-most:2%.", "RULE", repeats=True),
    ]
    baseline: Annotated[
        str | None, Option("Catch a slow slide from here. [default: the first run]", "RUN|DATE")
    ]
    date_column: Annotated[str | None, Option("The column that holds the run's date.", "COLUMN")]
    date_order: Annotated[
        str | None, Option("For dates like 03/04/2026.", choices=("dmy", "mdy", "ymd"))
    ]
    unpaired: Unpaired
