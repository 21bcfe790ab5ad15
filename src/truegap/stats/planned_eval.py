"""The model behind a power analysis: true scores, a grader that errs, a design and a goal.

The discordance of two versions is the share of cases that one gets right and the other wrong, as
in McNemar's test. Users know it as the option `disagreement`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal

from truegap.stats.estimate import Limits

# Pass (1) or fail (0), for the old version and for the new.
OutcomePair = tuple[int, int]
OUTCOME_PAIRS: tuple[OutcomePair, ...] = ((1, 1), (1, 0), (0, 1), (0, 0))
# The number of labelled cases with each (true outcomes, outcomes according to the grader).
PairedConfusion = Mapping[tuple[OutcomePair, OutcomePair], float]
Pairing = Literal["paired", "unpaired", "single"]


@dataclass(frozen=True)
class ErrorRates:
    """How a grader misclassifies the answers of two versions.

    Attributes:
        false_fail: The share of right answers that it fails.
        false_pass: The share of wrong answers that it passes.
        shared: The share of cases on which one draw decides both answers: the grader fails both,
            passes both, or gets both right. On the other cases its errors are independent.

    References:
        Youden (1950), Cancer 3:32. Rogan and Gladen (1978), Am. J. Epidemiology 107:71.
    """

    false_fail: float = 0.0
    false_pass: float = 0.0
    shared: float = 0.0

    @property
    def j(self) -> float:
        """Youden's J: the share of a true gap that the grader reports."""
        return 1 - self.false_fail - self.false_pass

    @property
    def errs(self) -> bool:
        """Whether either error rate is above zero."""
        return self.false_fail > 0 or self.false_pass > 0

    def observed_rate(self, true_rate: float) -> float:
        """The pass rate that the grader reports for a version with this true rate.

        >>> round(ErrorRates(0.1, 0.1).observed_rate(0.82), 3)  # 0.82 × 0.9 + 0.18 × 0.1
        0.756
        """
        return self.false_pass + self.j * true_rate

    def true_rate(self, observed_rate: float) -> float:
        """The Rogan–Gladen estimate, the inverse of `observed_rate`. It may lie outside 0 to 1."""
        return (observed_rate - self.false_pass) / self.j

    def probability(self, truth: OutcomePair, graded: OutcomePair) -> float:
        """The probability that two answers whose true outcomes are `truth` are `graded` so."""
        independent = 1.0
        for right, passed in zip(truth, graded, strict=True):
            independent *= self.observed_rate(right) if passed else 1 - self.observed_rate(right)
        both_misled = {(0, 0): self.false_fail, (1, 1): self.false_pass}
        together = both_misled.get(graded, 0.0) + self.j * (graded == truth)
        return self.shared * together + (1 - self.shared) * independent

    def observed_discordance(self, old: float, gap: float, discordance: float) -> float:
        """The discordance that the grader reports, from the true rate, gap and discordance.

        >>> round(ErrorRates(0.1, 0.1).observed_discordance(0.82, 0.03, 0.10), 3)
        0.244
        """
        truths = joint_probabilities(old, gap, discordance).items()
        return sum(
            share * self.probability(truth, discordant)
            for (truth, share), discordant in product(truths, ((1, 0), (0, 1)))
        )

    def true_discordance(self, old: float, gap: float, observed: float) -> float:
        """The inverse of `observed_discordance`, limited to what the true rates make possible."""
        least, most = discordance_bounds(old, old + gap)
        low, high = (self.observed_discordance(old, gap, end) for end in (least, most))
        share = (observed - low) / (high - low) if high > low else 0.0
        return least + (most - least) * _clip(share, (0.0, 1.0))


PERFECT_GRADER = ErrorRates()


@dataclass(frozen=True, kw_only=True)
class PlannedEval:
    """An eval that has not run yet, with one value for every input of a power analysis.

    Its goal is a confidence interval of `margin` either way, if that is set. Otherwise it is to
    rule out a loss of `noninferiority_margin`, if that is above zero, or else to detect `gap`.

    Attributes:
        old: The old version's true score.
        gap: The true effect size: the new version's score minus the old one's.
        pairing: Whether two versions share their cases, have separate ones, or there is only one.
        discordance: The true discordance.
        measured_discordance: A discordance that was read from graded results, and so already
            includes the grader's errors. It takes the place of `discordance`.
        grader: The grader's error rates.
        sd: The standard deviation of the paired differences, or of one version's scores if they
            are not paired. None for pass/fail scores.
        bounds: The lowest and the highest possible score.
        repeats: How many times each version answers each case.
        rerun_variance: The variance of one answer's score from run to run.
        cluster_size: The number of cases in a cluster.
        icc: The intraclass correlation of the cases in a cluster.
        margin: The half-width of the confidence interval to aim for.
        irreducible_margin: The half-width that uncertain error rates leave at any sample size.
        noninferiority_margin: The true loss that a `within` gate must rule out.
        direction: The sign of the gap to detect. For a `within` gate, the sign of a gain.
        alpha: The two-sided significance level.
        power: The power to aim for.
        conservative: Whether the user chose the conservative interval.
    """

    old: float
    gap: float = 0.0
    pairing: Pairing = "paired"
    discordance: float = 0.0
    measured_discordance: float | None = None
    grader: ErrorRates = PERFECT_GRADER
    sd: float | None = None
    bounds: Limits = (0.0, 1.0)
    repeats: int = 1
    rerun_variance: float = 0.0
    cluster_size: float = 1.0
    icc: float = 0.0
    margin: float | None = None
    irreducible_margin: float = 0.0
    noninferiority_margin: float = 0.0
    direction: int = 1
    alpha: float = 0.05
    power: float = 0.8
    conservative: bool = False

    @property
    def paired(self) -> bool:
        """Whether both versions answer the same cases."""
        return self.pairing == "paired"

    @property
    def pass_fail(self) -> bool:
        """Whether a case's score can only be 0 or 1."""
        return self.sd is None and self.repeats == 1

    @property
    def clustered(self) -> bool:
        """Whether a cluster holds more than one case."""
        return self.cluster_size > 1

    @property
    def uses_conservative_interval(self) -> bool:
        """Whether the conservative interval decides, as it does for every `within` gate."""
        return self.conservative or self.noninferiority_margin > 0

    @property
    def observed_scores(self) -> tuple[float, float]:
        """The scores that the grader is expected to report for the old and the new version."""
        return self.grader.observed_rate(self.old), self.grader.observed_rate(self.old + self.gap)

    @property
    def observed_gap(self) -> float:
        """The gap that the grader is expected to report."""
        return self.grader.j * self.gap

    @property
    def null_gain(self) -> float:
        """The observed gain under the null hypothesis, which the lower limit must exceed."""
        return -self.grader.j * self.noninferiority_margin

    @property
    def distance_from_null(self) -> float:
        """How far the observed gain is expected to lie above `null_gain`."""
        return self.direction * self.observed_gap - self.null_gain

    @cached_property
    def true_discordance(self) -> float:
        """The true discordance, limited to what the two pass rates make possible."""
        if self.measured_discordance is not None:
            return self.grader.true_discordance(self.old, self.gap, self.measured_discordance)
        return _clip(self.discordance, discordance_bounds(self.old, self.old + self.gap))

    @cached_property
    def observed_discordance(self) -> float:
        """The discordance that the grader is expected to report."""
        if self.measured_discordance is not None:
            return _clip(self.measured_discordance, discordance_bounds(*self.observed_scores))
        return self.grader.observed_discordance(self.old, self.gap, self.true_discordance)

    @cached_property
    def answer_variances(self) -> tuple[float, ...]:
        """With no repeats, the variance of a paired difference, or else of each version's score."""
        scores = self.observed_scores[: 2 if self.pairing == "unpaired" else 1]
        if self.sd is not None:
            return (self.sd**2,) * len(scores)
        if self.paired:
            return (max(self.observed_discordance - self.observed_gap**2, 0.0),)
        return tuple(max(rate * (1 - rate), 0.0) for rate in scores)

    @property
    def max_rerun_variance(self) -> float:
        """The `rerun_variance` that would account for all of the variance."""
        return sum(self.answer_variances) / (1 if self.pairing == "single" else 2)

    @property
    def rerun_share(self) -> float:
        """The share of the variance that comes from run-to-run noise, which repeats average out."""
        most = self.max_rerun_variance
        return min(self.rerun_variance / most, 1.0) if most else 0.0

    @property
    def case_variances(self) -> tuple[float, ...]:
        """`answer_variances`, after each case's repeats are averaged."""
        remaining = 1 - self.rerun_share * (1 - 1 / self.repeats)
        return tuple(variance * remaining for variance in self.answer_variances)

    @property
    def design_effect(self) -> float:
        """The factor by which clustering multiplies the variance of a mean (Kish 1965).

        >>> PlannedEval(old=0.5, cluster_size=11, icc=0.1).design_effect
        2.0
        """
        return 1 + (self.cluster_size - 1) * self.icc

    def graded_by(self, grader: ErrorRates) -> "PlannedEval":
        """The same true scores and the same `rerun_share`, under another grader."""
        regraded = replace(
            self,
            grader=grader,
            discordance=self.true_discordance if self.sd is None else 0.0,
            measured_discordance=None,
            irreducible_margin=0.0,
        )
        return replace(regraded, rerun_variance=self.rerun_share * regraded.max_rerun_variance)


def joint_probabilities(old: float, gap: float, discordance: float) -> dict[OutcomePair, float]:
    """The cells of the paired 2×2 table, from its margins and its discordance.

    Args:
        old: The old version's pass rate.
        gap: The new version's pass rate minus `old`.
        discordance: The share of cases that only one version passes.

    Returns:
        The share of cases with each pair of outcomes.

    >>> [round(share, 3) for share in joint_probabilities(0.82, 0.03, 0.10).values()]
    [0.785, 0.035, 0.065, 0.115]
    """
    broken, fixed = (discordance - gap) / 2, (discordance + gap) / 2
    shares = (old - broken, broken, fixed, 1 - old - fixed)
    return {pair: max(share, 0.0) for pair, share in zip(OUTCOME_PAIRS, shares, strict=True)}


def discordance_bounds(old: float, new: float) -> tuple[float, float]:
    """The Fréchet bounds: the least and the most discordance that two pass rates permit.

    >>> discordance_bounds(old=0.5, new=0.75)
    (0.25, 0.75)
    """
    return abs(new - old), min(old + new, 2 - old - new)


def independent_discordance(old: float, new: float) -> float:
    """The discordance of independent versions with these pass rates, where pairing gains nothing.

    >>> independent_discordance(old=0.5, new=0.75)
    0.5
    """
    return old * (1 - new) + new * (1 - old)


def _clip(value: float, limits: Limits) -> float:
    return max(min(value, limits[1]), limits[0])
