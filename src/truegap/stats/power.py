"""How many cases it takes to find a gap."""

from math import sqrt

from truegap.stats.estimate import normal_quantile, z_quantile


def cases_for(
    gap: float, null_variance: float, variance: float, alpha: float, power: float
) -> float:
    """Cases needed, from one case's variance with no gap and with this one (Connor 1987).

    >>> round(cases_for(0.03, 0.10, 0.10 - 0.03**2, alpha=0.05, power=0.8))
    870
    """
    reach = z_quantile(alpha) * sqrt(null_variance) + normal_quantile(power) * sqrt(
        max(variance, 0)
    )
    return (reach / gap) ** 2


def detectable_from(margin: float, alpha: float, power: float) -> float:
    """The smallest gap found with this `power`, where the interval's half-width is `margin`.

    >>> round(detectable_from(1.96, alpha=0.05, power=0.8), 1)
    2.8
    """
    return margin * (1 + normal_quantile(power) / z_quantile(alpha))


def rule_of_thumb(rate: float, gap: float, alpha: float, power: float) -> float:
    """Cases in each of two separate sets, with one rate for both and the familiar rounded 2.8.

    >>> round(rule_of_thumb(0.92, 0.05, alpha=0.05, power=0.8))
    462
    """
    return (
        2 * round(z_quantile(alpha) + normal_quantile(power), 1) ** 2 * rate * (1 - rate) / gap**2
    )
