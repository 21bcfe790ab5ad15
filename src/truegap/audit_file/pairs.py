"""Side-by-side verdicts in the form that an audit draws from: a row for each pair of answers."""

import re

import polars as pl

from truegap.audit_file.identity import FIRST, SECOND
from truegap.errors import InputError
from truegap.infer.verdicts import Verdicts
from truegap.scores.answers import as_text
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.roles import find_roles, key
from truegap.spec.scale import Scale

_ANSWER = "(answer|response|output|completion|conversation|text)"
_ANSWERS = (f"{_ANSWER}(a|1|old)|(a|old){_ANSWER}", f"{_ANSWER}(b|2|new)|(b|new){_ANSWER}")


def answer_columns(columns: list[str]) -> list[str]:
    """The columns that hold the two answers, if there is just one for each."""
    found = [[name for name in columns if re.fullmatch(side, key(name))] for side in _ANSWERS]
    return [names[0] for names in found] if all(len(names) == 1 for names in found) else []


def pair_scores(verdicts: Verdicts, old: str, new: str, unjudged: bool = False) -> Scores:
    """The pairs as answers of `new`, whose score is the share of their verdicts that it won.

    The column `FIRST` has the old answer and `SECOND` the new; or, with no text, their versions.
    Unless they may be `unjudged`, some pair must have a verdict.
    """
    a, b, winner = pl.col("_a"), pl.col("_b"), pl.col("_winner")
    frame = verdicts.between(old, new).frame
    if not (unjudged or frame["_winner"].count()):
        name = verdicts.origin.input.name
        raise InputError(f"{name} has no verdict between {old} and {new}.")
    sides: list[pl.Expr] = [a, b]
    old_is_a = a == old
    if columns := answer_columns(frame.columns):
        sides = [pl.lit(as_text(frame[name])) for name in columns]
        if verdicts.letters == "positions":
            old_is_a = pl.col("_first").fill_null(a) == old
    roles = find_roles(frame.columns, columns)
    names = {roles[role][0]: role for role in ("question", "reference", "cluster") if role in roles}
    own = {
        "case": pl.col("_case"),
        "version": pl.lit(new),
        "score": pl.when(winner == "").then(0.5).otherwise(winner == new),
        FIRST: pl.when(old_is_a).then(sides[0]).otherwise(sides[1]),
        SECOND: pl.when(old_is_a).then(sides[1]).otherwise(sides[0]),
        "_origin": pl.lit(0, pl.UInt32),
    }
    frame = frame.with_columns(**own, **{role: pl.col(name) for name, role in names.items()})
    pair = ["case", FIRST, SECOND]
    frame = frame.with_columns(pl.col("score").mean().over(pair))
    frame = frame.unique(pair, keep="first", maintain_order=True)
    frame = frame.drop("repeat", "judge_run", "turn", "answer", "rater", "annotator", strict=False)
    metric = Metric(verdicts.origin.input.columns["verdict"], Scale(0.0, 1.0))
    return Scores(frame, (new,), metric, (verdicts.origin,), names)
