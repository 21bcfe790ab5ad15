"""Where the variance of a score comes from: the cases, the model's randomness, the judge's."""

from dataclasses import dataclass

import numpy as np

from truegap.stats.estimate import Fit, Limits, t_quantile
from truegap.stats.sample import Codes, Floats, totals

# MERGED: Where the variance of a score comes from: the cases, the model's randomness, the
# judge's.


@dataclass(frozen=True, eq=False)
class Nested:
    """An entry for each case, whose answers may each have several gradings.

    `means` average the `answers`; `answer_squares` are the answers' squared deviations from that
    mean. `judge_squares` are the gradings' from their answer's mean, on `regradings` degrees of
    freedom, and `thinness` is the mean over answers of one over their number of gradings.
    `weights` add up to 1, and `groups` numbers the sets of cases that are independent.
    """

    means: Floats
    answers: Floats
    answer_squares: Floats
    judge_squares: Floats
    regradings: Floats
    thinness: Floats
    weights: Floats
    groups: Codes

    def sums(self) -> Floats:
        """For each group, the sums that `components` takes."""
        centred = self.means - float(self.weights @ self.means)
        spare = self.answers - 1
        terms = (
            np.ones(len(centred)),
            centred,
            centred**2,
            1 / self.answers,
            self.thinness / self.answers,
            spare,
            self.answer_squares,
            spare * self.thinness,
            self.regradings,
            self.judge_squares,
            self.weights,
        )
        return np.array([totals(self.groups, term * self.weights) for term in terms])


def components(sums: Floats) -> Floats:
    """The variances of cases, answers and gradings, by the method of moments (Searle et al. 1992).

    They allow for unequal numbers of answers and gradings, and may come out negative. A level that
    was never repeated gets 0, and its variance stays in the level above.
    """
    weight, first, second, rare, thin, spare, squares, spare_thin, regraded, judged, own = sums
    judge = _ratio(judged, regraded)
    model = _ratio(squares - judge * spare_thin, spare)
    between = _ratio(second - _ratio(first**2, weight), weight - _ratio(own, weight))
    return np.array([between - _ratio(model * rare + judge * thin, weight), model, judge])


def fit_shares(cases: Nested) -> list[Fit] | None:
    """Each component's share of one grading's variance; None if nothing varies.

    The interval is the jackknife's, over groups. It also allows for variation too rare to be seen.
    """
    sums = cases.sums()
    whole = sums.sum(axis=1)
    parts = components(whole)
    if sums.shape[1] < 2 or np.maximum(parts, 0).sum() < 1e-24:
        return None
    left_out = components(whole[:, None] - sums)
    spreads = np.var(_ratio(left_out, left_out.sum(axis=0)), axis=1) * (sums.shape[1] - 1)
    shares = np.maximum(parts, 0) / np.maximum(parts, 0).sum()
    repeated = [(cases.answers > 1).sum(), (cases.regradings > 0).sum()]
    seen = [max(repeated), *repeated]

    def fit(share: float, spread: float, size: float) -> Fit:
        def limits(alpha: float) -> Limits:
            q = t_quantile(alpha, min(sums.shape[1] - 1, max(size - 1, 1)))
            # Wilson's interval, with the jackknife's variance in place of the binomial's.
            pull = q * q / max(size, 1)
            centre = (share + pull / 2) / (1 + pull)
            reach = (q * q * spread * (1 + pull) + pull * pull / 4) ** 0.5 / (1 + pull)
            return max(min(centre - reach, share), 0.0), min(max(centre + reach, share), 1.0)

        return Fit(share, "jackknife", limits)

    return [fit(*map(float, one)) for one in zip(shares, spreads, seen, strict=True)]


def noise_in_mean(cases: Nested) -> tuple[float, float]:
    """What the model's randomness and the judge's add to the variance of the mean score."""
    _, model, judge = np.maximum(components(cases.sums().sum(axis=1)), 0)
    each = cases.weights**2 / cases.answers
    return float(model * each.sum()), float(judge * (each @ cases.thinness))


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """`top` over `bottom`, or 0 where no more than rounding error is left of `bottom`."""
    usable = np.abs(bottom) > 1e-12 * np.abs(bottom).max()
    return np.where(usable, top, 0) / np.where(usable, bottom, 1)


# MERGED: The chance of passing in several tries.


def all_of(passes: Floats, answers: Floats, k: int) -> Floats:
    """For each case, the unbiased chance that `k` fresh answers all pass (Yao et al. 2024).

    It needs `k` answers or more. The chance that any passes, pass@k, is one minus the chance that
    all fail (Chen et al. 2021).

    >>> all_of(np.array([4.0, 3.0, 1.0]), np.array([4.0, 4.0, 4.0]), 2).tolist()
    [1.0, 0.5, 0.0]
    """
    chance = np.ones(len(passes))
    for drawn in range(k):
        chance = chance * np.maximum(passes - drawn, 0) / (answers - drawn)
    return chance
