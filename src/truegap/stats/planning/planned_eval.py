"""An eval that has not run yet: the truth, the grader, the design and the goal."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from truegap.stats.estimate import Limits
from truegap.stats.planning.grader import Grader, possible_disagreement

Layout = Literal["paired", "unpaired", "single"]
PERFECT = Grader()


@dataclass(frozen=True, kw_only=True)
class PlannedEval:
    """`old`, `gap` and `disagreement` are true values; the `observed_` ones are the grader's.

    Scores are pass/fail unless they have an `sd`: of the differences if paired, and of one
    version's scores if not. The goal is an interval of `margin` either way, if there is one;
    else to rule out a loss of `allowed`; else to show the gap. `direction` is the sign of the gap
    to show, or of a gain.
    """

    old: float
    gap: float = 0.0
    layout: Layout = "paired"
    disagreement: float = 0.0
    # A disagreement read from graded results. It holds the grader's noise already.
    measured: float | None = None
    grader: Grader = PERFECT
    sd: float | None = None
    bounds: Limits = (0.0, 1.0)
    repeats: int = 1
    # The variance of one answer's score from run to run.
    rerun_variance: float = 0.0
    cluster_size: float = 1.0
    icc: float = 0.0
    margin: float | None = None
    # The margin that uncertain error rates leave, however many cases there are.
    least_margin: float = 0.0
    allowed: float = 0.0
    direction: int = 1
    alpha: float = 0.05
    power: float = 0.8
    conservative: bool = False

    @property
    def paired(self) -> bool:
        return self.layout == "paired"

    @property
    def pass_fail(self) -> bool:
        """Whether a case's score can only be 0 or 1."""
        return self.sd is None and self.repeats == 1

    @property
    def clustered(self) -> bool:
        return self.cluster_size > 1

    @property
    def cautious(self) -> bool:
        """Whether the conservative interval decides, as it does for every `within` gate."""
        return self.conservative or self.allowed > 0

    @property
    def observed_scores(self) -> tuple[float, float]:
        return self.grader.reported(self.old), self.grader.reported(self.old + self.gap)

    @property
    def observed_gap(self) -> float:
        return self.grader.j * self.gap

    @property
    def null(self) -> float:
        """What the lower limit of the observed gain must clear."""
        return -self.grader.j * self.allowed

    @property
    def distance(self) -> float:
        """How far the observed gain is expected to lie above `null`."""
        return self.direction * self.observed_gap - self.null

    @cached_property
    def true_disagreement(self) -> float:
        """Held to what the rates permit: a larger gap needs more cases to change."""
        if self.measured is not None:
            return self.grader.true_disagreement(self.old, self.gap, self.measured)
        return _clip(self.disagreement, possible_disagreement(self.old, self.old + self.gap))

    @cached_property
    def observed_disagreement(self) -> float:
        if self.measured is not None:
            return _clip(self.measured, possible_disagreement(*self.observed_scores))
        return self.grader.disagreement(self.old, self.gap, self.true_disagreement)

    @cached_property
    def answer_variances(self) -> tuple[float, ...]:
        """With one answer a case: the variance of a difference if paired, else of each score."""
        scores = self.observed_scores[: 2 if self.layout == "unpaired" else 1]
        if self.sd is not None:
            return (self.sd**2,) * len(scores)
        if self.paired:
            return (max(self.observed_disagreement - self.observed_gap**2, 0.0),)
        return tuple(max(rate * (1 - rate), 0.0) for rate in scores)

    @property
    def most_rerun_variance(self) -> float:
        """The `rerun_variance` at which all that varies is the luck of the run."""
        return sum(self.answer_variances) / (1 if self.layout == "single" else 2)

    @property
    def luck(self) -> float:
        """The share of the variance that a rerun draws afresh."""
        most = self.most_rerun_variance
        return min(self.rerun_variance / most, 1.0) if most else 0.0

    @property
    def variances(self) -> tuple[float, ...]:
        """`answer_variances`, once each case's repeats are averaged."""
        kept = 1 - self.luck * (1 - 1 / self.repeats)
        return tuple(variance * kept for variance in self.answer_variances)

    @property
    def effect(self) -> float:
        """How many times clusters multiply the variance of a mean (Kish 1965)."""
        return 1 + (self.cluster_size - 1) * self.icc

    def graded_by(self, grader: Grader) -> "PlannedEval":
        """The same truth under another grader, with the same share of luck."""
        truth = self.true_disagreement if self.sd is None else 0.0
        other = replace(self, grader=grader, disagreement=truth, measured=None, least_margin=0.0)
        return replace(other, rerun_variance=self.luck * other.most_rerun_variance)


def _clip(value: float, limits: Limits) -> float:
    return max(min(value, limits[1]), limits[0])
