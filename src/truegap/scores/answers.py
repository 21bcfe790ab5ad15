"""The answers behind the rows. One answer has several rows if it was graded or rated twice."""

import hashlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from truegap.scores.table import Scores
from truegap.spec.roles import rater_column
from truegap.stats.sample import Codes


def as_text(cells: pl.Series) -> pl.Series:
    """Any column as a rater would read it."""
    if cells.dtype.is_nested():
        cells = pl.Series([None if cell is None else str(cell) for cell in cells.to_list()])
    return cells.cast(pl.String).fill_null("")


def squeezed(cells: pl.Series) -> pl.Series:
    """Text without what saving it can change: line endings and other white space."""
    return as_text(cells).str.replace_all(r"\s+", " ").str.strip_chars()


def fingerprints(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """A hash of each row's texts. Audit files store it, so it must never change."""
    texts = pl.select(pl.concat_str([squeezed(frame[name]) for name in columns], separator="\n"))
    hashes = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts.to_series()]
    return pl.Series("fingerprint", hashes, pl.String)


def answer_numbers(scores: Scores) -> pl.Series:
    """For each row, the first row that holds the same answer."""
    frame = scores.frame
    again = [name for name in ("judge_run", rater_column(frame.columns)) if name in frame.columns]
    rows = pl.int_range(pl.len(), dtype=pl.UInt32)
    if not again:
        return frame.select(rows.alias("answer")).to_series()
    same = ["version", "case", *(name for name in ("repeat", "answer") if name in frame)]
    keyed = frame.select(*same, _at=rows)
    return keyed.select(pl.col("_at").min().over(same).alias("answer")).to_series()


def answer_table(scores: Scores) -> pl.DataFrame:
    """One row per answer: `row`, its first in the table; `case`, `version` and mean `score`."""
    frame = scores.frame.select("case", "version", "score", row=answer_numbers(scores))
    if frame["row"].n_unique() == frame.height:
        return frame
    return frame.group_by("row", maintain_order=True).agg(
        pl.col("case", "version").first(), pl.col("score").mean().round_sig_figs(13)
    )


def answer_lengths(scores: Scores) -> pl.Series:
    """The length of each row's answer, where it is known."""
    if "length" in scores.frame:
        return scores.numbers("length")
    if "answer" in scores.frame:
        return as_text(scores.frame["answer"]).str.len_chars().cast(pl.Float64)
    return pl.repeat(None, scores.frame.height, dtype=pl.Float64, eager=True)


def codes(*columns: pl.Series) -> Codes:
    """A number from 0 for each combination of values, whatever the order of the rows."""
    found = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        ranks = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        found = np.unique(found * (ranks.max() + 1) + ranks, return_inverse=True)[1]
    return found
