"""Which rows are the same case: one id may stand for several questions, or one question have
several ids.
"""

from dataclasses import replace

import polars as pl

from truegap.core.messages import Message, Note, Option, UserText, listing
from truegap.core.metric_names import is_label, words_of
from truegap.core.names import ROLES
from truegap.core.scores import Scores
from truegap.core.spec import Inference
from truegap.core.units import counted
from truegap.infer.clusters import names_a_group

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
    identifying = ["question", *(name for name in others if not cases[f"_{name}"].any())]
    cases = cases.drop_nulls("question").with_columns(
        _first=pl.col("case").first().over(identifying)
    )
    if (copies := cases.filter(pl.col("case") != pl.col("_first"))).is_empty():
        return scores
    firsts = copies["_first"].unique(maintain_order=True)
    reason = "its question stands under several ids"
    subject = Message("Each of {}", listing(firsts, 3))
    scores = scores.with_inferences(Inference(subject, "one case", reason, {"pair_by": "id"}))
    message = Message(
        "{} under several ids ({}). Each counts once, with its answers averaged. If they are "
        "different cases, add {}.",
        counted(len(firsts), "question stands", "questions stand"),
        listing(firsts, 3),
        Option("pair_by", "id"),
    )
    frame = frame.with_columns(pl.col("case").replace(copies["case"], copies["_first"]))
    return replace(scores, frame=frame, notes=(*scores.notes, Note("same_question", message)))


def by_content(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[Note], str | None]:
    """Where one id stands for different questions, tell those cases apart by their question.

    A harness's ids may be mere positions, so in its logs one question under two ids is paired too.
    The last item says why no case can be paired, if the versions have no question in common.
    """
    logs = "_content" in frame and _everywhere(frame, "_content")
    source = "_content" if logs else "question"
    # Each turn of a conversation has a question of its own.
    if source not in frame or "turn" in frame or not _doubtful(frame, source, logs):
        return frame, [], None
    text = pl.col(source).cast(pl.String).str.replace_all(r"\s+", " ").str.strip_chars()
    content = text.str.to_lowercase().replace("", None)
    rows = frame.select("case", "version", "_origin", content=content).with_row_index("row")
    # An answer that ended in an error may lack the question that its repeats have.
    rows = rows.with_columns(
        pl.col("content").fill_null(pl.col("content").max().over("version", "case"))
    )
    known = rows.drop_nulls("content").unique(["version", "case", "content"], keep="first")
    known = known.with_columns(
        clash=pl.col("content").n_unique().over("case") > 1,
        versions=pl.len().over("case", "content"),
    )
    loose = pl.col("clash")
    if logs:
        everywhere = pl.col("version").n_unique().over("content")
        loose |= pl.col("versions").max().over("content") < everywhere
    moved = known.with_columns(loose=loose).filter(pl.col("loose").any().over("content"))
    if moved.is_empty():
        return frame, [], None
    within = known.select("version", "case").is_duplicated().any()
    shared = known.select("version", "content").unique()["content"].is_duplicated().any()
    named = _named(moved)
    keys = ["version", "case", "content"]
    renamed = rows.join(named.select(*keys, "name"), keys, how="left", maintain_order="left")
    apart = frame.with_columns(case=renamed["name"].fill_null(rows["case"]))
    if not shared and not within:
        return apart, [], _all_different(frame, known.filter("clash"))
    return apart, _notes(named, within), None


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


def _everywhere(frame: pl.DataFrame, column: str) -> bool:
    """A table beside a log knows the question only as text."""
    return frame.select(pl.col(column).count().over("_origin").min() > 0).item() is True


def _doubtful(frame: pl.DataFrame, source: str, logs: bool) -> bool:
    """A quick look, which settles nearly every input."""
    pairs = frame.select("case", pl.col(source).hash()).filter(frame[source].is_not_null()).unique()
    return pairs["case"].n_unique() < len(pairs) or (logs and pairs[source].n_unique() < len(pairs))


def _named(moved: pl.DataFrame) -> pl.DataFrame:
    """One id for each question: the first that it had. A question asked twice stays two cases."""
    moved = moved.sort("versions", "case", descending=[True, False]).with_columns(
        copy=pl.int_range(pl.len()).over("version", "content")
    )
    place = pl.int_range(1, pl.len() + 1).over("case")
    names = (
        moved.sort("_origin", "version", "case", "content")
        .unique(["content", "copy"], keep="first", maintain_order=True)
        .select(
            "content",
            "copy",
            name=pl.when(place == 1)
            .then("case")
            .otherwise(pl.format("{} (question {})", "case", place)),
        )
    )
    return moved.join(names, ["content", "copy"])


def _notes(named: pl.DataFrame, within: bool) -> list[Note]:
    clashing = named.filter("clash")["case"].unique().sort()
    if clashing.is_empty():
        others = named.filter(pl.col("case") != pl.col("name"))["name"].unique().sort()
        message = Message(
            "The versions give different ids to {} ({}). Those cases were paired by their "
            "question.",
            counted(len(others), "question"),
            listing(others, 3),
        )
        return [Note("paired_by_question", message)]
    alone = named.filter(pl.col("clash") & (pl.len().over("name") == 1))
    changed = alone.filter(pl.col("version").n_unique().over("case") > 1)["case"].unique().sort()
    message = Message(
        "Different questions share an id in {} ({}). Those cases were told apart and paired by "
        "their question.",
        counted(len(clashing), "place"),
        listing(clashing, 5),
    )
    if len(changed) and not within:
        message += Message(" The question changed under {}.", listing(changed, 5))
    message += Message(" If they are the same cases, reworded, add {}.", Option("pair_by", "id"))
    return [Note("id_clash", message)]


def _all_different(frame: pl.DataFrame, clashes: pl.DataFrame) -> str:
    case = clashes["case"].min()
    rows = clashes.filter(case=case).sort("row").unique("content", maintain_order=True)["row"]
    first, second = frame["question"].gather(rows[:2]) if "question" in frame else ("", "")
    example = (
        Message(
            "Case {} is {} in one, and {} in another.",
            UserText(case),
            UserText(first),
            UserText(second),
        )
        if UserText(first) != UserText(second)
        else Message(
            "Case {} starts alike in both, but its question or its data differ.", UserText(case)
        )
    )
    return Message(
        "The versions use the same ids for different questions. {}\n"
        "If only the wording of the prompt changed, add {}. If they are different cases, add {}.",
        example,
        Option("pair_by", "id"),
        Option("unpaired", True),
    )
