"""`audit report`: how often the grader is wrong, and whether it takes sides."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace

import numpy as np
import polars as pl

from truegap.audit import ReportOptions
from truegap.audit import findings as words
from truegap.audit.findings import Agreement, Errors, GraderCard, Mistake, VersionErrors
from truegap.audit.graders import (
    Grader,
    cards,
    grader_blocks,
    grader_of,
    other_grader,
    threshold_text,
)
from truegap.audit.mistakes import agreements
from truegap.audit.resolve import correcting_command, read_results, reading_flags
from truegap.audit_file.store import Audit, Settings, is_audit, opened
from truegap.core.messages import InputError, Message, Note, Option
from truegap.core.names import match_name
from truegap.core.options import ReadOptions, only
from truegap.core.scores import TEXTS, Scores, as_text
from truegap.core.spec import Scale
from truegap.core.units import PERCENT, Amount, Unit, counted, level, parse_alpha
from truegap.estimate.power import gap_worth_finding
from truegap.formats.frames import is_path
from truegap.infer.versions import choose, find_version
from truegap.labels.read import read_labels
from truegap.labels.sample import gather
from truegap.labels.stored import audited_pair, draws_of, labelled_scores
from truegap.labels.values import Labels, is_binary, label_name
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
from truegap.render.phrases import gap_text, interval_row, score_text
from truegap.render.result import HIDDEN, Result

# MERGED: The result of `audit report`.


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
                interval_row(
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
            interval_row(name, one.offset, gap_text(one.offset, self.unit))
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


# MERGED: `audit report`: how often the grader is wrong, and whether it takes sides.


_EXAMPLES = 50
_OUTCOMES = {0.0: "lost", 0.5: "tied", 1.0: "won"}


def report(sources: Sequence[object], given: ReportOptions) -> AuditReport:
    if "version" in given and ("old" in given or "new" in given):
        raise InputError(
            "{} reports on one version, and {} and {} on two. Give either.",
            Option("version"),
            Option("old"),
            Option("new"),
        )
    if len(sources) == 1 and is_audit(sources[0]):
        with opened(str(sources[0])) as audit:
            return _from_audit(audit, given)
    if (labels := given.get("labels")) is None:
        raise InputError(
            "Give an audit file, or name people's labels with {}: a column, a table or an audit "
            "file. To pick cases worth labelling, use truegap audit draw.",
            Option("labels"),
        )
    names, by = (given.get("old"), given.get("new"), given.get("version")), given.get("by")
    if by is None and is_audit(labels):
        with opened(labels) as audit:
            by = _named_draw(audit, given).by
    columns = [name for name in (labels, *_graders(given)) if isinstance(name, str)]
    columns += labels.split(",") if isinstance(labels, str) else []
    scores = read_results(
        sources, only(ReadOptions, given), names, by, given.get("cluster"), columns
    )
    scores = scores.only(_chosen(scores, given))
    card = replace(_card(*_with_labels(scores, labels), scores.versions, given), by=by)
    files = [os.fspath(one) for one in sources if is_path(one) and one != "-"]
    if not is_path(labels) or len(files) < len(sources) or card.unit != scores.scale.unit:
        return card
    pair: Sequence[str] = [one.version for one in card.versions]
    if "old" not in given and "new" not in given:
        try:
            pair = choose(scores, *audited_pair(labels, pair, None, None))
        except InputError:
            pair = ()
    flags = [*reading_flags(given), *(["--random-labels"] if "random_labels" in given else [])]
    return replace(card, next_command=correcting_command(files, flags, pair, os.fspath(labels)))


def _from_audit(audit: Audit, given: ReportOptions) -> AuditReport:
    draw, by = _named_draw(audit, given), given.get("by")
    needing = [name for name in ("labels", "cluster", *only(ReadOptions, given)) if name in given]
    if by is not None and not match_name(by, [draw.by or ""]):
        needing.append("by")
    if needing:
        raise InputError(
            "{} needs the results, and {} is an audit file. Give the results, and name the audit "
            "file with {}.",
            Option(needing[0]),
            audit.name,
            Option("labels"),
        )
    scores, labels = labelled_scores(audit, draw)
    card = _card(scores, labels, draw.scored if audit.pairs else _chosen(scores, given), given)
    notes, command = card.notes, None
    if others := len(audit.draws) - 1:
        message = Message(
            "This is the draw of {versions}. {audit} holds {others:,} more: choose one with {old} "
            "and {new}.",
            versions=" and ".join(draw.versions),
            audit=audit.name,
            others=others,
            old=Option("old"),
            new=Option("new"),
        )
        notes += (Note("other_draws", message),)
    if all(source.sha256 for source in draw.sources):
        files = list(dict.fromkeys(source.name for source in draw.sources))
        command = correcting_command(files, draw.reading, draw.versions, audit.name, audit.pairs)
    return replace(card, by=draw.by, notes=notes, next_command=command)


def _named_draw(audit: Audit, given: ReportOptions) -> Settings:
    """The latest of those that have the versions named."""
    old, new, version = given.get("old"), given.get("new"), given.get("version")
    named = draws_of(audit, old, new, version) or draws_of(audit, new, old, version)
    return (named or audit.draws)[-1]


def _graders(given: ReportOptions) -> list[object]:
    graders = given.get("grader", ())
    return list(graders) if isinstance(graders, list | tuple) else [graders]


def _chosen(scores: Scores, given: ReportOptions) -> Sequence[str]:
    if (version := given.get("version")) is not None:
        return [find_version(version, scores.versions, Option("version"))]
    old, new = given.get("old"), given.get("new")
    return scores.versions if old is None and new is None else choose(scores, old, new)


def _with_labels(scores: Scores, source: object) -> tuple[Scores, Labels]:
    """Labels are on the scale of the scores, or else pass and fail, which a threshold can meet."""
    try:
        return scores, read_labels(scores, source)
    except InputError:
        if scores.scale.bounds != (0, 1) and not is_audit(source):
            scale = Scale(0, 1, lower_is_better=scores.scale.lower_is_better)
            marked = replace(scores, metric=replace(scores.metric, scale=scale))
            with suppress(InputError):
                if is_binary((labels := read_labels(marked, source)).values, scale):
                    return marked, labels
        raise


def _card(
    scores: Scores, labels: Labels, versions: Sequence[str], given: ReportOptions
) -> AuditReport:
    return report_on(
        scores,
        labels,
        parse_alpha(given.get("confidence", 0.95)),
        _graders(given),
        versions,
        gap=given.get("gap"),
        trusted=bool(given.get("random_labels")),
    )


def report_on(
    scores: Scores,
    labels: Labels,
    alpha: float = 0.05,
    graders: Sequence[object] = (),
    versions: Sequence[str] | None = None,
    *,
    gap: Amount | None = None,
    trusted: bool = False,
) -> AuditReport:
    """The report for results that have been read, on `versions` or on all that have labels."""
    sample = gather(scores, labels, versions or scores.versions, trusted)
    answers, worth = sample.answers, gap_worth_finding(scores.scale, gap)
    own = grader_of(scores.metric, answers["score"], sample)
    others = [other_grader(scores, sample, source) for source in graders]
    first, *rivals = cards([own, *others], alpha, worth)
    examples, totals = _examples(scores, own, labels)
    return AuditReport(
        **vars(first),
        versions=tuple(
            VersionErrors(
                version=name,
                **vars(own.errors(alpha, (answers["version"] == name).to_numpy())),
            )
            for name in sample.versions
        ),
        raters=agreements(labels.ratings, sample, alpha),
        graders=(first, *rivals) if others else (),
        examples=examples,
        example_totals=totals,
        answers=answers.height,
        weighted=bool((sample.weighting.weights > 1).any()),
        gap_worth_finding=worth,
        confidence=round(1 - alpha, 12),
        source=labels.source,
        unit=scores.scale.unit,
        direction=scores.scale.direction,
        notes=(*scores.notes, *labels.notes, *sample.notes, *(n for o in others for n in o.notes)),
        inputs=scores.inputs,
    )


def _examples(
    scores: Scores, grader: Grader, labels: Labels
) -> tuple[tuple[Mistake, ...], tuple[int, int]]:
    """The worst mistakes of each kind, taking the versions in turn, and how many there are."""
    sample = grader.mistakes.sample
    kinds = ("wrongly_failed", "wrongly_passed") if sample.binary else ("underrated", "overrated")
    harsh, kind = grader.mistakes.worst()
    found = []
    for name, sizes in zip(kinds, (harsh, kind), strict=True):
        rows = sample.seen.with_columns(size=sizes).filter(pl.col("size") > 0)
        rows = rows.sort(-pl.col("size"), "case", "version")
        rows = rows.sort(pl.int_range(pl.len()).over("version"), maintain_order=True).head(
            _EXAMPLES
        )
        columns = [text for text in TEXTS if text in scores.frame]
        texts = {text: as_text(scores.frame[text].gather(rows["row"])) for text in columns}
        for at, row in enumerate(rows.iter_rows(named=True)):
            marks = _marks(row["score"], row["label"], scores.scale, grader, labels)
            shown = {text: cells[at] for text, cells in texts.items()}
            found.append(
                Mistake(name, row["case"], row["version"], row["score"], row["label"], marks, shown)
            )
    return tuple(found), (int(np.count_nonzero(harsh)), int(np.count_nonzero(kind)))


def _marks(
    score: float, label: float, scale: Scale, grader: Grader, labels: Labels
) -> tuple[str, str]:
    """A score and a label in words."""
    if labels.preferences:
        return _OUTCOMES.get(score, f"{score:.3g}"), _OUTCOMES.get(label, f"{label:.3g}")
    own = label_name(score, scale) if grader.threshold is None else f"{score:.3g}"
    return own, label_name(label, scale)
