"""How a table is laid out: which column has which role, and which columns hold scores."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import polars as pl

from truegap.core.messages import Ambiguous, InputError, Message, Option, UserText, listing
from truegap.core.metric_settings import MetricSettings
from truegap.core.names import (
    JUDGING,
    ROLE_OPTIONS,
    UNSCORED,
    WORDS,
    find_roles,
    is_bookkeeping,
    is_expense,
    is_label,
    key,
    lower_by_name,
    match_name,
    named_column,
    words_of,
)
from truegap.core.options import ReadOptions, several
from truegap.core.spec import Inference
from truegap.formats.table import Table
from truegap.infer.metrics import cell_values, usual_bounds
from truegap.infer.versions import AGES, PLAIN, has_age

PREDICTION = re.compile(r"y?(pred|predicted|predictions?)(label|class|intent|category)?|yhat")
# These are a classifier's only where they hold a few classes.
_OUTPUT = re.compile(r"(model)?(output|answer|response|label|class)")
TRUTH = re.compile(
    r"(true|gold|actual|expected)?(labels?|class|intent|category)|y(true)?|(ground)?truth|gold"
    r"|actual|expected|target|reference"
)
# Each of these is one measure among others, where "passed" or "rating" sums an answer up.
_MEASURES = {"accuracy", "acc", "em", "exactmatch", "match", "success"}
# These may say only whether a call ran.
_CALL = {"status", "success", "result", "outcome", "ok", "completed", "failed", "timeout"}
_CALL |= {"timedout", "haserror", "iserror"}
# The kind of a column's values shows in its first rows.
_SAMPLE = 500
_CONVERSATION = re.compile(r"(conversation|conv|dialog(ue)?|chat|session|thread)(id)?")


@dataclass(frozen=True)
class ScoreColumns:
    """With `wide`, each of `columns` is a version. `guessed` says that no name gives its role."""

    columns: tuple[str, ...]
    first_decides: bool = True
    wide: bool = False
    guessed: bool = False
    inferences: tuple[Inference, ...] = ()


@dataclass(frozen=True)
class Wanted:
    """What an analysis needs of the tables, which guides how their columns are read.

    `versions` may be the columns of a wide table. `columns` have another role, so they are not
    taken for the score.
    """

    versions: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    # Whether it can take several metrics. If not, a file that has them is refused.
    several: bool = False
    # Whether it is about changes from version to version, and not about each one's own score.
    paired: bool = True
    # Whether it is about how scores move over time, and so wants every night's rows.
    dated: bool = False
    # Whether labels will be matched to answers, whose ids must then stay as they are.
    by_answer: bool = False


@dataclass(frozen=True)
class Layout:
    """`case` may take several columns. A wide table has `wide` and no score role."""

    case: tuple[str, ...]
    roles: dict[str, str]
    wide: tuple[str, ...] = ()
    # Whether the score's column was chosen by its values, as no name says what it is.
    guessed: bool = False
    # The scores beside the one that has the role, and whether that one decides.
    others: tuple[str, ...] = ()
    first_decides: bool = True
    # Why any columns that look like scores were left out.
    inferences: tuple[Inference, ...] = ()

    def described(self) -> dict[str, str]:
        """The roles that decide the result, for the user to check."""
        taken = {"case": ", ".join(self.case), "versions": ", ".join(self.wide), **self.roles}
        shown = ("case", "version", "versions", "score", "repeat", "judge_run", "turn", "cluster")
        if not self.first_decides:
            del taken["score"]
        return {role: taken[role] for role in shown if taken.get(role)}


def find_layout(table: Table, options: ReadOptions, needs: Wanted, alone: bool) -> Layout:
    """`alone` says that the table is the only source, and so may hold a column per version."""
    columns = table.frame.columns
    case, roles = _named(table, options)
    versions, others = (
        list(dict.fromkeys(filter(None, (match_name(name, columns) for name in names))))
        for names in (needs.versions, needs.columns)
    )
    metrics = [*table.metrics, *several(options.get("metric")), *_fractions(table)]
    fitting = {} if table.roles else find_roles(columns, [*case, *roles.values(), *metrics])
    long = {"version", "score"} & set(roles) or set(fitting.get("version", ())) - set(versions)
    wide = tuple(versions) if alone and not long and len(versions) > 1 else ()
    for role, candidates in fitting.items():
        candidates = [column for column in candidates if column not in wide]
        if role in ROLE_OPTIONS:
            # `--by model` makes that column a slice, unless it is the only one that fits.
            candidates = [column for column in candidates if column not in others] or candidates
        if role == "case":
            candidates = _without_documents(table, candidates)
        filled = role in roles or role == "score" or (role == "case" and case)
        if candidates and not filled and (column := settle(role, candidates, table.name)):
            roles[role] = column
    if "case" in roles:
        case = (roles.pop("case"),)
    if not case and "turn" in roles:
        case = tuple(column for column in columns if _CONVERSATION.fullmatch(key(column)))[:1]
    if not case and "question" in roles:
        case = (roles["question"],)
    used = {*case, *roles.values(), *others}
    if "turn" in roles and (not case or not _has_turns(table, case, roles["turn"])):
        used.discard(roles.pop("turn"))
    if roles.get("turn") in others:
        # To look at turns one by one, each is a case, and its conversation is the cluster.
        roles.setdefault("cluster", case[0])
        case = (*case, roles.pop("turn"))
    if alone and not wide and "version" not in roles:
        roles |= _holding_versions(table, needs.versions, used)
    if not case and (prompt := _prompts(table, roles)):
        case, roles["question"] = (prompt,), prompt
    if wide or "score" in roles:
        return Layout(case, roles, wide)
    used |= set(roles.values())
    if len(named := fitting.get("score", [])) == 1:
        used -= set(named)
    may_be_wide = alone and "version" not in roles
    scored = score_columns(table, options, used, needs.several, may_be_wide)
    if scored.wide:
        return Layout(case, roles, scored.columns, scored.guessed, inferences=scored.inferences)
    first, *rest = scored.columns
    roles = {role: column for role, column in roles.items() if column != first} | {"score": first}
    return Layout(
        case, roles, (), scored.guessed, tuple(rest), scored.first_decides, scored.inferences
    )


def explain_layout(layout: Layout, table: Table, options: ReadOptions) -> Iterator[Inference]:
    """Why each column of the layout was given its role."""
    yield from layout.inferences
    for role, columns in layout.described().items():
        option = ROLE_OPTIONS.get(role, "")
        reason, settled_by = "its name says so", {}
        if options.get(option) and not (table.run and role == "score"):
            reason = "you said so"
        elif role in table.roles or (role == "score" and table.metrics):
            reason = "the format says so"
        elif layout.guessed and role in ("score", "versions"):
            reason = "nothing else holds scores"
        if option and role not in table.roles:
            settled_by = {option: ",".join(layout.case) if role == "case" else columns}
        subject = f"The {role.replace('_', ' ')}"
        yield Inference(subject, UserText(columns), reason, settled_by, column=columns)


def settle(role: str, candidates: list[str], source: str) -> str | None:
    """The one column for a role. Two that could decide the result are an error."""
    if len(candidates) == 1:
        return candidates[0]
    what = Message(
        "{}: more than one column could be the {}: {}.", source, role, listing(candidates)
    )
    if role in ROLE_OPTIONS:
        option = ROLE_OPTIONS[role]
        raise Ambiguous(Message("{} Name one with {}.", what, Option(option)), option, candidates)
    exact = [column for column in candidates if key(column) == key(role)]
    if not exact and role in ("repeat", "judge_run", "cluster"):
        raise InputError('{} Rename the one that is to "{}".', what, role)
    return exact[0] if exact else None


def score_columns(
    table: Table, options: ReadOptions, used: set[str], several: bool, may_be_wide: bool
) -> ScoreColumns:
    """The scores among the columns not yet `used`. Unless `several` are accepted, just one."""
    free = [column for column in table.metrics or table.frame.columns if column not in used]
    named = [] if table.metrics else find_roles(free, table.unsure).get("score", [])
    if len({key(column.partition(" (")[0]) for column in named}) < len(named):
        raise _several(table, named)
    if [key(column) for column in named] == ["score"]:
        refuse_confidence(table, named[0])
        return ScoreColumns(tuple(named))
    settings = MetricSettings.parse(options).configured(free)
    numeric = [
        column
        for column in free
        if not is_expense(column) and _holds_scores(table, column, options)
    ]
    sure = [column for column in numeric if column not in table.unsure or column in settings]
    if numeric and not (sure or named):
        what = f"{table.name} is nested, and no field is surely its score"
        likeliest = sorted(numeric, key=lambda column: not _ends_like_a_score(column))
        raise Ambiguous.among(what, "metric", likeliest)
    chosen = [column for column, chooses in settings.items() if chooses and column in sure]
    if may_be_wide and not (named or chosen) and (wide := _versions(table, sure, options)):
        return ScoreColumns(wide, wide=True, guessed=True)
    declared = {*named, *settings, *table.metrics}
    candidates = [column for column in sure if column in declared or may_be_metric(column)]
    named, candidates, statuses = _without_statuses(table, named, candidates, options)
    known = [
        column for column in candidates if lower_by_name(column) is not None or column in chosen
    ]
    if chosen:
        candidates = list(
            dict.fromkeys(
                [
                    *chosen,
                    *(column for column in candidates if column in known or column in declared),
                ]
            )
        )
    if len(named) == 1 and not (several and key(named[0]) in _MEASURES and len(known) > 1):
        beside = [
            column
            for column in known
            if several and column != named[0] and key(column) not in _CALL
        ]
        return ScoreColumns((named[0], *beside), inferences=statuses)
    candidates = list(dict.fromkeys([*candidates, *named]))
    if len(candidates) == 1 or (len(chosen) == 1 and not several):
        return ScoreColumns(
            (candidates[0],), guessed=not (table.metrics or known), inferences=statuses
        )
    if not candidates and (expense := _lone_expense(table)):
        return ScoreColumns((expense,), guessed=True)
    if not candidates:
        raise _none(table)
    if not several:
        if named or table.metrics or not may_be_wide:
            raise _several(table, named or candidates)
        way = Message("name two with {} and {}", Option("old"), Option("new"))
        if answer := _one_answer(table, options):
            way = Message(
                "and {} is the right answer, add {}",
                UserText(answer),
                Option("reference_column", answer),
            )
        raise _several(table, candidates, Message(" If each is a version, {}.", way))
    return ScoreColumns(tuple(candidates), first_decides=False, inferences=statuses)


def may_be_metric(column: str) -> bool:
    """Whether a column's name leaves open that it holds a grader's marks."""
    return _has_no_job(column) and not (is_bookkeeping(column) or is_expense(column))


def may_be_status(column: str) -> bool:
    """Whether a column's name could mean only that a call ran."""
    return key(column) in _CALL


def shared_name(columns: tuple[str, ...]) -> str:
    """The metric of a wide table: "wer" where its columns are `wer_old` and `wer_new`."""
    shared = _shared_words(columns)
    name = "_".join(shared)
    if (lower := lower_by_name(name)) is not None or not shared:
        return name if lower else "score"
    distinct = {word for column in columns for word in words_of(column)} - set(shared)
    return name if distinct <= AGES and not set(shared) <= PLAIN else "score"


def refuse_confidence(table: Table, score: str) -> None:
    """A grader gives all right predictions one mark. A confidence varies among them."""
    frame = table.frame
    if not (truths := [column for column in frame.columns if TRUTH.fullmatch(key(column))]):
        return
    first = frame.head(1000)
    predictions = [column for column in frame.columns if PREDICTION.fullmatch(key(column))] or [
        cells.name
        for cells in first
        if _OUTPUT.fullmatch(key(cells.name)) and 10 * cells.n_unique() <= len(cells)
    ]
    for prediction, truth in product(predictions, truths):
        if prediction == truth:
            continue
        said, meant = class_names(frame[prediction]), class_names(frame[truth])
        right = frame[score].filter(said == meant).cast(pl.String).str.replace(",", ".")
        marks = right.cast(pl.Float64, strict=False).drop_nulls().round(5)
        # Whole numbers may be ratings, unless they are large enough to be percentages.
        varies = marks.n_unique() > 1 and ((marks % 1 != 0) | (marks > 10)).any()
        if 10 * len(marks) >= frame.height and varies:
            raise Ambiguous(
                Message(
                    "{table}: {score} varies among right predictions, so it may be the "
                    "classifier's confidence, and a rise in it no gain.\n"
                    "To judge the predictions, add {prediction} {truth}. If it is a grader's "
                    "mark, add {metric}.",
                    table=table.name,
                    score=UserText(score),
                    prediction=Option("prediction", UserText(prediction)),
                    truth=Option("truth", UserText(truth)),
                    metric=Option("metric", score),
                ),
                "prediction",
                [prediction],
            )


def class_names(cells: pl.Series) -> pl.Series:
    """The cells as trimmed, lower-case text."""
    return cells.cast(pl.String).str.strip_chars().str.to_lowercase()


def _has_turns(table: Table, case: tuple[str, ...], turn: str) -> bool:
    return table.frame.n_unique([*{*case, turn}]) > table.frame.n_unique(case)


def _without_documents(table: Table, candidates: list[str]) -> list[str]:
    """Beside a finer id, `doc_id` is that of the document which several cases are about."""
    rest = [column for column in candidates if key(column) != "docid"]
    if len(rest) != 1 or len(candidates) != 2:
        return candidates
    kinds = {column: table.frame[column].n_unique() for column in candidates}
    return rest if kinds[rest[0]] > min(kinds.values()) else candidates


def _fractions(table: Table) -> list[str]:
    """A "repetition" of 0.04 is a metric, and not the number of a repeat."""
    named = find_roles(table.frame.columns, ()).get("repeat", [])
    values = table.frame.select(named).head(500).cast(pl.String)
    return [cells.name for cells in values if cells.str.contains(r"^\s*\d*[.,]\d*[1-9]").any()]


def _holding_versions(table: Table, versions: tuple[str, ...], used: set[str]) -> dict[str, str]:
    """The version's role, if just one column holds both the versions that the user named."""
    if len(versions) < 2:
        return {}
    holding = [
        cells.name
        for cells in table.frame.iter_columns()
        if cells.name not in used
        and cells.dtype == pl.String
        and all((cells.str.strip_chars() == name).any() for name in versions)
    ]
    return {"version": holding[0]} if len(holding) == 1 else {}


def _prompts(table: Table, roles: dict[str, str]) -> str | None:
    """A "prompt" is the question if each answer has its own, and may otherwise be the version."""
    column = match_name("prompt", table.frame.columns)
    if column is None or column in roles.values() or table.frame.is_empty():
        return None
    answer = [roles[role] for role in ("version", "repeat", "judge_run") if role in roles]
    rows = table.frame.select(column, *answer)
    return None if rows[column].null_count() or rows.is_duplicated().any() else column


def _named(table: Table, options: ReadOptions) -> tuple[tuple[str, ...], dict[str, str]]:
    """The case's columns and the other roles, as far as the format or the user has named them."""
    columns, source, roles = table.frame.columns, table.name, dict(table.roles)
    case: tuple[str, ...] = (roles.pop("case"),) if "case" in roles else ()
    if (typed := options.get("case_column")) is not None:
        parts = [typed] if match_name(typed, columns) else typed.split(",")
        case = tuple(named_column(part, columns, Option("case_column"), source) for part in parts)
    for role, name in {
        "version": options.get("version_column"),
        "question": options.get("question_column"),
        "answer": options.get("answer_column"),
        "reference": options.get("reference_column"),
        "score": next(iter(several(options.get("metric"))), None),
    }.items():
        if name is not None:
            option = Option(ROLE_OPTIONS.get(role, f"{role}_column"))
            column = named_column(table.aliases.get(name, name), columns, option, source)
            roles = {
                other: taken
                for other, taken in roles.items()
                if taken != column or other in ROLE_OPTIONS
            }
            roles[role] = column
    main = [*case, *(roles[role] for role in ROLE_OPTIONS if role in roles)]
    if len(set(main)) < len(main):
        raise InputError(f"{source}: the case, the version and the score need a column each.")
    return case, roles


def _ends_like_a_score(path: str) -> bool:
    return may_be_metric(path) and not may_be_status(path.rpartition(".")[2])


def _lone_expense(table: Table) -> str | None:
    """A cost or a time is the score only in a table that measures nothing else."""
    roles = find_roles(table.frame.columns, ())
    keys = {
        column for role in ("case", "version", "repeat", "date") for column in roles.get(role, ())
    }
    rest = [column for column in table.frame.columns if column not in keys]
    return rest[0] if len(rest) == 1 and is_expense(rest[0]) else None


def _has_no_job(column: str) -> bool:
    # A first column with no name numbers the rows.
    if column == "column 1" or is_label(column) or PREDICTION.fullmatch(key(column)):
        return False
    return set(find_roles([column], ())) <= {"score", "repeat"}


def _without_statuses(
    table: Table, named: list[str], candidates: list[str], options: ReadOptions
) -> tuple[list[str], list[str], tuple[Inference, ...]]:
    """The columns `named` like a score and the `candidates`, less any status of a call."""
    metrics = [
        name for name in candidates if lower_by_name(name) is not None and key(name) not in _CALL
    ]
    if not metrics:
        if len(named) == 1:
            _refuse_status(table, named[0], candidates, options)
        return named, candidates, ()
    kept = [column for column in candidates if not _is_status(table, column, metrics[0])]
    reason = Message("beside {}, it says only whether a call ran", UserText(metrics[0]))
    statuses = tuple(
        Inference(Message("The column {}", UserText(column)), "no score", reason)
        for column in candidates
        if column not in kept
    )
    return [column for column in named if column in kept], kept, statuses


def _shared_words(columns: tuple[str, ...] | list[str]) -> list[str]:
    words = [words_of(column) for column in columns]
    return [word for word in words[0] if all(word in column_words for column_words in words)]


def _none(table: Table) -> InputError:
    message = Message(
        "{}: no column holds scores. The columns are {}. Name the one that does with {}.",
        table.name,
        listing(table.frame.columns, 20),
        Option("metric"),
    )
    if any("winner" in key(column) for column in table.frame.columns):
        message += " If these are verdicts on pairs of answers, use side-by-side."
    elif any("pred" in key(column) for column in table.frame.columns):
        message += Message(
            " For a classifier, name the columns with {} and {}.",
            Option("prediction"),
            Option("truth"),
        )
    return InputError(message)


def _several(table: Table, columns: list[str], otherwise: str = "") -> Ambiguous:
    message = Message(
        "{}: more than one column could be the score: {}. Name one with {}, or another.",
        table.name,
        listing(columns, 20),
        Option("metric", UserText(columns[0])),
    )
    return Ambiguous(message + otherwise, "metric", columns)


def _values(table: Table, cells: pl.Series, options: ReadOptions) -> pl.Series:
    overrides = MetricSettings.parse(options).of(cells.name, main=True)
    return cell_values(cells, overrides, str, "score", table.decimal_comma)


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
        text = sample.cast(pl.String).str.strip_chars().str.to_lowercase()
        marks = (text.str.contains(r"^[-+]?[\d.,]+%?$") | text.is_in(list(WORDS))).sum()
        expected = column in table.metrics or lower_by_name(column) is not None
        return marks > 0 if expected else 4 * marks > 3 * len(sample)


def _is_status(table: Table, column: str, rival: str) -> bool:
    """Whether a column says only that a call ran: it never fails, but where nothing was scored."""
    if key(column) not in _CALL:
        return False
    cells = table.frame[column]
    words = set(cells.drop_nulls().unique().cast(pl.String).str.strip_chars().str.to_lowercase())
    if words & JUDGING or (key(column) in ("result", "outcome") and not words & {"ok", "success"}):
        return False
    if key(column) in ("success", "result", "outcome"):
        marks = table.frame[rival].cast(pl.String).str.strip_chars().str.to_lowercase()
        ran = cells.filter(~marks.is_in(list(UNSCORED))).drop_nulls().unique().cast(pl.String)
        if any(WORDS.get(word, word) not in (1, "1", "1.0") for word in ran.str.to_lowercase()):
            return False
    return True


def _refuse_status(table: Table, column: str, fitting: list[str], options: ReadOptions) -> None:
    """Beside a column that may be a metric, "status" or an unvarying "success" is in doubt."""
    if key(column) not in ("status", "success"):
        return
    words = table.frame[column].drop_nulls().unique().cast(pl.String).str.to_lowercase()
    if words.str.starts_with("pass").any() or (key(column) == "success" and len(words) > 1):
        return
    kinds = 2 if key(column) == "status" else 3
    metrics = [
        name
        for name in fitting
        if name != column
        and _bounds(table, name, options)[1] <= 100
        and table.frame[name].drop_nulls().n_unique() >= kinds
    ]
    if metrics:
        raise _several(table, [column, *metrics])


def _bounds(table: Table, column: str, options: ReadOptions) -> tuple[float, float]:
    try:
        values = _values(table, table.frame[column], options).drop_nulls()
    except InputError:
        return 0, 1
    return usual_bounds(*(float(str(end or 0)) for end in (values.min(), values.max())))


def _versions(table: Table, numeric: list[str], options: ReadOptions) -> tuple[str, ...]:
    """The columns of a table that has one for each version, whatever they are called."""
    # "temp_0" and "step_500" may be versions, where "temperature" and "step" are not.
    free = [name for name in numeric if _has_no_job(name)]
    if _one_answer(table, options) and not any(map(has_age, free)):
        return ()
    widest = [name for name in free if len(words_of(name)) > 1 or not is_bookkeeping(name)]
    for columns in (widest, list(filter(may_be_metric, free))):
        one_scale = len({_bounds(table, column, options) for column in columns}) == 1
        if len(columns) > 1 and one_scale and not table.metrics and _are_versions(columns):
            return tuple(columns)
    return ()


def _one_answer(table: Table, options: ReadOptions) -> str | None:
    """The column that holds one version's answers. Alone, an "answer" may be the right one."""
    roles = find_roles(table.frame.columns, [options.get("reference_column") or ""])
    answers = [
        name for name in roles.get("answer", []) if key(name) != "answer" or "reference" in roles
    ]
    return answers[0] if len(answers) == 1 else None


def _are_versions(columns: list[str]) -> bool:
    """Columns on one scale are versions, unless what tells their names apart is a metric's."""
    if any(map(has_age, columns)):
        return True
    shared = _shared_words(columns)
    distinct = [
        "_".join(word for word in words_of(column) if word not in shared) for column in columns
    ]
    if any(lower_by_name(name) is not None for name in distinct):
        return False
    # "rouge_1" and "rouge_l", or "pass@1" and "pass@5".
    measure = lower_by_name("_".join(word for word in shared if word != "score")) is not None
    return not (
        measure and all(len(name) < 2 or name.isdigit() or "at_" in name for name in distinct)
    )
