"""`audit report`: how often the grader is wrong, and whether it takes sides."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from truegap.audit_file.store import is_audit, opened
from truegap.errors import InputError, listing, quoted
from truegap.formats.frames.objects import is_path
from truegap.formats.numbers import to_numbers
from truegap.infer.versions import choose, find_version
from truegap.labels.labels import Labels
from truegap.labels.read import read_labels
from truegap.labels.sample import LabelSample, gather
from truegap.labels.stored import draws_of, labelled_scores
from truegap.labels.tables import match_table
from truegap.labels.values import label_name
from truegap.questions.audit.mistakes import Mistakes
from truegap.questions.audit.patterns import patterns
from truegap.questions.audit.raters import agreements
from truegap.questions.audit.sources import read_results
from truegap.render.blocks import Note
from truegap.results.audit_card import GraderCard, Mistake, VersionErrors
from truegap.results.audit_report import AuditReport
from truegap.scores.answers import answer_numbers, as_text
from truegap.scores.table import TEXTS, Scores
from truegap.spec.names import match_name
from truegap.spec.options.audit import ReportOptions
from truegap.spec.options.option import flag, only
from truegap.spec.options.reading import ReadOptions
from truegap.spec.roles import key
from truegap.units import counted, parse_alpha

_EXAMPLES = 50


def report(sources: Sequence[object], given: ReportOptions) -> AuditReport:
    old, new, version = given.get("old"), given.get("new"), given.get("version")
    labels, grader = given.get("labels"), given.get("grader", ())
    by, cluster, reading = given.get("by"), given.get("cluster"), only(ReadOptions, given)
    alpha = parse_alpha(given.get("confidence", 0.95))
    graders = list(grader) if isinstance(grader, list | tuple) else [grader]
    if version is not None and (old is not None or new is not None):
        raise InputError(
            "--version reports on one version, and --old and --new on two. Give either."
        )
    if len(sources) == 1 and is_audit(sources[0]):
        labels, refused = sources[0], {"labels": labels, "cluster": cluster, **reading}
        with opened(str(labels)) as audit:
            named = draws_of(audit, old, new, version) or draws_of(audit, new, old, version)
            settings = (named or audit.draws)[-1]
            refused["by"] = None if by is None or match_name(by, [settings.by or ""]) else by
            _refuse_flags(audit.name, refused)
            scores, found = labelled_scores(audit, settings)
        kept, by = _chosen(scores, old, new, version), settings.by
        files = [source.name for source in settings.sources if source.sha256]
    else:
        if labels is None:
            raise InputError(
                "Give an audit file, or name people's labels with --labels: a column, a table or "
                "an audit file. To pick cases worth labelling, use truegap audit draw."
            )
        if by is None and is_audit(labels):
            with opened(labels) as audit:
                by = audit.settings.by
        columns = [name for name in (labels, *graders) if isinstance(name, str)]
        columns += labels.split(",") if isinstance(labels, str) else []
        scores = read_results(sources, reading, (old, new, version), by, cluster, columns)
        kept = _chosen(scores, old, new, version)
        scores = scores.only(kept)
        found, files = read_labels(scores, labels), [str(one) for one in sources if is_path(one)]
    card = report_on(scores, found, alpha, graders, kept)
    if is_path(labels) and files and not reading:
        ordered = old is not None or new is not None or (len(sources) == 1 and is_audit(sources[0]))
        card = replace(card, next_command=corrected_command(card, files, labels, ordered))
    return replace(card, by=by)


def report_on(
    scores: Scores,
    labels: Labels,
    alpha: float = 0.05,
    graders: Sequence[object] = (),
    versions: Sequence[str] | None = None,
) -> AuditReport:
    """The report for results that have been read, on `versions` or on all that have labels."""
    sample = gather(scores, labels, versions or scores.versions)
    answers = sample.answers
    mistakes = Mistakes(sample, answers["score"])
    first = _grader(scores.metric.name, mistakes, alpha)
    others = [_other_grader(scores, sample, source) for source in graders]
    rivals = (_grader(name, Mistakes(sample, values), alpha) for name, values, _ in others)
    examples, totals = _examples(scores, mistakes)
    return AuditReport(
        **vars(first),
        versions=tuple(
            VersionErrors(
                version=name,
                **vars(mistakes.errors(alpha, (answers["version"] == name).to_numpy())),
            )
            for name in sample.versions
        ),
        raters=agreements(labels.ratings, sample, alpha),
        graders=(first, *rivals) if others else (),
        examples=examples,
        example_totals=totals,
        answers=answers.height,
        weighted=bool((sample.weighting.weights > 1).any()),
        confidence=round(1 - alpha, 12),
        source=labels.source,
        unit=scores.scale.unit,
        direction=scores.scale.direction,
        notes=(*scores.notes, *labels.notes, *sample.notes, *(n for o in others for n in o[2])),
        inputs=scores.inputs,
    )


def _refuse_flags(name: str, flags: dict[str, object]) -> None:
    if given := [option for option, value in flags.items() if value is not None]:
        raise InputError(
            f"{flag(given[0])} needs the results, and {name} is an audit file. Use: "
            f"truegap audit report RESULTS --labels {shlex.quote(name)}"
        )


def _chosen(scores: Scores, old: str | None, new: str | None, version: str | None) -> Sequence[str]:
    if version is not None:
        return [find_version(version, scores.versions, "--version")]
    return scores.versions if old is None and new is None else choose(scores, old, new)


def _grader(name: str, mistakes: Mistakes, alpha: float) -> GraderCard:
    found = patterns(mistakes, alpha)
    return GraderCard(
        grader=name,
        biased=any(one.shown and not one.slight for one in found if one.kind == "version"),
        **vars(mistakes.errors(alpha)),
        shared=mistakes.shared(alpha),
        patterns=found,
    )


def _other_grader(
    scores: Scores, sample: LabelSample, source: object
) -> tuple[str, pl.Series, list[Note]]:
    """Its name, and its score for each answer of the sample."""
    notes: list[Note] = []
    if isinstance(source, str) and (column := scores.find(source)):
        name, given = (
            source,
            pl.DataFrame({"row": answer_numbers(scores), "by": scores.numbers(column)}),
        )
    elif is_path(source) and not os.path.exists(source):  # noqa: PTH110
        audited = scores.inputs[0].format == "audit file"
        raise InputError(
            f"--grader names {quoted(source)}, which is neither a file nor a column. "
            + (
                "For a column, give the results too: truegap audit report RESULTS --labels AUDIT"
                if audited
                else f"The columns are {listing(scores.columns, 20)}."
            )
        )
    else:
        table = match_table(scores, source, [key(scores.metric.name)], "score")
        values = to_numbers(table.frame["cell"], table.where, "score", table.decimal_comma)
        name = PurePath(table.name).stem if is_path(source) else "another grader"
        given, notes = pl.DataFrame({"row": table.frame["answer"], "by": values}), [*table.notes]
    means = given.group_by("row").agg(pl.col("by").mean())
    values = sample.answers.join(means, "row", "left", maintain_order="left")["by"]
    if ((values < scores.scale.low) | (values > scores.scale.high)).any():
        raise InputError(
            f"--grader {quoted(name)} has scores beyond the scale of the labels ({scores.scale}). "
            "Put both on one scale."
        )
    judged = values.filter(sample.answers["label"].is_not_null())
    if not judged.count():
        raise InputError(f"--grader {quoted(name)} has no score for any labelled answer.")
    if lacking := judged.null_count():
        message = (
            f"{name} has no score for {counted(lacking, 'labelled answer')}, left out of its row."
        )
        notes.append(Note("grader_unscored", message))
    return name, values, notes


def _examples(scores: Scores, mistakes: Mistakes) -> tuple[tuple[Mistake, ...], tuple[int, int]]:
    """The worst mistakes of each kind, taking the versions in turn, and how many there are."""
    sample, scale = mistakes.sample, scores.scale
    kinds = ("wrongly_failed", "wrongly_passed") if sample.binary else ("underrated", "overrated")
    harsh, kind = mistakes.worst()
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
            marks = label_name(row["score"], scale), label_name(row["label"], scale)
            shown = {text: cells[at] for text, cells in texts.items()}
            found.append(
                Mistake(name, row["case"], row["version"], row["score"], row["label"], marks, shown)
            )
    return tuple(found), (int(np.count_nonzero(harsh)), int(np.count_nonzero(kind)))


def corrected_command(card: AuditReport, files: Sequence[str], labels: Any, ordered: bool) -> str:
    """The command that corrects the results. `ordered` says that the old version comes first."""
    names = [one.version for one in card.versions]
    if len(names) != 2:
        return shlex.join(["truegap", "score", *files, "--labels", os.fspath(labels)])
    pair = ["--old", names[0], "--new", names[1]] * ordered
    return shlex.join(["truegap", "compare", *files, *pair, "--labels", os.fspath(labels)])
