"""A stratified two-phase sample: the score confidence interval for its mean, and its allocation.

Cases are sampled, split into strata by what the grader said, and a few in each stratum are
labelled. The estimate and its variance are Cochran's (1977, chapter 12). As in Lang (2008), each
candidate mean is tested with the variance of the maximum-likelihood distributions that have that
mean. So a stratum whose n labels show no error still has an upper limit of about 3/n on its rate.

The loops are plain Python: on the dozen numbers of a usual audit it is faster than numpy.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import product
from math import inf, log, prod, sqrt
from operator import sub
from typing import NamedTuple

from truegap.stats.estimate import LARGEST_Z, Fit, Limits, alpha_of, t_quantile, z_quantile
from truegap.stats.roots import solve

# With no events in n trials, the score test's upper limit of 3.84/n over the mid-p limit of 3/n.
_SCORE_OVER_MID_P = z_quantile(0.05) ** 2 / -log(0.05)
# The grader's scores in each stratum, from 0 to 1: (old, new), or (score,) for one version.
_GraderScores = Sequence[Sequence[float]]
# The first so many labels are allocated as if the grader could be wrong anywhere.
_CAUTIOUS_LABELS = 100
# The variance of the labels to plan for: where the grader passed every answer, and at worst.
_LOW_VARIANCE, _HIGH_VARIANCE = 0.05, 0.25


@dataclass(frozen=True, eq=False)
class Stratum:
    """Cases that the grader scored in the same way, and the labels of a random sample of them.

    Attributes:
        size: The number of cases.
        labels: How many of the labelled cases have each value.
        grader_mean: The grader's mean, which stands in the estimate if there is no label.
        weight: The stratum's share of the mean, if that is not its share of the cases.
    """

    size: float
    labels: Mapping[float, float]
    grader_mean: float = 0.0
    weight: float | None = None

    @cached_property
    def labelled(self) -> float:
        """The number of labelled cases."""
        return sum(self.labels.values())

    @cached_property
    def mean(self) -> float:
        """The mean of the labels, or the grader's if there are none."""
        if not self.labelled:
            return self.grader_mean
        return sum(value * count for value, count in self.labels.items()) / self.labelled

    @cached_property
    def variance(self) -> float:
        """The variance of the labels, with no Bessel's correction."""
        squares = sum((value - self.mean) ** 2 * count for value, count in self.labels.items())
        return squares / (self.labelled or 1)


@dataclass(frozen=True)
class VarianceAdjustment:
    """Sources of uncertainty that the strata's labels do not show.

    Attributes:
        added_variance: A term to add to the variance of the estimate.
        design_effect: The design effect of the first phase, as from clusters.
        df: The degrees of freedom of Student's t; infinite for the normal distribution.
        conservative: Whether to add a continuity correction, and to forgo the mid-p limit.
        panel: Whether the strata come from a panel of graders, and so take the `_PanelTest`.
    """

    added_variance: float = 0.0
    design_effect: float = 1.0
    df: float = inf
    conservative: bool = False
    panel: bool = False

    def critical_value(self, alpha: float) -> float:
        """The two-sided critical value at significance level `alpha`."""
        return z_quantile(alpha) if self.df == inf else t_quantile(alpha, self.df)

    def p_value(self, statistic: float) -> float:
        """The two-sided tail probability of `statistic`; the inverse of `critical_value`."""
        if self.df == inf:
            return alpha_of(statistic)
        from scipy.special import stdtr

        return 2 * float(stdtr(self.df, -statistic))


def fit_strata(
    strata: Sequence[Stratum],
    bounds: Limits,
    adjustment: VarianceAdjustment | None = None,
    method: str = "two-phase-score",
) -> Fit:
    """The stratified mean, with a score interval on Cochran's two-phase variance.

    This *two-phase score interval* is our own combination of the two methods. A stratum with no
    label counts at its worst in each limit. For a gap, we ease the limit of a stratum whose labels
    all agree towards Lancaster's *mid-p limit*, as `_mid_p_factor` explains.

    Args:
        strata: The strata and their labels.
        bounds: The lowest and the highest value that a case can have.
        adjustment: Any further variance, design effect or degrees of freedom.
        method: The name to give the fit.

    Returns:
        The estimate and its confidence interval.

    References:
        Cochran (1977), Sampling Techniques, chapter 12.
        Lang (2008), Statistics in Medicine 27:5975.
        Lancaster (1961), JASA 56:223.

    With one stratum of passes and fails it is Wilson's interval, here for 45 of 50:

    >>> fit = fit_strata([Stratum(900, {1: 45, 0: 5})], bounds=(0, 1))
    >>> [round(limit, 4) for limit in fit.limits(0.05)]
    [0.7864, 0.9565]
    """
    adjust = adjustment or VarianceAdjustment()
    cases = sum(stratum.size for stratum in strata)
    terms = [_Term.of(stratum, cases, adjust.design_effect) for stratum in strata if stratum.size]
    estimate = sum(term.weight * term.stratum.mean for term in terms)
    error = sqrt(max(adjust.added_variance + sum(term.variance(estimate) for term in terms), 0))
    estimate = min(max(estimate, bounds[0]), bounds[1])
    continuity = 0.0
    if adjust.conservative:
        continuity = max(term.per_label for term in terms) * (bounds[1] - bounds[0]) / 4
    # The mid-p limit is only for gaps, where a stratum with no errors is covered generously on both
    # sides. A score's interval has no coverage to spare.
    if adjust.conservative or bounds[0] != -bounds[1]:
        error = 0.0
    one_sided = _PanelTest if adjust.panel and not adjust.conservative else _OneSidedTest
    lower = one_sided(terms, 1, bounds[0], adjust.added_variance, error)
    upper = one_sided(terms, -1, -bounds[1], adjust.added_variance, error)

    def limits(alpha: float) -> Limits:
        z = adjust.critical_value(alpha)
        low = min(lower.limit(z) - continuity, estimate)
        high = max(continuity - upper.limit(z), estimate)
        return max(low, bounds[0]), min(high, bounds[1])

    def test(null: float) -> float:
        if null < estimate:
            z = lower.statistic(null + continuity)
        else:
            z = upper.statistic(continuity - null)
        return adjust.p_value(min(z, LARGEST_Z))

    return _TestedFit(estimate, method, limits, test)


@dataclass(frozen=True)
class _TestedFit(Fit):
    """A fit whose p-value takes one root search, where inverting `limits` would take twenty."""

    test: Callable[[float], float]

    def p_value(self, null: float = 0.0) -> float:
        return self.test(null)


class _Term(NamedTuple):
    """A stratum's coefficients in the estimate and in its variance."""

    stratum: Stratum
    weight: float
    # How far a unit change in one label moves the estimate, with the design effect.
    per_label: float
    # The coefficient of the stratum's squared distance from the overall mean.
    between_factor: float

    @classmethod
    def of(cls, stratum: Stratum, cases: float, effect: float) -> "_Term":
        weight = stratum.size / cases if stratum.weight is None else stratum.weight
        per_label = 1 / stratum.labelled + (effect - 1) / stratum.size if stratum.labelled else 0
        return cls(stratum, weight, weight * per_label, effect * weight**2 / stratum.size)

    def variance(self, estimate: float) -> float:
        within = self.weight * self.per_label * self.stratum.variance
        return within + self.between_factor * (self.stratum.mean - estimate) ** 2


class _OneSidedTest:
    """The score test against a lower mean. With `sign` -1 all is mirrored, for the upper limit.

    Maximising the likelihood with the mean lowered by `drop` takes a Lagrange multiplier, and
    `slack` is its reciprocal. The variance within strata is then exactly `drop * slack`, so only
    the strata's means need be fitted.
    """

    def __init__(
        self, terms: list[_Term], sign: int, bound: float, added_variance: float, error: float
    ) -> None:
        self.added_variance = added_variance
        self.strata = [_TiltedStratum(term, sign, bound, error) for term in terms]
        self.estimate = sum(s.weight * (s.base + s.mean) for s in self.strata)
        self.largest_drop = sum(s.weight * (s.depth + s.mean) for s in self.strata)
        # No stratum's variance can pass a quarter of its squared range.
        spans = [(s, s.depth + max(s.histogram, default=(0,))[0]) for s in self.strata]
        self.largest_error = sqrt(sum(s.weight * s.per_label * span**2 / 4 for s, span in spans))

    def limit(self, z: float) -> float:
        """The lowest mean that the test does not reject at the critical value `z`."""

        def drops(slack: float) -> tuple[float, float]:
            """The drop that is `z` standard errors at this slack, and the drop that is fitted."""
            drop, between = self._constrained_fit(slack)
            half = z * z * slack / 2
            return half + sqrt(half * half + z * z * between), drop

        if self.largest_error == 0:
            return self.estimate
        most = self.largest_error / z
        slack = solve(lambda slack: sub(*drops(slack)), most * 1e-9, most, tolerance=1e-7)
        return self.estimate - min(drops(slack))

    def statistic(self, null: float) -> float:
        """The score statistic for the hypothesis that the mean is `null`."""
        drop = self.estimate - null
        if drop <= 1e-12 * self.largest_error:
            return 0.0
        if drop >= self.largest_drop:
            return inf
        most = self.largest_error**2 / drop
        slack = solve(
            lambda slack: drop - self._constrained_fit(slack)[0], most * 1e-12, most, tolerance=1e-9
        )
        return drop / sqrt(drop * slack + self._constrained_fit(slack)[1])

    def _constrained_fit(self, slack: float) -> tuple[float, float]:
        """The drop in the mean, and the variance that is not in `drop * slack`."""
        means = [(s, s.constrained_mean(slack)) for s in self.strata]
        overall = sum([s.weight * mean for s, mean in means])
        between = sum([s.between_factor * (mean - overall) ** 2 for s, mean in means])
        return self.estimate - overall, max(between + self.added_variance, 0)


class _PanelTest(_OneSidedTest):
    """The score test in a panel's strata, where the labels may show hardly any variance.

    The allowance for unseen mistakes is then most of the interval, and this *panel's allowance* is
    tighter in two ways. The usual test explains a lower mean by the labels' distributions alone.
    Here the strata's shares of the cases may move too, as in the full likelihood: to first order,
    a variance `v` between strata lowers the mean by `v / slack`. And in a gap, every stratum may
    take the mid-p limit, since residuals from a prediction are never all equal.
    """

    def __init__(
        self, terms: list[_Term], sign: int, bound: float, added_variance: float, error: float
    ) -> None:
        super().__init__(terms, sign, bound, added_variance, error)
        for stratum in self.strata:
            stratum.mid_p_factor = _mid_p_factor(error, stratum.per_label * stratum.depth)
        span = max(each.base + each.mean for each in self.strata) - bound
        between = sum(each.between_factor for each in self.strata) * span**2
        self.largest_error = sqrt(self.largest_error**2 + between + max(added_variance, 0))
        self.largest_drop = inf

    def _constrained_fit(self, slack: float) -> tuple[float, float]:
        drop, between = super()._constrained_fit(slack)
        return drop + between / slack, 0.0


class _TiltedStratum:
    """One stratum's distribution, as its probabilities are tilted towards lower values.

    The labels are held as heights above the lowest of them, `base`, and `mean` is their mean
    height. An unseen value may lie `depth` below `base`, on the bound.
    """

    __slots__ = (
        *("base", "between_factor", "depth", "histogram"),
        *("mean", "mid_p_factor", "per_label", "weight"),
    )

    def __init__(self, term: _Term, sign: int, bound: float, error: float) -> None:
        labels, labelled = term.stratum.labels, term.stratum.labelled
        seen = [(sign * value, count / labelled) for value, count in labels.items() if count]
        self.base = min((value for value, _ in seen), default=bound)
        # Residuals from a prediction can lie beyond the scale.
        self.depth = max(self.base - bound, 0.0)
        self.histogram = [(value - self.base, share) for value, share in seen]
        self.mean = sum(height * share for height, share in self.histogram)
        self.weight, self.per_label = term.weight, term.per_label
        self.between_factor = term.between_factor
        unanimous = len(seen) == 1
        self.mid_p_factor = _mid_p_factor(error, self.per_label * self.depth) if unanimous else 1.0

    def constrained_mean(self, slack: float) -> float:
        """The maximum-likelihood mean. Any probability that no label takes lies on the bound."""
        if not self.per_label:
            return self.base
        scaled_slack = slack / self.per_label
        mean = min(self.mean, scaled_slack * (1 - 1e-12))
        # Newton's method on the reciprocal of the total probability, which is concave: from above,
        # it falls to the root without overshooting.
        step = -mean
        while step < -1e-6 * mean:
            moment = total = curvature = 0.0
            for height, share in self.histogram:
                tilt = 1 / (scaled_slack + height - mean)
                probability = share * tilt
                moment += probability * (height - mean)
                total += probability
                curvature += probability * tilt
            step = max(min(moment * total / curvature, 0), -mean)
            mean += step
        return self.base + min(mean, scaled_slack * self.mid_p_factor - self.depth)


def _mid_p_factor(error: float, step: float) -> float:
    """What to divide the upper limit on unseen errors by, in a stratum whose labels all agree.

    Each such error would move the estimate by `step`. A limit on a count is wide because counts are
    discrete. The estimate's standard `error` from other strata smooths that discreteness, and the
    right limit is then the mid-p one (Lancaster 1961). We start to move to it when the standard
    error is half a step, and reach it at a whole step. This use of the mid-p limit is our own.
    """
    smoothed = min(max(2 * error / step - 1, 0.0), 1.0) if step else 0.0
    return 1 + (_SCORE_OVER_MID_P - 1) * smoothed


def allocate(
    sizes: Sequence[int],
    labels: int,
    verdicts: _GraderScores | None = None,
    have: Sequence[int] | None = None,
    variances: Sequence[float] | None = None,
) -> list[int]:
    """Neyman allocation of labels to strata, one label at a time.

    Each stratum gets one label, and each further label goes where it cuts the variance most. Our
    *cautious allocation* adds 3.84/n to a stratum's variance, for errors that its n labels may have
    missed. No label's value is used, and a larger budget only ever adds cases, so drawing in rounds
    changes nothing.

    Args:
        sizes: The number of cases in each stratum.
        labels: How many cases to label in all, including those of `have`.
        verdicts: The grader's scores in each stratum, from which its variance is guessed.
        have: How many cases of each stratum are already drawn.
        variances: Each stratum's variance, from a panel. These already allow for missed errors, so
            the allocation is then Neyman's as published.

    Returns:
        How many cases to label in each stratum.

    References:
        Neyman (1934), "On the two different aspects of the representative method", JRSS 97:558.

    Equal strata share the labels equally. A small one gets more than its share of the cases:

    >>> allocate([500, 500], 100)
    [50, 50]
    >>> allocate([700, 80, 120, 100], 100, [(1, 1), (1, 0), (0, 1), (0, 0)])
    [61, 11, 15, 13]
    """
    counts = [int(count) for count in have] if have is not None else [0] * len(sizes)
    for h in sorted(range(len(sizes)), key=lambda h: -sizes[h]):
        if sizes[h] and not counts[h] and sum(counts) < labels:
            counts[h] = 1
    if variances is not None:
        _add_greedily(counts, sizes, variances, labels, unseen=0)
        return counts
    cautious = labels if verdicts is None else min(labels, _CAUTIOUS_LABELS)
    _add_greedily(counts, sizes, [_HIGH_VARIANCE] * len(sizes), cautious)
    if verdicts is not None and any(sizes):
        _add_greedily(counts, sizes, _planned_variances(sizes, verdicts), labels)
    return counts


def _add_greedily(
    counts: list[int],
    sizes: Sequence[int],
    variances: Sequence[float],
    labels: int,
    unseen: float = 3.84,
) -> None:
    def change_in_variance(h: int) -> tuple[float, int]:
        before, after = (variances[h] / n + unseen / n**2 for n in (counts[h], counts[h] + 1))
        return float(sizes[h]) ** 2 * (after - before), h

    queue = sorted(change_in_variance(h) for h, size in enumerate(sizes) if 0 < counts[h] < size)
    for _ in range(min(labels, sum(sizes)) - sum(counts)):
        _, h = heappop(queue)
        counts[h] += 1
        if counts[h] < sizes[h]:
            heappush(queue, change_in_variance(h))


def _planned_variances(sizes: Sequence[int], verdicts: _GraderScores) -> list[float]:
    """The labels' variance to plan for in each stratum.

    Graders seldom pass a wrong answer. One whose two verdicts seldom differ is also taken to be
    mostly right where it fails both. A wrong guess here costs some width, never coverage.
    """
    differing = sum(n for n, scores in zip(sizes, verdicts, strict=True) if len(set(scores)) > 1)
    both_failed = min(max(6 * (differing / sum(sizes)) ** 2, 1.5 * _LOW_VARIANCE), _HIGH_VARIANCE)
    planned: dict[tuple[float, ...], float] = {
        (1,): _LOW_VARIANCE,
        (1, 1): _LOW_VARIANCE,
        (0, 0): both_failed,
    }
    return [planned.get(tuple(scores), _HIGH_VARIANCE) for scores in verdicts]


def expected_width(
    sizes: Sequence[int],
    counts: Sequence[int],
    verdicts: _GraderScores,
    *,
    identical: int = 0,
    false_fail: float = 0.1,
    false_pass: float = 0.1,
    alpha: float = 0.05,
    panel: bool = False,
) -> float:
    """The width of `fit_strata`'s confidence interval, if the labels come out as expected.

    The expected labels follow from the error rates by Bayes's rule, with the grader's errors on the
    two versions taken as independent.

    Args:
        sizes: The number of cases in each stratum.
        counts: How many of them are labelled.
        verdicts: The grader's scores in each stratum.
        identical: How many further cases have the same answer from both versions.
        false_fail: Share of correct answers that the grader fails.
        false_pass: Share of wrong answers that the grader passes.
        alpha: The significance level.
        panel: Whether `verdicts` are the consensus of a panel.

    Returns:
        The upper limit less the lower one.

    With a perfect grader and every case labelled, it is close to Wilson's 0.062 for 500 of 1,000:

    >>> round(expected_width([500, 500], [500, 500], [(1,), (0,)], false_fail=0, false_pass=0), 2)
    0.06
    """
    cases = sum(sizes)
    pass_rates = [
        sum(size * score for size, score in zip(sizes, scores, strict=True) if size) / (cases or 1)
        for scores in zip(*verdicts, strict=True)
    ]
    strata = [Stratum(identical, {0: identical})]
    for size, count, scores in zip(sizes, counts, verdicts, strict=True):
        if size:
            chances = [
                _chance_correct(score, rate, false_fail, false_pass)
                for score, rate in zip(scores, pass_rates, strict=True)
            ]
            strata.append(Stratum(size, _expected_labels(chances, count), _score_or_gap(scores)))
    bounds = (-1.0, 1.0) if len(pass_rates) == 2 else (0.0, 1.0)
    low, high = fit_strata(strata, bounds, VarianceAdjustment(panel=panel)).limits(alpha)
    return high - low


def _chance_correct(score: float, reported: float, false_fail: float, false_pass: float) -> float:
    """The chance that people pass an answer with this score, where the grader passes `reported`."""
    youden_j = max(1 - false_fail - false_pass, 1e-9)
    # A grader that passes more than these error rates allow is not thereby shown to be right.
    true_rate = min(max((reported - false_pass) / youden_j, 0.02), 0.98)
    passes = true_rate * (1 - false_fail) + (1 - true_rate) * false_pass
    if_passed = true_rate * (1 - false_fail) / passes if passes else true_rate
    if_failed = true_rate * false_fail / (1 - passes) if passes < 1 else true_rate
    return score * if_passed + (1 - score) * if_failed


def _expected_labels(chances: list[float], count: int) -> dict[float, float]:
    labels: dict[float, float] = {}
    for outcome in product((0, 1), repeat=len(chances)):
        chance = prod(p if passed else 1 - p for p, passed in zip(chances, outcome, strict=True))
        value = _score_or_gap(outcome)
        labels[value] = labels.get(value, 0) + count * chance
    return labels


def _score_or_gap(scores: Sequence[float]) -> float:
    return scores[1] - scores[0] if len(scores) == 2 else scores[0]
