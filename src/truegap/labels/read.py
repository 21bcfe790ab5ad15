"""People's labels for a table of scores: from a column, a table or an audit file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import rater_column
from truegap.core.scores import Scores, answer_numbers
from truegap.core.units import counted
from truegap.labels.source import AuditCopy, LabelSource, read_label_source
from truegap.labels.values import FollowingLabels as FollowingLabels  # TRANSITIONAL
from truegap.labels.values import Labels, from_answers, is_binary, to_labels, vote
from truegap.labels.values import numbered as numbered  # TRANSITIONAL

if TYPE_CHECKING:
    from truegap.labels.tables import Matched


# MERGED: People's labels for a table of scores: from a column, a table or an audit file.


def read_labels(scores: Scores, labels: object) -> Labels:  # TRANSITIONAL
    return match_labels(scores, read_label_source(labels))


def match_labels(scores: Scores, source: LabelSource) -> Labels:
    """The label that `source` has for each row of `scores`. A column wins over a file."""
    if scores.aggregated:
        raise InputError("Labels belong to single answers. Collect the frame before passing it.")
    content = source.content
    if isinstance(content, FollowingLabels):
        return content.on(scores)
    if source.columns is not None and (columns := _columns(scores, source.columns)):
        found = _from_columns(scores, columns, Message("the column {}", UserText(source.columns)))
        found = replace(found, columns=tuple(columns))
    elif content is None:
        raise InputError(
            "{} names {}, which is neither a file nor a column. The columns are {}.",
            Option("labels"),
            UserText(source.path),
            listing(scores.columns, 20),
        )
    elif isinstance(content, InputError):
        raise content
    elif isinstance(content, AuditCopy):
        from truegap.labels.stored import labels_for

        with content.opened() as audit:
            found = labels_for(scores, audit)
    else:
        from truegap.labels.tables import match_table

        found = _from_table(scores, match_table(scores, content))
    _check(scores, found)
    return found


def following(scores: Scores, source: LabelSource) -> LabelSource:
    """Labels matched to `scores`, for use with any regrouping of its `numbered` rows."""
    return LabelSource(FollowingLabels.of(scores, match_labels(scores, source)))


def _columns(scores: Scores, text: str) -> list[str]:
    names = [text] if scores.find(text) else text.split(",")
    found = [column for name in names if (column := scores.find(name))]
    if "score" in found:
        raise InputError(
            "{} names {}, which holds the grader's own scores. Name the column of people's "
            "labels, and the grader's with {}.",
            Option("labels"),
            UserText(text),
            Option("metric"),
        )
    return list(dict.fromkeys(found)) if len(found) == len(names) else []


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
    numbers = answer_numbers(scores)
    given = pl.concat(
        part.with_columns(numbers, rater=name).with_row_index("at")
        for part, name in zip(parts, raters, strict=True)
    )
    return _from_raters(scores, given, source, scores.where)


def _from_table(scores: Scores, table: "Matched") -> Labels:
    given = to_labels(table.frame["cell"], scores.scale, table.where, table.decimal_comma)
    rater = table.frame.get_column("rater", default=None)
    given = given.with_columns(
        table.frame["answer"], rater=pl.lit(None, pl.String) if rater is None else rater
    )
    given = given.with_row_index("at").drop_nulls("answer")
    found = _from_raters(scores, given, table.name, table.where)
    return replace(found, notes=(*table.notes, *found.notes))


def _from_raters(
    scores: Scores, given: pl.DataFrame, source: str, where: Callable[[int], str]
) -> Labels:
    """`given` has a row for each label: `answer`, `rater`, `value`, `ambiguous`, and its place."""
    name = pl.col("rater").fill_null("")
    ratings = (
        given.filter(pl.col("value").is_not_null() | pl.col("ambiguous"))
        .with_columns(rater=name.first().over(name.str.to_lowercase()))
        .unique(["answer", "rater", "value"], keep="first", maintain_order=True)
    )
    if (twice := ratings.select("answer", "rater").is_duplicated()).any():
        clash = ratings.filter(twice)
        first, second = clash.filter(answer=clash["answer"][0], rater=clash["rater"][0])["at"][:2]
        raise InputError(
            f"{where(second)}: this answer has another label at {where(first)}. Keep one, or, if "
            'two people gave them, tell them apart in a column "rater".'
        )
    binary = is_binary(ratings["value"], scores.scale)
    final = vote(ratings, binary)
    notes = []
    if split := int(final["split"].sum()):
        tied = final.filter("split", "ambiguous").height
        how = "The majority's label was used" if binary else "Their ratings were averaged"
        rest = f"; {tied:,} with no majority count as ambiguous" if tied else ""
        notes = [
            Note("raters_differ", f"Raters differ on {counted(split, 'answer')}. {how}{rest}.")
        ]
    found = from_answers(scores, final, source)
    return replace(found, notes=tuple(notes), ratings=ratings.select("answer", "rater", "value"))


def _check(scores: Scores, labels: Labels) -> None:
    given = labels.values.drop_nulls()
    if given.is_empty() and not labels.ambiguous.any():
        raise InputError(
            "There is no label for {} in {}. To pick cases worth labelling, use truegap audit "
            "draw.",
            listing(scores.versions),
            labels.source,
        )
    if scores.scale.high > 1 and len(given) >= 10 and given.is_in([0.0, 1.0]).all():
        theirs = scores.frame["score"].filter(labels.values.is_not_null())
        if (theirs > 1).sum() > len(given) / 2:
            raise InputError(
                f"The labels in {labels.source} are all 0 or 1, but the scores run from "
                f"{scores.scale}. Put both on one scale."
            )
