"""Power analysis for a planned eval: sample size, power, margin and minimum detectable effect.

The textbook normal formulas describe the plain pass/fail tests, but the intervals for ratings,
repeats and clusters are wider, because they allow for values that a sample may have missed. So
power is computed from the confidence interval that will analyse the eval: by summing over the
possible counts where they are small, and otherwise from one representative sample. A formula's
answer is kept wherever it agrees with that power, so that users can check it by hand.

An interval's lower and upper "arms" are the distances from its estimate to its two limits.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import ceil, hypot, inf, sqrt

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri

from truegap.stats.estimate import Estimate, Limits, z_quantile
from truegap.stats.means import fit_paired_gap, fit_score, fit_unpaired_gap
from truegap.stats.planned_eval import PlannedEval
from truegap.stats.power import cases_for_gap
from truegap.stats.roots import solve
from truegap.stats.sample import Floats, Sample

MAX_CASES = 10**10

# The normal formula's answer is kept while the real interval comes this close to the goal.
_POWER_SHORTFALL, _POWER_EXCESS, _MARGIN_TOLERANCE = 0.01, 0.02, 0.02
# For a minimum detectable effect, the formula may be this much too cautious about the power.
_EFFECT_POWER_EXCESS = 0.1
# Once a binomial count has this variance, its discreteness no longer affects the power.
_SMOOTH_VARIANCE = 80
# The exact power sums over counts within so many standard deviations, and above this probability.
_TAIL_DEVIATIONS, _NEGLIGIBLE = 5.0, 1e-5
# Beyond these sizes an interval is almost the normal one, so its excess width is extrapolated.
_MAX_BUILT_CLUSTERS, _MAX_BUILT_CASES = 300, 10**7
# A scale up to this long is taken to hold whole-number ratings.
_LONGEST_RATING_SCALE = 10
_QUANTILES = (np.arange(16) + 0.5) / 16


@lru_cache(maxsize=4096)
def required_sample_size(design: PlannedEval) -> int | None:
    """The sample size that reaches the design's power, or its margin.

    This is `normal_sample_size` where the real interval bears that out, and otherwise the result of
    a search over whole clusters.

    Returns:
        The cases for each version, or None if it would take more than `MAX_CASES`.

    References:
        Connor (1987), Biometrics 43:207, whose formula gives the example's 870.

    >>> required_sample_size(PlannedEval(old=0.82, gap=0.03, discordance=0.1))
    870
    """
    if design.grader.j <= 0 or (formula := normal_sample_size(design)) > MAX_CASES:
        return None
    if has_normal_formula(design) and _meets_goal(design, cases := max(ceil(formula - 1e-9), 1)):
        return cases
    cluster_size = design.cluster_size

    def surplus(clusters: int) -> float:
        cases = ceil(clusters * cluster_size)
        if design.margin is not None:
            return design.margin / margin_at(design, cases) - 1
        # The power is approximate, so a type II error rate 1% above the target is accepted.
        return _probit(power_at(design, cases)) - _probit(1 - 1.01 * (1 - design.power))

    clusters = smallest_count(surplus, formula / cluster_size, 2, int(MAX_CASES / cluster_size))
    return None if clusters is None else ceil(clusters * cluster_size)


def _meets_goal(design: PlannedEval, cases: int) -> bool:
    """Whether so many cases give the planned margin or power, neither much less nor much more."""
    if design.margin is not None:
        return abs(margin_at(design, cases) / design.margin - 1) <= _MARGIN_TOLERANCE
    # A point of power matters more where few runs are meant to fail.
    scale = min((1 - design.power) / 0.2, 1)
    return -_POWER_SHORTFALL <= (power_at(design, cases) - design.power) / scale <= _POWER_EXCESS


def normal_sample_size(design: PlannedEval) -> float:
    """The sample size by the normal approximation, multiplied by the design effect.

    Paired pass/fail scores take Connor's formula for McNemar's test, and separate sets take the
    formula for two proportions with a pooled variance under the null hypothesis.

    Returns:
        The cases for each version, not rounded. Infinite if the goal is out of reach.

    References:
        Connor (1987), Biometrics 43:207. Kish (1965), Survey Sampling.

    >>> design = PlannedEval(old=0.9, pairing="single", margin=0.02)
    >>> round(normal_sample_size(design), 1)  # 1.96² × 0.9 × 0.1 / 0.02²
    864.3
    """
    variance = sum(design.case_variances)
    if design.margin is not None:
        room = design.grader.j**2 * (design.margin**2 - design.irreducible_margin**2)
        if room <= 0:
            return inf
        return z_quantile(design.alpha) ** 2 * variance * design.design_effect / room
    if design.distance_from_null <= 0:
        return inf
    null_variance = variance
    if design.sd is None and not design.noninferiority_margin:
        null_variance += design.observed_gap**2 / (1 if design.paired else 2)
    independent_cases = cases_for_gap(
        design.distance_from_null, null_variance, variance, design.alpha, design.power
    )
    return independent_cases * design.design_effect


def has_normal_formula(design: PlannedEval) -> bool:
    """Whether `normal_sample_size` describes the interval that will analyse this design."""
    return design.pass_fail and not design.clustered and not design.uses_conservative_interval


def smallest_count(
    surplus: Callable[[int], float], guess: float, least: int, most: int
) -> int | None:
    """The smallest count whose `surplus` is zero or more, to one part in a thousand.

    It brackets the count and then narrows the bracket by false position.

    Args:
        surplus: A rising function. The search is quick if it grows like a square root.
        guess: Where to start.
        least: The smallest count to consider.
        most: The largest count to consider.

    Returns:
        The count, or None if `most` is not enough.

    >>> smallest_count(lambda count: count**0.5 - 10, guess=30, least=1, most=1000)
    100
    """
    low = high = min(max(ceil(guess), least), most)
    while surplus(high) < 0:
        if high >= most:
            return None
        low, high = high, min(ceil(high * (1.25 if high < 2 * guess else 3)), most)
    while low > least and surplus(low) >= 0:
        low, high = max(int(low / 1.25), least), low
    if low == high or surplus(low) >= 0:
        return low
    while high - low > max(1, high // 1000):
        shortfall, excess = -surplus(low), surplus(high)
        share = min(max(shortfall / (shortfall + excess), 0.1), 0.9)
        middle = min(max(round(low + (high - low) * share), low + 1), high - 1)
        low, high = (middle, high) if surplus(middle) < 0 else (low, middle)
    return high


@lru_cache(maxsize=4096)
def power_at(design: PlannedEval, cases: int) -> float:
    """The probability that an eval of so many `cases` detects the gap, or passes the gate.

    It is `exact_power` for small pass/fail counts, and a normal approximation otherwise.

    >>> round(power_at(PlannedEval(old=0.82, gap=0.03, discordance=0.1), 870), 1)
    0.8
    """
    if design.pass_fail and not design.clustered:
        rate, _ = _binomial_rates(design)
        if cases * rate * (1 - rate) < _SMOOTH_VARIANCE:
            return exact_power(design, cases)
    return _approximate_power(design, cases)


@lru_cache(maxsize=4096)
def margin_at(design: PlannedEval, cases: int) -> float:
    """The expected half-width of the confidence interval from so many `cases`, in true scores.

    >>> round(margin_at(PlannedEval(old=0.9, pairing="single"), 865), 3)  # 1.96 × √(0.09 / 865)
    0.02
    """
    below, above = _interval_arms(design, _distributions(design), cases, shift=0.0)
    return hypot((below + above) / 2 / design.grader.j, design.irreducible_margin)


def minimum_detectable_effect(design: PlannedEval, cases: int) -> float | None:
    """The smallest true gap that an eval of this size detects with the design's power.

    Args:
        design: The eval. Its `direction` says whether to look for a rise or a drop.
        cases: The cases for each version.

    Returns:
        The size of the gap or, for a `within` gate, of the smallest loss that can be ruled out.
        None if even the largest that the scale has room for would not do.

    References:
        Connor (1987), Biometrics 43:207, solved for the gap.

    >>> round(minimum_detectable_effect(PlannedEval(old=0.82, discordance=0.1), 100), 3)
    0.088
    """
    low, high = design.bounds
    rising = design.direction * (-1 if design.noninferiority_margin else 1) > 0
    room = high - design.old if rising else design.old - low
    room = min(room, inf if design.sd is None else 100 * design.sd)
    if room <= 0:
        return None

    def with_effect(effect: float) -> PlannedEval:
        if design.noninferiority_margin:
            return replace(design, noninferiority_margin=effect)
        return replace(design, gap=design.direction * effect)

    def formula_surplus(effect: float) -> float:
        return sqrt(cases / (normal_sample_size(with_effect(effect)) or 1e-9)) - 1

    def surplus(effect: float) -> float:
        return _probit(power_at(with_effect(effect), cases)) - _probit(design.power)

    effect = solve(formula_surplus, room * 1e-9, room)
    # The formula may be cautious, but must not exceed a target that these cases are enough for.
    target = design.noninferiority_margin or abs(design.gap)
    consistent = not 0 < target < effect or cases < (required_sample_size(design) or inf)
    excess = power_at(with_effect(effect), cases) - design.power
    accurate = -_POWER_SHORTFALL <= excess <= _EFFECT_POWER_EXCESS
    if has_normal_formula(design) and consistent and accurate:
        return effect
    while surplus(effect) < 0:
        if effect >= room:
            return None
        effect = min(max(2 * effect, 1 / cases / 10 * room), room)
    return solve(surplus, effect / 4, effect, 1e-3)


def _probit(probability: float) -> float:
    return float(ndtri(min(max(probability, 1e-9), 1 - 1e-9)))


def exact_power(design: PlannedEval, cases: int) -> float:
    """The power of a pass/fail eval, by enumerating the two binomial counts that decide it.

    For each likely value of the count against the new version, it finds the least count in its
    favour at which the real confidence interval rejects the null hypothesis.

    Args:
        design: An eval with no repeats and no clusters.
        cases: The cases for each version. The time taken grows with their square root.

    >>> round(exact_power(PlannedEval(old=0.82, gap=0.03, discordance=0.1), 870), 2)
    0.81
    """
    rate_against, rate_for = _binomial_rates(design)
    method = design.bounds, True, design.uses_conservative_interval

    def rejects(against: int, in_favour: int) -> bool:
        if design.paired:
            gains = Sample.of((-1, 1, 0), (against, in_favour, cases - against - in_favour))
            fit = fit_paired_gap(gains, *method)
        else:
            old, new = (Sample.of((1, 0), (count, cases - count)) for count in (against, in_favour))
            fit = fit_unpaired_gap(old, new, *method)
        return fit.limits(design.alpha)[0] > design.null_gain

    if design.paired:
        # A case that was broken cannot also be fixed, so this rate is conditional on the first.
        rate_for = min(rate_for / (1 - rate_against), 1.0) if rate_against < 1 else 0.0
    mean = cases * rate_against
    spread = _TAIL_DEVIATIONS * sqrt(mean * (1 - rate_against)) + 2
    power, lead = 0.0, round(cases * design.null_gain)
    for against in range(max(int(mean - spread), 0), min(int(mean + spread), cases) + 1):
        probability = _binomial_tail(against, cases, rate_against)
        probability -= _binomial_tail(against + 1, cases, rate_against)
        if probability < _NEGLIGIBLE:
            continue
        trials = cases - against if design.paired else cases
        critical = _first_true(partial(rejects, against), against + lead, trials)
        power += probability * _binomial_tail(critical, trials, rate_for)
        lead = critical - against
    return min(power, 1.0)


def _binomial_rates(design: PlannedEval) -> tuple[float, float]:
    """The rates of the counts against and for the gap: broken and fixed cases, or two passes."""
    gap, discordance = design.observed_gap, design.observed_discordance
    broken_and_fixed = (discordance - gap) / 2, (discordance + gap) / 2
    rates = broken_and_fixed if design.paired else design.observed_scores
    against, in_favour = (min(max(rate, 0.0), 1.0) for rate in rates[:: design.direction])
    return against, in_favour


def _binomial_tail(count: int, trials: int, rate: float) -> float:
    """The probability of `count` or more successes."""
    if not 0 < count <= trials:
        return float(count <= 0)
    return float(betainc(count, trials - count + 1, rate))


def _first_true(holds: Callable[[int], bool], guess: int, most: int) -> int:
    """The least count that `holds`, or `most + 1`, by exponential search outwards from `guess`."""
    guess, step = min(max(guess, 0), most), 1
    if holds(guess):
        while guess - step >= 0 and holds(guess - step):
            guess, step = guess - step, 2 * step
        low, high = max(guess - step + 1, 0), guess
    else:
        while guess + step <= most and not holds(guess + step):
            guess, step = guess + step, 2 * step
        low, high = guess + 1, min(guess + step, most + 1)
    return bisect_left(range(high), True, low, key=holds)


@dataclass(frozen=True, eq=False)
class _Distribution:
    """The values that a case can have, in rising order, and their probabilities."""

    values: Floats
    probabilities: Floats

    @property
    def mean(self) -> float:
        return float(self.values @ self.probabilities)

    def central_moment(self, order: int) -> float:
        return float((self.values - self.mean) ** order @ self.probabilities)

    def tilted(self, shift: float) -> "_Distribution":
        """The same values, reweighted in the likeliest way for the mean to be off by `shift`."""
        if not (variance := self.central_moment(2)):
            return self
        weights = np.maximum(1 + shift * (self.values - self.mean) / variance, 0)
        weights = self.probabilities * weights
        return _Distribution(self.values, weights / weights.sum())


def _approximate_power(design: PlannedEval, cases: float) -> float:
    """The probability that the estimate exceeds the null by more than its interval's lower arm."""
    standard_error, distributions = _standard_error(design, cases), _distributions(design)
    arm = z_quantile(design.alpha) * standard_error
    for _ in range(2):
        # The arm depends on the estimate, and the run that matters is only just significant.
        shift = min(max(arm - design.distance_from_null, -3 * standard_error), 3 * standard_error)
        arm, _above = _interval_arms(design, distributions, cases, shift)
    spread = hypot(standard_error, arm * _arm_variation(design, distributions, cases, arm))
    excess = design.distance_from_null - arm
    return float(ndtr(excess / spread) if spread else excess > 0)


def _standard_error(design: PlannedEval, cases: float) -> float:
    return sqrt(sum(design.case_variances) * design.design_effect / cases)


def _distributions(design: PlannedEval) -> list[_Distribution]:
    """What the grader will report: the gain on a case if paired, else each version's score."""
    low, high = design.bounds
    if not design.paired:
        means = design.observed_scores[:: design.direction]
        return [
            _bernoulli(mean) if design.pass_fail else _beta(mean, variance, design.bounds)
            for mean, variance in zip(means, design.case_variances, strict=False)
        ]
    gain, (variance,) = design.direction * design.observed_gap, design.case_variances
    mean_square = variance + gain**2
    if design.sd is not None:
        # Ratings move by whole steps, and a sample with so few values gets a wider interval.
        whole_ratings = design.repeats == 1 and 1 < high - low <= _LONGEST_RATING_SCALE
        if whole_ratings and abs(gain) <= mean_square <= 1:
            return [_three_point(gain, mean_square, 1.0)]
        return [_beta(gain, variance, (low - high, high - low))]
    # A case changes by a whole point, or by a fraction of one when only some repeats change.
    noise = design.answer_variances[0] * design.rerun_share / design.repeats
    step = 1.0
    if mean_square:
        step = sqrt(1 - noise / mean_square * (1 - min(1.5 / design.repeats, 1)))
    step = max(min(step, mean_square / abs(gain) if gain else 1.0), sqrt(mean_square))
    return [_three_point(gain, mean_square, step)]


def _bernoulli(rate: float) -> _Distribution:
    return _Distribution(np.array([0.0, 1.0]), np.array([1 - rate, rate]).clip(0, 1))


def _three_point(mean: float, mean_square: float, step: float) -> _Distribution:
    """A `step` down, no change or a `step` up, with the given first two moments."""
    down, up = (max(mean_square / step**2 + sign * mean / step, 0) / 2 for sign in (-1, 1))
    return _Distribution(np.array([-step, 0, step]), np.array([down, max(1 - down - up, 0), up]))


def _beta(mean: float, variance: float, bounds: Limits) -> _Distribution:
    """Evenly spaced quantiles of the beta distribution with this mean and variance."""
    far = 30 * sqrt(variance)
    low, high = max(bounds[0], mean - far), min(bounds[1], mean + far)
    max_variance = (mean - low) * (high - mean)
    if max_variance <= 0:
        return _Distribution(np.array([mean]), np.ones(1))
    location, precision = (mean - low) / (high - low), max_variance / variance - 1
    if precision > 0:
        shape = location * precision, (1 - location) * precision
        values = low + (high - low) * betaincinv(*shape, _QUANTILES)
        values -= values.mean()
        values = (mean + values * sqrt(variance / (values.var() or variance))).clip(low, high)
        if abs(values.var() / variance - 1) < 0.02:
            return _Distribution(values, np.full(len(values), 1 / len(values)))
    # It is too skewed for so few quantiles, so use one usual value and a rare one at the far bound.
    rare = low if location > 0.5 else high
    share = min(variance / (variance + (rare - mean) ** 2), location, 1 - location)
    points = sorted([(rare, share), ((mean - share * rare) / (1 - share), 1 - share)])
    return _Distribution(*np.array(points).T)


def _interval_arms(
    design: PlannedEval, distributions: list[_Distribution], cases: float, shift: float
) -> Limits:
    """The distances from the estimate down and up to its limits, when it is off by `shift`."""
    most = _MAX_BUILT_CLUSTERS * design.cluster_size if design.clustered else _MAX_BUILT_CASES
    built = min(cases, most)
    interval = _representative_interval(design, distributions, built, shift * sqrt(cases / built))
    normal = z_quantile(design.alpha) * _standard_error(design, built)
    below, above = (
        normal * sqrt(built / cases) + (arm - normal) * (built / cases) ** (1.5 if normal else 1)
        for arm in (interval.estimate - interval.low, interval.high - interval.estimate)
    )
    return below, above


def _representative_interval(
    design: PlannedEval, distributions: list[_Distribution], cases: float, shift: float
) -> Estimate:
    # Two separate sets share the shift in proportion to their variances.
    total = sum(design.case_variances) or 1.0
    signs = (-1, 1)[-len(distributions) :]
    samples = [
        _representative_sample(
            design, side.tilted(sign * shift * side.central_moment(2) / total), cases
        )
        for side, sign in zip(distributions, signs, strict=True)
    ]
    method = design.bounds, design.pass_fail, design.uses_conservative_interval
    if design.pairing == "unpaired":
        return fit_unpaired_gap(samples[0], samples[1], *method).at(design.alpha)
    return (fit_paired_gap if design.paired else fit_score)(samples[0], *method).at(design.alpha)


def _representative_sample(
    design: PlannedEval, distribution: _Distribution, cases: float
) -> Sample:
    """A sample in which each value occurs as often as expected, with the planned clustering."""
    values, probabilities = distribution.values, distribution.probabilities
    if not design.clustered:
        counts = probabilities * cases
        if design.pass_fail:
            # The pass/fail intervals take whole counts.
            counts = np.diff(np.round(np.cumsum([0, *counts])))
        return Sample(values, counts)

    # A threshold model: a case's value is cut from a latent normal, which loads on a normal effect
    # of its cluster. The loading is chosen to give the cluster means their expected variance.
    clusters = max(round(cases / design.cluster_size), 2)
    variance = distribution.central_moment(2)
    variance_of_means = variance * design.design_effect / design.cluster_size * (1 - 1 / clusters)
    thresholds = ndtri(np.cumsum([0, *probabilities]).clip(1e-15, 1 - 1e-15))
    effects = ndtri((np.arange(clusters) + 0.5) / clusters)[:, None]

    def by_cluster(loading: float) -> Floats:
        cumulative = ndtr((thresholds - loading * effects) / sqrt(1 - loading**2))
        table = np.abs(np.diff(cumulative)) + 1e-30
        # Iterative proportional fitting restores the overall probabilities.
        for _ in range(3):
            table *= (probabilities + 1e-30) / table.mean(axis=0)
            table /= table.sum(axis=1, keepdims=True)
        return np.asarray(table)

    def excess_variance(loading: float) -> float:
        return float((by_cluster(loading) @ values).var()) - variance_of_means

    loading = solve(excess_variance, 0, 0.99, 1e-3)
    counts = (by_cluster(loading) * (probabilities > 0)).ravel() * design.cluster_size
    return Sample(np.tile(values, clusters), counts, np.repeat(np.arange(clusters), len(values)))


def _arm_variation(
    design: PlannedEval, distributions: list[_Distribution], cases: float, arm: float
) -> float:
    """The coefficient of variation of an interval's arm, among runs with the same estimate."""
    if not all(side.central_moment(2) for side in distributions):
        return 0.0
    # The relative variance of the sample variance.
    if design.clustered:
        relative_variance = 2 / max(cases / design.cluster_size - 1, 1)
    else:
        second, third, fourth = (distributions[0].central_moment(order) for order in (2, 3, 4))
        relative_variance = max(fourth / second**2 - 1 - third**2 / second**3, 0) / cases
    # Only the part of the arm that comes from the standard error varies.
    varying = min(z_quantile(design.alpha) * _standard_error(design, cases) / arm, 1) ** 2
    return varying * sqrt(relative_variance / len(distributions)) / 2
