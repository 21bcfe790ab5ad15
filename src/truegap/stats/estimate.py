"""A number with its uncertainty, and the recipe that gives it at any level."""

from collections.abc import Callable
from dataclasses import dataclass
from math import erfc, isinf, sqrt
from statistics import NormalDist

from truegap.stats.roots import solve

Limits = tuple[float, float]

# Below this the tail areas underflow; no decision depends on the difference.
SMALLEST_ALPHA = 1e-300
# P-values are not resolved beyond this many standard errors (p = 1.2e-15).
LARGEST_Z = 8.0


def normal_quantile(chance: float) -> float:
    """The value that a standard normal stays under with this `chance`."""
    return NormalDist().inv_cdf(chance)


def z_quantile(alpha: float) -> float:
    """The two-sided normal critical value.

    >>> round(z_quantile(0.05), 6)
    1.959964
    """
    return -normal_quantile(max(alpha, SMALLEST_ALPHA) / 2)


def t_quantile(alpha: float, df: float) -> float:
    """The two-sided critical value of Student's t, capped where intervals fill their scale."""
    from scipy.special import stdtrit

    return min(abs(float(stdtrit(df, max(alpha, 1e-100) / 2))), 1e6)


def alpha_of(z: float) -> float:
    """The two-sided tail area beyond `z`; the inverse of `z_quantile`."""
    return max(erfc(z / sqrt(2)), SMALLEST_ALPHA)


@dataclass(frozen=True)
class Estimate:
    """An estimate, its interval, and the name of the method behind them."""

    estimate: float
    low: float
    high: float
    method: str

    @property
    def margin(self) -> float:
        """Half the interval's width."""
        return (self.high - self.low) / 2

    def side(self, null: float = 0.0) -> int:
        """+1 if the interval lies above `null`, -1 if below, and 0 if it holds it."""
        return int(self.low > null) - int(self.high < null)


@dataclass(frozen=True)
class Fit:
    """An estimate whose interval can be had at any two-sided level `alpha`.

    Every method returns one. P-values and allowances for many looks are derived from `limits`,
    so they cannot disagree with the interval. Limits must widen as `alpha` falls.
    """

    estimate: float
    method: str
    limits: Callable[[float], Limits]

    def at(self, alpha: float) -> Estimate:
        low, high = self.limits(alpha)
        return Estimate(float(self.estimate), float(low), float(high), self.method)

    def p_value(self, null: float = 0.0) -> float:
        """The smallest `alpha` at which the interval leaves out `null`."""

        def reach(z: float) -> float:
            low, high = self.limits(alpha_of(z))
            # The tiny offset counts a limit that sits exactly on `null` as holding it.
            return min(null - low, high - null) + 1e-300

        z = solve(reach, 1e-6, LARGEST_Z, tolerance=1e-8)
        return 1.0 if z <= 1e-6 else alpha_of(z)

    def spending(self, share: Callable[[float], float], method: str | None = None) -> "Fit":
        """The same fit, with each `alpha` replaced by the stricter `share(alpha)`."""
        return Fit(self.estimate, method or self.method, lambda alpha: self.limits(share(alpha)))

    def within(self, bounds: Limits) -> "Fit":
        """The same fit, with its interval cut off at `bounds`."""

        def limits(alpha: float) -> Limits:
            low, high = self.limits(alpha)
            return max(low, bounds[0]), min(high, bounds[1])

        return Fit(self.estimate, self.method, limits)

    def covering(self, *others: "Fit") -> "Fit":
        """The same estimate, with an interval that also holds the intervals of `others`."""

        def limits(alpha: float) -> Limits:
            lows, highs = zip(*(fit.limits(alpha) for fit in (self, *others)), strict=True)
            return min(lows), max(highs)

        return Fit(self.estimate, self.method, limits)


def difference(new: Fit, old: Fit, method: str, correlation: float = 0.0) -> Fit:
    """New minus old, from each one's own interval, by MOVER (Zou and Donner 2008)."""
    gap = new.estimate - old.estimate

    def joined(one: float, other: float) -> float:
        short, long = sorted((one, other))
        if isinf(long):
            return long
        # Without the cap, a longer reach on one side could shorten the two together.
        short = max(short, correlation * long)
        return sqrt(short**2 + long**2 - 2 * correlation * short * long)

    def limits(alpha: float) -> Limits:
        (new_low, new_high), (old_low, old_high) = new.limits(alpha), old.limits(alpha)
        return (
            gap - joined(new.estimate - new_low, old_high - old.estimate),
            gap + joined(new_high - new.estimate, old.estimate - old_low),
        )

    return Fit(gap, method, limits)
