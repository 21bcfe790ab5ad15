"""A grader's report card: how often it is wrong, and whether it favours a version.

This is the analysis and the result of `audit report`. `reporting` reads and resolves its inputs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace

import numpy as np
import polars as pl

from truegap.audit.findings import (
    MAX_EXAMPLES,
    PLAIN,
    WHOLE_PERCENT,
    GraderCard,
    GraderErrors,
    Mistake,
    Pattern,
    RaterAgreement,
    VersionErrors,
    cell_text,
    contrast_text,
    errors_text,
    examples_block,
    favour_text,
    fixes,
    pattern_text,
    shared_errors_text,
    threshold_text,
)
from truegap.audit.grader_table import grader_blocks, ranked
from truegap.audit.graders import Grader, grader_cards, grader_of
from truegap.audit.holdout import LabelSplit
from truegap.audit.patterns import find_patterns
from truegap.audit.references import faulty_cases, reference_blocks
from truegap.core.messages import Message, Note, Option
from truegap.core.scores import TEXTS, Scores, as_text, codes
from truegap.core.spec import Method, Metric, Spec
from truegap.core.units import PERCENT, Unit, counted, level
from truegap.estimate.assemble import Dataset
from truegap.estimate.power import gap_worth_finding
from truegap.labels.sampling import LabelSample, label_sample
from truegap.labels.values import Labels, label_name
from truegap.render.blocks import (
    Block,
    Command,
    Grid,
    Heading,
    Headline,
    Intervals,
    Overview,
    Recommendation,
    Text,
)
from truegap.render.phrases import gap_text, interval_row, score_text
from truegap.render.result import HIDDEN, Result
from truegap.stats.agreement import fit_kappa
from truegap.stats.sample import Flags
from truegap.stats.weighted_rates import Rate, Weighting

_MAX_RATER_PAIRS = 10
# Each kind of mistake and its heading, the too harsh before the too lenient.
_PASS_FAIL_MISTAKES = {
    "wrongly_failed": "Correct answers that it failed",
    "wrongly_passed": "Wrong answers that it passed",
}
_RATING_MISTAKES = {
    "underrated": "Answers that it underrated",
    "overrated": "Answers that it overrated",
}
_PAIR_OUTCOMES = {0.0: "lost", 0.5: "tied", 1.0: "won"}


@dataclass(frozen=True, kw_only=True)
class ReportSpec(Spec):
    """What to report on.

    `gap` is the true gap for which to count the cases that each grader needs, and `by` the column
    of the slices. `next_command` corrects the results with these labels, if any command can.
    """

    gap: float
    by: str | None = None
    next_command: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class ReportData(Dataset):
    """The graded answers, with people's labels matched to them.

    Attributes:
        people: The label for each row of the scores.
        sample: The answers to report on, and the weight of each label.
        graders: Each grader's metric, and its score for each answer of `sample`. The main one is
            first.
        reference_faults: Which answers of `sample` people rejected, though they match the
            reference. None if every mistake is to count as the grader's.
        holdout: The part of the labels that `sample` has, if some are held out.
        tuning: In a final check, the grader's scores and the sample on the other part.
        notes: Caveats from reading the graders, and from choosing a draw.
    """

    people: Labels
    sample: LabelSample
    graders: tuple[tuple[Metric, pl.Series], ...]
    reference_faults: Flags | None = None
    holdout: LabelSplit | None = None
    tuning: tuple[pl.Series, LabelSample] | None = None
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditReport(GraderCard, Result):
    """The result of `truegap.audit.report`.

    It has every attribute of `GraderCard`, such as `false_fail`, `false_pass`, `j` and `biased`,
    for the main grader over all versions.

    Attributes:
        versions: That grader's errors on each version that has labels.
        raters: The agreement of the pairs of raters who share the most answers.
        graders: A card for each grader, the main one first, if there are several.
        best: The card of the one with the highest J or correlation, with its figures corrected for
            having been picked. None unless there are several.
        examples: The main grader's largest mistakes of each kind.
        reference_faults: The answers that people rejected, though they match the reference. Their
            cases count in the error rates, but not in `patterns`, `biased` or `examples`.
        holdout: Which part of the labels all the figures are from, if some are held out.
        answers: How many answers the figures are for, labelled or not.
        weighted: Whether a label stands for several answers, so that rates differ from counts.
        gap_worth_finding: The true gap that `cases_needed` is for.
        confidence: The confidence level of the intervals.
        by: The column of the slices that were checked, if any.
    """

    versions: tuple[VersionErrors, ...]
    raters: tuple[RaterAgreement, ...]
    graders: tuple[GraderCard, ...]
    best: GraderCard | None
    examples: tuple[Mistake, ...]
    reference_faults: tuple[Mistake, ...]
    holdout: LabelSplit | None
    answers: int
    weighted: bool
    gap_worth_finding: float
    confidence: float
    by: str | None = None
    example_totals: tuple[int, int] = field(metadata=HIDDEN)
    # Where the labels came from.
    source: str = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)
    direction: int = field(metadata=HIDDEN)
    # False if the labelled answers are shown not to be a random sample.
    labels_are_random: bool = field(metadata=HIDDEN)
    every_stratum_labelled: bool = field(metadata=HIDDEN)
    # A bias towards a version that shows only if the cases with a faulty reference count too.
    bias_of_references: Pattern | None = field(metadata=HIDDEN)
    next_command: str | None = field(default=None, metadata=HIDDEN)

    def body(self) -> Iterator[Block]:
        yield self._headline()
        yield Overview(
            "The grader, checked against people", self._advice(), f"Grader: {self.grader}"
        )
        if self.holdout:
            yield Text(self.holdout.scope_text(self))
        if self._overall is not self:
            yield Text(
                f"{self.grader} is among the best of {len(self.graders)} graders, so its overall "
                "figures are corrected for having been picked. Each version's are as observed."
            )
        if self.threshold is not None and not self.graders:
            yield Text(threshold_text(self))
        yield from self._pass_fail_blocks() if self._binary else self._rating_blocks()
        if self.reference_faults:
            cards = [self, *([self.best] if self.best and self.best.grader != self.grader else [])]
            yield from reference_blocks(self.reference_faults, cards, self.unit)
        if self.patterns or self.shared:
            yield Heading("Noise or bias")
            yield from (Text(pattern_text(pattern, self.unit)) for pattern in self.patterns)
        if self.shared:
            yield Text(shared_errors_text(self.shared, self.biased))
        if self.graders:
            yield from grader_blocks(
                self.graders, self.best, self.unit, self.gap_worth_finding, len(self.versions)
            )
        if self.graders and not self.holdout:
            advice = "Before you tune a grader on these labels, keep some back with {}."
            yield Text(Message(advice, Option("holdout", "30%")))
        if self.raters:
            yield Heading("Agreement between raters")
            yield self._agreement_grid()
        yield from self._example_blocks()
        if fix := next(fixes(self, self.raters, self.unit, len(self.reference_faults)), None):
            yield Text(f"Fix first: {fix}")
        yield Text("An audit corrects toward the most careful grading, not toward perfect truth.")
        if self.holdout and self.holdout.part == "tuning":
            by_merit = ranked(self.graders or [self])
            choice = next((card for card in by_merit if not card.biased), by_merit[0])
            yield from self.holdout.next_step(choice.grader)
        elif self.next_command:
            yield Text("For results corrected with these labels:")
            yield Command(self.next_command)

    def blocks(self, text: bool = True) -> list[Block]:
        if text:
            return super().blocks()
        # A command repeats the user's options, and `where` may quote a question or an answer.
        hide, holdout = self.redactor.command, self.holdout
        if holdout and holdout.command:
            holdout = replace(holdout, command=hide(holdout.command))
        command = self.next_command and hide(self.next_command)
        return Result.blocks(replace(self, holdout=holdout, next_command=command), text=False)

    def frame_rows(self) -> Iterable[object]:
        figures = [figure.name for figure in fields(GraderErrors)]
        rest = ["could_be_best", "cases_needed", "threshold", "auc", "biased", "corrected"]
        names = ["grader", *figures, *rest] if self.graders else ["version", *figures]
        return [
            {name: getattr(row, name) for name in names} for row in self.graders or self.versions
        ]

    def small_print(self) -> Iterable[str]:
        source = "" if self.source == self.inputs[0].name else ", from " + self.source
        answers = counted(self.answers, "answer")
        yield Message("{:,} of {} have labels{}.", self.counts.labelled, answers, source)
        if j := self._overall.j:
            yield f"Youden's J, the share of a gap reported, is {score_text(j, PLAIN)}."
        if self.weighted and not self._binary:
            yield "Figures are weighted back to all of them."
        of_all = f", on all {len(self.graders)} graders" if self.graders else ""
        corrected = f"; those of differences allow for every check made{of_all}"
        corrected = corrected if self.patterns else ""
        yield f"Intervals are {level(self.confidence)}{corrected}."

    @property
    def _subject(self) -> str:
        """The main grader, by name if there are others."""
        return f"The main grader, {self.grader}," if self.graders else "The grader"

    @property
    def _binary(self) -> bool:
        return self.counts.correct is not None

    @property
    def _overall(self) -> GraderErrors:
        """The main grader's figures, corrected if it came near the top of several."""
        corrected = self.corrected
        if corrected and (corrected.j, corrected.correlation) != (self.j, self.correlation):
            return corrected
        return self

    def _advice(self) -> Recommendation:
        if self.bias_of_references:
            return Recommendation(
                "Correct the references before you compare versions.", "They favour one version."
            )
        if self.biased:
            return Recommendation(
                "Do not compare versions by this grader alone.", "It treats them differently."
            )
        return Recommendation(
            "Correct this grader's results with people's labels.", "Its mistakes blur every gap."
        )

    def _headline(self) -> Headline:
        headline = self._finding()
        reason, cases = headline.reason, counted(len(faulty_cases(self.reference_faults)), "case")
        if bias := self.bias_of_references:
            headline = Headline("FAULTY REFERENCES", "", "bad")
            reason = (
                f"Because of {cases} in which people reject an answer that matches the reference, "
                f"the score {favour_text(bias, self.direction)}: {contrast_text(bias, self.unit)}"
            )
        elif self.reference_faults and self.without_reference_faults:
            reason += f", apart from {cases} with a faulty reference"
        if not self.biased and (biased := [card.grader for card in self.graders if card.biased]):
            reason += f". Of the other graders, these favour a version: {', '.join(biased)}"
        if self.holdout:
            reason = f"On the {self.holdout.labels_name}, {reason[0].lower()}{reason[1:]}"
        return replace(headline, reason=reason)

    def _finding(self) -> Headline:
        if shown := [pattern for pattern in self.patterns if pattern.shown and not pattern.slight]:
            how = contrast_text(shown[0], self.unit)
            if self.biased:
                return Headline(
                    "BIASED",
                    f"{self._subject} {favour_text(shown[0], self.direction)}: {how}",
                    "bad",
                )
            what = "task type" if shown[0].kind == "slice" else "answer length"
            return Headline("UNEVEN", f"The grader's mistakes depend on {what}: {how}", "unsure")
        if not self.labels_are_random:
            reason = "These labels were not picked at random, so they cannot clear the grader"
            return Headline("NO RANDOM DRAW", reason, "unsure")
        if not self.every_stratum_labelled:
            reason = "No label checks some of the grader's verdicts, so it could be far off there"
            return Headline("TOO FEW LABELS", reason, "unsure")
        if self.reference_faults and not self.without_reference_faults:
            reason = "In every labelled case, people rejected an answer that matches the reference"
            return Headline("FAULTY REFERENCES", reason, "unsure")
        checked = any(pattern.kind == "version" for pattern in self.patterns)
        reason = f"{self._subject} {errors_text(self.own_errors, self.unit)}"
        return Headline("NO BIAS SHOWN" if checked else "AUDITED", reason)

    def _overall_and_versions(self) -> list[tuple[str, GraderErrors]]:
        each: list[tuple[str, GraderErrors]] = [(row.version, row) for row in self.versions]
        overall = self._overall
        return each if len(each) == 1 and overall is self else [("overall", overall), *each]

    def _pass_fail_blocks(self) -> Iterator[Block]:
        groups = self._overall_and_versions()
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
                interval_row(
                    name, rate, f"{score_text(rate, PERCENT)}  {self._basis(errors, part, whole)}"
                )
                for name, errors in groups
                if (rate := getattr(errors, measure))
            )
            yield Heading(title)
            if rows:
                yield Intervals(title, rows, gaps=False)
            else:
                yield Text(f"People found no {whole} answer.")
        if (j := self._overall.j) and j.low > 0:
            aside = "Bias aside, the" if self.biased else "The"
            yield Text(
                f"{aside} grader reports {score_text(j, WHOLE_PERCENT)} of a true gap: one of "
                f"10 points shows as about {10 * j.estimate:.1f}."
            )
        elif j:
            yield Text("The grader is not shown to do better than chance.")

    def _basis(self, errors: GraderErrors, part: str, whole: str) -> str:
        """The labels behind a rate. "3 of 40" would seem to contradict a weighted one."""
        if errors is self.corrected and part != "ambiguous":
            return "corrected"
        some, labelled = (getattr(errors.counts, name) for name in (part, whole))
        return (
            f"from {counted(labelled, 'label')}" if self.weighted else f"{some:,} of {labelled:,}"
        )

    def _rating_blocks(self) -> Iterator[Block]:
        yield Heading("The grader's score against people's")
        rows = tuple(
            interval_row(name, errors.offset, gap_text(errors.offset, self.unit))
            for name, errors in self._overall_and_versions()
            if errors.offset
        )
        yield Intervals("The grader's score against people's", rows, self.unit)
        apart = f"An answer's score and label are {cell_text(self.distance, self.unit)} apart"
        together = f"they correlate at {cell_text(self._overall.correlation, PLAIN)}"
        yield Text(
            f"{apart} on average; {together}." if self.correlation else f"{apart} on average."
        )
        if self.counts.ambiguous:
            basis = self._basis(self, "ambiguous", "labelled")
            yield Text(f"Ambiguous: {score_text(self.ambiguous, PERCENT)}, {basis}.")

    def _agreement_grid(self) -> Grid:
        rows = tuple(
            (
                ", ".join(pair.raters),
                f"{pair.answers:,}",
                cell_text(pair.agreement, PERCENT),
                cell_text(pair.kappa, PLAIN),
            )
            for pair in self.raters
        )
        return Grid(("raters", "answers", "same label", "kappa"), rows, "lrll")

    def _example_blocks(self) -> Iterator[Block]:
        kinds = _PASS_FAIL_MISTAKES if self._binary else _RATING_MISTAKES
        for (kind, heading), total in zip(kinds.items(), self.example_totals, strict=True):
            if answers := [each for each in self.examples if each.kind == kind]:
                yield examples_block(heading, answers, total)


def analyse_report(data: ReportData, spec: ReportSpec) -> AuditReport:
    """The report card of the graders in `data`, as `spec` asks for it."""
    scores, sample, alpha = data.scores, data.sample, spec.method.alpha
    answers = sample.answers
    graders = [grader_of(metric, values, sample, data.tuning) for metric, values in data.graders]
    faults = data.reference_faults
    faults = np.zeros(answers.height, bool) if faults is None else faults
    sound = ~answers["case"].is_in(answers["case"].filter(faults).implode()).to_numpy()
    (cards, best), main = grader_cards(graders, alpha, spec.gap, sound), graders[0]
    examples, totals = _largest_mistakes(data, main, sound)
    at_fault = answers.with_columns(score=main.values).filter(faults).sort("case", "version")
    # One answer of each case comes first, since versions often give the same one.
    at_fault = at_fault.sort(~pl.col("case").is_first_distinct(), maintain_order=True)
    on_all_cases: tuple[Pattern, ...] = ()
    if faults.any() and not cards[0].biased:
        on_all_cases = find_patterns(
            [each.mistakes for each in graders], alpha, np.ones_like(sound)
        )[0]
    return AuditReport(
        **vars(cards[0]),
        bias_of_references=next(filter(Pattern.is_bias, on_all_cases), None),
        versions=tuple(
            VersionErrors(
                version=name, **vars(main.errors(alpha, (answers["version"] == name).to_numpy()))
            )
            for name in sample.versions
        ),
        raters=tuple(_rater_agreements(data.people.ratings, sample, alpha)),
        graders=tuple(cards) if len(cards) > 1 else (),
        best=best,
        reference_faults=tuple(_as_mistakes(data, main, "reference_fault", at_fault)),
        holdout=data.holdout,
        examples=examples,
        example_totals=totals,
        answers=answers.height,
        weighted=bool((sample.weighting.weights > 1).any()),
        gap_worth_finding=spec.gap,
        confidence=spec.method.confidence,
        by=spec.by,
        source=data.people.source,
        unit=scores.scale.unit,
        direction=scores.scale.direction,
        labels_are_random=sample.is_random,
        every_stratum_labelled=bool(sample.weighting.counts[sample.weighting.sizes > 0].all()),
        next_command=spec.next_command,
        notes=(*scores.notes, *data.people.notes, *sample.notes, *data.notes),
        inputs=scores.inputs,
    )


def report_on(scores: Scores, labels: Labels, alpha: float = 0.05) -> AuditReport:
    """The report on all versions in `scores` that have `labels`, at significance level `alpha`.

    A faulty reference counts as the grader's mistake here, since it distorts a gap just as much.
    """
    sample = label_sample(scores, labels, scores.versions)
    graders = ((scores.metric, sample.answers["score"]),)
    data = ReportData(scores, people=labels, sample=sample, graders=graders)
    spec = ReportSpec(method=Method(alpha=alpha), gap=gap_worth_finding(scores.scale, None))
    return analyse_report(data, spec)


def _rater_agreements(
    ratings: pl.DataFrame | None, sample: LabelSample, alpha: float
) -> Iterator[RaterAgreement]:
    if ratings is None:
        return
    scale = sample.scale
    ratings = ratings.join(sample.answers.select("case", answer="row"), "answer")
    ratings = ratings.with_columns(share=(pl.col("value") - scale.low) / scale.span)
    # Ambiguous is a third category beside pass and fail, but has no place on a scale of ratings.
    ratings = ratings.fill_null(-1.0) if sample.binary else ratings.drop_nulls("share")
    pairs = ratings.join(ratings, "answer").filter(pl.col("rater") < pl.col("rater_right"))
    by_raters = pairs.partition_by("rater", "rater_right", as_dict=True)
    largest_first = sorted(by_raters, key=lambda names: (-by_raters[names].height, names))
    for names in largest_first[:_MAX_RATER_PAIRS]:
        both = by_raters[names]
        first, second = both["share"].to_numpy(), both["share_right"].to_numpy()
        cases = codes(both["case"])
        kappa = fit_kappa(first, second, cases, quadratic=not sample.binary)
        yield RaterAgreement(
            raters=(str(names[0]), str(names[1])),
            answers=both.height,
            agreement=Rate.of(Weighting.census(cases), 1.0 * (first == second)).fit().at(alpha),
            kappa=kappa.at(alpha) if kappa else None,
        )


def _largest_mistakes(
    data: ReportData, grader: Grader, among: Flags
) -> tuple[tuple[Mistake, ...], tuple[int, int]]:
    """The largest mistakes of each kind `among` some answers, by version in turn; and totals."""
    sample = data.sample
    labelled = sample.weighting.labelled
    too_harsh, too_lenient = (sizes * among[labelled] for sizes in grader.mistakes.large_errors())
    kinds = _PASS_FAIL_MISTAKES if sample.binary else _RATING_MISTAKES
    mistakes: list[Mistake] = []
    for kind, sizes in zip(kinds, (too_harsh, too_lenient), strict=True):
        rows = (
            sample.seen.with_columns(size=sizes, score=grader.values.gather(labelled))
            .filter(pl.col("size") > 0)
            .sort(-pl.col("size"), "case", "version")
            .sort(pl.int_range(pl.len()).over("version"), maintain_order=True)
        )
        mistakes += _as_mistakes(data, grader, kind, rows.head(MAX_EXAMPLES))
    return tuple(mistakes), (int(np.count_nonzero(too_harsh)), int(np.count_nonzero(too_lenient)))


def _as_mistakes(
    data: ReportData, grader: Grader, kind: str, rows: pl.DataFrame
) -> Iterator[Mistake]:
    """These `rows` of the sample's answers. Only as many as a page shows keep their texts."""
    frame = data.scores.frame

    def in_words(value: float | None, as_number: bool = False) -> str:
        if value is None:
            return "unscored"
        if data.people.preferences:
            return _PAIR_OUTCOMES.get(value, f"{value:.3g}")
        return f"{value:.3g}" if as_number else label_name(value, data.scores.scale)

    with_text = rows["row"].head(MAX_EXAMPLES)
    texts = {name: as_text(frame[name].gather(with_text)) for name in TEXTS if name in frame}
    for at, (case, version, score, label) in enumerate(
        rows.select("case", "version", "score", "label").iter_rows()
    ):
        marks = in_words(score, as_number=grader.threshold is not None), in_words(label)
        shown = {name: cells[at] for name, cells in texts.items() if at < len(cells)}
        yield Mistake(kind, case, version, score, label, marks, shown)
