"""What a grader that errs makes of true rates, gaps and disagreements."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

# Pass (1) or fail (0), for the old version and for the new.
Verdicts = tuple[int, int]
# How many labelled cases had each truth and each pair of the grader's verdicts.
Confusion = Mapping[tuple[Verdicts, Verdicts], float]
VERDICTS: tuple[Verdicts, ...] = ((1, 1), (1, 0), (0, 1), (0, 0))


def cells(old: float, gap: float, disagreement: float) -> dict[Verdicts, float]:
    """The share of cases with each pair of outcomes.

    >>> [round(share, 3) for share in cells(0.82, 0.03, 0.10).values()]
    [0.785, 0.035, 0.065, 0.115]
    """
    broken, fixed = (disagreement - gap) / 2, (disagreement + gap) / 2
    shares = (old - broken, broken, fixed, 1 - old - fixed)
    return {verdicts: max(share, 0.0) for verdicts, share in zip(VERDICTS, shares, strict=True)}


def possible_disagreement(old: float, new: float) -> tuple[float, float]:
    """The least and the most that versions with these pass rates can disagree."""
    return abs(new - old), min(old + new, 2 - old - new)


def chance_disagreement(old: float, new: float) -> float:
    """How often two unrelated versions disagree. Pairing then gains nothing."""
    return old * (1 - new) + new * (1 - old)


@dataclass(frozen=True)
class Grader:
    """On a `shared` part of the cases, the grader errs on both versions' answers or on neither."""

    false_fail: float = 0.0
    false_pass: float = 0.0
    shared: float = 0.0

    @property
    def j(self) -> float:
        """The share of a true gap that the grader reports (Youden 1950)."""
        return 1 - self.false_fail - self.false_pass

    @property
    def errs(self) -> bool:
        return self.false_fail > 0 or self.false_pass > 0

    def reported(self, rate: float) -> float:
        """
        >>> round(Grader(0.1, 0.1).reported(0.82), 3)
        0.756
        """
        return self.false_pass + self.j * rate

    def true(self, reported: float) -> float:
        """The inverse of `reported` (Rogan and Gladen 1978); it may lie outside 0 to 1."""
        return (reported - self.false_pass) / self.j

    def chance(self, truth: Verdicts, verdicts: Verdicts) -> float:
        """The chance that answers which are truly `truth` get these `verdicts`."""
        apart = 1.0
        for right, passed in zip(truth, verdicts, strict=True):
            apart *= self.reported(right) if passed else 1 - self.reported(right)
        misled = {(0, 0): self.false_fail, (1, 1): self.false_pass}
        together = misled.get(verdicts, 0.0) + self.j * (verdicts == truth)
        return self.shared * together + (1 - self.shared) * apart

    def disagreement(self, old: float, gap: float, disagreement: float) -> float:
        """How often the grader's two verdicts differ, given the truth.

        >>> round(Grader(0.1, 0.1).disagreement(0.82, 0.03, 0.10), 3)
        0.244
        """
        truths = cells(old, gap, disagreement).items()
        return sum(
            share * self.chance(truth, split)
            for (truth, share), split in product(truths, ((1, 0), (0, 1)))
        )

    def true_disagreement(self, old: float, gap: float, reported: float) -> float:
        """The possible disagreement that comes closest to being `reported` so."""
        least, most = possible_disagreement(old, old + gap)
        low, high = (self.disagreement(old, gap, end) for end in (least, most))
        share = (reported - low) / (high - low) if high > low else 0.0
        return least + (most - least) * min(max(share, 0.0), 1.0)
