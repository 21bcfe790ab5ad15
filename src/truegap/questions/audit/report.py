"""`audit report`: how often the grader is wrong, and whether it takes sides."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from truegap.audit_file.store import Audit, Settings, is_audit, opened
from truegap.errors import InputError
from truegap.formats.frames.objects import is_path
from truegap.infer.versions import choose, find_version
from truegap.labels.labels import Labels
from truegap.labels.read import read_labels
from truegap.labels.sample import gather
from truegap.labels.stored import audited_pair, draws_of, labelled_scores
from truegap.labels.values import is_binary, label_name
from truegap.questions.audit.commands import correcting_command, reading_flags
from truegap.questions.audit.graders import Grader, cards, grader_of, other_grader
from truegap.questions.audit.raters import agreements
from truegap.questions.audit.sources import read_results
from truegap.questions.parts.detectable import gap_worth_finding
from truegap.render.blocks import Note
from truegap.results.audit_card import Mistake, VersionErrors
from truegap.results.audit_report import AuditReport
from truegap.scores.answers import as_text
from truegap.scores.table import TEXTS, Scores
from truegap.spec.names import match_name
from truegap.spec.options.audit import ReportOptions
from truegap.spec.options.option import flag, only
from truegap.spec.options.reading import ReadOptions
from truegap.spec.scale import Scale
from truegap.units import Amount, parse_alpha

_EXAMPLES = 50
_OUTCOMES = {0.0: "lost", 0.5: "tied", 1.0: "won"}


def report(sources: Sequence[object], given: ReportOptions) -> AuditReport:
    if "version" in given and ("old" in given or "new" in given):
        raise InputError(
            "--version reports on one version, and --old and --new on two. Give either."
        )
    if len(sources) == 1 and is_audit(sources[0]):
        with opened(str(sources[0])) as audit:
            return _from_audit(audit, given)
    if (labels := given.get("labels")) is None:
        raise InputError(
            "Give an audit file, or name people's labels with --labels: a column, a table or "
            "an audit file. To pick cases worth labelling, use truegap audit draw."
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
            f"{flag(needing[0])} needs the results, and {audit.name} is an audit file. Give the "
            "results, and name the audit file with --labels."
        )
    scores, labels = labelled_scores(audit, draw)
    card = _card(scores, labels, draw.scored if audit.pairs else _chosen(scores, given), given)
    notes, command = card.notes, None
    if others := len(audit.draws) - 1:
        message = (
            f"This is the draw of {' and '.join(draw.versions)}. {audit.name} holds {others:,} "
            "more: choose one with --old and --new."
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
        return [find_version(version, scores.versions, "--version")]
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
