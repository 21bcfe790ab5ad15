"""Matching people's labels to the rows of the scores, from columns, a table or an audit file."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import rater_column
from truegap.core.scores import Scores, answer_numbers
from truegap.core.units import counted
from truegap.formats.table import Table
from truegap.labels.source import AuditCopy, LabelSource
from truegap.labels.stored import labels_for
from truegap.labels.tables import match_table
from truegap.labels.types import FollowingLabels, Labels
from truegap.labels.values import is_binary, to_labels, vote


def match_labels(scores: Scores, source: LabelSource) -> Labels:
    """The label that `source` has for each row of `scores`. A column wins over a file."""
    if scores.aggregated:
        raise InputError("Labels belong to single answers. Collect the frame before passing it.")
    if isinstance(source.content, FollowingLabels):
        return source.content.on(scores)
    if source.columns is not None and (columns := _named_columns(scores, source.columns)):
        labels = _from_columns(scores, columns, Message("the column {}", UserText(source.columns)))
        labels = replace(labels, columns=tuple(columns))
    elif isinstance(content := source.file(scores.columns), AuditCopy):
        with content.opened() as audit:
            labels = labels_for(scores, audit)
    else:
        labels = _from_table(scores, content)
    _check_usable(scores, labels)
    return labels


def following(scores: Scores, source: LabelSource) -> LabelSource:
    """The labels of `source`, matched to `scores`, for any regrouping of its `numbered` rows."""
    return LabelSource(FollowingLabels.of(scores, match_labels(scores, source)))


def _named_columns(scores: Scores, text: str) -> list[str]:
    """The columns that `text` lists with commas between; none unless every name is a column."""
    names = [text] if scores.find(text) else text.split(",")
    columns = [column for name in names if (column := scores.find(name))]
    if "score" in columns:
        raise InputError(
            "{} names {}, which holds the grader's own scores. Name the column of people's "
            "labels, and the grader's with {}.",
            Option("labels"),
            UserText(text),
            Option("metric"),
        )
    return list(dict.fromkeys(columns)) if len(columns) == len(names) else []


def _from_columns(scores: Scores, columns: Sequence[str], source: str) -> Labels:
    commas = all(origin.decimal_comma for origin in scores.origins)
    parts = [to_labels(scores.frame[name], scores.scale, scores.where, commas) for name in columns]
    rater = rater_column(scores.frame.columns)
    if len(parts) == 1 and rater is None and "judge_run" not in scores.frame:
        return Labels(parts[0]["value"], parts[0]["ambiguous"], source)
    raters: list[pl.Expr | pl.Series] = [scores.text(rater)] if rater else [*map(pl.lit, columns)]
    if len(raters) < len(parts):
        raise InputError(
            "The table has a row per rater, so {} must name one column.", Option("labels")
        )
    answers = answer_numbers(scores)
    entries = pl.concat(
        part.with_columns(answers, rater=name).with_row_index("row")
        for part, name in zip(parts, raters, strict=True)
    )
    return _from_raters(scores, entries, source, scores.where)


def _from_table(scores: Scores, table: Table) -> Labels:
    matched = match_table(scores, table)
    entries = to_labels(matched.frame["cell"], scores.scale, matched.where, table.decimal_comma)
    rater = matched.frame.get_column("rater", default=None)
    entries = entries.with_columns(
        matched.frame["answer"], rater=pl.lit(None, pl.String) if rater is None else rater
    )
    entries = entries.with_row_index("row").drop_nulls("answer")
    labels = _from_raters(scores, entries, table.name, matched.where)
    return replace(labels, notes=(*matched.notes, *labels.notes))


def _from_raters(
    scores: Scores, entries: pl.DataFrame, source: str, where: Callable[[int], str]
) -> Labels:
    """`entries` has each label's `answer`, `rater`, `value` and `ambiguous`, and its `row`."""
    name = pl.col("rater").fill_null("")
    ratings = (
        entries.filter(pl.col("value").is_not_null() | pl.col("ambiguous"))
        .with_columns(rater=name.first().over(name.str.to_lowercase()))
        .unique(["answer", "rater", "value"], keep="first", maintain_order=True)
    )
    if (twice := ratings.select("answer", "rater").is_duplicated()).any():
        clash = ratings.filter(twice)
        first, second = clash.filter(answer=clash["answer"][0], rater=clash["rater"][0])["row"][:2]
        raise InputError(
            "{}: this answer has another label at {}. Keep one, or, if two people gave them, tell "
            'them apart in a column "rater".',
            where(second),
            where(first),
        )
    binary = is_binary(ratings["value"], scores.scale)
    final = vote(ratings, binary)
    notes = []
    if split := int(final["split"].sum()):
        tied = final.filter("split", "ambiguous").height
        how = "The majority's label was used" if binary else "Their ratings were averaged"
        rest = f"; {tied:,} with no majority count as ambiguous" if tied else ""
        message = f"Raters differ on {counted(split, 'answer')}. {how}{rest}."
        notes.append(Note("raters_differ", message))
    labels = Labels.from_answers(scores, final, source)
    return replace(labels, notes=tuple(notes), ratings=ratings.select("answer", "rater", "value"))


def _check_usable(scores: Scores, labels: Labels) -> None:
    values = labels.values.drop_nulls()
    if values.is_empty() and not labels.ambiguous.any():
        raise InputError(
            "There is no label for {} in {}. To pick cases worth labelling, use truegap audit "
            "draw.",
            listing(scores.versions),
            labels.source,
        )
    if scores.scale.high > 1 and len(values) >= 10 and values.is_in([0.0, 1.0]).all():
        graded = scores.frame["score"].filter(labels.values.is_not_null())
        if (graded > 1).sum() > len(values) / 2:
            raise InputError(
                "The labels in {} are all 0 or 1, but the scores run from {}. Put both on one "
                "scale.",
                labels.source,
                scores.scale,
            )
