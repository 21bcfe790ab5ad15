"""People's preferences between two answers: from a column, a table or an audit file."""

import os
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from truegap.audit_file.identity import FIRST, SECOND
from truegap.audit_file.pairs import answer_columns, pair_scores
from truegap.audit_file.store import is_audit, opened
from truegap.errors import InputError, listing, quoted
from truegap.formats.frames.objects import is_path, object_table
from truegap.formats.table import Table
from truegap.infer.read import read_tables
from truegap.infer.verdict_columns import VERDICT_NAMES, matching, side_columns, trimmed
from truegap.infer.verdict_words import names_a_side
from truegap.infer.verdicts import Verdicts, read_verdicts, relabelled
from truegap.labels.labels import Labels
from truegap.labels.read import read_labels
from truegap.labels.stored import draws_of
from truegap.labels.values import AMBIGUOUS
from truegap.render.blocks import Note
from truegap.scores.answers import squeezed
from truegap.scores.table import Scores
from truegap.spec.names import match_name
from truegap.units import counted

_PEOPLE = "human(label|verdict|preference|winner|choice|vote)?|people|labels?"
_SHARE, _UNSURE = pl.col("score"), pl.col("_unsure")


def label_columns(table: Table, labels: object) -> list[str]:
    """The columns of the judge's own table that `labels` names, with commas between raters."""
    columns = table.frame.columns
    if not isinstance(labels, str):
        return []
    names = [labels] if match_name(labels, columns) else labels.split(",")
    found = [column for name in names if (column := match_name(name.strip(), columns))]
    if len(found) == len(names):
        return list(dict.fromkeys(found))
    if not os.path.exists(labels):  # noqa: PTH110 (Path raises on long names)
        raise InputError(
            f"--labels names {quoted(labels)}, which is neither a file nor a column. "
            f"The columns are {listing(columns, 20)}."
        )
    return []


def read_preferences(
    verdicts: Verdicts,
    pairs: Scores,
    old: str,
    source: object,
    columns: Sequence[str],
    letters: str | None,
) -> Labels:
    """For each of `pairs`, the new version's share of a win. `columns` are what `source` names."""
    [new] = pairs.versions
    if is_audit(source):
        return _from_audit(verdicts, pairs, old, source)
    notes: tuple[Note, ...] = ()
    if columns:
        if verdicts.roles["verdict"] in columns:
            raise InputError(
                f"--labels names {quoted(source)}, which holds the judge's own verdicts. Name the "
                "column of people's preferences, and the judge's with --verdict-column."
            )
        name = f"the {'columns' if columns[1:] else 'column'} {quoted(source)}"
        given = pl.concat(_shares(verdicts, column, old, new, letters) for column in columns)
        on = ["case", FIRST, SECOND]
    else:
        table = _table(source)
        name = table.name
        given, on, notes = _from_table(table, verdicts, pairs, old, letters)
    final = given.group_by(on).agg(_SHARE.mean(), _UNSURE.any())
    final = pairs.frame.select(on).join(final, on, "left", maintain_order="left")
    ambiguous = final["_unsure"].fill_null(False) & final["score"].is_null()
    if not (final["score"].count() or ambiguous.any()):
        raise InputError(
            f"There is no label between {old} and {new} in {name}. To pick pairs worth labelling, "
            "use truegap audit draw."
        )
    return Labels(final["score"], ambiguous, name, notes, columns=(*columns,), preferences=True)


def _table(source: object) -> Table:
    if not is_path(source):
        return object_table(source, "the table of labels")
    table, *others = read_tables([source], {})
    if others:
        raise InputError(f"{source} holds {len(others) + 1} tables. Put the labels in one.")
    return table


def _shares(
    verdicts: Verdicts, column: str, old: str, new: str, letters: str | None
) -> pl.DataFrame:
    """Each pair of answers, with the new one's share of the wins that a column gives."""
    verdicts = verdicts.between(old, new)
    cells = trimmed(verdicts.frame[column])
    unsure = cells.str.to_lowercase().is_in([word for word in AMBIGUOUS if word != "a"])
    unsure = unsure.fill_null(False)
    people = relabelled(verdicts, cells.set(unsure, None), letters)
    frame = people.frame.with_columns(_unsure=unsure).with_columns(_UNSURE.any().over("_case"))
    pairs = pair_scores(replace(verdicts, frame=frame), old, new, unjudged=True)
    return pairs.frame.select("case", FIRST, SECOND, _SHARE, _UNSURE)


def _from_table(
    table: Table, verdicts: Verdicts, pairs: Scores, old: str, letters: str | None
) -> tuple[pl.DataFrame, list[str], tuple[Note, ...]]:
    """The shares in a table of its own, and the columns that tie them to `pairs`."""
    columns, [new] = table.frame.columns, pairs.versions
    if {"rubric_version", FIRST} & set(columns):
        raise InputError(
            f"{table.name} was exported from an audit. Add any new labels to it with truegap "
            "audit import, and name the audit file itself with --labels."
        )
    names = verdicts.versions if verdicts.lettered else (old, new)
    case = match_name(verdicts.roles.get("case", "case"), columns)
    column = _label_column(table)
    blank = replace(table, frame=table.frame.with_columns(label=pl.lit(None, pl.String)))
    theirs = read_verdicts(blank, names, "label", None, case, needs_cases=False)
    if "case" not in theirs.roles:
        raise InputError(
            f'{table.name} needs a column "case". Its columns are {listing(columns, 20)}.'
        )
    meant = {name: match_name(name, verdicts.versions) or name for name in theirs.versions}
    frame = theirs.frame.with_columns(
        pl.col("_a", "_b").cast(pl.String).replace(meant), _given=table.frame[column]
    )
    theirs = replace(theirs, frame=frame, versions=tuple(meant.values()))
    if not side_columns(columns):
        _refuse_loose_letters(table, column, verdicts.between(old, new), names[0])
    given = _shares(theirs, "_given", old, new, letters).filter(_SHARE.is_not_null() | _UNSURE)
    known = given["case"].is_in(pairs.frame["case"].implode())
    notes = []
    if lost := given.filter(~known)["case"].to_list():
        message = (
            f"Left out {counted(len(lost), 'label')} in {table.name} for cases that the judge did "
            f"not see: {listing(lost, 4)}."
        )
        notes.append(Note("unmatched_labels", message))
    if answer_columns(columns) and answer_columns(verdicts.frame.columns):
        return _same_answers(given.filter(known), pairs, table), ["case", FIRST, SECOND], (*notes,)
    if (twice := pairs.frame["case"].is_duplicated()).any():
        raise InputError(
            f"Case {quoted(pairs.frame.filter(twice)['case'][0])} has several pairs of answers, "
            f"and {table.name} does not say which its label is for. Add the answers to it."
        )
    return given, ["case"], (*notes,)


def _label_column(table: Table) -> str:
    found = matching(table.frame.columns, _PEOPLE, *VERDICT_NAMES)
    if len(found) != 1:
        raise InputError(
            f"{table.name}: cannot tell which column holds the labels, among "
            f'{listing(found or table.frame.columns, 20)}. Name it "label".'
        )
    return found[0]


def _refuse_loose_letters(table: Table, column: str, verdicts: Verdicts, a: str) -> None:
    """A label of A could mean the old version, or the one that the judge's row calls A."""
    if verdicts.letters != "positions" and (verdicts.frame["_a"] == a).all():
        return
    if names_a_side(trimmed(table.frame[column])):
        raise InputError(
            f"{table.name}: A could be the old version, or the one that was A for the judge. "
            "Write the winner's name, or add the columns model_a and model_b."
        )


def _same_answers(given: pl.DataFrame, pairs: Scores, table: Table) -> pl.DataFrame:
    """The labels, with their answers spelt as in `pairs`. None may count for other answers."""
    texts = {f"_{name}": pl.col(name).map_batches(squeezed, pl.String) for name in (FIRST, SECOND)}
    ours = pairs.frame.select("case", FIRST, SECOND, **texts)
    found = given.select("case", _SHARE, _UNSURE, **texts).join(ours, ["case", *texts], "left")
    if (changed := found.filter(pl.col(FIRST).is_null())["case"].sort()).len():
        raise InputError(
            f"{table.name}: the labels of {counted(len(changed), 'case')}, such as "
            f"{quoted(changed[0])}, were given for other answers than the judge saw. Use the "
            "verdicts that they were given for, or draw from these with truegap audit draw."
        )
    return found


def _from_audit(verdicts: Verdicts, pairs: Scores, old: str, path: object) -> Labels:
    """A pair that was drawn the other way round serves as well."""
    [new] = pairs.versions
    with opened(str(path)) as audit:
        turned = draws_of(audit, new, old) and not draws_of(audit, old, new)
    if not turned:
        return read_labels(pairs, path)
    found = read_labels(pair_scores(verdicts, new, old), path)
    draws = tuple(replace(draw, versions=(new,)) for draw in found.draws)
    return replace(found, values=1 - found.values, draws=draws, ratings=None)
