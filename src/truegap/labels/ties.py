"""Tying each row of a table of labels to the answer that it was given for."""

import json
from collections.abc import Callable, Iterator

import polars as pl

from truegap.audit_file.identity import answer_id, is_looked_up, item_of_format_1
from truegap.audit_file.pool import snapshot
from truegap.errors import InputError, quoted
from truegap.scores.answers import answer_numbers, squeezed
from truegap.scores.table import TEXTS, Scores

_AGAIN = "Use the results that it was given for, or draw from these with truegap audit draw."


def tie(frame: pl.DataFrame, scores: Scores, where: Callable[[int], str], noun: str) -> pl.Series:
    """The number of each row's answer; null if the results lack its case or version."""
    known = scores.frame.select("version", "case", number=answer_numbers(scores))
    on = ["version", "case"]
    if "repeat" in frame and "repeat" in scores.frame:
        known = known.with_columns(scores.text("repeat"))
        on.append("repeat")
    found = frame.with_row_index("at").join(known.unique("number"), on=on, nulls_equal=True)
    found = found.sort("at", "number")
    for name, given, ours in _evidence(found, scores):
        both = found.with_columns(given=given, ours=ours)
        same = both.filter((pl.col("given") == pl.col("ours")).fill_null(True))
        if not (changed := both.join(same, "at", "anti", maintain_order="left")).is_empty():
            raise InputError(_mismatch(changed, name, where, noun))
        found = same
        if name != "question":
            alike = pl.col("ours").fill_null(pl.col("number").cast(pl.String))
            # Repeats with the same text are the same answer, as far as a label goes.
            found = same.filter(pl.struct("at", alike).is_first_distinct())
    if (twice := found["at"].is_duplicated()).any():
        row = found.filter(twice).row(0, named=True)
        raise InputError(
            f"{where(row['at'])}: {row['version']} has several answers to case "
            f'{quoted(row["case"])}. Say which this {noun} is for, in a column "repeat" or '
            '"answer" that the results have too.'
        )
    numbers = pl.repeat(None, frame.height, dtype=pl.UInt32, eager=True)
    return numbers.scatter(found["at"], found["number"]).alias("answer")


def _evidence(found: pl.DataFrame, scores: Scores) -> Iterator[tuple[str, pl.Expr, pl.Expr]]:
    """What the table and the results each say of an answer; null where either does not know."""

    def at_number(cells: pl.Series) -> pl.Expr:
        return pl.lit(cells).gather(pl.col("number"))

    def by_row(rows: pl.Series, ids: list[str]) -> pl.Expr:
        cells = pl.repeat("", scores.frame.height, eager=True)
        return at_number(cells.scatter(rows, pl.Series(ids, dtype=pl.String)))

    for name in ("question", "answer"):
        if name in found and name in scores.frame:
            given = pl.col(name).map_batches(squeezed, pl.String).replace("", None)
            texts = squeezed(scores.frame[name])
            unknown = texts == "" if name == "question" else scores.frame[name].is_null()
            yield name, given, at_number(texts.set(unknown, None))
    if "answer_id" in found:
        ours = pl.lit(None, pl.String)
        for shown in found["shown"].drop_nulls().unique():
            if all(map(scores.find, columns := json.loads(shown))):
                rows, marks, values = snapshot(scores, columns)["row", "fingerprint", "score"]
                looked_up = is_looked_up(columns)
                ids = [answer_id(*one, looked_up) for one in zip(marks, values, strict=True)]
                ours = pl.when(shown=shown).then(by_row(rows, ids)).otherwise(ours)
        # Results that have answers, but not the evidence, cannot show that nothing has changed.
        yield (
            "answer_id",
            pl.col("answer_id"),
            ours.fill_null("") if "answer" in scores.frame else ours,
        )
    elif "item" in found and "answer" in scores.frame:
        answers = snapshot(scores, [name for name in TEXTS if name in scores.frame])
        ids = [item_of_format_1(*one) for one in answers["case", "version", "fingerprint"].rows()]
        yield "item", pl.col("item"), by_row(answers["row"], ids)


def _mismatch(changed: pl.DataFrame, name: str, where: Callable[[int], str], noun: str) -> str:
    row = changed.row(0, named=True)
    if name in TEXTS:
        return (
            f"{where(row['at'])}: this {noun} is for the {name} {quoted(row['given'])}, but the "
            f"results have {quoted(row['ours'])}. {_AGAIN}"
        )
    return (
        f"{where(row['at'])}: this {noun} was given for another answer than {row['version']} now "
        f"has to case {quoted(row['case'])}, and so were {changed['at'].n_unique() - 1:,} more. "
        f"{_AGAIN} If nothing has changed, name the audit file itself with --labels."
    )
