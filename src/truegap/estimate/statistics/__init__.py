"""What sums up the cases. Each statistic is an `Estimator` in a file of its own."""

from truegap.estimate.statistics.mean import Mean
from truegap.estimate.study import Estimator
from truegap.spec.options.option import one_of


def statistic_named(name: str) -> Estimator:
    if one_of(name, ("mean", "median"), "--statistic") == "mean":
        return Mean()
    from truegap.estimate.statistics.median import Median

    return Median()
