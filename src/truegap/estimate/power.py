"""What an eval can detect, and how many cases it would take to detect less."""

from math import ceil, hypot, isinf

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import Option
from truegap.core.spec import Scale
from truegap.core.units import Amount
from truegap.estimate.study import Study
from truegap.stats.estimate import Estimate, z_quantile
from truegap.stats.means import effective_cases
from truegap.stats.power import cases_for, detectable_from
from truegap.stats.roots import solve
from truegap.stats.unseen import largest_change, score_bounds

POWER = 0.8
# The gap worth finding, as a share of the scale, where the user names none.
DEFAULT_GAP = 0.03


def gap_worth_finding(scale: Scale, typed: Amount | None) -> float:
    return DEFAULT_GAP * scale.span if typed is None else scale.gap(typed, Option("gap"))


def minimum_detectable_effect(
    study: Study, pairs: Pairs, found: Estimate, worth: float
) -> tuple[float, int]:
    """The smallest gap that these cases reliably show, and the cases needed to show `worth`."""
    scale = study.scores.scale
    alpha = study.method.alpha / study.design.tried
    plain = pairs.paired and study.estimator.averages and not study.corrected
    if not plain or study.design.sequential or study.design.cluster or study.design.weights:
        detectable = detectable_from(found.margin, alpha, POWER)
        cases = pairs.size if pairs.paired else pairs.size / 2
        margin = found.margin
        if isinf(margin):
            scores = (study.score(side).at(alpha) for side in (pairs.old, pairs.new))
            margin = hypot(*(_finite_margin(study, score) for score in scores))
        scaled = ceil(cases * (detectable_from(margin, alpha, POWER) / worth) ** 2)
        fewest = study.estimator.fewest_cases(alpha)
        return min(detectable, scale.high - scale.low), max(scaled, fewest)
    sample = study.differences(pairs)
    spread = sample.variance * (sample.size - 1) / sample.size
    cautious = pairs.pass_fail or study.method.name == "conservative"
    largest = largest_change(sample, scale.high - scale.low, cautious)

    def needed(gap: float) -> float:
        # However alike the versions were so far, a gap needs some cases to change.
        null = max(spread + sample.mean**2 if pairs.pass_fail else spread, gap * largest)
        return cases_for(gap, null, null - gap**2 if pairs.pass_fail else spread, alpha, POWER)

    return solve(lambda gap: 1 - needed(gap) / sample.size, largest * 1e-9, largest, 1e-9), ceil(
        needed(worth)
    )


def cases_for_margin(study: Study, cases: Cases, found: Estimate, margin: float) -> int:
    """The cases at which one version's interval would be `margin` either way."""
    reached = _finite_margin(study, found)
    needed = max(
        cases.size * (reached / margin) ** 2, study.estimator.fewest_cases(study.method.alpha)
    )
    if study.estimator.averages and not study.corrected:
        sample, z = study.sample(cases), z_quantile(study.method.alpha)
        spread = sample.variance * (sample.size - 1) / sample.size
        # Even with no failure at all, the interval allows for some.
        scale = study.scores.scale
        low, high = score_bounds(sample, scale.bounds)
        independent = z * z * max(spread / margin**2, min(high - low, scale.span) / (2 * margin))
        needed = independent * sample.size / effective_cases(sample)[0]
    if found.margin <= margin:
        return min(ceil(needed), cases.size)
    return ceil(max(needed, cases.size * reached / margin))


def _finite_margin(study: Study, found: Estimate) -> float:
    """The margin to plan from. A percentile of few cases has a limit on one side at most."""
    if not isinf(found.margin):
        return found.margin
    return min(found.estimate - found.low, found.high - found.estimate, study.scores.scale.span)
