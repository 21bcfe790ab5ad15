"""How many cases of each stratum to label, and what width that should buy."""

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import product
from math import prod

from truegap.stats.correction.stratified import Stratum, fit_strata

# The grader's scores in each stratum, from 0 to 1: (old, new), or (score,) for one version.
Verdicts = Sequence[Sequence[float]]

# So many labels are spread as if the grader could be wrong anywhere.
_CAUTIOUS = 100
# The variance of the labels to plan for: where the grader passed every answer, and at worst.
_QUIET, _NOISY = 0.05, 0.25


def allocate(
    sizes: Sequence[int],
    labels: int,
    verdicts: Verdicts | None = None,
    have: Sequence[int] | None = None,
) -> list[int]:
    """How many cases to label in each stratum, `labels` in all, counting those they `have`.

    Each stratum gets one label, and each next label goes where it cuts the variance most (Neyman
    1934), with an allowance for mistakes not yet seen. No label's value is used, and a larger
    budget only ever adds cases, so drawing in rounds changes nothing.

    >>> allocate([700, 80, 120, 100], 100, [(1, 1), (1, 0), (0, 1), (0, 0)])
    [61, 11, 15, 13]
    """
    counts = [int(count) for count in have] if have is not None else [0] * len(sizes)
    for h in sorted(range(len(sizes)), key=lambda h: -sizes[h]):
        if sizes[h] and not counts[h] and sum(counts) < labels:
            counts[h] = 1
    _fill(
        counts, sizes, [_NOISY] * len(sizes), labels if verdicts is None else min(labels, _CAUTIOUS)
    )
    if verdicts is not None and any(sizes):
        _fill(counts, sizes, _planned_variances(sizes, verdicts), labels)
    return counts


def expected_width(
    sizes: Sequence[int],
    counts: Sequence[int],
    verdicts: Verdicts,
    *,
    identical: int = 0,
    false_fail: float = 0.1,
    false_pass: float = 0.1,
    alpha: float = 0.05,
) -> float:
    """The interval's full width if `counts` cases are labelled and the grader errs at these rates.

    `identical` further cases have the same answer from both versions.

    >>> verdicts = [(1, 1), (1, 0), (0, 1), (0, 0)]
    >>> round(expected_width([700, 80, 120, 100], [61, 11, 15, 13], verdicts), 2)
    0.14
    """
    cases = sum(sizes)
    rates = [
        sum(size * score for size, score in zip(sizes, scores, strict=True) if size) / (cases or 1)
        for scores in zip(*verdicts, strict=True)
    ]
    strata = [Stratum(identical, {0: identical})]
    for size, count, scores in zip(sizes, counts, verdicts, strict=True):
        if size:
            right = [
                _chance_right(score, rate, false_fail, false_pass)
                for score, rate in zip(scores, rates, strict=True)
            ]
            strata.append(Stratum(size, _expected_labels(right, count), _value(scores)))
    bounds = (-1.0, 1.0) if len(rates) == 2 else (0.0, 1.0)
    low, high = fit_strata(strata, bounds).limits(alpha)
    return high - low


def _fill(counts: list[int], sizes: Sequence[int], variances: list[float], labels: int) -> None:
    def entry(h: int) -> tuple[float, int]:
        now, then = (variances[h] / k + 3.84 / k**2 for k in (counts[h], counts[h] + 1))
        return float(sizes[h]) ** 2 * (then - now), h

    queue = sorted(entry(h) for h, size in enumerate(sizes) if 0 < counts[h] < size)
    for _ in range(min(labels, sum(sizes)) - sum(counts)):
        _, h = heappop(queue)
        counts[h] += 1
        if counts[h] < sizes[h]:
            heappush(queue, entry(h))


def _planned_variances(sizes: Sequence[int], verdicts: Verdicts) -> list[float]:
    """The labels' variance to plan for in each stratum.

    Graders seldom pass a wrong answer. One whose two verdicts seldom differ is also taken to be
    mostly right where it fails both. A wrong guess here costs some width, never coverage.
    """
    differing = sum(n for n, scores in zip(sizes, verdicts, strict=True) if len(set(scores)) > 1)
    failed = min(max(6 * (differing / sum(sizes)) ** 2, 1.5 * _QUIET), _NOISY)
    planned: dict[tuple[float, ...], float] = {(1,): _QUIET, (1, 1): _QUIET, (0, 0): failed}
    return [planned.get(tuple(scores), _NOISY) for scores in verdicts]


def _chance_right(score: float, reported: float, false_fail: float, false_pass: float) -> float:
    """The chance that people pass an answer with this score, by Bayes's rule."""
    signal = max(1 - false_fail - false_pass, 1e-9)
    # A grader that passes more than these error rates allow is not thereby shown to be right.
    true = min(max((reported - false_pass) / signal, 0.02), 0.98)
    passes = true * (1 - false_fail) + (1 - true) * false_pass
    if_passed = true * (1 - false_fail) / passes if passes else true
    if_failed = true * false_fail / (1 - passes) if passes < 1 else true
    return score * if_passed + (1 - score) * if_failed


def _expected_labels(right: list[float], count: int) -> dict[float, float]:
    labels: dict[float, float] = {}
    for outcome in product((0, 1), repeat=len(right)):
        chance = prod(p if passed else 1 - p for p, passed in zip(right, outcome, strict=True))
        labels[_value(outcome)] = labels.get(_value(outcome), 0) + count * chance
    return labels


def _value(scores: Sequence[float]) -> float:
    return scores[1] - scores[0] if len(scores) == 2 else scores[0]
