"""The repeated answers and gradings behind each case, for the analyses of noise and stability."""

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

# Two independently generated answers of this many bytes are hardly ever identical.
_LONG_ANSWER = 200
_RATE = Scale(0.0, 1.0)
_SCORE = pl.col("score")

# A cache for `repeats_of`, so that noise and stability share one pass over the gradings.
_REPEATS: "WeakKeyDictionary[Cases, Repeats]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Repeats:
    """One version's scored answers to its counted cases.

    Attributes:
        cases: The cases.
        rows: A row for each grading. Its `place` is the row number of its case in `cases`.
    """

    cases: Cases
    rows: pl.DataFrame

    @cached_property
    def answers(self) -> pl.DataFrame:
        """A row for each answer, with the columns of `summarise_gradings`."""
        if "judge_run" not in self.rows:
            return self.rows.with_columns(gradings=1, squares=0.0, changes=0.0, first=_SCORE)
        return summarise_gradings(self.rows, _answer_keys(self.rows, "place"))

    @cached_property
    def duplication(self) -> Literal["text", "scores"] | None:
        """Any sign that the repeats are copies from a cache: identical texts or scores."""
        if self.answers.height == self.cases.frame.height:
            return None
        if "answer" in self.rows and (texts := self._texts_by_case()).height:
            mostly_copies = 2 * int((texts["same"] & texts["long"]).sum()) > texts.height
            return "text" if mostly_copies or texts["same"].all() else None
        scores = self.answers.select("place", "score")
        # Any variation nearly always shows in the first few cases, so those are tried first.
        for part in (scores.filter(pl.col("place") < 1000), scores):
            if part.n_unique() > part["place"].n_unique():
                return None
        return "scores"

    def with_case_columns(self, table: pl.DataFrame) -> pl.DataFrame:
        """The `table` sorted by its `place`, with each case's id, cluster and slice added."""
        table = table.sort("place")
        groups = [group for group in GROUPS if group in self.cases.frame]
        return table.hstack(self.cases.frame.select("case", *groups)[table["place"]])

    def _texts_by_case(self) -> pl.DataFrame:
        """For each case with several texts, whether they are all `long`, and all the `same`."""
        text = pl.col("answer")
        rows = self.rows.filter(text.str.len_bytes() > 0)
        if "judge_run" in rows:
            rows = rows.unique(_answer_keys(rows, "place"), keep="first")
        return (
            rows.select("place", text.hash(), long=text.str.len_bytes() >= _LONG_ANSWER)
            .group_by("place")
            .agg(pl.len(), pl.col("long").all(), same=text.min() == text.max())
            .filter(pl.col("len") > 1)
        )


def repeats_of(study: Study, cases: Cases) -> Repeats:
    """The gradings behind one version's counted `cases`, under the `study`'s rule for unscored."""
    if cases not in _REPEATS:
        frame = study.scores.frame
        rows = _gradings(study.scores, cases.version)
        if study.method.missing == "fail":
            unscored = _SCORE.is_null()
            if "judge_run" in frame:
                # An answer fails once, and only if none of its gradings has a score.
                unscored = (unscored.all() & _SCORE.is_first_distinct()).over(_answer_keys(frame))
            failed = pl.when(unscored).then(study.scores.failure).otherwise(_SCORE)
            rows = rows.with_columns(score=failed)
        places = cases.frame.lazy().select("case").with_row_index("place")
        rows = rows.drop_nulls("score").join(places, on="case").drop("case")
        # It holds a copy of `cases`, since a cached value that held its own key is never freed.
        _REPEATS[cases] = Repeats(replace(cases), rows.collect())
    return _REPEATS[cases]


def summarise_gradings(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A row for each answer, from `rows` of gradings in which the columns `keys` identify it.

    It has the mean `score`, the `first` grading, the number of `gradings`, their sum of `squares`
    about the mean, and `changes`, the chance that two of them differ.
    """
    gradings, count = pl.col("gradings"), pl.len().cast(pl.Float64)
    answers = rows.group_by(keys).agg(
        first=_SCORE.min_by("judge_run"),
        score=_SCORE.mean(),
        spread=_SCORE.var(ddof=0),
        gradings=count,
    )
    answers = answers.with_columns(_SCORE.round_sig_figs(13), squares=pl.col("spread") * gradings)
    if rows["score"].is_in([0.0, 1.0]).all():
        return answers.with_columns(changes=2 * pl.col("squares") / (gradings - 1))
    equal_pairs = rows.group_by(*keys, "score").agg(same=count * (count - 1))
    equal_pairs = equal_pairs.group_by(keys).agg(pl.col("same").sum())
    answers = answers.join(equal_pairs, on=keys, nulls_equal=True)
    return answers.with_columns(changes=1 - pl.col("same") / (gradings * (gradings - 1)))


def estimable(study: Study, cases: Cases, least: int = 1) -> bool:
    """Whether a subset of a `study`'s `cases` is enough for a confidence interval.

    The statistic must be defined on those that have any weight, and they must span two clusters or,
    with no clusters, number `least` or more.
    """
    cases = study.weighed(cases)
    frame = cases.frame
    if not study.estimator.defined(cases):
        return False
    if "cluster" in frame and frame.height:
        return bool((frame["cluster"] != frame["cluster"][0]).any())
    return frame.height >= least


def mean_of(study: Study, cases: Cases, scale: Scale = _RATE) -> Estimate | None:
    """The mean of another value on this `scale`, which `cases` hold in place of their score.

    It has the `study`'s design and significance level. None if the cases are not `estimable`.
    """
    other = study_of(study, replace(study.scores, metric=Metric("value", scale)))
    return other.score(cases).at(study.method.alpha) if estimable(other, cases) else None


def _gradings(scores: Scores, version: str) -> pl.LazyFrame:
    """A row for each grading, with raters and the turns of a conversation averaged."""
    frame = scores.frame
    keys = [
        pl.col(name).cast(pl.String) for name in ("repeat", "judge_run", "answer") if name in frame
    ]
    rows = frame.lazy().filter(pl.col("version") == version)
    if rater_column(frame.columns) or "turn" in frame:
        return rows.group_by("case", *keys).agg(_SCORE.mean())
    return rows.select("case", "score", *keys)


def _answer_keys(frame: pl.DataFrame, case: str = "case") -> list[str]:
    return [case, "repeat"] if "repeat" in frame else [case]
