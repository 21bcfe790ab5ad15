"""One audit of one eval, by truegap's method and by the others."""

import numpy as np

from benchmarks.audits.worlds import Eval, World, change
from truegap.labels.sampling import cross
from truegap.stats.means import fit_paired_gap, fit_score
from truegap.stats.sample import Sample
from truegap.stats.sequential import audit_alpha
from truegap.stats.stratified import allocate
from truegap.stats.two_phase import Signals, TwoPhaseSample, by_verdict, fit_two_phase

ALPHA = 0.05
SIZES = 40, 100, 200


def is_pass_fail(trial: Eval) -> bool:
    return bool(np.isin(trial.scores, (0, 1)).all())


def auditor(trial: Eval, random):
    """A function from a number of labels to the corrected fit. More labels only add cases."""
    cases = trial.scores.shape[1]
    low, high = trial.bounds
    heights = (trial.scores - low) / (high - low)
    strata = cross(*heights.astype(np.intp)) if is_pass_fail(trial) else np.zeros(cases, np.intp)
    if trial.topics is not None:
        strata = cross(strata, trial.topics)
    settled = None
    if trial.identical is not None:
        strata = np.where(trial.identical, 0, strata + 1)
        settled = np.bincount(strata, trial.identical) > 0
    order = random.permutation(cases)
    members = [order[strata[order] == h] for h in range(strata.max() + 1)]
    sizes = [0 if settled is not None and settled[h] else len(m) for h, m in enumerate(members)]
    verdicts = [tuple(heights[:, m[0] if len(m) else 0]) for m in members]
    features = [by_verdict(row, [s[v] for s in trial.signals]) for v, row in enumerate(heights)]
    bounds = trial.bounds if len(heights) == 1 else (low - high, high - low)

    def fit(labels):
        counts = allocate(sizes, labels, verdicts)
        drawn = np.concatenate([m[:count] for m, count in zip(members, counts, strict=True)])
        twins = None if trial.twins is None else trial.twins[drawn]
        signals = Signals(np.arange(cases), change(features), twins)
        audited = TwoPhaseSample(
            strata,
            change(trial.scores),
            drawn,
            change(trial.labels)[drawn],
            settled=settled,
            clusters=trial.clusters,
            paired=len(heights) == 2,
            signals=signals if trial.signals or not is_pass_fail(trial) else None,
        )
        return fit_two_phase(audited, bounds)

    return fit


def corrected(trial: Eval, random):
    audit = auditor(trial, random)
    return [audit(labels).limits(ALPHA) for labels in SIZES]


def labels_alone(trial: Eval, random):
    """A plain interval from people's labels on a simple random sample, without the grader."""
    order, values = random.permutation(trial.scores.shape[1]), change(trial.labels)
    fit = fit_paired_gap if len(trial.scores) == 2 else fit_score

    def limits(drawn):
        clusters = None
        if trial.clusters is not None:
            clusters = np.unique(trial.clusters[drawn], return_inverse=True)[1]
        sample = Sample(values[drawn], np.ones(len(drawn)), clusters)
        return fit(sample, trial.bounds, trial.bounds == (0, 1)).limits(ALPHA)

    return [limits(order[:labels]) for labels in SIZES]


def ppi_python(trial: Eval, random):
    """PPI++ by its authors' library, on a simple random sample."""
    from ppi_py import ppi_mean_ci

    order = random.permutation(trial.scores.shape[1])
    scores, values = change(trial.scores)[order], change(trial.labels)[order]
    return [np.ravel(ppi_mean_ci(values[:n], scores[:n], scores[n:], ALPHA)) for n in SIZES]


def measure(world: World, method, runs: int) -> list[tuple[float, float]]:
    """Coverage and mean width, for each of the sizes."""
    random = np.random.default_rng(0)
    low, high = np.array([method(world.sample(random), random) for _ in range(runs)]).T
    covered = (low <= world.truth) & (world.truth <= high)
    return list(zip(covered.mean(axis=1), (high - low).mean(axis=1), strict=True))


def ever_missed(world: World, runs: int, rounds: int = 10, each: int = 100) -> list[float]:
    """How often some round's interval misses: unadjusted, by default, and with a budget."""
    random, missed = np.random.default_rng(0), np.zeros((runs, 3), bool)
    for run in range(runs):
        audit = auditor(world.sample(random), random)
        for number in range(1, rounds + 1):
            labels = number * each
            p_value = audit(labels).p_value(world.truth)
            levels = (audit_alpha(ALPHA, number, labels, labels, b) for b in (None, rounds * each))
            missed[run] |= p_value < np.array([ALPHA, *levels])
    return list(missed.mean(axis=0))
