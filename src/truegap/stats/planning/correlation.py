"""How alike the cases of a cluster were, for planning more clusters like them."""

from collections.abc import Sequence

from scipy.special import fdtri

from truegap.stats.estimate import Limits
from truegap.stats.sample import Sample, totals


def correlation_within(samples: Sequence[Sample], alpha: float) -> tuple[float, Limits]:
    """The intraclass correlation of a one-way analysis of variance, and its interval from F.

    Several samples, each with its own clusters, are pooled.
    """
    between = within = df_between = df_within = weighted = 0.0
    for sample in samples:
        assert sample.clusters is not None
        sizes = totals(sample.clusters, sample.counts)
        means = totals(sample.clusters, sample.counts * sample.values) / sizes
        between += float(sizes @ (means - sample.mean) ** 2)
        within += float(sample.counts @ (sample.values - means[sample.clusters]) ** 2)
        df_between += len(sizes) - 1
        df_within += sample.size - len(sizes)
        weighted += sample.size - float(sizes @ sizes) / sample.size
    if not within:
        return float(between > 0), (float(between > 0), 1.0)

    def correlation(ratio: float) -> float:
        return max((ratio - 1) / (ratio - 1 + weighted / df_between), 0.0) if ratio > 1 else 0.0

    ratio = between / df_between / (within / df_within)
    low, high = (ratio / float(fdtri(df_between, df_within, p)) for p in (1 - alpha / 2, alpha / 2))
    return correlation(ratio), (correlation(low), correlation(high))
