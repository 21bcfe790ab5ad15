"""The part of a result that sets the grader's own word beside the corrected one."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from truegap.render.blocks import Block, Grid, Text
from truegap.results.base import HIDDEN, Section
from truegap.results.words import Verdict, gap_text, score_text
from truegap.stats.estimate import Estimate
from truegap.units import PERCENT, Unit, counted

IDENTICAL = "identical answers"
_MOST_KINDS = 8


@dataclass(frozen=True)
class GradedVersion:
    version: str
    grader_score: Estimate


@dataclass(frozen=True)
class LabelsWanted:
    """`cases` cases of one kind have no label; `labels` of them should get one."""

    kind: str
    cases: int
    labels: int


@dataclass(frozen=True)
class Labelling:
    """`cases` of `of` have labels. `confidence` is the level of this one look at them.

    `recorded` labels come from an audit file; other `random` ones are only not plainly otherwise.
    """

    source: str
    cases: int
    of: int
    ambiguous: int
    random: bool
    recorded: bool
    confidence: float
    signals: tuple[str, ...]
    wanted: tuple[LabelsWanted, ...]
    margin_if_all_labelled: float | None


@dataclass(frozen=True)
class Rates:
    """The grader's error rates, as the user gave them."""

    false_fail: Estimate
    false_pass: Estimate


@dataclass(frozen=True, kw_only=True)
class Correction(Section):
    """It has `labels` or `rates`, whichever the correction came from."""

    grader_gap: Estimate | None
    grader_verdict: Verdict | None
    versions: tuple[GradedVersion, ...]
    labels: Labelling | None
    rates: Rates | None
    verdict: Verdict | None = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        yield Text(" ".join([*self._basis(), *self._grader()]))
        if len(self.versions) > 2:
            rows = ((one.version, score_text(one.grader_score, self.unit)) for one in self.versions)
            yield Grid(("Version", "Grader alone"), tuple(rows), "lr")
        if self.labels:
            yield from self._next(self.labels)

    def _basis(self) -> Iterator[str]:
        if rates := self.rates:
            yield (
                f"Corrected for a grader that fails {PERCENT.score(rates.false_fail.estimate)} of "
                f"right answers, and passes {PERCENT.score(rates.false_pass.estimate)} of wrong "
                "ones."
            )
        if labels := self.labels:
            whole = labels.cases == labels.of
            share = "all" if whole else f"{labels.cases:,} of"
            assumed = labels.random and not (whole or labels.recorded or labels.wanted)
            picked = ", taken to be picked at random" if assumed else ""
            yield (
                f"Corrected with the labels in {labels.source}, on {share} "
                f"{counted(labels.of, 'case')}{picked}."
            )
            if labels.signals and not labels.wanted:
                yield f"Also used, to narrow the interval: {', '.join(labels.signals)}."

    def _grader(self) -> Iterator[str]:
        if len(self.versions) <= 2:
            scores = (
                f"{one.version} {score_text(one.grader_score, self.unit)}" for one in self.versions
            )
            yield f"The grader alone gives {' and '.join(scores)}."
        if self.grader_gap and self.grader_verdict and self.grader_verdict != self.verdict:
            yield (
                f"By its word the verdict would be {self.grader_verdict.replace('_', ' ')}, at "
                f"{gap_text(self.grader_gap, self.unit)}."
            )

    def _next(self, labels: Labelling) -> Iterator[Block]:
        if labels.wanted:
            alone = any(one.kind.endswith(IDENTICAL) for one in labels.wanted)
            command = "truegap audit draw --version NAME" if alone else "truegap audit draw"
            both = ", on both versions" if self.grader_gap else ""
            yield Text(f"Next, label these{both}. Pick them at random, as `{command}` does.")
            rows = [(one.kind, f"{one.cases:,}", f"{one.labels:,}") for one in labels.wanted]
            if rest := labels.wanted[_MOST_KINDS:]:
                cases, more = sum(one.cases for one in rest), sum(one.labels for one in rest)
                rows[_MOST_KINDS:] = [(f"{len(rest):,} more kinds", f"{cases:,}", f"{more:,}")]
            yield Grid(("By the grader", "Unlabelled", "To label"), tuple(rows), "lrr")
        elif self.verdict == "not_proven" and labels.margin_if_all_labelled:
            yield Text(
                "More labels would narrow the interval, at best to about "
                f"±{self.unit.size(labels.margin_if_all_labelled)}. Past that it takes more cases."
            )
