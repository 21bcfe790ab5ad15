"""What each format's reader returns: cells as they stand, before any is given a meaning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import polars as pl

from truegap.core.messages import Note

# The one, empty, metric of a log in which no answer was scored.
NO_METRIC = "(no scores)"


@dataclass(frozen=True)
class LogHeader:
    """What a harness's log says of the run that wrote it. `date` is in ISO 8601."""

    model: str | None = None
    task: str | None = None
    id: str | None = None
    date: str | None = None
    # What a run shares with its retries, the latest of which replaces the others.
    retry_key: str | None = None


RunInfo = LogHeader  # TRANSITIONAL


@dataclass(frozen=True)
class Reported:
    """A mean that a harness prints for the rows that match `where`, and why ours may differ."""

    metric: str
    mean: float
    why: str
    where: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Table:
    """`locate` names the place of a row of `frame` ("line 41"); it runs only for an error.

    A format that knows its own columns gives `roles`, which maps a role to a column. The role
    `content` is what makes a case the same in two runs, where that is more than its question.
    """

    frame: pl.DataFrame
    name: str
    format: str
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    # The version, where no column gives it.
    version: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    # The columns that hold scores, and those of them whose direction the format states.
    metrics: tuple[str, ...] = ()
    lower_is_better: tuple[str, ...] = ()
    higher_is_better: tuple[str, ...] = ()
    # In a nested table, the columns that are the score only if the user says so.
    unsure: tuple[str, ...] = ()
    # Whether versions appear oldest first.
    ordered: bool = False
    keyed: Literal["id", "position"] = "id"
    decimal_comma: bool = False
    sha256: str | None = None
    notes: tuple[Note, ...] = ()
    # The file, and the folder or pattern that led to it if it was not named itself.
    path: Path | None = None
    found_in: str | None = None
    # The rest is set by the readers of harnesses' logs.
    run: LogHeader | None = None
    # False if the log holds only part of its run, which can then pass no gate.
    finished: bool = True
    # Why the cases cannot be paired with another run's, if they cannot, and the way out.
    unpairable: str | None = None
    # Columns whose values must not be mixed, each with the value to take unless told, if any.
    choices: Mapping[str, str | None] = field(default_factory=dict)
    # Other names by which a user may know a column, such as its path in the log.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # The range of a metric, where its scores may not show it.
    scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    reported: tuple[Reported, ...] = ()
