"""Runs that were added to one file are no repeats, if the last of them is unlike the rest."""

import re
from collections.abc import Container

import polars as pl

from truegap.errors import InputError, quoted
from truegap.scores.table import Scores
from truegap.spec.roles import ROLES, rater_column

# In standard errors: true repeats are this far apart in about one file in a thousand, or fewer.
_UNLIKE = 3.5
_FEWEST_CASES = 10
_MANY_ROWS = 500_000
# Rounds that are named so are views of one version, which are averaged because they differ.
_MEANT_TO_DIFFER = re.compile(r"(?i)judge|grader|order|position|seed|sample|fold")


def refuse_unlike_rounds(
    scores: Scores, versions: tuple[str, ...], taken: Container[str | None]
) -> None:
    """Rounds are the passes through the cases, one after another, that no column numbers."""
    frame = scores.frame
    numbered = any(name in frame for name in ("repeat", "judge_run", "turn"))
    if numbered or rater_column(frame.columns) or any(one.is_log for one in scores.origins):
        return
    some = frame.select("version", "case")
    if frame.height > _MANY_ROWS:
        # A round holds nearly every case, so one case in a hundred shows whether there is any.
        some = some.filter(frame["case"].hash() % 100 == 0)
    if not some.is_duplicated().any():
        return
    for version in versions:
        rows = frame.filter(version=version)
        rounds = rows.select(pl.int_range(pl.len()).over("case")).to_series()
        if not rounds.is_sorted() or not (means := _unlike_last(rows, rounds == rounds.max())):
            continue
        remedy = "Keep only the run that you mean"
        if column := _naming(rows, rounds):
            if column in taken or _MEANT_TO_DIFFER.search(column):
                continue
            remedy += f", or compare runs with --version-column {column}"
        raise InputError(
            f"The cases of {quoted(version)} come {rounds.n_unique()} times over, and the last "
            f"round is unlike the rest: it averages {means[1]:.3g}, against {means[0]:.3g}. These "
            f"seem to be separate runs.\n{remedy}. To average them, number the rounds in a column "
            '"repeat".'
        )


def _unlike_last(rows: pl.DataFrame, last: pl.Series) -> tuple[float, float] | None:
    """The mean before the last round and in it, if they differ by more than chance."""
    score, is_last = pl.col("score"), pl.col("_last")
    cases = rows.select("case", "score", _last=last).group_by("case")
    both = cases.agg(before=score.filter(~is_last).mean(), last=score.filter(is_last).mean())
    both = both.drop_nulls()
    # A few cases that were tried again, perhaps because they failed, are no round.
    if both.height < max(_FEWEST_CASES, 0.9 * rows["case"].n_unique()):
        return None
    before, after = both["before"].to_numpy(), both["last"].to_numpy()
    change = after - before
    if change.sum() ** 2 <= _UNLIKE**2 * (change**2).sum():
        return None
    return float(before.mean()), float(after.mean())


def _naming(rows: pl.DataFrame, rounds: pl.Series) -> str | None:
    """A column that has a value for each round, as a build's number would."""
    for cells in rows.drop(ROLES, strict=False):
        if not cells.name.startswith("_") and cells.rle_id().equals(rounds):
            return cells.name
    return None
