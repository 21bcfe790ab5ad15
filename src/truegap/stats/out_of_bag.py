"""The winner's curse, measured by the out-of-bag bootstrap.

The highest of many noisy scores tends to be too high, since sampling noise helped it to win. Each
resample of the cases picks a winner of its own, which is then scored on the cases that the resample
left out. Those played no part in the choice, so their mean score is free of that luck.

References:
    Tsamardinos, Greasidou and Borboudakis (2018), Machine Learning 107:1895, who call it
    bootstrap bias correction (BBC).
"""

import numpy as np

from truegap.stats.estimate import Estimate, Limits
from truegap.stats.sample import Floats

_RESAMPLES = 2000
# With more cases or clusters than this, `normal_optimism` gives the same result in less time.
MAX_RESAMPLED_UNITS = 1000


def optimism(means: Floats, influence: Floats, sizes: Floats, seed: int) -> float:
    """How far the highest of several means lies above its out-of-bag estimate.

    All versions are resampled together, a unit (a case, or a whole cluster) at a time.

    Args:
        means: Each version's mean.
        influence: A row for each version and a column for each unit, holding the unit's total
            deviation from the version's mean, divided by the number of cases. Any part that all
            versions share may be left out.
        sizes: The number of cases in each unit.
        seed: The seed of the random number generator.

    Returns:
        The amount to subtract from the highest mean.

    Each of two versions passes the one case that the other fails, so out of bag the pick scores 0:

    >>> influence = np.array([[0.25, -0.25], [-0.25, 0.25]])
    >>> round(optimism(np.full(2, 0.5), influence, np.ones(2), seed=0), 1)
    0.5
    """
    rng, units, scale = np.random.default_rng(seed), len(sizes), np.abs(influence).max()
    if units < 2 or not scale:
        return 0.0
    # Sorting makes the result independent of the order of the rows and of the clusters' names.
    order = np.lexsort([sizes, *np.round(influence / scale, 9)])
    influence, shares = influence[:, order], sizes[order] / sizes.sum()
    drawn = rng.integers(units, size=(_RESAMPLES, units)) + units * np.arange(_RESAMPLES)[:, None]
    times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
    times = times[(times == 0).any(axis=1)]
    in_bag, out_of_bag = (
        means + weights @ influence.T / (weights @ shares)[:, None]
        for weights in (times * 1.0, (times == 0) * 1.0)
    )
    # Ties are broken at random. Favouring the overall winner would let the left-out cases choose.
    return _shortfall(means, in_bag + 1e-6 * scale * rng.random(in_bag.shape), out_of_bag)


def normal_optimism(means: Floats, covariance: Floats, seed: int) -> float:
    """The *large-sample form* of `optimism`, which serves any estimate with a known covariance.

    A resample's error `e` is then normal, and the cases that it left out have the mean error `-e`.

    Args:
        means: Each version's estimate.
        covariance: The covariance of their errors.
        seed: The seed of the random number generator.

    Returns:
        The amount to subtract from the highest estimate.

    The greater of two standard normal variables has a mean of 1 / sqrt(pi), or 0.56:

    >>> round(normal_optimism(np.zeros(2), np.eye(2), seed=0), 1)
    0.6
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    # The symmetric square root is unique, so a seed gives the same draws on every machine.
    root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
    errors = np.random.default_rng(seed).standard_normal((_RESAMPLES, len(means))) @ root
    errors = np.concatenate([errors, -errors])
    return _shortfall(means, means + errors, means - errors)


def shifted(
    observed: Estimate, shift: float, bounds: Limits, simultaneous: bool = False
) -> Estimate:
    """An estimate corrected for having been picked, with the *shifted interval*.

    Args:
        observed: The estimate as observed.
        shift: The amount to subtract.
        bounds: The range of possible values.
        simultaneous: Whether its interval already holds for whichever was picked. It is then only
            widened to the new estimate, and otherwise to cover itself shifted.

    Returns:
        The corrected estimate.

    >>> corrected = shifted(Estimate(10, 8, 12, "t"), 3, (0, 20))
    >>> corrected.estimate, corrected.low, corrected.high
    (7, 5, 12)
    """
    limits = [observed.low, observed.high]
    limits += [] if simultaneous else [limit - shift for limit in limits]
    values = np.clip([observed.estimate - shift, *limits], *bounds).tolist()
    return Estimate(values[0], min(values), max(values), f"{observed.method}-out-of-bag")


def _shortfall(means: Floats, in_bag: Floats, out_of_bag: Floats) -> float:
    """How far each resample's pick is behind the overall winner out of bag, on average.

    The winner's own out-of-bag score averages its mean, and so serves as a *control variate*. A
    winner that every resample picks then keeps exactly its score, even in a few uneven clusters.
    """
    picked = out_of_bag[np.arange(len(in_bag)), in_bag.argmax(axis=1)]
    return max(float((out_of_bag[:, means.argmax()] - picked).mean()), 0.0)
