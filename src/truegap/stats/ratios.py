"""A ratio of two sums over the same cases."""

from truegap.stats.estimate import Fit, Limits
from truegap.stats.influence import Influence, Spread
from truegap.stats.rates import clopper_pearson
from truegap.stats.sample import Floats, Sample
from truegap.stats.unbounded import fit_mean_ratio
from truegap.stats.unseen import RETRY


def ratio_of_sums(top: Floats, bottom: Floats, weights: Floats, largest: float) -> Influence:
    """The ratio and its pulls (Cochran 1977, chapter 6).

    A step is one case's worth of the top or of the bottom. Where the top is 0 throughout, it is a
    case with the `largest` ratio.
    """
    above, below = float(weights @ top), float(weights @ bottom)
    ratio = above / below
    step = float(weights**2 @ bottom**2) / below**2
    step = (
        max(ratio * step, float(weights**2 @ top**2) / (above * below)) if above else largest * step
    )
    return Influence(ratio, (top - ratio * bottom) / below, step)


def fit_ratio(
    top: Sample, bottom: Sample, largest: float, part_of_whole: bool, conservative: bool = False
) -> Fit:
    """The jackknife on the log scale. The samples hold the same cases in the same order.

    A `part_of_whole` is most skewed near either end, so it is fitted from the nearer one.
    """
    if part_of_whole and 2 * top.mean > bottom.mean:
        rest = fit_ratio(
            top.with_values(bottom.values - top.values), bottom, 1, False, conservative
        )

        def mirrored(alpha: float) -> Limits:
            low, high = rest.limits(alpha)
            return max(1 - high, 0.0), 1 - low

        return Fit(top.mean / bottom.mean, rest.method, mirrored)
    if fit := fit_mean_ratio(bottom, top, True, RETRY if conservative else None):
        return fit
    # Nothing was counted, but a share of the cases with the `largest` ratio could be unseen.
    spread = Spread(top)
    squares = float((bottom.weights**2 / bottom.counts) @ bottom.values**2)
    cases = bottom.mean**2 / squares / spread.design[0]
    return Fit(0.0, "clopper-pearson", lambda a: (0.0, largest * clopper_pearson(0, cases, a)[1]))
