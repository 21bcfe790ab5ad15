"""Whether a new version has regressed, as `not-worse` asks.

Clusters, looks, labels, unseen collapses and variants tried all widen an interval, to prevent a
false claim of "better". None of them may excuse a drop, so a gate has a test of its own.
"""

from dataclasses import replace

from truegap.estimate.corrected.wrapper import Corrected
from truegap.estimate.statistics.mean import Mean
from truegap.estimate.study import Study
from truegap.scores.pairs import Pairs
from truegap.stats.regression import fell_in_every_cluster, paired_drop, unpaired_drop
from truegap.stats.sample import Sample

# With fewer clusters than this, an unchanged system may fail a gate twice as often.
FEW_CLUSTERS = 10


def overall_level(pairs: Pairs, alpha: float) -> float:
    """The two-sided level at which a gate tests the overall gap.

    An unchanged system may fail with a chance of `alpha`, or twice that with few clusters. Slices
    and guards keep half of `alpha`, and this test has the rest.
    """
    frame = pairs.new.frame
    few = "cluster" in frame and frame["cluster"].n_unique() < FEW_CLUSTERS
    return min(3 * alpha, 0.5) if few else alpha


def dropped(study: Study, pairs: Pairs, alpha: float, conservative: bool = False) -> bool:
    """Whether these scored cases fell by more than luck explains, at the two-sided `alpha`."""
    direction = study.scores.scale.direction
    if study.method.name == "conservative":
        study = replace(study, method=replace(study.method, name="default"))
    gap = study.single_gap(pairs, conservative).at(alpha)
    if gap.side() == -direction:
        return True
    low, high = study.scores.scale.bounds
    if study.design.cluster and -gap.estimate * direction > (high - low) / 2:
        # No cluster's luck excuses losing half of the scale, whatever the statistic.
        apart = replace(study, design=replace(study.design, cluster=None))
        return dropped(apart, pairs.unclustered(), min(alpha, study.method.alpha))
    if not isinstance(study.estimator, Mean) or study.corrected or study.design.weights:
        return study.estimator.moved(study, pairs, -direction, alpha)

    def gains(sample: Sample) -> Sample:
        return sample.with_values(sample.values * direction)

    if pairs.paired:
        changes = gains(study.differences(pairs))
        strict = min(alpha, study.method.alpha)
        return paired_drop(changes, alpha) or fell_in_every_cluster(changes, strict)
    if pairs.pass_fail and not study.design.cluster:
        # Newcombe's interval makes no allowance, and holds better than t near 0% and 100%.
        return False
    return unpaired_drop(gains(study.sample(pairs.old)), gains(study.sample(pairs.new)), alpha)


def grader_drop_stands(study: Study, pairs: Pairs, alpha: float) -> bool:
    """Whether the grader alone proves a drop, which people's labels do not show to be too large."""
    if not isinstance(study.estimator, Corrected):
        return False
    grader = replace(study.estimator.grader(study), allowances=())
    if not dropped(grader, pairs, alpha):
        return False
    corrected = study.single_gap(pairs).at(study.method.alpha)
    return corrected.side(grader.single_gap(pairs).estimate) != study.scores.scale.direction
