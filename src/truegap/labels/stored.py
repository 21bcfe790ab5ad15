"""An audit file's labels, put beside the results that they were given for."""

import shlex
from dataclasses import replace

import polars as pl

from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.store import Audit
from truegap.audit_file.unchanged import audited_names, check_unchanged, renamed
from truegap.errors import InputError, quoted
from truegap.labels.labels import Draw, Labels, from_answers
from truegap.render.blocks import Note
from truegap.results.base import Input
from truegap.scores.table import TEXTS, Origin, Scores
from truegap.spec.metric import Metric
from truegap.units import counted


def labels_for(scores: Scores, audit: Audit) -> Labels:
    """The audit's labels for each row of `scores`, which must be what it was drawn from."""
    names = audited_names(scores, audit)
    found = _labels(then := renamed(scores, names), audit, check_unchanged(then, audit))
    assert found.draw is not None
    now = {old: new for new, old in names.items()}
    versions = tuple(now.get(name, name) for name in found.draw.versions)
    return replace(found, draw=replace(found.draw, versions=versions))


def labelled_scores(audit: Audit) -> tuple[Scores, Labels]:
    """The picked answers and their labels, from the audit file alone."""
    settings = audit.settings
    frame = audit.frame(
        "SELECT case_id, version, score, length, slice, cluster "
        "FROM answers JOIN cases USING (case_id) WHERE picked",
        **{"case": pl.String, "version": pl.String, "score": pl.Float64, "length": pl.Float64},
        **{"_slice": pl.String, "_cluster": pl.String},
    )
    frame = frame.drop(name for name in ("_slice", "_cluster") if frame[name].null_count())
    named = [name for name in TEXTS if name in settings.shown]
    texts = pl.DataFrame(
        [(item.case, item.version, *map(item.texts.get, named)) for item in audit.items()],
        dict.fromkeys(["case", "version", *named], pl.String),
        orient="row",
    )
    frame = frame.join(texts, ["case", "version"], "left", maintain_order="left")
    frame = frame.with_row_index("_row").with_columns(_origin=0)
    source = Input(audit.name, "audit file", frame.height, {})
    origin = Origin(source, lambda row: f"{audit.name}, case {quoted(frame['case'][row])}")
    scores = Scores(frame, settings.versions, Metric(settings.metric, settings.scale), (origin,))
    return scores, _labels(scores, audit, frame.select("case", "version", row="_row"))


def _labels(scores: Scores, audit: Audit, rows: pl.DataFrame) -> Labels:
    log = LabelLog(audit)
    drawn = audit.frame(
        "SELECT item, case_id, version FROM items WHERE round IS NOT NULL",
        **dict.fromkeys(["item", "case", "version"], pl.String),
    )
    numbers = drawn.join(rows, ["case", "version"]).select("item", answer="row")

    def placed(entries: list[tuple[object, ...]], *more: str) -> pl.DataFrame:
        schema = {"item": pl.String, "value": pl.Float64, **dict.fromkeys(more, pl.String)}
        found = pl.DataFrame(entries, schema, orient="row")
        return found.join(numbers, "item", maintain_order="left").drop("item")

    final = placed(list(log.final.items())).with_columns(ambiguous=pl.col("value").is_null())
    if final.is_empty():
        regrade = " under its current rubric" * bool(log.stale())
        raise InputError(
            f"{audit.name} has no labels yet{regrade}. Add some with:\n"
            f"  truegap audit label {shlex.quote(audit.name)} --rater NAME"
        )
    cases = audit.frame("SELECT case_id, stratum FROM cases", case=pl.String, stratum=pl.Int64)
    draw = Draw(
        cases.drop_nulls().with_columns(drawn=pl.col("case").is_in(drawn["case"].implode())),
        cases.filter(pl.col("stratum").is_null())["case"],
        rows["row"],
        audit.settings.versions,
        audit.rounds(),
        audit.settings.budget,
    )
    ratings = placed([(e.item, e.value, e.rater) for e in log.current("label")], "rater")
    found = from_answers(scores, final, audit.name)
    return replace(found, notes=_progress(log), draw=draw, ratings=ratings)


def _progress(log: LabelLog) -> tuple[Note, ...]:
    """What is left to do in an audit."""
    label = f"truegap audit label {shlex.quote(log.audit.name)} --rater NAME"
    drawn, stale, unsettled = len(log.audit.item_ids()), log.stale(), log.unsettled
    notes = []
    if waiting := drawn - len(log.final) - len(stale):
        message = (
            f"No label yet for {waiting:,} of the {drawn:,} drawn answers. Go on with: {label}"
        )
        notes.append(Note("audit_unfinished", message))
    if stale:
        message = (
            f"Left out the labels of {counted(len(stale), 'answer')}, given under another rubric. "
            f"They are queued for regrading: {label}"
        )
        notes.append(Note("stale_labels", message))
    if unsettled:
        message = (
            f"Raters disagree on {counted(len(unsettled), 'answer')}, counted as ambiguous until "
            f"settled: {label} --settle"
        )
        notes.append(Note("unsettled_disputes", message))
    return tuple(notes)
