"""The result of `audit report`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace

from truegap.render.blocks import (
    Block,
    Command,
    Detail,
    Example,
    Examples,
    Grid,
    Heading,
    Headline,
    Intervals,
    Overview,
    Text,
)
from truegap.results import audit_findings as words
from truegap.results.audit_card import Agreement, Errors, GraderCard, Mistake, VersionErrors
from truegap.results.audit_graders import grader_blocks, threshold_text
from truegap.results.base import HIDDEN, Result
from truegap.results.words import gap_text, row, score_text
from truegap.units import PERCENT, Unit, counted, level

_IN_BRIEF = 4
_KINDS = {
    "wrongly_failed": "Correct answers that it failed",
    "wrongly_passed": "Wrong answers that it passed",
    "underrated": "Answers that it underrated",
    "overrated": "Answers that it overrated",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditReport(GraderCard, Result):
    """The grader's mistakes over all `answers`, and for each of the `versions`.

    If `weighted`, each label stands for several answers, so rates differ from plain counts.
    """

    versions: tuple[VersionErrors, ...]
    raters: tuple[Agreement, ...]
    graders: tuple[GraderCard, ...]
    examples: tuple[Mistake, ...]
    answers: int
    weighted: bool
    gap_worth_finding: float
    confidence: float
    by: str | None = None
    example_totals: tuple[int, int] = field(metadata=HIDDEN)
    source: str = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)
    direction: int = field(metadata=HIDDEN)
    next_command: str | None = field(default=None, metadata=HIDDEN)

    def body(self) -> Iterator[Block]:
        yield self._headline()
        yield Overview(
            "The grader, checked against people", self._advice(), f"Grader: {self.grader}"
        )
        if self.threshold is not None and not self.graders:
            yield Text(threshold_text(self))
        yield from self._pass_fail() if self._binary else self._ratings()
        if self.patterns or self.shared:
            yield Heading("Noise or bias")
            yield from (Text(words.finding(pattern, self.unit)) for pattern in self.patterns)
        if self.shared:
            yield Text(words.sharing(self.shared, self.biased))
        if self.graders:
            yield from grader_blocks(
                self.graders, self.unit, self.gap_worth_finding, len(self.versions), self._binary
            )
        if self.raters:
            yield Heading("Agreement between raters")
            yield self._agreement()
        yield from self._examples()
        if fix := next(words.fixes(self, self.raters, self.unit), None):
            yield Text(f"Fix first: {fix}")
        yield Text("An audit corrects toward the most careful grading, not toward perfect truth.")
        if self.next_command:
            yield Text("For results corrected with these labels:")
            yield Command(self.next_command)

    def frame_rows(self) -> Iterable[object]:
        figures = [one.name for one in fields(Errors)]
        rest = ["could_be_best", "cases_needed", "threshold", "auc", "biased"]
        names = ["grader", *figures, *rest] if self.graders else ["version", *figures]
        return [
            {name: getattr(one, name) for name in names} for one in self.graders or self.versions
        ]

    def small_print(self) -> Iterable[str]:
        source = "" if self.source == self.inputs[0].name else f", from {self.source}"
        yield f"{self.counts.labelled:,} of {counted(self.answers, 'answer')} have labels{source}."
        if self.j:
            yield f"Youden's J, the share of a gap reported, is {score_text(self.j, words.PLAIN)}."
        if self.weighted and not self._binary:
            yield "Figures are weighted back to all of them."
        allowing = "; those of differences allow for every check made" if self.patterns else ""
        yield f"Intervals are {level(self.confidence)}{allowing}."

    @property
    def _binary(self) -> bool:
        return self.counts.correct is not None

    def _advice(self) -> str:
        if self.biased:
            return "Do not compare versions by this grader alone. It treats them differently."
        return "Correct this grader's results with people's labels. Its mistakes blur every gap."

    def _headline(self) -> Headline:
        if shown := [pattern for pattern in self.patterns if pattern.shown and not pattern.slight]:
            how = words.contrast(shown[0], self.unit)
            if self.biased:
                return Headline(
                    "BIASED", f"The grader {words.favour(shown[0], self.direction)}: {how}", "bad"
                )
            what = "task type" if shown[0].kind == "slice" else "answer length"
            return Headline("UNEVEN", f"The grader's mistakes depend on {what}: {how}", "unsure")
        codes = {note.code for note in self.notes}
        if "labels_not_random" in codes:
            reason = "These labels were not picked at random, so they cannot clear the grader"
            return Headline("NO RANDOM DRAW", reason, "unsure")
        if "unlabelled_strata" in codes:
            reason = "No label checks some of the grader's verdicts, so it could be far off there"
            return Headline("TOO FEW LABELS", reason, "unsure")
        parts = [
            f"{verb} {score_text(rate, PERCENT)} of {which} answers"
            for verb, which, rate in (
                ("fails", "correct", self.false_fail),
                ("passes", "wrong", self.false_pass),
            )
            if rate
        ]
        if self.distance:
            parts = [f"is {score_text(self.distance, self.unit)} away from people on average"]
        checked = any(pattern.kind == "version" for pattern in self.patterns)
        return Headline(
            "NO BIAS SHOWN" if checked else "AUDITED", f"The grader {' and '.join(parts)}"
        )

    def _groups(self) -> list[tuple[str, Errors]]:
        each: list[tuple[str, Errors]] = [(one.version, one) for one in self.versions]
        return [("overall", self), *each] if len(each) > 1 else each

    def _pass_fail(self) -> Iterator[Block]:
        groups = self._groups()
        if self.weighted:
            yield Text(
                "Some kinds of answer were labelled more often than others, so each rate is "
                f"weighted back to all {self.answers:,} answers."
            )
        for title, measure, part, whole in (
            ("Correct answers failed", "false_fail", "failed", "correct"),
            ("Wrong answers passed", "false_pass", "passed", "wrong"),
            ("Ambiguous", "ambiguous", "ambiguous", "labelled"),
        ):
            if measure == "ambiguous" and not self.counts.ambiguous:
                yield Text(f"No label is ambiguous: {score_text(self.ambiguous, PERCENT)}.")
                continue
            rows = tuple(
                row(
                    name,
                    rate,
                    f"{score_text(rate, PERCENT)}  {self._basis(one, part, whole)}",
                )
                for name, one in groups
                if (rate := getattr(one, measure))
            )
            yield Heading(title)
            yield (
                Intervals(title, rows, gaps=False)
                if rows
                else Text(f"People found no {whole} answer.")
            )
        if self.j and self.j.low > 0:
            aside = "Bias aside, the" if self.biased else "The"
            yield Text(
                f"{aside} grader reports {score_text(self.j, words.WHOLE)} of a true gap: one of "
                f"10 points shows as about {10 * self.j.estimate:.1f}."
            )
        elif self.j:
            yield Text("The grader is not shown to do better than chance.")

    def _basis(self, errors: Errors, part: str, whole: str) -> str:
        """Plain counts would seem to deny a weighted rate."""
        some, labelled = (getattr(errors.counts, name) for name in (part, whole))
        return (
            f"from {counted(labelled, 'label')}" if self.weighted else f"{some:,} of {labelled:,}"
        )

    def _ratings(self) -> Iterator[Block]:
        yield Heading("The grader's score against people's")
        rows = tuple(
            row(name, one.offset, gap_text(one.offset, self.unit))
            for name, one in self._groups()
            if one.offset
        )
        yield Intervals("The grader's score against people's", rows, self.unit)
        apart = f"An answer's score and label are {words.cell(self.distance, self.unit)} apart"
        together = f"they correlate at {words.cell(self.correlation, words.PLAIN)}"
        yield Text(
            f"{apart} on average; {together}." if self.correlation else f"{apart} on average."
        )
        if self.counts.ambiguous:
            basis = self._basis(self, "ambiguous", "labelled")
            yield Text(f"Ambiguous: {score_text(self.ambiguous, PERCENT)}, {basis}.")

    def _agreement(self) -> Grid:
        rows = tuple(
            (
                ", ".join(pair.raters),
                f"{pair.answers:,}",
                words.cell(pair.agreement, PERCENT),
                words.cell(pair.kappa, words.PLAIN),
            )
            for pair in self.raters
        )
        return Grid(("raters", "answers", "same label", "kappa"), rows, "lrll")

    def _examples(self) -> Iterator[Block]:
        kinds = list(_KINDS)[:2] if self._binary else list(_KINDS)[2:]
        for kind, total in zip(kinds, self.example_totals, strict=True):
            if rows := tuple(_example(one) for one in self.examples if one.kind == kind):
                whole = Examples(_KINDS[kind], ("grader", "people"), rows, total)
                yield Detail((whole,), instead=(replace(whole, rows=rows[:_IN_BRIEF]),))


def _example(one: Mistake) -> Example:
    texts = tuple((name.title(), text) for name, text in one.texts.items() if name != "question")
    return Example(one.case, one.version, "plain", one.marks, one.texts.get("question", ""), texts)
