"""The parts of a grader's report card."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from truegap.core.units import PERCENT, Unit
from truegap.render.phrases import gap_text, score_text
from truegap.render.result import HIDDEN
from truegap.stats.estimate import Estimate

# MERGED: The parts of a grader's report card.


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


# MERGED: The sentences of a grader's report card: what was found, and what to fix first.


PLAIN = Unit(decimals=2)
WHOLE = Unit(percent=True, decimals=0)
_SUBJECTS = {"version": "Version", "slice": "Task type", "length": "Length"}
# Below this, raters are commonly held to agree only moderately.
_FAIR_KAPPA = 0.6


def favour(pattern: Pattern, direction: int) -> str:
    """As in "favours v1 over v2"."""
    kinder = {"false_fail": -1, "false_pass": 1}.get(pattern.measure, direction)
    sides = [pattern.group, pattern.other or "the other versions"]
    return "favours {} over {}".format(
        *sides[:: 1 if kinder * pattern.difference.estimate > 0 else -1]
    )


def contrast(pattern: Pattern, unit: Unit) -> str:
    """As in "it fails 55.1% of the correct answers of v2, and 29.4% of those of v1"."""
    group, other = (_group(pattern, name) for name in (pattern.group, pattern.other))
    ours, theirs = pattern.in_group.estimate, pattern.in_other.estimate
    if pattern.measure == "offset":
        return (
            f"its scores are {unit.gap(ours)} against people's for answers {group}, and "
            f"{unit.gap(theirs)} for those {other}"
        )
    verb, which = ("fails", "correct") if pattern.measure == "false_fail" else ("passes", "wrong")
    return (
        f"it {verb} {PERCENT.score(ours)} of the {which} answers {group}, and "
        f"{PERCENT.score(theirs)} of those {other}"
    )


def finding(pattern: Pattern, unit: Unit) -> str:
    state = "shown to matter:" if pattern.shown else "not shown to matter. The largest contrast:"
    state = "shown to matter, but by less than a point of the gap:" if pattern.slight else state
    apart = gap_text(pattern.difference, unit if pattern.measure == "offset" else PERCENT)
    found = (
        f"{_SUBJECTS[pattern.kind]} is {state} {contrast(pattern, unit)}, a difference of {apart}."
    )
    if not pattern.shown and pattern.difference.side():
        return f"{found} A grader that only compresses the scale would show as much."
    if pattern.favour is None:
        return found
    return (
        f"{found} If they were equally good, it would put {pattern.group} at "
        f"{gap_text(pattern.favour, PERCENT)} against {pattern.other or 'the rest'}."
    )


def sharing(shared: Estimate, biased: bool) -> str:
    text = (
        f"Mistakes on two answers to one case are {score_text(shared, WHOLE)} shared, where 0% is "
        "independent. Shared mistakes cancel out of a gap; the others blur it."
    )
    return f"{text} A bias makes fewer of them cancel." if biased else text


def cell(found: Estimate | None, unit: Unit) -> str:
    return "-" if found is None else score_text(found, unit)


def fixes(grader: GraderCard, raters: Sequence[Agreement], unit: Unit) -> Iterator[str]:
    """What to fix, the most pressing first."""
    if raters and (kappa := raters[0].kappa) and kappa.high < _FAIR_KAPPA:
        yield (
            f"the rubric. Raters agree poorly with each other (kappa {kappa.estimate:.2f}), so "
            "some of what counts here as the grader's mistakes is theirs."
        )
    for pattern in grader.patterns:
        if pattern.shown and not pattern.slight:
            yield _fix_pattern(pattern)
    counts = grader.counts
    if counts.ambiguous > max((counts.failed or 0) + (counts.passed or 0), counts.labelled / 10):
        yield (
            f"the {counts.ambiguous:,} ambiguous answers. Settle any disputes, and mend the "
            "questions or references that people could not judge by."
        )
    if grader.offset and grader.offset.side():
        side = "above" if grader.offset.estimate > 0 else "below"
        yield (
            f"its scale. It scores {unit.size(grader.offset.estimate)} {side} people on average: "
            "give it an example of each rating."
        )
    if counts.failed or counts.passed:
        yield _fix_commonest(grader)


def _group(pattern: Pattern, name: str | None) -> str:
    if pattern.kind == "length":
        return f"in the {name} half"
    if pattern.kind == "slice":
        return f"in {name}" if name else "elsewhere"
    return f"of {name or 'the other versions'}"


def _fix_pattern(pattern: Pattern) -> str:
    worse = pattern.group if pattern.difference.estimate > 0 else pattern.other
    where = _group(pattern, worse)
    if pattern.measure == "false_fail":
        return (
            f"the correct answers {where} that it fails. Read them for wording or a format that "
            "the grader does not accept."
        )
    if pattern.measure == "false_pass":
        return f"the wrong answers {where} that it passes. Read them for what takes the grader in."
    return f"its ratings of answers {_group(pattern, pattern.group)}, which are out of line."


def _fix_commonest(grader: GraderCard) -> str:
    counts = grader.counts
    lost = (counts.correct or 0) * (grader.false_fail.estimate if grader.false_fail else 0)
    let_in = (counts.wrong or 0) * (grader.false_pass.estimate if grader.false_pass else 0)
    if lost >= let_in:
        return (
            "the correct answers that it fails, its commoner mistake. Look for wording that it "
            "does not accept, and for references that are too narrow."
        )
    return (
        "the wrong answers that it passes, its commoner mistake. Look for what it does not check."
    )
