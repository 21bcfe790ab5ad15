"""Which columns hold scores. A status, a counter, a label or a model's confidence never does."""

from dataclasses import dataclass

import polars as pl

from truegap.errors import Ambiguous, InputError, listing, quoted
from truegap.formats.table import Table
from truegap.infer.confidence import refuse_confidence
from truegap.infer.metrics import cell_values
from truegap.infer.readings import Reading, understood
from truegap.infer.scales import usual_bounds
from truegap.infer.told import named_in_settings, told_of
from truegap.infer.versions import has_age
from truegap.spec.metric_names import is_bookkeeping, is_expense, is_label, lower_by_name, words_of
from truegap.spec.options.reading import ReadOptions
from truegap.spec.roles import find_roles, key

# Each of these is one measure among others, where "passed" or "rating" sums an answer up.
_MEASURES = {"accuracy", "acc", "em", "exactmatch", "match", "success"}
_FLAGS_OF_A_CALL = {"failed", "timeout", "timedout", "haserror", "iserror", "completed", "ok"}
# The kind of a column's values shows in its first rows.
_SAMPLE = 500


@dataclass(frozen=True)
class ScoreColumns:
    """With `wide`, each of `columns` is a version. `guessed` says that no name told what it is."""

    columns: tuple[str, ...]
    first_decides: bool = True
    wide: bool = False
    guessed: bool = False


def score_columns(
    table: Table, options: ReadOptions, used: set[str], several: bool, may_be_wide: bool
) -> ScoreColumns:
    """The scores among the columns not yet `used`. Unless `several` are wanted, just one."""
    free = [column for column in table.metrics or table.frame.columns if column not in used]
    settings = named_in_settings(options, free)
    chosen = [column for column, chooses in settings.items() if chooses and not is_expense(column)]
    named = [] if table.metrics else find_roles(free, table.unsure).get("score", [])
    if len({key(column.partition(" (")[0]) for column in named}) < len(named):
        raise _several(table, named, False)
    if [key(column) for column in named] == ["score"]:
        refuse_confidence(table, named[0])
        return ScoreColumns(tuple(dict.fromkeys([*named, *chosen] if several else named)))
    fitting = [
        column
        for column in free
        if (column in settings or _may_score(table, column, named))
        and not is_expense(column)
        and _holds_scores(table, column, options)
    ]
    if not named and not chosen and not (set(fitting) - set(table.unsure)) and table.unsure:
        unsure = [column for column in free if _holds_scores(table, column, options)]
        what = f"{table.name} is nested, and no field is surely its score"
        if unsure:
            raise Ambiguous.among(what, "metric", unsure)
    known = [column for column in fitting if lower_by_name(column) is not None]
    if rivals := [column for column in known if key(column) not in ("status", "success")]:
        idle = [
            column
            for column in {*named, *known}.difference(chosen)
            if column not in fitting or _is_status(table, column, rivals, options)
        ]
        named, known, fitting = (
            [column for column in columns if column not in idle]
            for columns in (named, known, fitting)
        )
    elif len(named) == 1:
        _refuse_status(table, named[0], fitting, options)
    if chosen:
        fitting = [*chosen, *(one for one in fitting if one in known or one in settings)]
    if len(named) == 1 and not (
        several and key(named[0]) in _MEASURES and len({*known, *chosen}) > 1
    ):
        beside = [one for one in (*chosen, *known) if key(one) not in _FLAGS_OF_A_CALL]
        return ScoreColumns(tuple(dict.fromkeys([*named, *beside] if several else named)))
    if len(named) > 1 and not several:
        raise _several(table, named, False)
    found = list(dict.fromkeys([*fitting, *named]))
    if may_be_wide and not (named or chosen) and _are_versions(table, found, options):
        return ScoreColumns(tuple(found), wide=True, guessed=True)
    if len(found) == 1 or (len(chosen) == 1 and not several):
        return ScoreColumns((found[0],), guessed=not (table.metrics or known or chosen))
    if not found:
        raise InputError(
            f"{table.name}: no column holds scores. The columns are "
            f"{listing(table.frame.columns, 20)}. Name the one that does with --metric."
        )
    if not several:
        raise _several(table, found, may_be_wide and not table.metrics)
    return ScoreColumns(tuple(found), first_decides=False)


def shared_name(columns: tuple[str, ...]) -> str:
    """The metric of a wide table: "wer" where its columns are `wer_old` and `wer_new`."""
    name = "_".join(_shared_words(columns))
    return name if lower_by_name(name) else "score"


def _shared_words(columns: tuple[str, ...] | list[str]) -> list[str]:
    words = [words_of(column) for column in columns]
    return [word for word in words[0] if all(word in own for own in words)]


def _several(table: Table, columns: list[str], may_be_wide: bool) -> Ambiguous:
    message = (
        f"{table.name}: more than one column could be the score: {listing(columns, 20)}. "
        f"Name one with --metric {quoted(columns[0])}, or another."
    )
    if may_be_wide:
        message += " If each is a version, name two with --old and --new."
    return Ambiguous(message, "metric", columns)


def _may_score(table: Table, column: str, named: list[str]) -> bool:
    if column in named or (column in table.metrics and column not in table.unsure):
        return True
    if column in table.unsure or column == "column 1" or is_label(column) or is_bookkeeping(column):
        return False
    return set(find_roles([column], ())) <= {"score", "repeat"}


def _values(table: Table, cells: pl.Series, options: ReadOptions) -> pl.Series:
    told = told_of(options, cells.name, main=True)
    return cell_values(cells, told, str, "score", table.decimal_comma)


def _holds_scores(table: Table, column: str, options: ReadOptions) -> bool:
    """A slip in a column of numbers does not hide it: that is refused once the column is read."""
    if table.frame.is_empty():
        return lower_by_name(column) is not None
    cells = table.frame[column].drop_nulls()
    if cells.dtype.is_temporal() or cells.dtype.is_nested():
        return False
    sample = cells.head(_SAMPLE)
    try:
        return bool(
            _values(table, sample, options).count() or _values(table, cells, options).count()
        )
    except InputError:
        numbers = sample.cast(pl.String).str.contains(r"^\s*[-+]?[\d.,]+%?\s*$")
        return column in table.metrics or 4 * numbers.sum() > 3 * len(sample)


def _is_status(table: Table, column: str, rivals: list[str], options: ReadOptions) -> bool:
    """Whether a column says only that a call ran: it never fails, but where nothing was scored."""
    rivals = [rival for rival in rivals if rival != column]
    if not rivals or key(column) not in ("status", "success", *_FLAGS_OF_A_CALL):
        return False
    cells = table.frame[column]
    if cells.cast(pl.String).str.contains(r"(?i)^\s*pass").any():
        return False
    if key(column) == "success":
        failed = _values(table, cells, options) == 0
        if (
            table.frame[rivals[0]]
            .filter(failed)
            .cast(pl.Float64, strict=False)
            .fill_nan(None)
            .count()
        ):
            return False
    because = f"beside {quoted(rivals[0])}, it says only whether a call ran"
    understood(Reading(f"The column {quoted(column)}", "no score", because))
    return True


def _refuse_status(table: Table, column: str, fitting: list[str], options: ReadOptions) -> None:
    """Beside a column that may be a metric, "status" or an unvarying "success" is in doubt."""
    if key(column) not in ("status", "success"):
        return
    words = table.frame[column].drop_nulls().unique().cast(pl.String).str.to_lowercase()
    if words.str.starts_with("pass").any() or (key(column) == "success" and len(words) > 1):
        return
    kinds = 2 if key(column) == "status" else 3
    rivals = [
        name
        for name in fitting
        if name != column
        and _bounds(table, name, options)[1] <= 100
        and table.frame[name].drop_nulls().n_unique() >= kinds
    ]
    if rivals:
        raise _several(table, [column, *rivals], False)


def _bounds(table: Table, column: str, options: ReadOptions) -> tuple[float, float]:
    try:
        values = _values(table, table.frame[column], options).drop_nulls()
    except InputError:
        return 0, 1
    return usual_bounds(*(float(str(end or 0)) for end in (values.min(), values.max())))


def _are_versions(table: Table, columns: list[str], options: ReadOptions) -> bool:
    """Columns on one scale are versions, unless what tells their names apart is a metric's."""
    if len(columns) < 2 or table.metrics:
        return False
    if len({_bounds(table, column, options) for column in columns}) > 1:
        return False
    if any(map(has_age, columns)):
        return True
    shared = _shared_words(columns)
    own = ["_".join(word for word in words_of(one) if word not in shared) for one in columns]
    if any(lower_by_name(name) is not None for name in own):
        return False
    # "rouge_1" and "rouge_l", or "pass@1" and "pass@5".
    measure = lower_by_name("_".join(word for word in shared if word != "score")) is not None
    return not (measure and all(len(name) < 2 or name.isdigit() or "at_" in name for name in own))
