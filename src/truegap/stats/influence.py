"""Intervals for statistics that are not means, from each case's influence on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import hypot, sqrt

from truegap.stats.clusters import design_effect
from truegap.stats.estimate import Fit, Limits, alpha_of, difference, t_quantile, z_quantile
from truegap.stats.rates import clopper_pearson, wilson
from truegap.stats.sample import Floats, Sample
from truegap.stats.strata import variance_of_mean, weighted_size
from truegap.stats.unseen import largest_change


@dataclass(frozen=True, eq=False)
class Influence:
    """To first order, the `estimate` moves as the weighted mean of the cases' `pulls` does.

    `step` is how far one case moves it by turning from right to wrong: one over the cases that it
    rests on. `bias` is how far it is thought to overstate. Where cases move it by degrees,
    `gradual` of them show its spread, and unseen changes are taken to be like those seen.
    """

    estimate: float
    pulls: Floats
    step: float
    bias: float = 0.0
    gradual: float = 0.0


@dataclass(frozen=True, eq=False)
class Spread:
    """The variance of the mean of a `sample` of pulls."""

    sample: Sample
    conservative: bool = False

    @cached_property
    def design(self) -> tuple[float, float]:
        return design_effect(self.sample, conservative=self.conservative)

    @cached_property
    def variance(self) -> float:
        return variance_of_mean(self.sample) * self.design[0]

    def level(self, alpha: float) -> float:
        """The level at which a normal interval is as wide as Student's, for few clusters."""
        if self.sample.clusters is None:
            return alpha
        return alpha_of(t_quantile(alpha, self.design[1]))


def fit_share(found: Influence, sample: Sample, method: str, conservative: bool = False) -> Fit:
    """A statistic from 0 to 1, as a rate on the cases that it is worth (Korn and Graubard 1998).

    `sample` holds the pulls. One case is taken to have gone the other way unseen, so that a
    statistic of 1, which shows no variance, is worth just the cases that it rests on.
    """
    share, spread = found.estimate, Spread(sample, conservative)
    unseen = found.step**2 * spread.design[0]
    cases = (share * (1 - share) + found.step) / (spread.variance + unseen)
    interval = clopper_pearson if conservative else wilson

    def limits(alpha: float) -> Limits:
        return interval(share * cases, cases, spread.level(alpha))

    return Fit(share, method, limits)


def fit_gap(
    found: Sequence[Influence],
    fits: Sequence[Fit],
    samples: Sequence[Sample] | None,
    conservative: bool = False,
) -> Fit:
    """New minus old, which comes first in each argument. Paired cases give `samples` of pulls.

    For separate cases it is MOVER (Zou and Donner 2008). For the same cases, that is narrowed by
    as much as pairing narrows the pulls. As Agresti and Coull (1998) do for a rate, z²/2 changed
    cases are added, so that versions that agree on every case still get an interval.
    """
    apart = difference(fits[1], fits[0], f"mover-{fits[1].method}")
    bias = found[1].bias - found[0].bias
    if samples is None:
        return allowing_bias(apart, bias)
    old, new = (Spread(sample, conservative) for sample in samples)
    change = Spread(samples[0].with_values(samples[1].values - samples[0].values), conservative)
    step, size = hypot(found[0].step, found[1].step) / sqrt(2), weighted_size(change.sample)
    seen = (
        largest_change(change.sample, step * size, conservative) / size
        if found[0].gradual
        else step
    )

    def limits(alpha: float) -> Limits:
        z = z_quantile(alpha)
        added = z * z / 2 * change.design[0]
        paired = change.variance + added * step**2
        if seen < step:
            # The spread is then all that there is to go by, and few cases may have shown it.
            student = t_quantile(alpha, max(found[0].gradual - 1, 1)) / z
            paired = min(paired, (change.variance + added * seen**2) * student**2)
        kept = sqrt(paired / (old.variance + new.variance + added * step**2))
        low, high = (apart.estimate + (end - apart.estimate) * kept for end in apart.limits(alpha))
        return low, high

    return allowing_bias(Fit(apart.estimate, apart.method, limits), bias)


def allowing_bias(fit: Fit, bias: float) -> Fit:
    """The same estimate, with an interval that also holds the one moved back by its `bias`."""

    def limits(alpha: float) -> Limits:
        low, high = fit.limits(alpha)
        return low - max(bias, 0.0), high - min(bias, 0.0)

    return Fit(fit.estimate, fit.method, limits)
