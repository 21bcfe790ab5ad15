"""An eval that has not run yet: the truth, the grader, the design and the goal."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal

from truegap.stats.estimate import Limits

# MERGED: What a grader that errs makes of true rates, gaps and disagreements.


# Pass (1) or fail (0), for the old version and for the new.
Verdicts = tuple[int, int]
# How many labelled cases had each truth and each pair of the grader's verdicts.
Confusion = Mapping[tuple[Verdicts, Verdicts], float]
VERDICTS: tuple[Verdicts, ...] = ((1, 1), (1, 0), (0, 1), (0, 0))


def cells(old: float, gap: float, disagreement: float) -> dict[Verdicts, float]:
    """The share of cases with each pair of outcomes.

    >>> [round(share, 3) for share in cells(0.82, 0.03, 0.10).values()]
    [0.785, 0.035, 0.065, 0.115]
    """
    broken, fixed = (disagreement - gap) / 2, (disagreement + gap) / 2
    shares = (old - broken, broken, fixed, 1 - old - fixed)
    return {verdicts: max(share, 0.0) for verdicts, share in zip(VERDICTS, shares, strict=True)}


def possible_disagreement(old: float, new: float) -> tuple[float, float]:
    """The least and the most that versions with these pass rates can disagree."""
    return abs(new - old), min(old + new, 2 - old - new)


def chance_disagreement(old: float, new: float) -> float:
    """How often two unrelated versions disagree. Pairing then gains nothing."""
    return old * (1 - new) + new * (1 - old)


@dataclass(frozen=True)
class ErrorRates:
    """On a `shared` part of the cases, the grader errs on both versions' answers or on neither."""

    false_fail: float = 0.0
    false_pass: float = 0.0
    shared: float = 0.0

    @property
    def j(self) -> float:
        """The share of a true gap that the grader reports (Youden 1950)."""
        return 1 - self.false_fail - self.false_pass

    @property
    def errs(self) -> bool:
        return self.false_fail > 0 or self.false_pass > 0

    def reported(self, rate: float) -> float:
        """
        >>> round(ErrorRates(0.1, 0.1).reported(0.82), 3)
        0.756
        """
        return self.false_pass + self.j * rate

    def true(self, reported: float) -> float:
        """The inverse of `reported` (Rogan and Gladen 1978); it may lie outside 0 to 1."""
        return (reported - self.false_pass) / self.j

    def chance(self, truth: Verdicts, verdicts: Verdicts) -> float:
        """The chance that answers which are truly `truth` get these `verdicts`."""
        apart = 1.0
        for right, passed in zip(truth, verdicts, strict=True):
            apart *= self.reported(right) if passed else 1 - self.reported(right)
        misled = {(0, 0): self.false_fail, (1, 1): self.false_pass}
        together = misled.get(verdicts, 0.0) + self.j * (verdicts == truth)
        return self.shared * together + (1 - self.shared) * apart

    def disagreement(self, old: float, gap: float, disagreement: float) -> float:
        """How often the grader's two verdicts differ, given the truth.

        >>> round(ErrorRates(0.1, 0.1).disagreement(0.82, 0.03, 0.10), 3)
        0.244
        """
        truths = cells(old, gap, disagreement).items()
        return sum(
            share * self.chance(truth, split)
            for (truth, share), split in product(truths, ((1, 0), (0, 1)))
        )

    def true_disagreement(self, old: float, gap: float, reported: float) -> float:
        """The possible disagreement that comes closest to being `reported` so."""
        least, most = possible_disagreement(old, old + gap)
        low, high = (self.disagreement(old, gap, end) for end in (least, most))
        share = (reported - low) / (high - low) if high > low else 0.0
        return least + (most - least) * min(max(share, 0.0), 1.0)


# MERGED: An eval that has not run yet: the truth, the grader, the design and the goal.


Layout = Literal["paired", "unpaired", "single"]
PERFECT = ErrorRates()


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
    grader: ErrorRates = PERFECT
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

    def graded_by(self, grader: ErrorRates) -> "PlannedEval":
        """The same truth under another grader, with the same share of luck."""
        truth = self.true_disagreement if self.sd is None else 0.0
        other = replace(self, grader=grader, disagreement=truth, measured=None, least_margin=0.0)
        return replace(other, rerun_variance=self.luck * other.most_rerun_variance)


def _clip(value: float, limits: Limits) -> float:
    return max(min(value, limits[1]), limits[0])
