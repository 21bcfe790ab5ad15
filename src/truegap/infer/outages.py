"""A 0 beside an error: a wrong answer and its reason, or an answer that was never graded?"""

import polars as pl

from truegap.render.blocks import Note
from truegap.units import counted

# Lower-case text of an error that says nothing of the answer's quality, or a flag for one.
OUTAGE = (
    r"^(true|yes|error)$|time.?out|timed out|deadline|rate.?limit|too many requests|quota"
    r"|overloaded|unavailable|connection|server.?error|api.?error|bad gateway"
    r"|(^|http.?|status.?|code:? ?)(429|50[0234]|529)\b"
)
_NO_ERROR = ["", "0", "false", "no", "none", "null", "nan", "-"]


def is_outage(errors: pl.Series, scores: pl.Series) -> pl.Series:
    text = errors.cast(pl.String).str.strip_chars().str.to_lowercase()
    return (text.str.contains(OUTAGE) & (scores == 0)).fill_null(False)


def without_outages(frame: pl.DataFrame, source: str) -> tuple[pl.DataFrame, list[Note]]:
    """Scripts often write 0 when a call fails. That is unscored, as in a harness's log."""
    text = frame["error"].cast(pl.String).str.strip_chars().str.to_lowercase()
    scores = frame["score"]
    outage = is_outage(frame["error"], scores)
    other = (~text.is_in(_NO_ERROR) & scores.is_not_null() & ~outage).fill_null(False)
    notes = []
    if outage.any():
        message = (
            f"In {source}, a 0 beside a failed call, such as a timeout, was read as unscored "
            f"({counted(int(outage.sum()), 'row')}). --missing fail counts them as failures."
        )
        notes.append(Note("outages", message))
    if other.any():
        message = (
            f"In {source}, a score beside an error was used ({counted(int(other.sum()), 'row')}). "
            "If those answers were never graded, leave their scores empty."
        )
        notes.append(Note("scored_errors", message))
    return frame.with_columns(score=pl.when(~outage).then("score")), notes
