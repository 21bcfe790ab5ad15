"""Which rows are the same case, and which are repeats of one answer.

One id may stand for several questions, and one question may have several ids. Rows of different
metrics, settings or dates are not repeats, and neither are runs that were appended to one file if
the last differs significantly from the rest.
"""

import re
from collections.abc import Container, Iterable
from dataclasses import replace

import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import ROLES, is_label, rater_column, words_of
from truegap.core.scores import Scores
from truegap.core.spec import Inference
from truegap.core.units import counted
from truegap.infer.clusters import names_a_group
from truegap.infer.dates import ISO_DAY, parse_dates

# A few questions, each under very many ids, are instructions: "Describe this image."
_FEWEST, _MOST_COPIES = 10, 25
_KINDS_OF_ROW = re.compile(
    r"(?i)(metric|scorer|evaluator|criterion|task|dataset|benchmark|subset|split|suite|step)"
    r"([ _-]?name)?"
)
_SETTINGS = re.compile(
    r"(?i)[(]?(model|prompt|variant|version|provider|config|temperature|checkpoint|commit|branch)"
    r"([ _-]?(name|id|version|sha))?[)]?"
)
# Rows that differ in one of these are the same answer or question over again.
_AGAIN = re.compile(
    r"(?i)judge|grader|rater|annotator|review|labell?er|order|position|run|seed|sample"
)
# A run may go on past midnight, but does not pause for this many seconds.
_PAUSE = 8 * 3600
# Rounds that follow each other sooner than this are one script's repeats.
_SHORTEST_PAUSE = 30 * 60
_CHOOSE = Message(
    'Choose each version\'s run with {}, which repeats, or number the runs in a column "repeat" to '
    "average them. truegap history shows them all.",
    Option("where", "date=DAY"),
)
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
    if numbered or rater_column(frame.columns) or any(origin.is_log for origin in scores.origins):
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
            remedy += Message(", or compare runs with {}", Option("version_column", column))
        raise InputError(
            "The cases of {version} come {n_unique} times over, and the last round is unlike the "
            "rest: it averages {means:.3g}, against {other_means:.3g}. These seem to be separate "
            "runs.\n"
            '{remedy}. To average them, number the rounds in a column "repeat".',
            version=UserText(version),
            n_unique=rounds.n_unique(),
            means=means[1],
            other_means=means[0],
            remedy=remedy,
        )


def tells_rows_apart(column: str) -> bool:
    """Whether a column's name says that rows which differ in it are not repeats."""
    return bool(_SETTINGS.fullmatch(column) or _KINDS_OF_ROW.fullmatch(column))


def refuse_false_repeats(scores: Scores, versions: tuple[str, ...], dated: bool) -> None:
    """`dated` says that rows of different dates will be told apart later."""
    frame = scores.frame
    answer = [*_answer(frame), *(["date"] if dated and "date" in frame else [])]
    columns = [name for name in frame.columns if tells_rows_apart(name) and name not in answer]
    columns += _other_words(scores)
    if not columns or _distinct(frame := scores.only(versions).frame, answer) == frame.height:
        return
    for column in columns:
        if not tells_rows_apart(column) and not _numbers_rows(frame, answer, column):
            continue
        rows = frame.select(*answer, column).drop_nulls(column).unique(maintain_order=True)
        if (clash := rows.filter(rows.select(answer).is_duplicated())).height:
            case, ids = clash["case"][0], scores.inputs[0].columns.get("case")
            kinds = clash.filter(case=case)[column].unique(maintain_order=True)
            raise false_repeats(case, column.strip("()"), kinds, ids)


def false_repeats(case: str, column: str, kinds: Iterable[object], ids: str | None) -> InputError:
    """The error for a `case` that has rows for several `kinds` in a `column`."""
    remedy = Message(
        "If ids start again in each, use {}.", Option("case_column", f"{column},{ids}")
    )
    if _SETTINGS.fullmatch(column):
        remedy = Message(
            'To compare them, use {}; to average them, rename the column to "repeat".',
            Option("version_column", column),
        )
    return InputError(
        "Case {case} has rows for more than one {column}: {kinds}. Choose one with {where}. "
        "{remedy}",
        case=UserText(case),
        column=column,
        kinds=listing(kinds, 4),
        where=Option("where", f"{column}=NAME"),
        remedy=remedy,
    )


def latest_runs(
    scores: Scores, versions: tuple[str, ...], taken: Container[str | None] = ()
) -> Scores:
    """Only the latest run of each of `versions`, in a file to which each night's was added."""
    frame = scores.frame
    if (date := _date_column(frame)) is None or date in taken or scores.keyed == "none":
        return scores
    rater = rater_column(frame.columns)
    answer = [*_answer(frame), *([rater] if rater else [])]
    if (answers := _distinct(frame, answer)) == frame.height:
        return scores
    if answers == _distinct(frame, [*answer, date]):
        return scores
    rows = (
        frame.select(*answer, _score="score").hstack(_times(scores, date)).with_row_index("_place")
    )
    at, pause = pl.col("_at"), pl.col("_pause")
    rows = rows.sort("_at").with_columns(_round=pl.int_range(pl.len()).over(answer))
    rows = rows.with_columns(_pause=_longest_pause().over("version")).with_columns(
        _run=(at.diff() > pause).fill_null(False).cum_sum().over("version"),
        _redone=at < at.max().over(answer) - pause,
    )
    kept, notes = pl.repeat(True, frame.height, eager=True), []
    for version in versions:
        if (version_rows := rows.filter(version=version))["_redone"].any():
            earlier, message, inferences = _earlier(version, version_rows)
            scores = scores.with_inferences(*inferences)
            kept = kept.scatter(earlier["_place"].sort(), False)
            notes.append(Note("latest_run", message))
    return replace(scores, frame=frame.filter(kept), notes=(*scores.notes, *notes))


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


def _other_words(scores: Scores) -> list[str]:
    """In a plain table that numbers no repeats, the columns of short words that have no job."""
    if "repeat" in scores.frame or any(origin.is_log for origin in scores.origins):
        return []
    return [
        cells.name
        for cells in scores.frame.head(200)
        if cells.dtype == pl.String
        and not (cells.name in ROLES or cells.name.startswith("_") or _AGAIN.search(cells.name))
        and cells.str.contains(r"^[\p{L} _-]{2,30}$").all(ignore_nulls=False)
    ]


def _numbers_rows(frame: pl.DataFrame, answer: list[str], column: str) -> bool:
    """Whether answers have a row for each of a column's values, as they would for each metric."""
    rows = _distinct(frame, [*answer, column])
    every = _distinct(frame, answer) * frame[column].n_unique()
    return rows == frame.height and 10 * rows >= 9 * every


def _longest_pause() -> pl.Expr:
    """The longest that one run may rest. That is less than usual where the cases were gone through
    in rounds, with far more time between the rounds than between any two answers of one."""
    rest, step = pl.col("_at").diff(), pl.col("_round").diff()
    within = (10 * rest.filter(step == 0).max()).clip(_SHORTEST_PAUSE, _PAUSE)
    in_rounds = (step.min() >= 0) & (rest.filter(step > 0).min() > within)
    return pl.when(in_rounds).then(within).otherwise(_PAUSE)


def _date_column(frame: pl.DataFrame) -> str | None:
    """The column named as the date, or else the first that starts with one."""
    if "date" in frame:
        return "date"
    free = frame.head(1).select(pl.col(pl.String, pl.Date, pl.Datetime)).drop(ROLES, strict=False)
    dated = (cells.name for cells in free if cells.cast(pl.String).str.contains(ISO_DAY).any())
    return next(dated, None)


def _earlier(version: str, rows: pl.DataFrame) -> tuple[pl.DataFrame, str, list[Inference]]:
    """Those of a version's rows that later ones replace, and a sentence that says so."""
    last, redone = rows.filter(pl.col("_run") == rows["_run"].max()), rows.filter("_redone")
    day, runs, cases = last["_day"][0], rows["_run"].n_unique(), last["case"].n_unique()
    if runs > 1 and 10 * cases >= 9 * rows["case"].n_unique():
        reason = f"it is the latest of {runs}"
        inference = Inference(Message("The run of {}", UserText(version)), f"that of {day}", reason)
        message = (
            f"{version} was run several times. Used its latest run, of {day}, and left out "
            f"{counted(runs - 1, 'earlier one')}. truegap history shows them all."
        )
        return rows.filter(pl.col("_run") < rows["_run"].max()), message, [inference]
    # A retry of what failed, or a case that came up again among others, is no new run.
    if not redone["_score"].count() or 10 * redone["case"].n_unique() <= cases:
        again = counted(redone["case"].n_unique(), "case")
        return redone, f"{version} ran {again} again on a later date. Used the latest answers.", []
    raise InputError(
        "{} ran some cases on several dates, and its latest run, of {}, is not one whole run. {}",
        UserText(version),
        day,
        _CHOOSE,
    )


def _times(scores: Scores, column: str) -> pl.DataFrame:
    """Each row's time in seconds, and its day."""
    dates = scores.text(column)
    spellings = dates.drop_nulls().unique(maintain_order=True)
    try:
        moments = parse_dates(spellings.to_list(), str)
    except InputError:
        raise InputError(
            "Some cases have rows for several dates, such as {}, and which is the latest is not "
            "clear. {}",
            listing(spellings, 3),
            _CHOOSE,
        ) from None
    columns: dict[str, list[float] | list[str]] = {
        "_at": [moment.seconds for moment in moments],
        "_day": [str(moment.day) for moment in moments],
    }
    return pl.DataFrame(
        {
            name: dates.replace_strict(spellings, values, default=None)
            for name, values in columns.items()
        }
    )


def _answer(frame: pl.DataFrame) -> list[str]:
    return [name for name in ("version", "case", "repeat", "judge_run", "turn") if name in frame]


def _distinct(frame: pl.DataFrame, columns: list[str]) -> int:
    return frame.select(columns).hash_rows().n_unique()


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
