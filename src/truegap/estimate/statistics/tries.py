"""pass@K and pass^K: the chance that any of K tries at a case passes, or that all do."""

from dataclasses import replace

import numpy as np
import polars as pl

from truegap.errors import InputError
from truegap.estimate.statistics.mean import Mean
from truegap.estimate.study import Study
from truegap.scores.cases import Cases, reduce
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.stats.pass_at_k import all_of
from truegap.stats.sample import Floats
from truegap.units import counted

_SCORE, _ANSWERS, _UNSCORED = pl.col("score"), pl.col("answers"), pl.col("unscored")


class Tries(Mean):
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
