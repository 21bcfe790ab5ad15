"""Planning an audit: how many cases of each stratum to label, and what precision that buys."""

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import product
from math import prod

from truegap.stats.stratified import Stratum, fit_strata

# The grader's scores in each stratum, from 0 to 1: (old, new), or (score,) for one version.
_GraderScores = Sequence[Sequence[float]]

# The first so many labels are allocated as if the grader could be wrong anywhere.
_CAUTIOUS_LABELS = 100
# The variance of the labels to plan for: where the grader passed every answer, and at worst.
_LOW_VARIANCE, _HIGH_VARIANCE = 0.05, 0.25


def allocate(
    sizes: Sequence[int],
    labels: int,
    verdicts: _GraderScores | None = None,
    have: Sequence[int] | None = None,
) -> list[int]:
    """Neyman allocation of labels to strata, one label at a time.

    Each stratum gets one label, and each further label goes where it cuts the variance most. To a
    stratum's variance we add 3.84/n, for errors that its n labels may have missed. No label's value
    is used, and a larger budget only ever adds cases, so drawing in rounds changes nothing.

    Args:
        sizes: The number of cases in each stratum.
        labels: How many cases to label in all, including those of `have`.
        verdicts: The grader's scores in each stratum, from which its variance is guessed.
        have: How many cases of each stratum are already drawn.

    Returns:
        How many cases to label in each stratum.

    References:
        Neyman (1934), "On the two different aspects of the representative method", JRSS 97:558.

    Equal strata share the labels equally. A small one gets more than its share of the cases:

    >>> allocate([500, 500], 100)
    [50, 50]
    >>> allocate([700, 80, 120, 100], 100, [(1, 1), (1, 0), (0, 1), (0, 0)])
    [61, 11, 15, 13]
    """
    counts = [int(count) for count in have] if have is not None else [0] * len(sizes)
    for h in sorted(range(len(sizes)), key=lambda h: -sizes[h]):
        if sizes[h] and not counts[h] and sum(counts) < labels:
            counts[h] = 1
    cautious = labels if verdicts is None else min(labels, _CAUTIOUS_LABELS)
    _add_greedily(counts, sizes, [_HIGH_VARIANCE] * len(sizes), cautious)
    if verdicts is not None and any(sizes):
        _add_greedily(counts, sizes, _planned_variances(sizes, verdicts), labels)
    return counts


def expected_width(
    sizes: Sequence[int],
    counts: Sequence[int],
    verdicts: _GraderScores,
    *,
    identical: int = 0,
    false_fail: float = 0.1,
    false_pass: float = 0.1,
    alpha: float = 0.05,
) -> float:
    """The width of `fit_strata`'s confidence interval, if the labels come out as expected.

    The expected labels follow from the error rates by Bayes's rule, with the grader's errors on the
    two versions taken as independent.

    Args:
        sizes: The number of cases in each stratum.
        counts: How many of them are labelled.
        verdicts: The grader's scores in each stratum.
        identical: How many further cases have the same answer from both versions.
        false_fail: Share of correct answers that the grader fails.
        false_pass: Share of wrong answers that the grader passes.
        alpha: The significance level.

    Returns:
        The upper limit less the lower one.

    With a perfect grader and every case labelled, it is close to Wilson's 0.062 for 500 of 1,000:

    >>> round(expected_width([500, 500], [500, 500], [(1,), (0,)], false_fail=0, false_pass=0), 2)
    0.06
    """
    cases = sum(sizes)
    pass_rates = [
        sum(size * score for size, score in zip(sizes, scores, strict=True) if size) / (cases or 1)
        for scores in zip(*verdicts, strict=True)
    ]
    strata = [Stratum(identical, {0: identical})]
    for size, count, scores in zip(sizes, counts, verdicts, strict=True):
        if size:
            chances = [
                _chance_correct(score, rate, false_fail, false_pass)
                for score, rate in zip(scores, pass_rates, strict=True)
            ]
            strata.append(Stratum(size, _expected_labels(chances, count), _score_or_gap(scores)))
    bounds = (-1.0, 1.0) if len(pass_rates) == 2 else (0.0, 1.0)
    low, high = fit_strata(strata, bounds).limits(alpha)
    return high - low


def _add_greedily(
    counts: list[int], sizes: Sequence[int], variances: list[float], labels: int
) -> None:
    def change_in_variance(h: int) -> tuple[float, int]:
        before, after = (variances[h] / n + 3.84 / n**2 for n in (counts[h], counts[h] + 1))
        return float(sizes[h]) ** 2 * (after - before), h

    queue = sorted(change_in_variance(h) for h, size in enumerate(sizes) if 0 < counts[h] < size)
    for _ in range(min(labels, sum(sizes)) - sum(counts)):
        _, h = heappop(queue)
        counts[h] += 1
        if counts[h] < sizes[h]:
            heappush(queue, change_in_variance(h))


def _planned_variances(sizes: Sequence[int], verdicts: _GraderScores) -> list[float]:
    """The labels' variance to plan for in each stratum.

    Graders seldom pass a wrong answer. One whose two verdicts seldom differ is also taken to be
    mostly right where it fails both. A wrong guess here costs some width, never coverage.
    """
    differing = sum(n for n, scores in zip(sizes, verdicts, strict=True) if len(set(scores)) > 1)
    both_failed = min(max(6 * (differing / sum(sizes)) ** 2, 1.5 * _LOW_VARIANCE), _HIGH_VARIANCE)
    planned: dict[tuple[float, ...], float] = {
        (1,): _LOW_VARIANCE,
        (1, 1): _LOW_VARIANCE,
        (0, 0): both_failed,
    }
    return [planned.get(tuple(scores), _HIGH_VARIANCE) for scores in verdicts]


def _chance_correct(score: float, reported: float, false_fail: float, false_pass: float) -> float:
    """The chance that people pass an answer with this score, where the grader passes `reported`."""
    youden_j = max(1 - false_fail - false_pass, 1e-9)
    # A grader that passes more than these error rates allow is not thereby shown to be right.
    true_rate = min(max((reported - false_pass) / youden_j, 0.02), 0.98)
    passes = true_rate * (1 - false_fail) + (1 - true_rate) * false_pass
    if_passed = true_rate * (1 - false_fail) / passes if passes else true_rate
    if_failed = true_rate * false_fail / (1 - passes) if passes < 1 else true_rate
    return score * if_passed + (1 - score) * if_failed


def _expected_labels(chances: list[float], count: int) -> dict[float, float]:
    labels: dict[float, float] = {}
    for outcome in product((0, 1), repeat=len(chances)):
        chance = prod(p if passed else 1 - p for p, passed in zip(chances, outcome, strict=True))
        value = _score_or_gap(outcome)
        labels[value] = labels.get(value, 0) + count * chance
    return labels


def _score_or_gap(scores: Sequence[float]) -> float:
    return scores[1] - scores[0] if len(scores) == 2 else scores[0]
