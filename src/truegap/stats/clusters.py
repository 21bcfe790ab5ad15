"""How many independent cases a clustered sample is worth."""

import numpy as np

from truegap.stats.sample import Codes, Sample


def design_effect(sample: Sample, clusters: Codes) -> tuple[float, float]:
    """The design effect and degrees of freedom, from a jackknife over two or more clusters.

    After Bell and McCaffrey (2002) and Korn and Graubard (1998). The second term is our own: it
    assumes some correlation where few clusters carry the evidence.
    """
    n = sample.size
    sizes = np.bincount(clusters, sample.counts)
    shifts = np.bincount(clusters, sample.counts * (sample.values - sample.mean)) / (n - sizes)
    squares = float((shifts**2).sum())
    variance = (len(sizes) - 1) / len(sizes) * squares
    carrying = squares**2 / float((shifts**4).sum()) if np.abs(shifts).max() >= 1e-12 else 0.0
    measured = max(1.0, variance / (sample.variance / n)) if sample.variance > 0 else 1.0
    assumed = (float((sizes**2).sum()) / n - 1) * 0.25 / (carrying + 1)
    u = sizes / (n - sizes)
    df = u.sum() ** 2 / ((u**2).sum() + (u**2).sum() ** 2 - (u**4).sum())
    return measured + assumed, float(df)
