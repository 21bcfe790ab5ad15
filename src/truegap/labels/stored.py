"""An audit file's labels, put beside the results that they were given for."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from truegap.audit_file.label_log import FINAL, LabelLog
from truegap.audit_file.store import Audit, Settings, is_audit, opened
from truegap.audit_file.unchanged import Match, Matcher
from truegap.errors import InputError, listing, quoted
from truegap.labels.labels import Draw, Labels, from_answers
from truegap.render.blocks import Note
from truegap.results.base import Input
from truegap.scores.table import TEXTS, Origin, Scores
from truegap.spec.metric import Metric
from truegap.spec.names import match_name
from truegap.spec.private import remember
from truegap.spec.scale import Scale
from truegap.units import counted


def audited_pair(
    labels: object, versions: Sequence[str], old: str | None, new: str | None
) -> tuple[str | None, str | None]:
    """`old` and `new`, filled in if `labels` is an audit file with just one pair that fits."""
    if (old is not None and new is not None) or not is_audit(labels):
        return old, new
    with opened(str(labels)) as audit:
        pairs = {draw.versions for draw in draws_of(audit, old, new) if len(draw.versions) == 2}
    fitting = [(first, second) for first, second in pairs if {first, second} <= set(versions)]
    if len(fitting) > 1 and len(versions) > 2:
        drawn = listing(f"{first} to {second}" for first, second in sorted(fitting))
        raise InputError(f"{labels} has draws of {drawn}. Choose one with --old and --new.")
    return fitting[0] if len(fitting) == 1 else (old, new)


def draws_of(
    audit: Audit, old: str | None = None, new: str | None = None, version: str | None = None
) -> list[Settings]:
    """The draws that have the versions named, oldest first."""

    def fits(draw: Settings) -> bool:
        places = ((old, draw.versions[:-1]), (new, draw.versions[1:]), (version, draw.versions))
        return all(name is None or match_name(str(name), among) for name, among in places)

    return [draw for draw in audit.draws if fits(draw)]


def labels_for(scores: Scores, audit: Audit) -> Labels:
    """The audit's labels for each row of `scores`, from every draw that was made of them."""
    return _labels(scores, audit, Matcher(scores, audit).usable())


def labelled_scores(audit: Audit, draw: Settings | None = None) -> tuple[Scores, Labels]:
    """A draw's picked answers and their labels, from the audit file alone; or the latest's."""
    draw = draw or audit.settings
    named = [name for name in TEXTS if name in draw.shown]
    texts = "".join(f", iif(round, json_extract(texts, '$.{name}'), NULL)" for name in named)
    frame = audit.frame(
        f"SELECT case_id, version, score, length, slice, cluster{texts} FROM answers "
        "JOIN cases USING (draw, case_id) LEFT JOIN picks USING (draw, case_id, version) "
        "LEFT JOIN items USING (item) WHERE draw = ? AND picked",
        draw.number,
        **{"case": pl.String, "version": pl.String, "score": pl.Float64, "length": pl.Float64},
        **dict.fromkeys(["_slice", "_cluster", *named], pl.String),
    )
    frame = frame.drop(name for name in ("_slice", "_cluster") if frame[name].null_count())
    frame = frame.with_row_index("_row").with_columns(_origin=0)
    remember(frame)
    source = Input(audit.name, "audit file", frame.height, {})
    origin = Origin(source, lambda row: f"{audit.name}, case {quoted(frame['case'][row])}")
    marks = frame["score"].drop_nulls().is_in([0.0, 1.0]).all()
    pass_fail = draw.scale.pass_fail and (marks or not draw.graders[1:])
    scale = Scale(*draw.scale.bounds, pass_fail, draw.scale.lower_is_better)
    scores = Scores(frame, draw.scored, Metric(draw.metric, scale), (origin,))
    answers = frame.select("case", "version", row="_row", picked=True)
    return scores, _labels(scores, audit, [Match(draw, answers, draw.versions)])


def _labels(scores: Scores, audit: Audit, matches: Sequence[Match]) -> Labels:
    log, draws, placed = LabelLog(audit), [], []
    for match in matches:
        picks = _picks(audit, match)
        rows = match.answers.filter("picked").select("case", "version", answer="row")
        draws.append(_draw(audit, match, picks, rows["answer"]))
        placed.append(picks.join(rows, ["case", "version"]))
    picks = pl.concat(placed).unique("answer", keep="last", maintain_order=True)
    if not picks["labelled"].any():
        regrade = " under its current rubric" if log.stale() else ""
        raise InputError(
            f"{audit.name} has no labels yet{regrade} for these answers. Add some with truegap "
            "audit label, or with truegap audit export and import."
        )
    value = pl.when("swapped").then(1 - pl.col("value")).otherwise("value").alias("value")
    final = picks.filter("labelled").select("answer", value, ambiguous=pl.col("value").is_null())
    ratings = audit.frame(
        "SELECT item, rater, value FROM standing WHERE kind = 'label' AND rubric = ? AND item IN "
        "(SELECT value FROM json_each(?)) ORDER BY id",
        log.rubric.version,
        json.dumps(picks["item"].to_list()),
        item=pl.String,
        rater=pl.String,
        value=pl.Float64,
    )
    ratings = ratings.join(picks.select("item", "answer", "swapped"), "item", maintain_order="left")
    return replace(
        from_answers(scores, final, audit.name),
        notes=_progress(log, picks),
        draws=tuple(draws),
        preferences=audit.pairs,
        ratings=ratings.select("answer", "rater", value),
    )


def _picks(audit: Audit, match: Match) -> pl.DataFrame:
    """A draw's drawn answers, each with its label, and whether another draw `shared` it."""
    flags = ("swapped", "labelled", "shared")
    found = audit.frame(
        f"""SELECT case_id, version, item, turn, value, swapped, final.item IS NOT NULL, EXISTS (
            SELECT 1 FROM picks WHERE item = own.item AND round IS NOT NULL AND draw != own.draw
        ) FROM picks AS own LEFT JOIN {FINAL} AS final USING (item)
        WHERE draw = ? AND round IS NOT NULL""",
        match.draw.number,
        **dict.fromkeys(["case", "version", "item"], pl.String),
        turn=pl.Int64,
        value=pl.Float64,
        **dict.fromkeys(flags, pl.Int8),
    )
    names = pl.col("version").replace(match.draw.versions, match.versions)
    return found.with_columns(names, pl.col(flags) == 1)


def _draw(audit: Audit, match: Match, picks: pl.DataFrame, rows: pl.Series) -> Draw:
    drawn = picks.group_by("case").agg(pl.col("labelled", "shared").all(), pl.col("turn").min())
    # The cases whose labels were there already are those that did not change, and are no random
    # sample. They count only as raters reach them in the draw's random order.
    reached = pl.col("turn") < pl.col("turn").filter(~pl.col("labelled")).min()
    counting = drawn.filter(pl.col("labelled") & (~pl.col("shared") | reached.fill_null(True)))
    query = "SELECT case_id, stratum FROM cases WHERE draw = ?"
    cases = audit.frame(query, match.draw.number, case=pl.String, stratum=pl.Int64)
    strata = cases.drop_nulls().with_columns(
        drawn=pl.col("case").is_in(drawn["case"].implode()),
        labelled=pl.col("case").is_in(counting["case"].implode()),
    )
    identical = cases.filter(pl.col("stratum").is_null())["case"]
    return Draw(
        strata, identical, rows, match.versions, audit.rounds(match.draw), match.draw.budget
    )


def _progress(log: LabelLog, picks: pl.DataFrame) -> tuple[Note, ...]:
    """What is left to do for these answers."""
    label = f"truegap audit label {shlex.quote(log.audit.name)} --rater NAME"
    items, unlabelled = set(picks["item"]), set(picks.filter(~pl.col("labelled"))["item"])
    stale = unlabelled.intersection(log.stale()) if unlabelled else set()
    notes = []
    if waiting := len(unlabelled - stale):
        message = (
            f"No label yet for {waiting:,} of the {len(items):,} drawn answers. Go on with: {label}"
        )
        notes.append(Note("audit_unfinished", message))
    if stale:
        message = (
            f"Left out the labels of {counted(len(stale), 'answer')}, given under another rubric. "
            f"They are queued for regrading: {label}"
        )
        notes.append(Note("stale_labels", message))
    if unsettled := items.intersection(log.unsettled()):
        message = (
            f"Raters disagree on {counted(len(unsettled), 'answer')}, counted as ambiguous until "
            f"settled: {label} --settle"
        )
        notes.append(Note("unsettled_disputes", message))
    return tuple(notes)
