"""The mean: a pass rate, or an average score."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from truegap.core.cases import GROUPS, Cases, Pairs, reduce
from truegap.core.messages import InputError, Option, UserText
from truegap.core.scores import Scores
from truegap.core.spec import Scale
from truegap.core.units import counted
from truegap.estimate.study import Estimator, Study
from truegap.stats.bootstrap import bootstrap_mean
from truegap.stats.estimate import Fit, Limits, difference
from truegap.stats.influence import Influence, allowing_bias, fit_gap, fit_ratio, ratio_of_sums
from truegap.stats.means import fit_paired_gap, fit_score, fit_unpaired_gap
from truegap.stats.repeats import all_of
from truegap.stats.sample import Floats

# MERGED: The mean: a pass rate, or an average score.


class Mean(Estimator):
    def score(self, study: Study, cases: Cases) -> Fit:
        sample, method, bounds = study.sample(cases), study.method, study.scores.scale.bounds
        fit = fit_score(sample, bounds, cases.pass_fail, method.name == "conservative")
        if method.name == "bootstrap":
            return usable(bootstrap_mean(sample, method.seed), fit, bounds)
        return fit

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        low, high = bounds = study.scores.scale.bounds
        resampled = study.method.name == "bootstrap" and not conservative
        if not pairs.paired:
            if resampled:
                return resampled_difference(self, study, pairs)
            old, new = study.sample(pairs.old), study.sample(pairs.new)
            return fit_unpaired_gap(old, new, bounds, pairs.pass_fail, conservative)
        sample = study.differences(pairs)
        fit = fit_paired_gap(sample, bounds, pairs.pass_fail, conservative)
        if resampled:
            return usable(bootstrap_mean(sample, study.method.seed), fit, (low - high, high - low))
        return fit


def resampled_difference(statistic: Estimator, study: Study, pairs: Pairs) -> Fit:
    """The gap between separate sets of cases, from the bootstrap of each."""
    old, new = (statistic.score(study, side) for side in (pairs.old, pairs.new))
    return difference(new, old, f"mover-{new.method}")


def usable(fit: Fit, fallback: Fit, bounds: Limits) -> Fit:
    """Resampling cannot show what the cases do not: where they hardly vary, use `fallback`."""
    low, high = fit.limits(0.5)
    return fallback if high - low <= 1e-12 * abs(fit.estimate) else fit.within(bounds)


# MERGED: What the statistics share that are smooth functions of all the cases, and no mean of
# them.


Weights = Mapping[str, float] | None


class Smooth(Estimator):
    """A statistic gives each case's `influence` and one version's `fit`. Gaps follow from those."""

    averages = False
    allows = frozenset()
    # What the cases must hold for the statistic to exist, as in "needs a positive case".
    needs = ""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Cases, tuple[Weights, Influence]] = WeakKeyDictionary()

    @abstractmethod
    def influence(self, cases: Cases, weights: Floats) -> Influence:
        """`weights` has each case's share of the whole."""

    @abstractmethod
    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        """One version's statistic, before any allowance for its bias."""

    def found(self, study: Study, cases: Cases) -> Influence:
        """The influence of `cases` in this study, which is worked out once."""
        mix = study.design.weights
        if cases not in self._known or self._known[cases][0] is not mix:
            if not self.defined(study.weighed(cases)):
                raise InputError(
                    f"For {cases.version} there is no {self.words}, which needs {self.needs}. "
                    "Add such cases, or choose another statistic."
                )
            self._known[cases] = mix, self.influence(cases, case_weights(cases, mix))
        return self._known[cases][1]

    def values(self, study: Study, cases: Cases) -> pl.Series:
        found = self.found(study, cases)
        return pl.Series(found.estimate + found.pulls)

    def score(self, study: Study, cases: Cases) -> Fit:
        fit = self.fit(study, cases, study.method.name == "conservative")
        return allowing_bias(fit, self.found(study, cases).bias).within(self.bounds(study))

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        sides, (low, high) = (pairs.old, pairs.new), self.bounds(study)
        found = [self.found(study, side) for side in sides]
        fits = [self.fit(study, side, conservative) for side in sides]
        fit = fit_gap(found, fits, study.both(pairs) if pairs.paired else None, conservative)
        return fit.within((low - high, high - low))

    def bounds(self, study: Study) -> tuple[float, float]:
        return study.scores.scale.bounds


def case_weights(cases: Cases, mix: Weights) -> Floats:
    if not mix:
        return np.full(cases.size, 1 / cases.size)
    share = pl.col("slice").replace_strict(dict(mix), default=0.0, return_dtype=pl.Float64)
    weights = cases.frame.select(share / pl.len().over("slice")).to_series().to_numpy()
    return np.asarray(weights / weights.sum())


# MERGED: Cases that keep their single answers, for the statistics that a case's mean would
# mislead.


def with_answers(
    scores: Scores, *columns: str, rows: pl.DataFrame | None = None
) -> dict[str, Cases]:
    """Each version's cases, with the `score` and `columns` of their answers in `values`.

    `rows` are the answers, where they are not the rows of the table. If any case of any version
    has several, `values` holds lists.
    """
    rows = scores.frame if rows is None else rows
    rows = rows.select("version", "case", values=pl.struct("score", *columns))
    cases, parts = reduce(scores), rows.partition_by("version", as_dict=True)
    repeated = rows.height > sum(side.frame.height for side in cases.values())

    def attached(side: Cases) -> Cases:
        own = parts[side.version,].drop("version")
        if repeated:
            own = own.group_by("case").agg("values")
        if own["case"].equals(side.frame["case"]):
            return replace(side, frame=side.frame.with_columns(own["values"]))
        return replace(side, frame=side.frame.join(own, on="case", maintain_order="left"))

    return {version: attached(side) for version, side in cases.items()}


def repeated(cases: Cases) -> bool:
    return isinstance(cases.frame["values"].dtype, pl.List)


def answers_of(cases: Cases) -> pl.DataFrame:
    """A row for each answer that counts: its case's `place` and groups, and its `share` of it.

    The score is null only for an unscored answer that counts as a failure.
    """
    groups = [group for group in GROUPS if group in cases.frame]
    frame = cases.frame.select(*groups, "answers", "values").with_row_index("place")
    if repeated(cases):
        frame = frame.explode("values")
    frame = frame.unnest("values")
    # A case that the version never ran holds the other version's answers, for what they say of it.
    frame = frame.with_columns(score=pl.when(pl.col("answers") > 0).then("score")).drop("answers")
    if cases.failure is None:
        frame = frame.drop_nulls("score")
    return frame.with_columns(share=1 / pl.len().over("place") if repeated(cases) else 1.0)


def case_means(cases: Cases, answers: pl.DataFrame, *values: pl.Expr) -> list[pl.Series]:
    """For each of `cases`, the mean of each of these `values` over its `answers`."""
    named = {f"value{place}": value.cast(pl.Float64) for place, value in enumerate(values)}
    frame = answers.select("place", **named)
    if repeated(cases):
        # Rounding keeps the order of the rows out of the last digit, and so out of ties.
        frame = frame.group_by("place").agg(pl.all().mean().round_sig_figs(13)).sort("place")
    return frame.drop("place").get_columns()


# MERGED: A ratio of sums, such as errors per word or cost per solved case.


_TOP, _BOTTOM = pl.col("_top"), pl.col("_bottom")


class Ratio(Smooth):
    # Whether no answer's top is above its bottom, as with tests passed per test.
    part_of_whole = False
    # The bottom of an ordinary answer, and the largest ratio that any has.
    usual = largest = 1.0

    def prepared(self, scores: Scores) -> Scores:
        """An answer's score is its own ratio, or just its top where its bottom is 0."""
        metric, per = scores.metric, str(scores.metric.per)
        column = scores.column(per, Option("per"))
        if column == "score":
            raise InputError(
                "{} names {}, which is the metric itself. Name the one to divide with {}.",
                Option("per"),
                UserText(per),
                Option("metric"),
            )
        frame = scores.frame.with_columns(_top="score", _bottom=scores.numbers(column))
        for name, values in ((metric.name, frame["_top"]), (per, frame["_bottom"])):
            if (values < 0).any():
                raise InputError(
                    "{}: {} is below 0, and {} divides amounts. If nothing was measured, leave "
                    "the cell empty.",
                    scores.where((values < 0).arg_true()[0]),
                    UserText(name),
                    Option("per"),
                )
        frame = frame.with_columns(score=_TOP / _BOTTOM.replace(0.0, 1.0))
        scored = frame.select("version", "score", _TOP, _BOTTOM).drop_nulls()
        self.words, self.needs = f"{metric.name} per {per}", f"a case whose {per} is above 0"
        counts = scored.select(((_TOP % 1 == 0) & (_BOTTOM % 1 == 0)).all()).item()
        self.part_of_whole = counts and (scored["_top"] <= scored["_bottom"]).all()
        self.usual = scored.select(_BOTTOM.filter(_BOTTOM > 0).mean()).item() or 1.0
        self.largest = scored.select(pl.col("score").max()).item() or 1.0
        ratios = scored.group_by("version").agg(_TOP.sum() / _BOTTOM.sum())["_top"]
        # Counts that stay below their whole, as word errors do, are read as a percentage.
        high = 1.0 if counts and (ratios <= 1).all() else inf
        typical = 1.0 if high == 1 else float(str(ratios.filter(ratios.is_finite()).mean() or 1.0))
        scale = Scale(0.0, high, False, metric.scale.lower_is_better, typical)
        # The metric's own name must still find its own values, for a guard on them.
        names = {own: "_top" if name == "score" else name for own, name in scores.names.items()}
        metric = replace(
            metric, name=self.words, scale=scale, statistic="ratio", per=None, column="score"
        )
        return replace(scores, frame=frame, metric=metric, names=names)

    def cases(self, study: Study) -> dict[str, Cases]:
        return with_answers(study.scores, "_top", "_bottom")

    def sums(self, cases: Cases) -> list[pl.Series]:
        """Each case's top and bottom. An answer that failed has the ratio of a failure."""
        failure = cases.failure or 0.0
        # With no bottom recorded, a failure that is costly has solved nothing.
        bottom = _BOTTOM.fill_null(0.0 if failure else self.usual)
        top = pl.when(pl.col("score").is_null()).then(failure * bottom.replace(0.0, self.usual))
        return case_means(cases, answers_of(cases), top.otherwise(_TOP), bottom)

    def defined(self, cases: Cases) -> bool:
        return bool((self.sums(cases)[1] > 0).any())

    def influence(self, cases: Cases, weights: Floats) -> Influence:
        top, bottom = (sums.to_numpy() for sums in self.sums(cases))
        return ratio_of_sums(top, bottom, weights, self.largest)

    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        top, bottom = study.samples(cases, *self.sums(cases))
        return fit_ratio(top, bottom, self.largest, self.part_of_whole, conservative)

    def changes(self, study: Study, pairs: Pairs) -> pl.Series:
        (top, bottom), (new_top, new_bottom) = self.sums(pairs.old), self.sums(pairs.new)
        return new_top - top - self.found(study, pairs.old).estimate * (new_bottom - bottom)

    def bounds(self, study: Study) -> tuple[float, float]:
        return 0.0, 1.0 if self.part_of_whole else inf


# MERGED: pass@K and pass^K: the chance that any of K tries at a case passes, or that all do.


_SCORE, _ANSWERS, _UNSCORED = pl.col("score"), pl.col("answers"), pl.col("unscored")


class PassAtK(Mean):
    """Each case's score is its unbiased chance, so the rest is as for any mean."""

    allows = frozenset({"sequential", "bootstrap"})

    def __init__(self, kind: str, k: str) -> None:
        self.every, self.k, self.words = kind == "^", int(k), f"pass{kind}{k}"

    def prepared(self, scores: Scores) -> Scores:
        if not self.k:
            raise InputError(f"There is no {self.words}: it takes one try or more.")
        if not scores.scale.pass_fail:
            raise InputError(
                f"{self.words} counts passes, and {scores.metric.name} is not pass/fail. Turn the "
                "scores into passes first, or leave out the statistic."
            )
        if not scores.scale.lower_is_better:
            return scores
        # Where 1 marks a fault, a pass is a 0.
        scale = replace(scores.scale, lower_is_better=False)
        metric = replace(scores.metric, scale=scale, column="score")
        return replace(scores, frame=scores.frame.with_columns(score=1 - _SCORE), metric=metric)

    def cases(self, study: Study) -> dict[str, Cases]:
        scores, frame = study.scores, study.scores.frame
        if "judge_run" in frame:
            # An answer passes by the judge's majority; a tie goes by the first grading.
            answer = [name for name in ("version", "case", "repeat") if name in frame]
            first, mean = _SCORE.sort_by("judge_run").drop_nulls().first(), _SCORE.mean()
            majority = pl.when(mean == 0.5).then(first).otherwise(mean.round())
            scores = replace(scores, frame=frame.with_columns(score=majority.over(answer)))
        return {version: self._chances(side) for version, side in reduce(scores).items()}

    def _chances(self, cases: Cases) -> Cases:
        """A case that lacks some of its K answers has that many more unscored."""
        frame = cases.frame
        if (usual := frame["answers"].sort()[frame.height // 2]) < self.k:
            raise InputError(
                f"{self.words} needs {self.k:,} answers to each case, and most cases of "
                f"{cases.version} have {counted(usual, 'answer')} or fewer. Run more repeats, or "
                "choose a smaller number."
            )
        scored = _ANSWERS - _UNSCORED
        answers = pl.max_horizontal(_ANSWERS, self.k).cast(pl.UInt32)
        passes = (_SCORE.fill_null(0) * scored).round()
        frame = frame.with_columns(values=passes, answers=answers, unscored=answers - scored)
        chance = self._chance(frame["values"], frame["answers"] - frame["unscored"])
        frame = frame.with_columns(score=pl.when(scored >= self.k).then(chance))
        return replace(cases, frame=frame, pass_fail=frame["answers"].max() == self.k)

    def _chance(self, passes: pl.Series, answers: pl.Series) -> pl.Series:
        good: Floats = passes.to_numpy()
        tries = np.maximum(answers.to_numpy().astype(float), self.k)
        if self.every:
            return pl.Series(all_of(good, tries, self.k))
        return pl.Series(1 - all_of(tries - good, tries, self.k))

    def values(self, study: Study, cases: Cases) -> pl.Series:
        """An unscored answer that counts as a failure is one failed try, and no failed case."""
        frame = cases.frame
        if cases.failure != 0:
            return frame["score"]
        return self._chance(frame["values"] * (frame["answers"] > 0), frame["answers"])

    def changes(self, study: Study, pairs: Pairs) -> pl.Series:
        return (self.values(study, pairs.new) - self.values(study, pairs.old)).round(12)
