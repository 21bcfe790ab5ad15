"""The one table that every reader gives and every analysis takes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from typing import Literal

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.formats.numbers import to_numbers
from truegap.render.blocks import Note
from truegap.results.base import Input
from truegap.spec.metric import Metric
from truegap.spec.names import match_name
from truegap.spec.options.reading import ReadOptions
from truegap.spec.scale import Scale

# The roles that hold a case's text, and those shown beside quality wherever they are present.
TEXTS = ("question", "reference", "answer")
EXPENSES = ("cost", "latency")


@dataclass(frozen=True, eq=False)
class Origin:
    """Where rows came from. `locate` names the place of a row: "results.csv, line 41"."""

    input: Input
    locate: Callable[[int], str]
    decimal_comma: bool = False
    # What the format says of its metrics: whether lower is better, and their ranges.
    lower_is_better: Mapping[str, bool] = field(default_factory=dict)
    scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    # Whether a harness wrote it, and so has already told errors from failures.
    is_log: bool = False


@dataclass(frozen=True, eq=False)
class Scores:
    """One row per graded answer.

    `frame` has `case` and `version` as text, `score` as a float (null if unscored), and `_origin`
    and `_row`, which lead back to the source. Columns that fill a role have that role's name
    (`repeat`, `judge_run`, `cluster`, `question`, `answer`, `reference`, `length`, `cost`,
    `latency`, `date`, `error`); the rest keep theirs. All of these stay as read, mostly text, until
    `text` or `numbers` converts them. `names` maps the source's own names to the frame's.

    An engine returns one row per version for each group of like cases: `_count` cases, each the
    mean of `_answers` answers, of which `_unscored` had no score.
    """

    frame: pl.DataFrame
    versions: tuple[str, ...]
    metric: Metric
    origins: tuple[Origin, ...]
    names: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    # What tells one case from another: an id, its place in a Python sequence, or nothing.
    keyed: Literal["id", "position", "none"] = "id"
    # Whether the order of `versions` says which came first.
    ordered: bool = False
    # Why no case can be paired, if the sources have shown that none can.
    unpairable: str | None = None
    # The versions whose run, by its own log, is not whole.
    unfinished: tuple[str, ...] = ()
    # The metrics after the first, and whether the first decides or is only one of them.
    others: tuple[Metric, ...] = ()
    first_decides: bool = True
    # The metrics that only some sources have, each with the versions that lack it.
    left_out: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The column of the frame that groups related cases, unless the user names another.
    cluster: str | None = None
    # What the user said about reading, which holds for any other column too.
    options: ReadOptions = field(default_factory=ReadOptions)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return (self.metric, *self.others)

    @property
    def scale(self) -> Scale:
        return self.metric.scale

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(origin.input for origin in self.origins)

    @property
    def aggregated(self) -> bool:
        return "_count" in self.frame

    @property
    def columns(self) -> list[str]:
        """The columns that a user can name, by the source's own names."""
        own = {column: name for name, column in self.names.items()}
        return [own.get(name, name) for name in self.frame.columns if not name.startswith("_")]

    @cached_property
    def failure(self) -> float:
        """What an unscored answer gets when it counts as a failure."""
        scale, seen = self.scale, self.frame["score"]
        bound, worst = (scale.high, seen.max) if scale.lower_is_better else (scale.low, seen.min)
        return bound if isfinite(bound) else float(str(worst()))

    def where(self, row: int) -> str:
        """The file and line of a row of `frame`."""
        origin: Origin = self.origins[self.frame["_origin"][row]]
        return origin.locate(self.frame["_row"][row])

    def find(self, name: str) -> str | None:
        """The frame's column for a name that the user typed, in any letter case."""
        known = {**{column: column for column in self.frame.columns}, **self.names}
        found = match_name(name, (key for key in known if not key.startswith("_")))
        return None if found is None else known[found]

    def column(self, name: str, flag: str) -> str:
        """As `find`, but a name that is no column is an error in `flag`."""
        if (found := self.find(name)) is None:
            raise InputError(
                f"{flag} names {quoted(name)}, which is not a column. "
                f"The columns are {listing(self.columns, 20)}."
            )
        return found

    def text(self, column: str) -> pl.Series:
        """A column of the frame as trimmed text, with null for an empty cell."""
        return self.frame[column].cast(pl.String).str.strip_chars().replace("", None)

    def numbers(self, column: str) -> pl.Series:
        """A column of the frame as floats, read as a score is."""
        commas = all(origin.decimal_comma for origin in self.origins)
        return to_numbers(self.frame[column], self.where, f"{quoted(column)} value", commas)

    def measuring(self, metric: Metric) -> "Scores":
        """The same answers, with one of `metrics` as their only score. Nothing is copied."""
        frame = self.frame.with_columns(score=pl.col(metric.column))
        return replace(self, frame=frame, metric=metric, others=(), first_decides=True)

    def only(self, versions: Iterable[str]) -> "Scores":
        """The rows of some versions."""
        kept = tuple(versions)
        if set(kept) == set(self.versions):
            return replace(self, versions=kept)
        return replace(self, frame=self.frame.filter(pl.col("version").is_in(kept)), versions=kept)
