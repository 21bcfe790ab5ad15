"""What an audit says about the grader."""

from dataclasses import replace

import polars as pl

from truegap.audit_file.store import is_audit, opened
from truegap.errors import InputError, quoted
from truegap.formats.frames.objects import is_path
from truegap.labels.read import read_labels
from truegap.labels.sample import LabelSample, gather
from truegap.labels.stored import labelled_scores
from truegap.questions.audit.commands import correcting_command, reading_flags
from truegap.questions.audit.report import report_on
from truegap.questions.plan.question import Question
from truegap.results.audit_report import AuditReport
from truegap.results.words import score_text
from truegap.scores.table import Scores
from truegap.stats.planning.grader import Grader
from truegap.units import PERCENT, counted

_FEWEST_PAIRS = 30
_MEASURES = {
    "false_fail": "fails {} of right answers",
    "false_pass": "passes {} of wrong answers",
    "shared": "shares {} of its mistakes between versions",
}


def with_audit(question: Question, labels: object, scores: Scores | None) -> Question:
    """Take the error rates and their sharing from `labels`, which alone must be an audit file."""
    if scores is not None:
        found = read_labels(scores, labels)
        files = [source.name for source in scores.inputs]
        flags = reading_flags(scores.options)
    elif is_audit(labels):
        with opened(str(labels)) as audit:
            scores, found = labelled_scores(audit)
            files = [source.name for source in audit.settings.sources]
            flags = tuple(audit.settings.reading)
    else:
        name = quoted(labels) if is_path(labels) else "something"
        raise InputError(
            f"--labels names {name}, which is not an audit file. A column or a table of labels "
            "needs the graded results too: add --from."
        )
    card = report_on(scores, found, question.design.alpha)
    if not scores.scale.pass_fail or card.counts.correct is None:
        raise InputError(
            "--labels gives a grader's error rates, which only pass/fail scores and labels have. "
            "For ratings, use --from or --sd alone."
        )
    if any(note.code == "labels_not_random" for note in card.notes):
        raise InputError(
            f"The labels in {found.source} are no random draw, so their error rates may not be the "
            "grader's. Pick cases with truegap audit draw, or give rates that you trust with "
            "--false-fail and --false-pass."
        )
    said = []
    for name, words in _MEASURES.items():
        if (rate := getattr(card, name)) is not None:
            question = question.told(name, rate.estimate, (rate.low, rate.high))
            said.append(words.format(score_text(rate, PERCENT)))
    if not said:
        raise InputError(f"No answer in {found.source} has both a score and a clear label.")
    *others, last = said
    listed = f"{', '.join(others)} and {last}" if others else last
    sentence = f"By {counted(card.counts.labelled, 'label')}, the grader {listed}."
    names = [one.version for one in card.versions]
    source = str(labels) if is_path(labels) else "LABELS"
    question = replace(
        question,
        biased=card.biased if len(names) > 1 else None,
        correction=correcting_command(files, flags, names, source),
        evidence=(*question.evidence, sentence),
        notes=tuple(dict.fromkeys((*question.notes, *card.notes))),
        inputs=question.inputs or scores.inputs,
    )
    if len(names) == 2:
        question = _with_pairs(question, gather(scores, found, names))
    return _with_favour(question, card)


def _with_pairs(question: Question, sample: LabelSample) -> Question:
    """What the cases that are labelled on both versions show beyond three pooled rates."""
    answers = sample.seen.with_columns(weight=sample.weighting.weights).drop_nulls("label")
    old, new = (
        answers.filter(version=name).unique("case", keep="first") for name in sample.versions
    )
    pairs = old.join(new, "case", suffix="_new")
    question = replace(question, skips_identical=any(sample.identical))
    if pairs.height < _FEWEST_PAIRS:
        return question
    marks = (
        pl.col(name).round().cast(int) for name in ("label", "label_new", "score", "score_new")
    )
    table = pairs.group_by(marks).agg(pl.col("weight").sum() * pairs.height / pairs["weight"].sum())
    confusion = {((a, b), (c, d)): count for a, b, c, d, count in table.rows()}
    question = replace(question, confusion=confusion)
    if not question.biased:
        return question
    # A biased grader's disagreement cannot be traced back to the true one.
    differing = sum(count for ((a, b), _), count in confusion.items() if a != b) / pairs.height
    drawn = sample.answers["case"].n_unique()
    differing *= drawn / (drawn + sum(sample.identical))
    return question.changed(measured=None).told("disagreement", differing)


def _with_favour(question: Question, card: AuditReport) -> Question:
    pattern = next((one for one in card.patterns if one.kind == "version"), None)
    if pattern is None or pattern.favour is None:
        return question
    favour = pattern.favour
    if not card.biased:
        reach = max(-favour.low, favour.high)
        return question.noting(
            "bias_not_ruled_out",
            "The audit shows no bias that matters, but cannot rule out a favour of up to "
            f"{PERCENT.size(reach)} for one version. More cases would not remove that; compare "
            "--labels does.",
        )
    sentence = (
        "Between two equally good versions it would report a gap of about "
        f"{PERCENT.size(favour.estimate)}."
    )
    question = replace(question, evidence=(*question.evidence, sentence), reported_gap=None)
    old = card.versions[0]
    if question.reported_old is not None and old.false_fail and old.false_pass:
        own = Grader(old.false_fail.estimate, old.false_pass.estimate)
        if own.j > 0:
            question = question.changed(old=min(max(own.true(question.reported_old), 0.0), 1.0))
    # The gap that a biased grader reported is no target.
    return replace(question, reported_old=None).changed(gap=0.0)
