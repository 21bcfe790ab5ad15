"""Which rows are repeats of one answer.

Rows of different metrics, settings or dates are not, and neither are runs that were appended to one
file if the last differs significantly from the rest.
"""

import re
from collections.abc import Container, Iterable
from dataclasses import replace

import polars as pl

from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import ROLES, rater_column
from truegap.core.scores import Scores
from truegap.core.spec import Inference
from truegap.core.units import counted
from truegap.infer.dates import ISO_DAY, parse_dates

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
