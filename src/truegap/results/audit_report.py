"""The result of `audit report`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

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
    Text,
)
from truegap.results import audit_findings as words
from truegap.results.audit_card import Agreement, Errors, GraderCard, Mistake, VersionErrors
from truegap.results.base import HIDDEN, Result
from truegap.results.words import gap_text, row, score_text
from truegap.stats.estimate import Estimate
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
    confidence: float
    by: str | None = None
    example_totals: tuple[int, int] = field(metadata=HIDDEN)
    source: str = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)
    direction: int = field(metadata=HIDDEN)
    next_command: str | None = field(default=None, metadata=HIDDEN)

    def body(self) -> Iterator[Block]:
        yield self._headline()
        yield from self._pass_fail() if self._binary else self._ratings()
        if self.patterns or self.shared:
            yield Heading("Noise or bias")
            yield from (Text(words.finding(pattern, self.unit)) for pattern in self.patterns)
            yield from [Text(words.sharing(self.shared, self.biased))] if self.shared else ()
        if self.graders:
            yield Heading("Graders side by side")
            yield self._graders()
            if len(self.versions) > 1:
                biased = ", ".join(one.grader for one in self.graders if one.biased)
                yield Text(f"Shown to favour a version: {biased or 'none'}.")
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

    def small_print(self) -> Iterable[str]:
        source = f", from {self.source}" * (self.source != self.inputs[0].name)
        yield f"{self.counts.labelled:,} of {counted(self.answers, 'answer')} have labels{source}."
        if self.weighted:
            yield "Rates are weighted back to all of them, so they differ from the plain counts."
        allowing = "; those of differences allow for every check made" * bool(self.patterns)
        yield f"Intervals are {level(self.confidence)}{allowing}."

    @property
    def _binary(self) -> bool:
        return self.counts.correct is not None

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
                    f"{score_text(rate, PERCENT)}  "
                    f"{getattr(one.counts, part):,} of {getattr(one.counts, whole):,}",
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
        if self.j:
            meaning = (
                f"{'bias aside, ' * self.biased}a true gap of 10 points shows as about "
                f"{10 * self.j.estimate:.1f}"
                if self.j.low > 0
                else "the grader is not shown to do better than chance"
            )
            yield Text(f"Youden's J is {score_text(self.j, words.PLAIN)}: {meaning}.")

    def _ratings(self) -> Iterator[Block]:
        yield Heading("The grader's score against people's")
        rows = tuple(
            row(name, one.offset, gap_text(one.offset, self.unit))
            for name, one in self._groups()
            if one.offset
        )
        yield Intervals("The grader's score against people's", rows, self.unit)
        together = f"; they correlate at {_cell(self.correlation, words.PLAIN)}"
        yield Text(
            f"An answer's score and label are {_cell(self.distance, self.unit)} apart on average"
            f"{together * bool(self.correlation)}."
        )
        if self.counts.ambiguous:
            yield Text(
                f"Ambiguous: {score_text(self.ambiguous, PERCENT)}, {self.counts.ambiguous:,} of "
                f"{self.counts.labelled:,}."
            )

    def _graders(self) -> Grid:
        columns = (
            [
                ("correct failed", "false_fail", PERCENT),
                ("wrong passed", "false_pass", PERCENT),
                ("J", "j", words.PLAIN),
            ]
            if self._binary
            else [
                ("offset", "offset", self.unit),
                ("distance", "distance", self.unit),
                ("correlation", "correlation", words.PLAIN),
            ]
        )
        rows = tuple(
            (one.grader, *(_cell(getattr(one, measure), unit) for _, measure, unit in columns))
            for one in self.graders
        )
        return Grid(("grader", *(title for title, _, _ in columns)), rows)

    def _agreement(self) -> Grid:
        rows = tuple(
            (
                ", ".join(pair.raters),
                f"{pair.answers:,}",
                _cell(pair.agreement, PERCENT),
                _cell(pair.kappa, words.PLAIN),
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


def _cell(found: Estimate | None, unit: Unit) -> str:
    return "-" if found is None else score_text(found, unit)


def _example(one: Mistake) -> Example:
    texts = tuple((name.title(), text) for name, text in one.texts.items() if name != "question")
    return Example(one.case, one.version, "plain", one.marks, one.texts.get("question", ""), texts)
