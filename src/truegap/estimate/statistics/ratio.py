"""A ratio of sums, such as errors per word or cost per solved case."""

from dataclasses import replace
from math import inf

import polars as pl

from truegap.errors import InputError, quoted
from truegap.estimate.statistics.answers import answers_of, case_means, with_answers
from truegap.estimate.statistics.smooth import Smooth
from truegap.estimate.study import Study
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.spec.scale import Scale
from truegap.stats.estimate import Fit
from truegap.stats.influence import Influence
from truegap.stats.ratios import fit_ratio, ratio_of_sums
from truegap.stats.sample import Floats

_TOP, _BOTTOM = pl.col("_top"), pl.col("_bottom")


class Ratio(Smooth):
    # Whether no answer's top is above its bottom, as with tests passed per test.
    part_of_whole = False
    # The bottom of an ordinary answer, and the largest ratio that any has.
    usual = largest = 1.0

    def prepared(self, scores: Scores) -> Scores:
        """An answer's score is its own ratio, or just its top where its bottom is 0."""
        metric, per = scores.metric, str(scores.metric.per)
        column = scores.column(per, "--per")
        if column == "score":
            raise InputError(
                f"--per names {quoted(per)}, which is the metric itself. Name the one "
                "to divide with --metric."
            )
        frame = scores.frame.with_columns(_top="score", _bottom=scores.numbers(column))
        for name, values in ((metric.name, frame["_top"]), (per, frame["_bottom"])):
            if (values < 0).any():
                raise InputError(
                    f"{scores.where((values < 0).arg_true()[0])}: {quoted(name)} is below 0, and "
                    "--per divides amounts. If nothing was measured, leave the cell empty."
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
