"""The labels that an audit file stores, with the sampling design that it records for them."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from truegap.audit_file.label_log import FINAL_LABELS, LabelLog
from truegap.audit_file.store import Audit, DrawRecord
from truegap.core.messages import InputError, Message, Note, Option, UserText
from truegap.core.run import Input
from truegap.core.scores import TEXTS, Origin, Scores
from truegap.core.spec import Metric, Scale
from truegap.core.units import counted
from truegap.labels.draws import (
    DrawMatch,
    DrawMatcher,
)
from truegap.labels.types import Draw, Labels


def labels_for(scores: Scores, audit: Audit) -> Labels:
    """The label that `audit` has for each row of `scores`, from every draw that fits them."""
    return _labels(scores, audit, DrawMatcher(scores, audit).usable())


def labelled_scores(audit: Audit, draw: DrawRecord | None = None) -> tuple[Scores, Labels]:
    """The scores and labels of a `draw`, by default the latest, from the `audit` file alone.

    The scores have one answer for each case and version, with its texts if it was drawn.
    """
    draw = draw or audit.latest_draw
    frame = _picked_answers(audit, draw).with_row_index("_row").with_columns(_origin=0)
    source, name = Input(audit.name, "audit file", frame.height, {}), audit.name
    origin = Origin(source, lambda row: Message("{}, case {}", name, UserText(frame["case"][row])))
    # The draw's scale is that of its first grader, and a later one may give other values.
    zero_or_one = frame["score"].drop_nulls().is_in([0.0, 1.0]).all()
    pass_fail = draw.scale.pass_fail and (zero_or_one or not draw.graders[1:])
    scale = Scale(*draw.scale.bounds, pass_fail, draw.scale.lower_is_better)
    scores = Scores(frame, draw.scored, Metric(draw.metric, scale), (origin,))
    answers = frame.select("case", "version", row="_row", picked=True)
    return scores, _labels(scores, audit, [DrawMatch(draw, answers, draw.versions)])


def _picked_answers(audit: Audit, draw: DrawRecord) -> pl.DataFrame:
    """Few of the answers were drawn, so three queries joined here are much faster than one."""
    answers = audit.frame(
        "SELECT case_id, version, score, length FROM answers WHERE draw = ? AND picked",
        draw.number,
        case=pl.String,
        version=pl.String,
        score=pl.Float64,
        length=pl.Float64,
    )
    groups = audit.frame(
        "SELECT case_id, slice, cluster FROM cases WHERE draw = ? "
        "AND (slice IS NOT NULL OR cluster IS NOT NULL)",
        draw.number,
        **dict.fromkeys(["case", "_slice", "_cluster"], pl.String),
    )
    shown = [name for name in TEXTS if name in draw.shown]
    extracts = "".join(f", json_extract(texts, '$.{name}')" for name in shown)
    texts = audit.frame(
        f"SELECT case_id, version{extracts} FROM picks JOIN items USING (item) "
        "WHERE draw = ? AND round",
        draw.number,
        **dict.fromkeys(["case", "version", *shown], pl.String),
    )
    answers = answers.join(groups, "case", "left", maintain_order="left")
    answers = answers.drop(name for name in ("_slice", "_cluster") if answers[name].null_count())
    return answers.join(texts, ["case", "version"], "left", maintain_order="left")


def _labels(scores: Scores, audit: Audit, matches: Sequence[DrawMatch]) -> Labels:
    log, draws, of_each_draw = LabelLog(audit), [], []
    for match in matches:
        drawn = _drawn_answers(audit, match)
        rows = match.answers.filter("picked").select("case", "version", answer="row")
        draws.append(_design(audit, match, drawn, rows["answer"]))
        of_each_draw.append(drawn.join(rows, ["case", "version"]))
    drawn = pl.concat(of_each_draw).unique("answer", keep="last", maintain_order=True)
    if not drawn["labelled"].any():
        raise InputError(
            "{} has no labels yet{} for these answers. Add some with truegap audit label, or with "
            "truegap audit export and import.",
            audit.name,
            " under its current rubric" if log.stale() else "",
        )
    # A preference is stored by the order in which the rater saw the two answers.
    value = pl.when("swapped").then(1 - pl.col("value")).otherwise("value").alias("value")
    final = drawn.filter("labelled").select("answer", value, ambiguous=pl.col("value").is_null())
    ratings = audit.frame(
        "SELECT item, rater, value FROM standing WHERE kind = 'label' AND rubric = ? AND item IN "
        "(SELECT value FROM json_each(?)) ORDER BY id",
        log.rubric.version,
        json.dumps(drawn["item"].to_list()),
        item=pl.String,
        rater=pl.String,
        value=pl.Float64,
    )
    ratings = ratings.join(drawn.select("item", "answer", "swapped"), "item", maintain_order="left")
    return replace(
        Labels.from_answers(scores, final, audit.name),
        notes=tuple(_progress_notes(log, drawn)),
        draws=tuple(draws),
        preferences=audit.pairs,
        ratings=ratings.select("answer", "rater", value),
    )


def _drawn_answers(audit: Audit, match: DrawMatch) -> pl.DataFrame:
    """A draw's drawn answers, each with its label, and whether it is `shared` with another draw."""
    flags = ("swapped", "labelled", "shared")
    answers = audit.frame(
        f"""SELECT case_id, version, item, turn, value, swapped, final.item IS NOT NULL, EXISTS (
            SELECT 1 FROM picks WHERE item = pick.item AND round IS NOT NULL AND draw != pick.draw
        ) FROM picks AS pick LEFT JOIN {FINAL_LABELS} AS final USING (item)
        WHERE draw = ? AND round IS NOT NULL""",
        match.draw.number,
        **dict.fromkeys(["case", "version", "item"], pl.String),
        turn=pl.Int64,
        value=pl.Float64,
        **dict.fromkeys(flags, pl.Int8),
    )
    names = pl.col("version").replace(match.draw.versions, match.versions)
    return answers.with_columns(names, pl.col(flags) == 1)


def _design(audit: Audit, match: DrawMatch, answers: pl.DataFrame, rows: pl.Series) -> Draw:
    drawn = answers.group_by("case").agg(pl.col("labelled", "shared").all(), pl.col("turn").min())
    # The cases that another draw already labelled are those that did not change, and are not a
    # random sample. They count only once raters have come to them in this draw's random order.
    passed = pl.col("turn") < pl.col("turn").filter(~pl.col("labelled")).min()
    in_sample = drawn.filter(pl.col("labelled") & (~pl.col("shared") | passed.fill_null(True)))
    query = "SELECT case_id, stratum FROM cases WHERE draw = ?"
    cases = audit.frame(query, match.draw.number, case=pl.String, stratum=pl.Int64)
    return Draw(
        strata=cases.drop_nulls().with_columns(
            drawn=pl.col("case").is_in(drawn["case"].implode()),
            labelled=pl.col("case").is_in(in_sample["case"].implode()),
        ),
        identical=cases.filter(pl.col("stratum").is_null())["case"],
        rows=rows,
        versions=match.versions,
        rounds=audit.rounds(match.draw),
        budget=match.draw.budget,
    )


def _progress_notes(log: LabelLog, drawn: pl.DataFrame) -> Iterator[Note]:
    """What raters have yet to do for the `drawn` answers."""
    command = Message(
        "truegap audit label {} {}", shlex.quote(log.audit.name), Option("rater", "NAME")
    )
    items, unlabelled = set(drawn["item"]), set(drawn.filter(~pl.col("labelled"))["item"])
    stale = unlabelled.intersection(log.stale()) if unlabelled else set()
    if waiting := len(unlabelled - stale):
        message = Message(
            "No label yet for {:,} of the {:,} drawn answers. Go on with: {}",
            waiting,
            len(items),
            command,
        )
        yield Note("audit_unfinished", message)
    if stale:
        message = Message(
            "Left out the labels of {}, given under another rubric. They are queued for "
            "regrading: {}",
            counted(len(stale), "answer"),
            command,
        )
        yield Note("stale_labels", message)
    if unsettled := items.intersection(log.unsettled()):
        message = Message(
            "Raters disagree on {}, counted as ambiguous until settled: {} {}",
            counted(len(unsettled), "answer"),
            command,
            Option("settle", True),
        )
        yield Note("unsettled_disputes", message)
