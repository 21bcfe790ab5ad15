"""Metrics other than the deciding one: their values, their scale, and their ratio."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf

import polars as pl

from truegap.errors import InputError, quoted
from truegap.estimate.study import Study
from truegap.infer.comparable import refuse_other_units
from truegap.questions.parts.repeats import answer_keys, estimable, graded_rows, side_study
from truegap.scores.cases import GROUPS, Cases
from truegap.scores.pairs import Pairs
from truegap.scores.table import EXPENSES, Scores
from truegap.spec.metric import Metric
from truegap.spec.scale import Scale, find_scale, is_expense
from truegap.stats.estimate import Fit
from truegap.stats.quantiles import fit_quantile, fit_quantile_ratio
from truegap.stats.sample import Sample
from truegap.stats.unbounded import RETRY, TIMEOUT, fit_mean_ratio

_TIME = re.compile(r"latency|duration|seconds|elapsed|time|ttft|(\b|_)ms\b", re.IGNORECASE)
_COUNT = re.compile(
    r"length|count|calls|steps|turns|words|chars|retries|tokens|cost|price|latency|^(n|num)[_ ]",
    re.IGNORECASE,
)
_SCORE = pl.col("score")


@dataclass(frozen=True, eq=False)
class Measure:
    """A study whose score is another metric, which the user knows as `name`."""

    name: str
    study: Study
    _answers: dict[tuple[Cases, float | None], Cases] = field(default_factory=dict)

    @classmethod
    def of(cls, study: Study, column: str, name: str, amount: bool = False) -> "Measure":
        """`amount` says that the metric is like cost whatever its name, unless it is pass/fail."""
        scores = study.scores
        if column == "score":
            return cls(name, side_study(study, scores))
        _refuse_shared(scores, column, name)
        values = scores.numbers(column).alias("score")
        expense = column in EXPENSES or is_expense(name)
        whole = bool(_COUNT.search(name)) and bool((values >= 1).any())
        if expense or whole or (amount and not values.is_in([0.0, 1.0]).all()):
            scale = _amounts(scores, values, name, expense)
        else:
            try:
                scale = find_scale(values, name, scores.where)
            except InputError as error:
                # The rest of the message is about --scale, which is not this metric's.
                advice = "If it means that nothing was measured, leave the cell empty."
                raise InputError(f"{name}: {str(error).splitlines()[0]}\n{advice}") from None
        if _TIME.search(name) and expense and (values == 0).any() and not (values == 1).any():
            # Unless times are rounded to whole units, only a cache answers in no time at all.
            values = values.replace(0.0, None)
        frame = scores.frame.with_columns(values)
        return cls(
            name, side_study(study, replace(scores, frame=frame, metric=Metric(name, scale)))
        )

    @property
    def scale(self) -> Scale:
        return self.study.scores.scale

    @property
    def relative(self) -> bool:
        """Whether changes are read as shares of the old value, as for cost."""
        return self.scale.bounds == (0, inf)

    @property
    def is_time(self) -> bool:
        return bool(_TIME.search(self.name))

    @property
    def spike(self) -> float:
        """A rare value to allow for, as a multiple of the mean."""
        return TIMEOUT if self.is_time else RETRY

    @cached_property
    def everything(self) -> Pairs:
        return self.study.pair(*self.study.scores.versions)

    def answers(self, cases: Cases, filling: float | None = None) -> Cases:
        """A row for each answer to `cases`: a percentile of case means would hide the slow ones.

        Each case still weighs the same, and its answers count as one cluster. `filling` stands in
        for values that are missing.
        """
        if (cases, filling) not in self._answers:
            scores, table = self.study.scores, cases.frame
            rows = graded_rows(scores, cases.version)
            if "judge_run" in scores.frame:
                rows = rows.group_by(answer_keys(scores.frame)).agg(_SCORE.mean())
            known = table.select("case", *(g for g in GROUPS if g in table)).with_row_index("place")
            frame = known.lazy().join(rows.select("case", "score"), on="case", how="left")
            frame = frame.drop_nulls() if filling is None else frame.fill_null(filling)
            frame = frame.with_columns(
                count=pl.len() / known.height / pl.len().over("place"),
                cluster="cluster" if "cluster" in table else "place",
            )
            self._answers[cases, filling] = replace(cases, frame=frame.collect())
        return self._answers[cases, filling]

    def level(self, cases: Cases, quantile: float | None) -> Fit | None:
        """One version's mean or percentile. Every one of `cases` must have a value."""
        if not self.enough(cases):
            return None
        if quantile is None:
            return self.study.score(cases)
        answers = self.answers(cases) if _repeated(cases) else cases
        return fit_quantile(self.study.sample(answers), quantile)

    def enough(self, *sides: Cases) -> bool:
        return all(estimable(self.study, side, least=2) for side in sides)

    def ratio(
        self,
        pairs: Pairs,
        quantile: float | None,
        spike: float | None = None,
        fillings: tuple[float | None, float | None] = (None, None),
    ) -> Fit | None:
        """New over old; None where either is 0. `fillings` stand in for missing values."""
        if quantile is None:
            old, new = self._samples(pairs)
            return fit_mean_ratio(old, new, pairs.paired, spike)
        if _repeated(pairs.old) or _repeated(pairs.new):
            sides = map(self.answers, (pairs.old, pairs.new), fillings)
            old, new = map(self.study.sample, sides)
        else:
            old, new = self._samples(pairs)
        return fit_quantile_ratio(old, new, quantile, pairs.paired)

    def _samples(self, pairs: Pairs) -> list[Sample]:
        if pairs.paired:
            return self.study.samples(pairs.old, pairs.old.frame["score"], pairs.new.frame["score"])
        return [self.study.sample(side) for side in (pairs.old, pairs.new)]


def _repeated(cases: Cases) -> bool:
    return bool((cases.frame["answers"] > 1).any())


def _amounts(scores: Scores, values: pl.Series, name: str, expense: bool) -> Scale:
    if (negative := values < 0).any():
        row = negative.arg_true()[0]
        raise InputError(
            f"{scores.where(row)}: the {name} is {values[row]:g}, below 0. If it means that "
            "nothing was measured, leave the cell empty."
        )
    return Scale(0.0, inf, lower_is_better=expense, typical=float(str(values.mean() or 1.0)))


def _refuse_shared(scores: Scores, column: str, name: str) -> None:
    """Two ways in which a column can seem to compare the versions, and does not."""
    used = [scores.origins[place].input for place in scores.frame["_origin"].unique()]
    if sum(source.rows for source in used) < scores.frame.height:
        raise InputError(
            f"In a table with a column per version, {quoted(name)} is the same for all of them. "
            "Use a row per answer to compare it."
        )
    refuse_other_units({spelling for spelling, known in scores.names.items() if known == column})
