"""The chance of passing in several tries."""

import numpy as np

from truegap.stats.sample import Floats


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
