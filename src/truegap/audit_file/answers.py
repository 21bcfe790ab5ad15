"""Results in the form in which an audit file records them: one fingerprinted row per answer.

A draw stores this form, and later results are put in it too, to check that the labels still apply.
Side-by-side verdicts are first turned into scores, with each pair of answers as one answer.
"""

import re
from collections.abc import Sequence

import polars as pl

from truegap.audit_file.identity import FIRST, SECOND, fingerprints
from truegap.core.messages import InputError, Option
from truegap.core.names import find_roles, key
from truegap.core.scores import Scores, answer_table, as_text
from truegap.core.spec import Metric, Scale
from truegap.infer.verdicts import Verdicts

_ANSWER = "(answer|response|output|completion|conversation|text)"
_SIDES = (f"{_ANSWER}(a|1|old)|(a|old){_ANSWER}", f"{_ANSWER}(b|2|new)|(b|new){_ANSWER}")


def snapshot(scores: Scores, shown: Sequence[str]) -> pl.DataFrame:
    """Each answer's `row` in `scores`, its `case`, `version` and `score`, and its `fingerprint`.

    The fingerprint is a hash of the `shown` columns, which are those that a rater reads.
    """
    answers = answer_table(scores)
    columns = [scores.column(name, Option("show")) for name in shown]
    return answers.with_columns(fingerprints(scores.frame[columns][answers["row"]], columns))


def answer_columns(columns: list[str]) -> list[str]:
    """The two of a table's `columns` that hold a pair's answers, or none if that is unclear.

    >>> answer_columns(["prompt", "response_a", "response_b", "winner"])
    ['response_a', 'response_b']
    """
    matches = [[name for name in columns if re.fullmatch(side, key(name))] for side in _SIDES]
    return [names[0] for names in matches] if all(len(names) == 1 for names in matches) else []


def pair_scores(verdicts: Verdicts, old: str, new: str, unjudged: bool = False) -> Scores:
    """Turn side-by-side verdicts into scores, with one row for each pair of answers.

    Args:
        verdicts: The judge's verdicts. Only those between `old` and `new` are used.
        old: The old version.
        new: The new version.
        unjudged: Whether to accept a table in which no pair has a verdict.

    Returns:
        The pairs as answers of `new`, each scored by the share of its verdicts that `new` won. The
        column `FIRST` holds the old answer and `SECOND` the new one, or the versions' names if
        the table has no text.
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
    derived = {
        "case": pl.col("_case"),
        "version": pl.lit(new),
        "score": pl.when(winner == "").then(0.5).otherwise(winner == new),
        FIRST: pl.when(old_is_a).then(sides[0]).otherwise(sides[1]),
        SECOND: pl.when(old_is_a).then(sides[1]).otherwise(sides[0]),
        "_origin": pl.lit(0, pl.UInt32),
    }
    frame = frame.with_columns(**derived, **{role: pl.col(name) for name, role in names.items()})
    pair = ["case", FIRST, SECOND]
    frame = frame.with_columns(pl.col("score").mean().over(pair))
    frame = frame.unique(pair, keep="first", maintain_order=True)
    frame = frame.drop("repeat", "judge_run", "turn", "answer", "rater", "annotator", strict=False)
    metric = Metric(verdicts.origin.input.columns["verdict"], Scale(0.0, 1.0))
    return Scores(frame, (new,), metric, (verdicts.origin,), names)
