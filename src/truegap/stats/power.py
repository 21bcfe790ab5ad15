"""Power analysis by the normal approximation: sample sizes and minimum detectable effects."""

from math import sqrt
from statistics import NormalDist

from truegap.stats.estimate import z_quantile


def cases_for_gap(
    gap: float, null_variance: float, variance: float, alpha: float, power: float
) -> float:
    """The sample size at which a test detects a gap: `((z_α·σ₀ + z_β·σ₁) / gap)²`.

    Args:
        gap: The true gap.
        null_variance: One case's variance if there is no gap, σ₀².
        variance: One case's variance at this gap, σ₁².
        alpha: The two-sided significance level.
        power: The probability of detecting the gap.

    Returns:
        The number of cases, unrounded.

    References:
        Connor (1987), Biometrics 43:207.

    >>> round(cases_for_gap(0.03, 0.10, 0.10 - 0.03**2, alpha=0.05, power=0.8))
    870
    """
    z_alpha, z_beta = z_quantile(alpha), NormalDist().inv_cdf(power)
    return ((z_alpha * sqrt(null_variance) + z_beta * sqrt(max(variance, 0))) / gap) ** 2


def detectable_effect(margin: float, alpha: float, power: float) -> float:
    """The minimum detectable effect, `(z_α + z_β)` standard errors, from a margin of error.

    Args:
        margin: Half the width of the gap's confidence interval at `alpha`.
        alpha: The two-sided significance level.
        power: The probability of detecting the effect.

    Returns:
        The smallest true gap that is detected with that power.

    >>> round(detectable_effect(1.96, alpha=0.05, power=0.8), 1)
    2.8
    """
    return margin * (1 + NormalDist().inv_cdf(power) / z_quantile(alpha))


def rule_of_thumb(rate: float, gap: float, alpha: float, power: float) -> float:
    """The textbook sample size for two independent rates: `2 · 2.8² · rate · (1 - rate) / gap²`.

    Args:
        rate: The pass rate, used for the variance of both versions.
        gap: The true gap.
        alpha: The two-sided significance level.
        power: The probability of detecting the gap. With `alpha`, it gives the rounded 2.8.

    Returns:
        The number of cases for each version, unrounded.

    >>> round(rule_of_thumb(0.92, 0.05, alpha=0.05, power=0.8))
    462
    """
    multiplier = round(z_quantile(alpha) + NormalDist().inv_cdf(power), 1)
    return 2 * multiplier**2 * rate * (1 - rate) / gap**2
