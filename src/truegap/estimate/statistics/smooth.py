"""What the statistics share that are smooth functions of all the cases, and no mean of them."""

from abc import abstractmethod
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from truegap.errors import InputError
from truegap.estimate.study import Estimator, Study
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.stats.estimate import Fit
from truegap.stats.influence import Influence, allowing_bias, fit_gap
from truegap.stats.sample import Floats

Weights = Mapping[str, float] | None


class Smooth(Estimator):
    """A statistic gives each case's `influence` and one version's `fit`. Gaps follow from those."""

    averages = False
    allows = frozenset()
    # What the cases must hold for the statistic to exist, as in "needs a positive case".
    needs = ""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Cases, tuple[Weights, Influence]] = WeakKeyDictionary()

    @abstractmethod
    def influence(self, cases: Cases, weights: Floats) -> Influence:
        """`weights` has each case's share of the whole."""

    @abstractmethod
    def fit(self, study: Study, cases: Cases, conservative: bool) -> Fit:
        """One version's statistic, before any allowance for its bias."""

    def found(self, study: Study, cases: Cases) -> Influence:
        """The influence of `cases` in this study, which is worked out once."""
        mix = study.design.weights
        if cases not in self._known or self._known[cases][0] is not mix:
            if not self.defined(study.weighed(cases)):
                raise InputError(
                    f"For {cases.version} there is no {self.words}, which needs {self.needs}. "
                    "Add such cases, or choose another statistic."
                )
            self._known[cases] = mix, self.influence(cases, case_weights(cases, mix))
        return self._known[cases][1]

    def values(self, study: Study, cases: Cases) -> pl.Series:
        found = self.found(study, cases)
        return pl.Series(found.estimate + found.pulls)

    def score(self, study: Study, cases: Cases) -> Fit:
        fit = self.fit(study, cases, study.method.name == "conservative")
        return allowing_bias(fit, self.found(study, cases).bias).within(self.bounds(study))

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        sides, (low, high) = (pairs.old, pairs.new), self.bounds(study)
        found = [self.found(study, side) for side in sides]
        fits = [self.fit(study, side, conservative) for side in sides]
        fit = fit_gap(found, fits, study.both(pairs) if pairs.paired else None, conservative)
        return fit.within((low - high, high - low))

    def bounds(self, study: Study) -> tuple[float, float]:
        return study.scores.scale.bounds


def case_weights(cases: Cases, mix: Weights) -> Floats:
    if not mix:
        return np.full(cases.size, 1 / cases.size)
    share = pl.col("slice").replace_strict(dict(mix), default=0.0, return_dtype=pl.Float64)
    weights = cases.frame.select(share / pl.len().over("slice")).to_series().to_numpy()
    return np.asarray(weights / weights.sum())
