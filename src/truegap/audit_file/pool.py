"""What an audit draws from: one answer per case and version, in strata of the grader's verdicts."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from truegap.audit_file.identity import FIRST, SECOND, content_of, lot, run_of
from truegap.audit_file.shown import code_names, deal_code_names, shown_texts
from truegap.audit_file.store import Audit, Settings
from truegap.core.cases import GROUPS
from truegap.core.messages import InputError, Message, Note, Option, listing
from truegap.core.names import find_roles, key
from truegap.core.scores import (
    Scores,
    answer_lengths,
    answer_table,
    as_text,
    fingerprints,
    squeezed,
)
from truegap.core.spec import Metric, Scale
from truegap.core.units import counted
from truegap.infer.verdicts import Verdicts

# MERGED: What an audit draws from: one answer per case and version, in strata of the grader's
# verdicts.


# Text is kept for so many more cases of each stratum than the first round could take.
RESERVE = 2_000
OTHER_SLICES = "(others)"


@dataclass(frozen=True, eq=False)
class Pool:
    """The tables of the same names in an audit file. `answers` also has each one's `row`."""

    answers: pl.DataFrame
    cases: pl.DataFrame
    strata: pl.DataFrame
    notes: tuple[Note, ...]


def build_pool(scores: Scores, settings: Settings, most_slices: int) -> Pool:
    """`scores` holds the audited versions only, with any `_slice` and `_cluster`."""
    answers = snapshot(scores, settings.columns)
    answers = answers.with_columns(length=answer_lengths(scores).gather(answers["row"]))
    # Sorted first, so that the order of the file has no say in the draw.
    answers = answers.sort("case", "version", "fingerprint", "score")
    picked = _one_repeat(answers.drop_nulls("score"), settings.seed)
    cases = _cases(scores, settings, picked).sort("case")
    notes = _left_out(answers, cases, settings.scored)
    used = picked.join(cases, "case", "semi")["row"]
    answers = answers.with_columns(picked=pl.col("row").is_in(used.implode()))
    cases, merged = _merge_slices(cases, most_slices)
    strata, cases = _stratify(cases, settings)
    cases = cases.with_columns(lot=_lots(cases, settings.seed)).sort("lot")
    cases = cases.with_columns(place=pl.int_range(pl.len()).over("stratum"))
    cases = cases.select("case", "stratum", "place", "slice", "cluster").sort("case")
    return Pool(answers, cases, strata, (*notes, *merged))


def snapshot(scores: Scores, shown: Sequence[str]) -> pl.DataFrame:
    """Each answer's `row`, `case`, `version`, `score` and `fingerprint`."""
    answers = answer_table(scores)
    columns = [scores.column(name, Option("show")) for name in shown]
    return answers.with_columns(fingerprints(scores.frame[columns][answers["row"]], columns))


def save_pool(audit: Audit, draw: Settings, pool: Pool) -> None:
    audit.fill("strata", draw, pool.strata)
    audit.fill("cases", draw, pool.cases)
    audit.fill("answers", draw, pool.answers.drop("row"))


def save_texts(audit: Audit, draw: Settings, pool: Pool, scores: Scores, first_round: int) -> None:
    """Give an item to each answer that may be drawn: the one that the file has for it, or a new."""
    near = pool.cases.drop_nulls("stratum").filter(pl.col("place") < first_round + RESERVE)
    kept = pool.answers.filter("picked").join(near, "case", "semi", maintain_order="left")
    runs = {
        name: run_of(name, pool.answers.filter(version=name).select("case", "score").iter_rows())
        for name in (draw.scored if draw.looked_up else ())
    }
    names = deal_code_names(scores, draw.versions, code_names(audit))
    columns = shown_texts(scores, draw.shown, kept["row"], names)
    picks = []
    for case, version, *cells in zip(kept["case"], kept["version"], *columns, strict=True):
        texts, swapped = dict(zip(draw.shown, cells, strict=True)), False
        if draw.pairs:
            texts, swapped = _in_random_order(audit, case, texts, names if draw.looked_up else {})
        item = item_for(audit, content_of(case, texts, runs.get(version, "")), texts)
        picks.append((case, version, item, swapped))
    audit.fill(
        "picks", draw, pl.DataFrame(picks, ["case", "version", "item", "swapped"], orient="row")
    )


def _in_random_order(
    audit: Audit, case: str, texts: dict[str, str], code_names: Mapping[str, str]
) -> tuple[dict[str, str], bool]:
    """A pair's texts, and whether the new answer comes first. Which is new has no say in it."""
    asked = texts.get("question") or case
    old, new = (code_names.get(texts[side], texts[side]) for side in (FIRST, SECOND))
    swapped = lot(audit.draws[0].seed, asked, new, old) < lot(audit.draws[0].seed, asked, old, new)
    return texts | {FIRST: new if swapped else old, SECOND: old if swapped else new}, swapped


def item_for(audit: Audit, content: str, texts: Mapping[str, str]) -> str:
    """The id of the item with this content, which is added if it is new."""
    # Format 1 gave each case's answer an item, so that several may be alike.
    query = """SELECT item FROM items LEFT JOIN tallies USING (item) WHERE content = ?
        ORDER BY since IS NULL, turn IS NULL, item"""
    if known := audit.column(query, content):
        return str(known[0])
    row = [content[:12], content, json.dumps(texts, ensure_ascii=False)]
    audit.db.execute("INSERT INTO items VALUES (?, ?, ?)", row)
    return content[:12]


def _one_repeat(answers: pl.DataFrame, seed: int) -> pl.DataFrame:
    """One answer for each case and version, at random, and the same one in every draw."""
    if not answers.select("case", "version").is_duplicated().any():
        return answers
    copy = pl.int_range(pl.len()).over("case", "version", "fingerprint")
    names = answers.select("case", "fingerprint", copy=copy)
    lots = pl.Series([lot(seed, *name) for name in names.iter_rows()])
    return answers.sort(lots).unique(["case", "version"], keep="first")


def _lots(cases: pl.DataFrame, seed: int) -> pl.Series:
    """Each case's lasting random number. It goes by the question, which outlives a renumbering."""
    shared = pl.col("question").is_duplicated() | (pl.col("question") == "")
    names = cases.select("question", pl.when(shared).then("case"))
    return pl.Series([lot(seed, *name) for name in names.iter_rows()])


def _cases(scores: Scores, settings: Settings, picked: pl.DataFrame) -> pl.DataFrame:
    """A row per case, with its `first` and `last` version's score; the same if there is one."""
    frame = scores.frame
    groups = {
        group: frame[f"_{group}"].gather(picked["row"])
        if f"_{group}" in frame
        else pl.lit(None, pl.String)
        for group in GROUPS
    }
    told = "answer" in frame and len(settings.scored) == 2
    text = as_text(frame["answer"].gather(picked["row"])) if told else pl.lit("")
    asked = squeezed(frame["question"].gather(picked["row"])) if "question" in frame else pl.lit("")
    picked = picked.with_columns(**groups, text=text, question=asked)
    first, last = (picked.filter(version=settings.scored[end]) for end in (0, -1))
    same = [pl.col(name) == pl.col(f"{name}_last") for name in ("text", "fingerprint")]
    return first.join(last, "case", suffix="_last").select(
        "case",
        *GROUPS,
        question=pl.max_horizontal("question", "question_last"),
        first="score",
        last="score_last",
        identical=pl.all_horizontal(*same, pl.col("text").str.strip_chars() != ""),
    )


def _left_out(answers: pl.DataFrame, cases: pl.DataFrame, versions: Sequence[str]) -> list[Note]:
    if cases.is_empty():
        message = f"No case has a score from {' and '.join(versions)}."
        if len(versions) > 1:
            message += Message(
                " If they ran on separate cases, audit each with {}.", Option("version")
            )
        raise InputError(message)
    if cases["identical"].all():
        raise InputError(
            "{} gave identical answers to every case, so there is no gap to correct. To check the "
            "grader all the same, audit one of them with {}.",
            " and ".join(versions),
            Option("version"),
        )
    notes = []
    if len(lost := answers.join(cases, "case", "anti")["case"].unique().sort()):
        why = "no score in one or both versions" if len(versions) > 1 else "no score"
        message = Message(
            "Left out {} with {}: {}.", counted(len(lost), "case"), why, listing(lost, 4)
        )
        notes.append(Note("unscored_cases", message))
    if answers.select("case", "version").is_duplicated().any():
        message = "Where a version answered a case several times, one answer was picked at random."
        notes.append(Note("repeats", message))
    return notes


def _merge_slices(cases: pl.DataFrame, most: int) -> tuple[pl.DataFrame, list[Note]]:
    """Add each case's `group`: its slice, unless there are too many for each to get labels."""
    sizes = cases["slice"].value_counts().sort("count", "slice", descending=[True, False])
    if sizes.height <= most:
        return cases.with_columns(group="slice"), []
    kept = pl.col("slice").is_in(sizes["slice"].head(most - 1).implode())
    message = (
        f"There are too few cases to draw from each of {sizes.height:,} slices, so the "
        f"{sizes.height - most + 1:,} smallest were drawn from as one."
    )
    group = pl.when(kept).then("slice").otherwise(pl.lit(OTHER_SLICES))
    return cases.with_columns(group=group), [Note("merged_slices", message)]


def _stratify(cases: pl.DataFrame, settings: Settings) -> tuple[pl.DataFrame, pl.DataFrame]:
    scale, ends = settings.scale, ["first", "last"][: len(settings.scored)]
    code, names = _kinds(cases, settings)
    cases = cases.with_columns(code=pl.when(~pl.col("identical")).then(code.cast(pl.Int64)))
    strata = (
        cases.drop_nulls("code")
        .group_by("group", "code")
        .agg(((pl.col(ends).mean() - scale.low) / scale.span).round(9))
        .sort("group", "code")
        .with_row_index("stratum")
    )
    cases = cases.join(
        strata.drop(ends), ["group", "code"], "left", nulls_equal=True, maintain_order="left"
    )
    strata = strata.select(
        "stratum",
        slice="group",
        name=pl.col("code").replace_strict(dict(enumerate(names))),
        verdicts=pl.Series([json.dumps(row) for row in strata.select(ends).iter_rows()]),
    )
    return strata, cases


def _kinds(cases: pl.DataFrame, settings: Settings) -> tuple[pl.Expr, list[str]]:
    """What the grader said of a case, as a number, and the name of each number."""
    first, last, scale = pl.col("first"), pl.col("last"), settings.scale
    if settings.pairs:
        old, new = settings.versions
        return (first - 0.5).sign() + 1, [f"preferred {old}", "called a tie", f"preferred {new}"]
    if scale.pass_fail:
        # Several gradings of one answer may have left a mean.
        good, bad = ("flagged", "cleared") if scale.lower_is_better else ("passed", "failed")
        if len(settings.scored) == 1:
            return first < 0.5, [good, bad]
        names = [
            f"{good} both",
            *(f"{good} only {one}" for one in settings.scored),
            f"{bad} both",
        ]
        return 2 * (first < 0.5) + (last < 0.5), names
    if len(settings.scored) == 2:
        old, new = settings.scored
        names = [f"scored {old} higher", "scored both alike", f"scored {new} higher"]
        return (last - first).sign() + 1, names
    low, high = (cases["first"].quantile(share) for share in (1 / 3, 2 / 3))
    names = [f"scored up to {low:g}", f"scored above {low:g}", f"scored above {high:g}"]
    return (first > low).cast(pl.Int64) + (first > high), names


# MERGED: Side-by-side verdicts in the form that an audit draws from: a row for each pair of
# answers.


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
