"""An audit file's labels, put beside the results that they were given for."""

import shlex
from dataclasses import replace

import polars as pl

from truegap.audit.answers import TEXTS
from truegap.audit.label_log import LabelLog
from truegap.audit.labels import Draw, Labels, from_answers
from truegap.audit.pool import snapshot
from truegap.audit.store import Audit
from truegap.errors import InputError, listing, quoted
from truegap.render.blocks import Note
from truegap.results.base import Input
from truegap.scores.table import Origin, Scores
from truegap.units import counted

_ANSWER = ["case", "version", "fingerprint", "score"]


def labels_for(scores: Scores, audit: Audit) -> Labels:
    """The audit's labels for each row of `scores`, which must be what it was drawn from."""
    return _labels(scores, audit, check_unchanged(scores, audit))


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
    scores = Scores(frame, settings.versions, settings.metric, settings.scale, (origin,))
    return scores, _labels(scores, audit, frame.select("case", "version", row="_row"))


def check_unchanged(scores: Scores, audit: Audit) -> pl.DataFrame:
    """The `row` in `scores` of each `case` and `version`'s picked answer."""
    settings = audit.settings
    if not (versions := [name for name in settings.versions if name in scores.versions]):
        raise InputError(
            f"{audit.name} is an audit of {listing(settings.versions)}, not of "
            f"{listing(scores.versions)}. Give the results that it was drawn from."
        )
    if lacking := [name for name in settings.columns if scores.find(name) is None]:
        raise _changed(audit, f"they have no column {listing(lacking)}")
    ours = pl.col("version").is_in(versions)
    now = snapshot(scores, settings.columns).filter(ours)
    then = audit.frame(
        "SELECT case_id, version, fingerprint, score, picked FROM answers",
        **dict.fromkeys(_ANSWER[:3], pl.String),
        score=pl.Float64,
        picked=pl.Int8,
    ).filter(ours)
    copy = pl.int_range(pl.len()).over(_ANSWER).alias("copy")
    now, then = (side.with_columns(pl.col("score").round(9)) for side in (now, then))
    both = now.with_columns(copy).join(
        then.with_columns(copy), [*_ANSWER, "copy"], "full", nulls_equal=True, coalesce=True
    )
    added, gone = both.filter(pl.col("picked").is_null()), both.filter(pl.col("row").is_null())
    # From the very same files, only --where can have taken rows away.
    hashes = {source.sha256 for source in settings.sources} - {None}
    filtered = all(source.sha256 in hashes for source in scores.inputs)
    if added.height or (gone.height and not filtered):
        if scores.metric != settings.metric and filtered:
            raise InputError(
                f"{audit.name} is an audit of {quoted(settings.metric)}, not of "
                f"{quoted(scores.metric)}. Add --metric {shlex.quote(settings.metric)}."
            )
        raise _changed(audit, _difference(added, gone))
    return both.filter(pl.col("picked") == 1).drop_nulls("row").select("case", "version", "row")


def _difference(added: pl.DataFrame, gone: pl.DataFrame) -> str:
    reworded = added.join(gone, _ANSWER[:2], "semi").join(gone, _ANSWER[:3], "anti")
    regraded = added.join(gone, _ANSWER[:3], "semi")
    what, rows = next(
        (what, rows)
        for what, rows in (
            ("the text differs", reworded),
            ("the score differs", regraded),
            ("there is a new answer", added),
            ("an answer is missing", gone),
        )
        if rows.height
    )
    cases = rows["case"].unique().sort()
    hint = ". To check a new grader on the same labels, pass its results to audit report --grader"
    found = f"{what} in {counted(len(cases), 'case')} ({listing(cases, 3)})"
    return found + hint * (rows is regraded)


def _changed(audit: Audit, how: str) -> InputError:
    return InputError(
        f"The results have changed since {audit.name} was drawn: {how}.\nLabels hold only for the "
        "answers that they were given for. Use the results that the audit was drawn from "
        f"({listing(source.name for source in audit.settings.sources)}), or draw a new one."
    )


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
