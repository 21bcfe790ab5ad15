"""The score interval for a stratified two-phase sample.

Cases are sampled, split into strata by what the grader said, and a few in each stratum are
labelled. The estimate and its variance are Cochran's (1977, chapter 12). As in Lang (2008), the
variance is that of the likeliest distributions with a candidate mean, so a stratum that has shown
no mistake yet is still allowed some.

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

# MERGED: The score interval for a stratified two-phase sample.  Cases are sampled, split into
# strata by what the grader said, and a few in each stratum are labelled. The estimate and its
# variance are Cochran's (1977, chapter 12). As in Lang (2008), the variance is that of the
# likeliest distributions with a candidate mean, so a stratum that has shown no mistake yet is
# still allowed some.  The loops are plain Python: on the dozen numbers of a usual audit it is
# faster than numpy.


# The score test's allowance for mistakes that n labels missed, 3.84/n, over the mid-p one, 3/n.
_MID_P = z_quantile(0.05) ** 2 / -log(0.05)


@dataclass(frozen=True, eq=False)
class Stratum:
    """`size` cases, of which `labels[value]`, drawn at random, were found to have each value.

    `guess` is the grader's mean, which stands in the estimate while there is no label.
    `weight` is the stratum's share of the mean, if that is not its share of the cases.
    """

    size: float
    labels: Mapping[float, float]
    guess: float = 0.0
    weight: float | None = None

    @cached_property
    def labelled(self) -> float:
        return sum(self.labels.values())

    @cached_property
    def mean(self) -> float:
        if not self.labelled:
            return self.guess
        return sum(value * count for value, count in self.labels.items()) / self.labelled

    @cached_property
    def variance(self) -> float:
        squares = sum((value - self.mean) ** 2 * count for value, count in self.labels.items())
        return squares / (self.labelled or 1)


@dataclass(frozen=True)
class Allowance:
    """What the plain interval leaves out.

    `variance` is added to the estimate's. `effect` is the design effect of the first phase, and
    `df` the degrees of freedom. `conservative` adds a continuity correction, and eases nothing.
    """

    variance: float = 0.0
    effect: float = 1.0
    df: float = inf
    conservative: bool = False

    def quantile(self, alpha: float) -> float:
        return z_quantile(alpha) if self.df == inf else t_quantile(alpha, self.df)

    def alpha(self, quantile: float) -> float:
        if self.df == inf:
            return alpha_of(quantile)
        from scipy.special import stdtr

        return 2 * float(stdtr(self.df, -quantile))


def fit_strata(
    strata: Sequence[Stratum],
    bounds: Limits,
    allowance: Allowance | None = None,
    method: str = "two-phase-score",
) -> Fit:
    """The mean over all strata. Unlabelled ones count at their worst for each limit.

    >>> agreed = Stratum(800, {0: 59, 1: 1})
    >>> fixed = Stratum(200, {0: 10, 1: 30})
    >>> gap = fit_strata([agreed, fixed], bounds=(-1, 1)).at(0.05)
    >>> round(gap.estimate, 3), gap.side()
    (0.163, 1)
    """
    allowed = allowance or Allowance()
    cases = sum(stratum.size for stratum in strata)
    parts = [_Part.of(stratum, cases, allowed.effect) for stratum in strata if stratum.size]
    estimate = sum(part.weight * part.stratum.mean for part in parts)
    error = sqrt(max(allowed.variance + sum(part.variance(estimate) for part in parts), 0))
    estimate = min(max(estimate, bounds[0]), bounds[1])
    pad = 0.0
    if allowed.conservative:
        pad = max(part.per_label for part in parts) * (bounds[1] - bounds[0]) / 4
    # A gap's clean stratum leaves room on both sides. A score's has none to spare.
    if allowed.conservative or bounds[0] != -bounds[1]:
        error = 0.0
    lower = _Side(parts, 1, bounds[0], allowed.variance, error)
    upper = _Side(parts, -1, -bounds[1], allowed.variance, error)

    def limits(alpha: float) -> Limits:
        z = allowed.quantile(alpha)
        low, high = min(lower.limit(z) - pad, estimate), max(pad - upper.limit(z), estimate)
        return max(low, bounds[0]), min(high, bounds[1])

    def test(null: float) -> float:
        z = lower.statistic(null + pad) if null < estimate else upper.statistic(pad - null)
        return allowed.alpha(min(z, LARGEST_Z))

    return _TestedFit(estimate, method, limits, test)


@dataclass(frozen=True)
class _TestedFit(Fit):
    """A fit whose p-value takes one search, where inverting `limits` would take twenty."""

    test: Callable[[float], float]

    def p_value(self, null: float = 0.0) -> float:
        return self.test(null)


class _Part(NamedTuple):
    """A stratum's place in the estimate: how far one label moves it, and weight² over size."""

    stratum: Stratum
    weight: float
    per_label: float
    leverage: float

    @classmethod
    def of(cls, stratum: Stratum, cases: float, effect: float) -> "_Part":
        weight = stratum.size / cases if stratum.weight is None else stratum.weight
        per_label = 1 / stratum.labelled + (effect - 1) / stratum.size if stratum.labelled else 0
        return cls(stratum, weight, weight * per_label, effect * weight**2 / stratum.size)

    def variance(self, estimate: float) -> float:
        """Its term in Cochran's variance."""
        within = self.weight * self.per_label * self.stratum.variance
        return within + self.leverage * (self.stratum.mean - estimate) ** 2


class _Side:
    """The likeliest strata as their mean is pulled down; `sign` -1 mirrors, for the upper limit.

    Under a pull (a Lagrange multiplier) of 1/slack, the variance within strata is exactly
    `fall * slack`, so only the strata's means need be fitted.
    """

    def __init__(
        self, parts: list[_Part], sign: int, bound: float, added: float, error: float
    ) -> None:
        self.added = added
        self.strata = [_Heights(part, sign, bound, error) for part in parts]
        self.start = sum(s.weight * (s.base + s.mean) for s in self.strata)
        self.room = sum(s.weight * (s.depth + s.mean) for s in self.strata)
        # No stratum's variance can pass a quarter of its squared range.
        spans = [(s, s.depth + max(s.shares, default=(0,))[0]) for s in self.strata]
        self.most_error = sqrt(sum(s.weight * s.per_label * span**2 / 4 for s, span in spans))

    def limit(self, z: float) -> float:
        """The lowest mean that a test with critical value `z` keeps."""

        def allowed(slack: float) -> tuple[float, float]:
            """The fall that the variance at this slack would allow, and the fall that it has."""
            fall, between = self._fit(slack)
            half = z * z * slack / 2
            return half + sqrt(half * half + z * z * between), fall

        if self.most_error == 0:
            return self.start
        most = self.most_error / z
        slack = solve(lambda slack: sub(*allowed(slack)), most * 1e-9, most, tolerance=1e-7)
        return self.start - min(allowed(slack))

    def statistic(self, null: float) -> float:
        """The critical value at which the limit reaches `null`."""
        fall = self.start - null
        if fall <= 1e-12 * self.most_error:
            return 0.0
        if fall >= self.room:
            return inf
        most = self.most_error**2 / fall
        slack = solve(lambda slack: fall - self._fit(slack)[0], most * 1e-12, most, tolerance=1e-9)
        return fall / sqrt(fall * slack + self._fit(slack)[1])

    def _fit(self, slack: float) -> tuple[float, float]:
        """The fall in the mean, and the variance that the strata's own sizes bring."""
        means = [(s, s.pulled(slack)) for s in self.strata]
        centre = sum([s.weight * mean for s, mean in means])
        between = sum([s.leverage * (mean - centre) ** 2 for s, mean in means])
        return self.start - centre, max(between + self.added, 0)


class _Heights:
    """One stratum's labels, as heights above the lowest of them, `base`.

    An unseen value may lie `depth` further down, on the bound.
    """

    __slots__ = "base", "depth", "leeway", "leverage", "mean", "per_label", "shares", "weight"

    def __init__(self, part: _Part, sign: int, bound: float, error: float) -> None:
        labels, labelled = part.stratum.labels, part.stratum.labelled
        seen = [(sign * value, count / labelled) for value, count in labels.items() if count]
        self.base = min((value for value, _ in seen), default=bound)
        # Labels adjusted by a prediction can lie beyond the scale.
        self.depth = max(self.base - bound, 0.0)
        self.shares = [(value - self.base, share) for value, share in seen]
        self.mean = sum(height * share for height, share in self.shares)
        self.weight, self.leverage, self.per_label = part.weight, part.leverage, part.per_label
        self.leeway = _leeway(error, self.per_label * self.depth) if len(seen) == 1 else 1.0

    def pulled(self, slack: float) -> float:
        """The likeliest mean; what the seen values cannot explain lies on the bound."""
        if not self.per_label:
            return self.base
        reach = slack / self.per_label
        mean = min(self.mean, reach * (1 - 1e-12))
        # Newton's method on the reciprocal of the total chance, which is concave: from above, it
        # falls to the root without overshooting.
        step = -mean
        while step < -1e-6 * mean:
            pull = total = curve = 0.0
            for height, share in self.shares:
                tilt = 1 / (reach + height - mean)
                chance = share * tilt
                pull += chance * (height - mean)
                total += chance
                curve += chance * tilt
            step = max(min(pull * total / curve, 0), -mean)
            mean += step
        return self.base + min(mean, reach * self.leeway - self.depth)


def _leeway(error: float, step: float) -> float:
    """How many times fewer unseen mistakes to allow for in a stratum whose labels all agree.

    Each would move the estimate by `step`. A limit on a count must allow for its being whole. The
    estimate's other `error` breaks those ties at random, and the right limit is then the mid-p one
    (Lancaster 1961). Noise starts to hide the steps at half of one, and has hidden them at a whole
    one. This use of the mid-p limit is our own.
    """
    hidden = min(max(2 * error / step - 1, 0.0), 1.0) if step else 0.0
    return 1 + (_MID_P - 1) * hidden


# MERGED: How many cases of each stratum to label, and what width that should buy.


# The grader's scores in each stratum, from 0 to 1: (old, new), or (score,) for one version.
Verdicts = Sequence[Sequence[float]]

# So many labels are spread as if the grader could be wrong anywhere.
_CAUTIOUS = 100
# The variance of the labels to plan for: where the grader passed every answer, and at worst.
_QUIET, _NOISY = 0.05, 0.25


def allocate(
    sizes: Sequence[int],
    labels: int,
    verdicts: Verdicts | None = None,
    have: Sequence[int] | None = None,
) -> list[int]:
    """How many cases to label in each stratum, `labels` in all, counting those they `have`.

    Each stratum gets one label, and each next label goes where it cuts the variance most (Neyman
    1934), with an allowance for mistakes not yet seen. No label's value is used, and a larger
    budget only ever adds cases, so drawing in rounds changes nothing.

    >>> allocate([700, 80, 120, 100], 100, [(1, 1), (1, 0), (0, 1), (0, 0)])
    [61, 11, 15, 13]
    """
    counts = [int(count) for count in have] if have is not None else [0] * len(sizes)
    for h in sorted(range(len(sizes)), key=lambda h: -sizes[h]):
        if sizes[h] and not counts[h] and sum(counts) < labels:
            counts[h] = 1
    _fill(
        counts, sizes, [_NOISY] * len(sizes), labels if verdicts is None else min(labels, _CAUTIOUS)
    )
    if verdicts is not None and any(sizes):
        _fill(counts, sizes, _planned_variances(sizes, verdicts), labels)
    return counts


def expected_width(
    sizes: Sequence[int],
    counts: Sequence[int],
    verdicts: Verdicts,
    *,
    identical: int = 0,
    false_fail: float = 0.1,
    false_pass: float = 0.1,
    alpha: float = 0.05,
) -> float:
    """The interval's full width if `counts` cases are labelled and the grader errs at these rates.

    `identical` further cases have the same answer from both versions.

    >>> verdicts = [(1, 1), (1, 0), (0, 1), (0, 0)]
    >>> round(expected_width([700, 80, 120, 100], [61, 11, 15, 13], verdicts), 2)
    0.14
    """
    cases = sum(sizes)
    rates = [
        sum(size * score for size, score in zip(sizes, scores, strict=True) if size) / (cases or 1)
        for scores in zip(*verdicts, strict=True)
    ]
    strata = [Stratum(identical, {0: identical})]
    for size, count, scores in zip(sizes, counts, verdicts, strict=True):
        if size:
            right = [
                _chance_right(score, rate, false_fail, false_pass)
                for score, rate in zip(scores, rates, strict=True)
            ]
            strata.append(Stratum(size, _expected_labels(right, count), _value(scores)))
    bounds = (-1.0, 1.0) if len(rates) == 2 else (0.0, 1.0)
    low, high = fit_strata(strata, bounds).limits(alpha)
    return high - low


def _fill(counts: list[int], sizes: Sequence[int], variances: list[float], labels: int) -> None:
    def entry(h: int) -> tuple[float, int]:
        now, then = (variances[h] / k + 3.84 / k**2 for k in (counts[h], counts[h] + 1))
        return float(sizes[h]) ** 2 * (then - now), h

    queue = sorted(entry(h) for h, size in enumerate(sizes) if 0 < counts[h] < size)
    for _ in range(min(labels, sum(sizes)) - sum(counts)):
        _, h = heappop(queue)
        counts[h] += 1
        if counts[h] < sizes[h]:
            heappush(queue, entry(h))


def _planned_variances(sizes: Sequence[int], verdicts: Verdicts) -> list[float]:
    """The labels' variance to plan for in each stratum.

    Graders seldom pass a wrong answer. One whose two verdicts seldom differ is also taken to be
    mostly right where it fails both. A wrong guess here costs some width, never coverage.
    """
    differing = sum(n for n, scores in zip(sizes, verdicts, strict=True) if len(set(scores)) > 1)
    failed = min(max(6 * (differing / sum(sizes)) ** 2, 1.5 * _QUIET), _NOISY)
    planned: dict[tuple[float, ...], float] = {(1,): _QUIET, (1, 1): _QUIET, (0, 0): failed}
    return [planned.get(tuple(scores), _NOISY) for scores in verdicts]


def _chance_right(score: float, reported: float, false_fail: float, false_pass: float) -> float:
    """The chance that people pass an answer with this score, by Bayes's rule."""
    signal = max(1 - false_fail - false_pass, 1e-9)
    # A grader that passes more than these error rates allow is not thereby shown to be right.
    true = min(max((reported - false_pass) / signal, 0.02), 0.98)
    passes = true * (1 - false_fail) + (1 - true) * false_pass
    if_passed = true * (1 - false_fail) / passes if passes else true
    if_failed = true * false_fail / (1 - passes) if passes < 1 else true
    return score * if_passed + (1 - score) * if_failed


def _expected_labels(right: list[float], count: int) -> dict[float, float]:
    labels: dict[float, float] = {}
    for outcome in product((0, 1), repeat=len(right)):
        chance = prod(p if passed else 1 - p for p, passed in zip(right, outcome, strict=True))
        labels[_value(outcome)] = labels.get(_value(outcome), 0) + count * chance
    return labels


def _value(scores: Sequence[float]) -> float:
    return scores[1] - scores[0] if len(scores) == 2 else scores[0]
