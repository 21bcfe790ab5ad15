"""One question under several ids, which is one case and not several."""

from dataclasses import replace

import polars as pl

from truegap.errors import listing
from truegap.infer.readings import Reading, understood
from truegap.infer.related import names_a_group
from truegap.render.blocks import Note
from truegap.scores.table import Scores
from truegap.spec.metric_names import is_label, words_of
from truegap.spec.roles import ROLES
from truegap.units import counted

# A few questions, each under very many ids, are instructions: "Describe this image."
_FEWEST, _MOST_COPIES = 10, 25


def counted_once(scores: Scores) -> Scores:
    """Ids whose cases are alike in question, reference and all else become the first of them."""
    frame = scores.frame
    if "question" not in frame or "_content" in frame or "turn" in frame or scores.keyed != "id":
        return scores
    asked = frame.select(pl.col("case", "question").hash()).filter(frame["question"].is_not_null())
    ids, questions = asked["case"].n_unique(), asked["question"].n_unique()
    if questions >= ids or questions < max(_FEWEST, ids / _MOST_COPIES):
        return scores
    others = [name for name in frame.columns if _may_describe(scores, name)]
    cells = pl.col("question", *others).cast(pl.String).str.strip_chars().replace("", None)
    rows = frame.select("case", cells)
    cases = rows.group_by("case", maintain_order=True).agg(
        pl.col("question", *others).max(),
        *((pl.col(name).max() != pl.col(name).min()).alias(f"_{name}") for name in others),
    )
    # A column that differs between a case's own rows belongs to its answers.
    alike = ["question", *(name for name in others if not cases[f"_{name}"].any())]
    cases = cases.drop_nulls("question").with_columns(_first=pl.col("case").first().over(alike))
    if (copies := cases.filter(pl.col("case") != pl.col("_first"))).is_empty():
        return scores
    firsts = copies["_first"].unique(maintain_order=True)
    because = "its question stands under several ids"
    understood(Reading(f"Each of {listing(firsts, 3)}", "one case", because, {"pair_by": "id"}))
    message = (
        f"{counted(len(firsts), 'question stands', 'questions stand')} under several ids "
        f"({listing(firsts, 3)}). Each counts once, with its answers averaged. If they are "
        "different cases, add --pair-by id."
    )
    frame = frame.with_columns(pl.col("case").replace(copies["case"], copies["_first"]))
    return replace(scores, frame=frame, notes=(*scores.notes, Note("same_question", message)))


def _may_describe(scores: Scores, column: str) -> bool:
    """Whether a column may be part of the case, as a context is, and not of its outcome."""
    if column in ROLES or column.startswith("_"):
        return column in ("reference", "cluster")
    if names_a_group(column):
        return True
    cells = scores.frame[column].drop_nulls().head(200)
    words = cells.dtype == pl.String and cells.cast(pl.Float64, strict=False).null_count() > 0
    of_a_run = {"row", "run", "trace", "request", "uuid", "uid", "time", "at"} & set(
        words_of(column)
    )
    return words and not (of_a_run or is_label(column))
