"""What the checks that two runs measure the same thing take, and what they give."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from truegap.core.messages import Note
from truegap.core.scores import Scores
from truegap.core.spec import Metric
from truegap.infer.categories import first_places
from truegap.infer.texts import Texts, find_texts
from truegap.stats.permutation import sign_flip_p_value
from truegap.stats.sample import Codes

# The two-sided significance level at which a difference is surely no noise. Noise then stops one
# comparison in a thousand that would have passed.
MISMATCH_ALPHA = 0.002


@dataclass(frozen=True, eq=False)
class Counterfactual:
    """What the scores could have been without a mismatch.

    Attributes:
        condition: Its description, such as "With those cases counted as unchanged".
        scores: Makes the table.
        speculative: Whether it is only a worst case, or rests on weak evidence. It can then take
            away a gate's pass or a claim of "better", and nothing else.
    """

    condition: str
    scores: Callable[[], Scores]
    speculative: bool = False


@dataclass(frozen=True, eq=False)
class Mismatch:
    """A way in which runs differ, other than in the system under test.

    Attributes:
        kind: What differs: "references", "turns", "grader" or "scale".
        note: What to say beside a result that stands.
        finding: What to say in place of one that does not.
        remedy: How to go on from there.
        counterfactuals: The scores on which the outcome must be the same.
        fatal: Whether the gap means nothing, whatever the outcome.
        readings: If the user can tell what it means, the options that choose each meaning.
    """

    kind: str
    note: Note
    finding: str
    remedy: str
    counterfactuals: tuple[Counterfactual, ...] = ()
    fatal: bool = False
    readings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


def rescored(scores: Scores, metric: Metric, values: pl.Expr | pl.Series) -> Scores:
    """The `scores`, with other `values` for one of their metrics."""
    frame = scores.frame.with_columns(values.alias(metric.column))
    return replace(scores, frame=frame.with_columns(score=pl.col(scores.metric.column)))


@dataclass(frozen=True, eq=False)
class PairedRuns:
    """The runs to check. Rows of any other version in `scores` are left as they are."""

    scores: Scores
    versions: Sequence[str]

    @property
    def latest(self) -> str:
        """The run that the others must match."""
        return self.versions[-1]

    @cached_property
    def asked(self) -> Codes:
        """For each row, a number for what was asked: its case, and any turn."""
        return first_places(self.scores.frame.select(pl.col("^(case|turn)$")).hash_rows())

    @cached_property
    def texts(self) -> Texts:
        """The columns that hold the runs' answers and references."""
        return find_texts(self.scores, self.versions)

    def varies(self, cells: pl.Series) -> pl.Series:
        """For each row, whether its case or turn has more than one value in the `cells`."""
        values, varying = cells.hash().to_numpy(), np.zeros(len(cells), bool)
        varying[self.asked[values != values[self.asked]]] = True
        return pl.Series(varying[self.asked])

    def rows(self, *columns: str, **named: pl.Expr | pl.Series) -> pl.DataFrame:
        """These columns of the runs' rows, with each row's `version` and its `_place`."""
        rows = self.scores.frame.select("version", *columns, **named).with_row_index("_place")
        whole = len(self.versions) == len(self.scores.versions)
        return rows if whole else rows.filter(pl.col("version").is_in(self.versions))

    def beside_latest(self, rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """The earlier runs' `rows`, joined on `keys` to the latest's, whose columns end in _new."""
        is_latest = pl.col("version") == self.latest
        return rows.filter(~is_latest).join(rows.filter(is_latest), on=keys, suffix="_new")

    def last_of(self, versions: pl.Series) -> str:
        """The most recent of some earlier runs, which is the one that a message describes."""
        return str(max(versions.unique(), key=self.versions.index))


def is_one_sided(changes: pl.Series, alpha: float) -> bool:
    """Whether the sign-flip test rejects, in either direction, at the two-sided level `alpha`."""
    values = changes.cast(pl.Float64).to_numpy()
    downwards = -values if values.sum() > 0 else values
    return sign_flip_p_value(downwards, np.ones(len(values))) < alpha / 2


def among(frame: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """For each row of the `frame`, whether one of `rows` has its values in their columns."""
    return frame.select(rows.columns).hash_rows().is_in(rows.hash_rows().implode())
