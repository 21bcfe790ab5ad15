"""The answers and gradings behind each case, for what looks inside the averages."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal
from weakref import WeakKeyDictionary

import polars as pl

from truegap.core.cases import GROUPS, Cases
from truegap.core.names import rater_column
from truegap.core.scores import Scores
from truegap.core.spec import Metric, Scale
from truegap.estimate.assemble import study_of
from truegap.estimate.study import Study
from truegap.stats.estimate import Estimate

# Two fresh answers this long are hardly ever the same text.
_LONG = 200
_RATE = Scale(0.0, 1.0)
_SCORE = pl.col("score")


def estimable(study: Study, cases: Cases, least: int = 1) -> bool:
    """Whether some of a study's cases are enough for an interval: two clusters, some weight,
    and whatever the statistic needs."""
    cases = study.weighed(cases)
    frame = cases.frame
    if not study.estimator.defined(cases):
        return False
    if "cluster" in frame and frame.height:
        return bool((frame["cluster"] != frame["cluster"][0]).any())
    return frame.height >= least


def mean_of(study: Study, cases: Cases, scale: Scale = _RATE) -> Estimate | None:
    """The mean of some other value than the score, held in the `score` of `cases`."""
    other = study_of(study, replace(study.scores, metric=Metric("value", scale)))
    return other.score(cases).at(study.method.alpha) if estimable(other, cases) else None


def graded_rows(scores: Scores, version: str, *more: str) -> pl.LazyFrame:
    """A version's gradings as `reduce` takes them, with any of the columns `more`.

    Without a `judge_run`, each row is an answer.
    """
    frame = scores.frame
    rated = rater_column(frame.columns)
    wanted = dict.fromkeys(["repeat", "judge_run", *more])
    if rated:
        wanted["answer"] = None
    keys = [pl.col(name).cast(pl.String) for name in wanted if name in frame]
    rows = frame.lazy().filter(pl.col("version") == version)
    return (
        rows.group_by("case", *keys).agg(_SCORE.mean())
        if rated or "turn" in frame
        else rows.select("case", "score", *keys)
    )


def answer_keys(frame: pl.DataFrame, case: str = "case") -> list[str]:
    """The columns that the gradings of one answer share."""
    return [case, "repeat"] if "repeat" in frame else [case]


@dataclass(frozen=True, eq=False)
class Repeats:
    """One version's scored answers to its counted cases.

    `rows` has a row for each grading. Its `place` is the row of the case in `cases`.
    """

    cases: Cases
    rows: pl.DataFrame

    @cached_property
    def answers(self) -> pl.DataFrame:
        """A row for each answer: its `score`, `gradings`, their `squares` and `changes`."""
        if "judge_run" not in self.rows:
            return self.rows.with_columns(gradings=1, squares=0.0, changes=0.0, first=_SCORE)
        return regraded(self.rows, answer_keys(self.rows, "place"))

    @cached_property
    def sameness(self) -> Literal["text", "scores"] | None:
        """Why the repeats may be copies from a cache: the same text, or never another score."""
        if self.answers.height == self.cases.frame.height:
            return None
        if "answer" in self.rows:
            text = pl.col("answer")
            rows = self.rows.filter(text.str.len_bytes() > 0)
            if "judge_run" in rows:
                rows = rows.unique(answer_keys(rows, "place"), keep="first")
            texts = (
                rows.select("place", text.hash(), long=text.str.len_bytes() >= _LONG)
                .group_by("place")
                .agg(pl.len(), pl.col("long").all(), same=text.min() == text.max())
                .filter(pl.col("len") > 1)
            )
            if texts.height:
                copies = 2 * int((texts["same"] & texts["long"]).sum()) > texts.height
                if copies or texts["same"].all():
                    return "text"
                return None
        seen = self.answers.select("place", "score")
        # Some variation nearly always shows in the first few cases.
        for part in (seen.filter(pl.col("place") < 1000), seen):
            if part.n_unique() > part["place"].n_unique():
                return None
        return "scores"

    def described(self, table: pl.DataFrame) -> pl.DataFrame:
        """A table by `place`, in order, with each case's id, cluster and slice."""
        table = table.sort("place")
        known = self.cases.frame.select("case", *(g for g in GROUPS if g in self.cases.frame))
        return table.hstack(known[table["place"]])


def regraded(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Gradings summed up by answer. `changes` is the chance that two of them differ."""
    size, count = pl.col("gradings"), pl.len().cast(pl.Float64)
    answers = rows.group_by(keys).agg(
        first=_SCORE.min_by("judge_run"),
        score=_SCORE.mean(),
        spread=_SCORE.var(ddof=0),
        gradings=count,
    )
    answers = answers.with_columns(_SCORE.round_sig_figs(13), squares=pl.col("spread") * size)
    if rows["score"].is_in([0.0, 1.0]).all():
        return answers.with_columns(changes=2 * pl.col("squares") / (size - 1))
    alike = rows.group_by(*keys, "score").agg(same=count * (count - 1))
    alike = alike.group_by(keys).agg(pl.col("same").sum())
    answers = answers.join(alike, on=keys, nulls_equal=True)
    return answers.with_columns(changes=1 - pl.col("same") / (size * (size - 1)))


_KNOWN: "WeakKeyDictionary[Cases, Repeats]" = WeakKeyDictionary()


def repeats_of(study: Study, cases: Cases) -> Repeats:
    """The gradings behind the counted `cases`. Noise and stability share the one pass over them."""
    if cases not in _KNOWN:
        frame = study.scores.frame
        rows = graded_rows(study.scores, cases.version, "answer")
        if study.method.missing == "fail":
            unscored = _SCORE.is_null()
            if "judge_run" in frame:
                # An answer fails once, and only if none of its gradings has a score.
                keys = answer_keys(frame)
                unscored = (unscored.all() & _SCORE.is_first_distinct()).over(keys)
            failed = pl.when(unscored).then(study.scores.failure).otherwise(_SCORE)
            rows = rows.with_columns(score=failed)
        places = cases.frame.lazy().select("case").with_row_index("place")
        rows = rows.drop_nulls("score").join(places, on="case").drop("case")
        # A copy of `cases`, since a value that held its own key would never be let go.
        _KNOWN[cases] = Repeats(replace(cases), rows.collect())
    return _KNOWN[cases]
