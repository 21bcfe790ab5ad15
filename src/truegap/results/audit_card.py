"""The parts of a grader's report card."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from truegap.results.base import HIDDEN
from truegap.stats.estimate import Estimate

PatternKind = Literal["version", "slice", "length"]


@dataclass(frozen=True)
class Counts:
    """Labelled answers, before any weighting: the grader `failed` some of the `correct` ones,
    and `passed` some of the `wrong` ones."""

    labelled: int
    ambiguous: int
    correct: int | None = None
    failed: int | None = None
    wrong: int | None = None
    passed: int | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Errors:
    """Where people gave pass or fail: the two error rates, and Youden's `j`, 1 less both.

    For ratings: the grader's mean `offset` from people, its mean `distance` from them, and the
    `correlation` of the two.
    """

    false_fail: Estimate | None = None
    false_pass: Estimate | None = None
    j: Estimate | None = None
    ambiguous: Estimate
    offset: Estimate | None = None
    distance: Estimate | None = None
    correlation: Estimate | None = None
    counts: Counts


@dataclass(frozen=True, kw_only=True)
class VersionErrors(Errors):
    version: str


@dataclass(frozen=True)
class Pattern:
    """The starkest contrast of one kind: the `measure` in `group`, and in `other` or all the rest.

    `p_value` and the interval of the `difference` allow for all the checks that were made.
    `favour` is the gap that the grader would report for a version that is no better than the
    other. A pattern that is `shown` may be too `slight` to move a gap.
    """

    kind: PatternKind
    shown: bool
    slight: bool
    p_value: float
    measure: str
    group: str
    other: str | None
    in_group: Estimate
    in_other: Estimate
    difference: Estimate
    favour: Estimate | None


@dataclass(frozen=True, kw_only=True, repr=False)
class GraderCard(Errors):
    """`biased` says that it is shown to favour a version. `shared` is 0 if its mistakes on two
    answers to a case are independent, and 1 if they go together fully.

    It `could_be_best` unless another grader is shown to beat it. `cases_needed` show the report's
    gap; None if it is not shown to follow people at all. A grader that gives a number passes those
    at or beyond its `threshold`, and its error rates come from labels that did not choose that.
    """

    grader: str
    biased: bool
    shared: Estimate | None
    patterns: tuple[Pattern, ...]
    could_be_best: bool
    cases_needed: int | None
    threshold: float | None
    auc: Estimate | None
    lower_passes: bool = field(metadata=HIDDEN)


@dataclass(frozen=True)
class Agreement:
    """Two raters, on the `answers` that both labelled."""

    raters: tuple[str, str]
    answers: int
    agreement: Estimate
    kappa: Estimate | None


@dataclass(frozen=True)
class Mistake:
    """An answer that the grader got wrong. `marks` are its score and label in words."""

    kind: str
    case: str
    version: str
    score: float
    label: float
    marks: tuple[str, str] = field(metadata=HIDDEN)
    texts: Mapping[str, str] = field(metadata=HIDDEN)
