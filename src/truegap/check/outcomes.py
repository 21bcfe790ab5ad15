"""How each version fared on each case, and what follows from the scores alone.

An answer passes in the best third of its scale, and fails in the worst third. For pass/fail scores
that is their usual meaning. A rating in between does neither, so a case is not called flaky for
moving from 0.49 to 0.51.
"""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite

import numpy as np
import polars as pl

from truegap.core.scores import Scores
from truegap.core.spec import Scale
from truegap.stats.estimate import Estimate
from truegap.stats.sample import Codes, Flags, Floats

_FAILS, _PASSES = 1 / 3 + 1e-9, 2 / 3 - 1e-9
# An eval is close to saturated once its best version has this share of the scale.
_SATURATED = 0.9


@dataclass(frozen=True, eq=False)
class CaseOutcomes:
    """Every scored answer, and each version's result on each case.

    Cases are numbered in the order of their ids, so that nothing depends on the order of the rows.

    Attributes:
        scores: The table of answers.
        ids: The id of each case.
        rows: For each row of that table: its `row`, its `case` and `version` as numbers, and its
            `quality`, which runs from 0 for the worst score to 1 for the best. If the metric has no
            pass or fail, `quality` is null, and only `value` orders the scores.
        results: For each version and case: the mean `value` and `quality` of its answers, their
            `worst` and `best` quality, and whether they are `repeated` and `flaky`.
    """

    scores: Scores
    ids: pl.Series
    rows: pl.DataFrame
    results: pl.DataFrame

    @classmethod
    def of(cls, scores: Scores) -> "CaseOutcomes":
        """The outcomes of the versions that have any score."""
        frame = scores.frame
        ids = frame["case"].unique().sort()
        rows = frame.select(
            case=pl.col("case").cast(pl.Enum(ids)).to_physical().cast(pl.Int64),
            version=pl.col("version").cast(pl.Enum(scores.versions)).to_physical().cast(pl.Int64),
            value=pl.col("score") * scores.scale.direction,
            quality=quality(pl.col("score"), scores.scale),
        ).with_row_index("row")
        rows = rows.with_columns(frame["turn"]) if "turn" in frame else rows
        scored = rows.drop_nulls("value")["version"].unique()
        if len(scored) < len(scores.versions):
            rows = rows.filter(pl.col("version").is_in(scored.implode()))
        return cls(scores, ids, rows, _results(rows, len(scores.versions)))

    @cached_property
    def versions(self) -> int:
        """How many versions have a score."""
        return self.results["version"].n_unique()

    @property
    def has_pass_and_fail(self) -> bool:
        """Whether the metric has a good end and a bad end."""
        return bool(self.rows["quality"].count())

    def count(self, condition: pl.Expr) -> Codes:
        """For each case, how many versions' results meet the `condition`."""
        cases = self.results.select(pl.col("case").filter(condition)).to_series().to_numpy()
        return np.bincount(cases, minlength=len(self.ids))

    @cached_property
    def scored(self) -> Codes:
        """For each case, how many versions have a score."""
        return self.count(pl.col("value").is_not_null())

    @cached_property
    def failed(self) -> Codes:
        """For each case, how many versions fail it on average."""
        return self.count(fails(pl.col("quality")))

    @cached_property
    def always_pass(self) -> Flags:
        """Whether every version that ran the case passes it, every time."""
        return np.asarray((self.count(passes(pl.col("worst"))) == self._ran) & self._is_compared)

    @cached_property
    def always_fail(self) -> Flags:
        """Whether every scored answer fails. An error or an empty answer is no pass either."""
        return np.asarray((self.count(fails(pl.col("best"))) == self.scored) & self._is_compared)

    @cached_property
    def flaky(self) -> Codes:
        """The cases that some version both passes and fails, with the most such versions first."""
        versions = self.count(pl.col("flaky"))
        return np.argsort(-versions, kind="stable")[: np.count_nonzero(versions)]

    @cached_property
    def abilities(self) -> Floats:
        """Each version's mean score, signed so that higher is better."""
        means = self.results.group_by("version").agg(pl.col("value").mean().round_sig_figs(12))
        abilities = np.full(len(self.scores.versions), -np.inf)
        abilities[means["version"].to_numpy()] = means["value"].to_numpy()
        return abilities

    def named(self, cases: Flags | Codes) -> tuple[str, ...]:
        """The ids of these cases."""
        places = np.flatnonzero(cases) if cases.dtype == bool else cases
        return tuple(self.ids.gather(places).to_list())

    def texts(self, role: str, rows: pl.Series) -> pl.Series:
        """The question, reference or answer in these `rows`; null where there is none."""
        frame = self.scores.frame
        of_classifier = {"answer": "_prediction", "reference": "_truth"}.get(role, role)
        column = next((name for name in (of_classifier, role) if name in frame), None)
        if column is None:
            return pl.repeat(None, len(rows), dtype=pl.String, eager=True).alias(role)
        cells = frame[column].gather(rows)
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            cells = pl.Series([None if cell is None else str(cell) for cell in cells.to_list()])
        return cells.cast(pl.String).alias(role)

    @cached_property
    def _ran(self) -> Codes:
        return self.count(pl.col("case").is_not_null())

    @property
    def _is_compared(self) -> Flags:
        """Whether most versions that ran each case have a score, and two if the eval has two."""
        return np.asarray((2 * self.scored > self._ran) & (self.scored >= min(2, self.versions)))


def quality(score: pl.Expr, scale: Scale) -> pl.Expr:
    """A score as a share of the way from the worst to the best; null if those are not known."""
    if scale.lower_is_better is None or not isfinite(scale.high - scale.low):
        return pl.lit(None, pl.Float64)
    share = (score - scale.low) / scale.span
    return 1 - share if scale.lower_is_better else share


def passes(qualities: pl.Expr) -> pl.Expr:
    """Whether a quality is in the best third."""
    return qualities >= _PASSES


def fails(qualities: pl.Expr) -> pl.Expr:
    """Whether a quality is in the worst third."""
    return qualities <= _FAILS


def thresholds(scale: Scale) -> str:
    """What passes and what fails on a scale of ratings.

    >>> thresholds(Scale(1, 10))
    'A score of 7 or more counts as a pass, and one of 4 or less as a fail.'
    """
    ends = [
        f"{scale.low + scale.span * 2 / 3:.3g} or more",
        f"{scale.low + scale.span / 3:.3g} or less",
    ]
    good, bad = ends[:: scale.direction]
    return f"A score of {good} counts as a pass, and one of {bad} as a fail."


def _results(rows: pl.DataFrame, versions: int) -> pl.DataFrame:
    own = pl.col("quality")
    if (rows["case"] * versions + rows["version"]).n_unique() == rows.height:
        return rows.with_columns(worst=own, best=own, repeated=False, flaky=False)
    # The turns of a conversation are different answers, and not repeats of one.
    answers = rows.group_by("case", "version", *(["turn"] if "turn" in rows else [])).agg(
        pl.col("value", "quality").mean(), worst=own.min(), best=own.max(), tries=own.count()
    )
    return answers.group_by("case", "version").agg(
        pl.col("value", "quality").mean(),
        pl.col("worst").min(),
        pl.col("best").max(),
        repeated=(pl.col("tries") > 1).any(),
        flaky=(fails(pl.col("worst")) & passes(pl.col("best"))).any(),
    )


@dataclass(frozen=True)
class Saturation:
    """How much room the eval has left to show a gain.

    Attributes:
        saturated: Whether the best version is within a tenth of the scale of a perfect score, with
            the suspects left out, since no version can be expected to pass those.
        version: The version with the best score.
        score: Its score on all the cases.
        cases_left: How many cases it does not pass, apart from suspects.
    """

    saturated: bool
    version: str
    score: Estimate
    cases_left: int


def room_left(outcomes: CaseOutcomes, version: str, score: Estimate, suspects: Codes) -> Saturation:
    """The saturation of the eval by its best `version`, which has this `score`."""
    results = outcomes.results.filter(version=outcomes.scores.versions.index(version))
    sound = results.filter(~pl.col("case").is_in(pl.Series(suspects).implode()))
    mean, left = sound.select(
        pl.col("quality").mean(), left=(~passes(pl.col("quality"))).sum()
    ).row(0)
    return Saturation(mean is not None and mean >= _SATURATED - 1e-9, version, score, left)
