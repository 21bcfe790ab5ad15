"""Which rows are repeats of one answer. Those of different metrics, settings or nights are not."""

import re
from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.infer.dates import parse_dates
from truegap.infer.readings import Reading, understood
from truegap.render.blocks import Note
from truegap.scores.table import Scores
from truegap.spec.roles import rater_column
from truegap.units import counted

_KINDS_OF_ROW = re.compile(
    r"(?i)(metric|scorer|evaluator|criterion|task|dataset|benchmark|subset|split|suite)"
    r"([ _-]?name)?"
)
_SETTINGS = re.compile(
    r"(?i)[(]?(model|prompt|variant|version|provider|config|temperature|checkpoint|commit|branch)"
    r"([ _-]?(name|id|version|sha))?[)]?"
)
# A run may go on past midnight, but does not pause for this many seconds.
_PAUSE = 8 * 3600


def tells_rows_apart(column: str) -> bool:
    """Whether a column's name says that rows which differ in it are not repeats."""
    return bool(_SETTINGS.fullmatch(column) or _KINDS_OF_ROW.fullmatch(column))


def refuse_false_repeats(scores: Scores, dated: bool) -> None:
    """`dated` says that rows of different dates will be told apart later."""
    frame = scores.frame
    answer = [*_answer(frame), *(["date"] if dated and "date" in frame else [])]
    columns = [one for one in frame.columns if tells_rows_apart(one) and one not in answer]
    if not columns or not _recur(frame, answer):
        return
    for column in columns:
        rows = frame.select(*answer, column).drop_nulls(column).unique(maintain_order=True)
        if (clash := rows.filter(rows.select(answer).is_duplicated())).height:
            case, ids = clash["case"][0], scores.inputs[0].columns.get("case")
            kinds = clash.filter(case=case)[column].unique(maintain_order=True)
            raise false_repeats(case, column.strip("()"), kinds, ids)


def false_repeats(case: str, column: str, kinds: Iterable[object], ids: str | None) -> InputError:
    remedy = f"If ids start again in each, use --case-column {column},{ids}."
    if _SETTINGS.fullmatch(column):
        remedy = (
            f"To compare them, use --version-column {column}; to average them, rename the column "
            'to "repeat".'
        )
    return InputError(
        f"Case {quoted(case)} has rows for more than one {column}: {listing(kinds, 4)}. "
        f"Choose one with --where {column}=NAME. {remedy}"
    )


def latest_runs(scores: Scores, versions: tuple[str, ...]) -> Scores:
    """Only the latest run of each of `versions`, in a file to which each night's was added."""
    frame = scores.frame
    if "date" not in frame or scores.keyed == "none":
        return scores
    rater = rater_column(frame.columns)
    answer = [*_answer(frame), *([rater] if rater else [])]
    if frame.n_unique(["version", "date"]) == len(scores.versions) or not _recur(frame, answer):
        return scores
    dates = scores.text("date")
    spellings = dates.drop_nulls().unique()
    moments = parse_dates(
        spellings.to_list(), lambda one: scores.where((dates == one).arg_true()[0])
    )
    seconds, days = (
        dates.replace_strict(spellings, values, default=None)
        for values in ([one.seconds for one in moments], [str(one.day) for one in moments])
    )
    rows = (
        frame.select(answer)
        .with_columns(_at=seconds, _day=days, _score=frame["score"])
        .with_row_index("_place")
    )
    pause = (pl.col("_at").diff() > _PAUSE).fill_null(False)
    rows = rows.sort("_at").with_columns(_run=pause.cum_sum().over("version"))
    span = pl.col("_at").max() - pl.col("_at").min()
    again = (
        rows.group_by(answer).agg(span, pl.col("_run").n_unique()).filter(pl.col("_at") > _PAUSE)
    )
    earlier, notes = [], []
    for version in (name for name in versions if name in again["version"]):
        own = rows.filter(version=version)
        last = own.filter(pl.col("_run") == own["_run"].max())
        cases = own["case"].n_unique()
        if 10 * last["case"].n_unique() < 9 * cases or last.height == own.height:
            replaced = own.filter(pl.col("_at") < pl.col("_at").max().over(answer) - _PAUSE)
            redone = replaced["case"].n_unique()
            # A retry of what failed, or a case that came up again among others, is no new run.
            if not replaced["_score"].count() or 10 * redone <= last["case"].n_unique():
                earlier.append(replaced["_place"])
                message = (
                    f"{version} ran {counted(redone, 'case')} again on a later date. Used the "
                    "latest answers."
                )
                notes.append(Note("latest_run", message))
                continue
            raise InputError(
                f"{quoted(version)} ran some cases on several dates, and its latest run, of "
                f"{last['_day'][0]}, is not one whole run. Keep the rows of one run, or number the "
                'runs in a column "repeat" to average them. truegap history shows them all.'
            )
        earlier.append(own.filter(pl.col("_run") < own["_run"].max())["_place"])
        value, runs = f"that of {last['_day'][0]}", own["_run"].n_unique()
        understood(Reading(f"The run of {quoted(version)}", value, f"it is the latest of {runs}"))
        message = (
            f"{version} was run on several dates. Used its latest run, of {last['_day'][0]}, and "
            f"left out {counted(runs - 1, 'earlier one')}. truegap history shows them all."
        )
        notes.append(Note("latest_run", message))
    if not earlier:
        return scores
    kept = pl.repeat(True, frame.height, eager=True).scatter(pl.concat(earlier), False)
    return replace(scores, frame=frame.filter(kept), notes=(*scores.notes, *notes))


def _answer(frame: pl.DataFrame) -> list[str]:
    return [name for name in ("version", "case", "repeat", "judge_run", "turn") if name in frame]


def _recur(frame: pl.DataFrame, columns: list[str]) -> bool:
    return frame.select(columns).hash_rows().n_unique() < frame.height
