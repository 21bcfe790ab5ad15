"""Which of a table's columns hold scores.

A score is a number or a verdict that belongs to the answer, and not to the case or the version.
Names set aside other measures of an answer, such as its cost, and say which score decides.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from truegap.core.cells import (
    direction_in_cells,
    is_unscored,
    lenient_numbers,
    normalized_text,
    sampled,
)
from truegap.core.messages import Ambiguous, InputError, Message, Option, UserText, listing
from truegap.core.metric_settings import MetricSettings
from truegap.core.names import (
    find_roles,
    is_bookkeeping,
    is_expense,
    is_label,
    is_speed,
    key,
    lower_by_name,
)
from truegap.core.options import ReadOptions
from truegap.core.spec import Inference
from truegap.core.vocabulary import JUDGING
from truegap.formats.table import Table
from truegap.infer.categories import describes_the_answer
from truegap.infer.failures import failure_flags
from truegap.infer.keys import is_row_number
from truegap.infer.maximums import maximum_columns
from truegap.infer.metrics import common_bounds
from truegap.infer.structure import Structure

PREDICTION = re.compile(r"y?(pred|predicted|predictions?)(label|class|intent|category)?|yhat")
# A column with such a name holds predictions only if it has few distinct values.
_OUTPUT = re.compile(r"(model)?(output|answer|response|label|class)")
TRUTH = re.compile(
    r"(true|gold|actual|expected)?(labels?|class|intent|category)|y(true)?|(ground)?truth|gold"
    r"|actual|expected|target|reference"
)
# Each of these may be one metric among several, whereas "passed" or "rating" is an overall score.
_MEASURES = {"accuracy", "acc", "em", "exactmatch", "match", "success"}
# These may say only whether a call ran.
_STATUS = re.compile(r"status|success|result|outcome|ok|completed|failed|timed?out|(has|is)error")
_PATH_DOT = re.compile(r"\.(?=[^\W\d])")
# The number of cells from which a column is judged, and the most words that grades come in.
_SAMPLE, _MOST_GRADES = 500, 10


@dataclass(frozen=True)
class ScoreColumns:
    """The columns that hold scores.

    Attributes:
        columns: Their names.
        first_decides: Whether the first alone gives the verdict.
        guessed: Whether they were picked by their values, because no name identifies them.
        aside: The columns of numbers that were not taken, as they are no scores of the answer.
        inferences: Why any other columns that look like scores were not taken.
    """

    columns: tuple[str, ...]
    first_decides: bool = True
    guessed: bool = False
    aside: tuple[str, ...] = ()
    inferences: tuple[Inference, ...] = ()


def find_score_columns(
    table: Table,
    options: ReadOptions,
    structure: Structure,
    used: set[str],
    reserved: set[str],
    several: bool,
    may_be_wide: bool,
) -> ScoreColumns:
    """Find the score columns among those that are not `used`. Without `several`, just one.

    A column that is `reserved` for another purpose is taken only if it alone is named as the score.
    """
    free = [column for column in table.metrics or table.frame.columns if column not in used]
    sure = [column for column in free if column not in table.unsure and not table.metrics]
    named = find_roles(sure, ()).get("score", [])
    named = named if len(named) == 1 else [column for column in named if column not in reserved]
    if len({key(column.partition(" (")[0]) for column in named}) < len(named):
        raise _several_scores_error(table, named)
    if [key(column) for column in named] == ["score"]:
        _refuse_confidence(table, named[0])
        return ScoreColumns(tuple(named))

    settings = MetricSettings.parse(options).configured(free)
    taken = reserved | maximum_columns(table.frame, table.decimal_comma)
    taken |= set() if table.run else failure_flags(table.frame) - set(settings)
    graded = graded_columns(table, [c for c in free if c in named or c not in taken], options)
    # A column that is named as the score may hold words that need a meaning, but not free text.
    named = [c for c in named if c in graded or table.frame[c].n_unique() <= _MOST_GRADES] or (
        [] if graded else named
    )
    declared = {*named, *settings, *table.metrics}
    if not (declared or any(lower_by_name(c) is not None for c in graded if may_be_metric(c))):
        # With no sign of another score, a verdict in unknown words must be asked about.
        others = [
            c for c in free if c not in graded and c not in taken and not describes_the_answer(c)
        ]
        worded = [c for c in worded_columns(table, others) if structure.owner(c) == "answer"]
    else:
        worded = []
    candidates = _likeliest(table, [*named, *graded, *worded], declared, structure)
    unsure = [c for c in candidates if not (c in (*named, *worded) or settings.get(c))]
    unsure = unsure if len(candidates) > 1 else []
    aside = [column for column in unsure if _describes(table, column, structure, graded[column])]
    aside = aside if len(aside) < len(candidates) else []
    candidates = [column for column in candidates if column not in aside]
    statuses = [column for column in candidates if _is_status(table, column, candidates, structure)]
    if len(statuses) == len(candidates):
        statuses = []
    candidates = [column for column in candidates if column not in statuses]
    if not candidates:
        raise _no_score_error(table, [column for column in graded if may_be_metric(column)])

    configured = [column for column in settings if settings[column] and column in candidates]
    known = [c for c in candidates if lower_by_name(c) is not None or c in configured]
    named = [column for column in named if column in candidates] or _nested_score(candidates)
    reason = "it says only whether a call ran"
    inferences = [
        Inference(Message("The column {}", UserText(column)), "no score", reason)
        for column in statuses
    ]
    if len(named) == 1 and not (several and key(named[0]) in _MEASURES and len(known) > 1):
        others = [c for c in known if several and c != named[0] and not may_be_status(c)]
        inferences += _doubt(named[0], [c for c in candidates if c not in known], structure)
        return ScoreColumns((named[0], *others), inferences=tuple(inferences))
    if configured:
        rest = [column for column in candidates if column in known or column in declared]
        candidates = list(dict.fromkeys([*configured, *rest]))
    if len(candidates) == 1 or (len(configured) == 1 and not several):
        guessed = not (table.metrics or known)
        return ScoreColumns((candidates[0],), True, guessed, tuple(aside), tuple(inferences))
    if not several:
        raise _several_scores_error(table, named or candidates, may_be_wide and not named)
    return ScoreColumns(tuple(candidates), False, False, tuple(aside), tuple(inferences))


def graded_columns(
    table: Table, columns: Iterable[str], options: ReadOptions
) -> dict[str, pl.Series]:
    """A sample of the scores in each of the `columns` that mostly holds numbers or grades."""
    settings, graded = MetricSettings.parse(options), {}
    for column in columns:
        overrides, cells = settings.of(column, main=True), table.frame[column].drop_nulls()
        if cells.dtype.is_temporal() or cells.dtype.is_nested() or is_row_number(cells.head(200)):
            continue
        if not len(
            cells := cells.filter(~is_unscored(cells))
            if len(cells) <= _SAMPLE
            else sampled(cells, _SAMPLE)
        ):
            continue
        blank = is_unscored(cells) | normalized_text(cells).is_in(overrides.unscored)
        numbers = lenient_numbers(cells, table.decimal_comma, overrides.words).filter(~blank)
        # A stray cell is reported later, when the column is read.
        is_expected = column in table.metrics or lower_by_name(column) is not None
        if numbers.count() > len(numbers) * (0.5 if is_expected else 0.75):
            graded[column] = numbers.drop_nulls()
    return graded


def worded_columns(table: Table, columns: Iterable[str]) -> dict[str, frozenset[str]]:
    """The words in each of the `columns` that has only two or three, as a verdict would."""
    samples = (sampled(table.frame[name], _SAMPLE) for name in columns)
    texts = (cells for cells in samples if cells.dtype == pl.String and len(cells) > _MOST_GRADES)
    words = {cells.name: normalized_text(cells.filter(~is_unscored(cells))) for cells in texts}
    return {
        name: frozenset(cells)
        for name, cells in words.items()
        if 1 < cells.n_unique() <= 3
        and 5 * len(cells) >= 4 * min(table.frame.height, _SAMPLE)
        and not (cells.str.len_chars() > 20).any()
    }


def is_on_a_scale(numbers: pl.Series) -> bool:
    """Whether numbers could be scores, and are not spread as times, costs and sizes are.

    Those are never 0 and have many values, most of which are small against a scale that holds all.
    """
    values = abs(numbers.to_numpy())
    if not 0.05 < values.max() <= 100:
        return False
    is_amount = values.max() > 1 and values.min() > 0 and numbers.n_unique() > 2 * _MOST_GRADES
    return not (is_amount and np.median(values) < 0.4 * common_bounds(0, values.max())[1])


def may_be_metric(column: str) -> bool:
    """Whether a column's name allows that it holds scores."""
    return has_no_other_role(column) and not (is_bookkeeping(column) or is_expense(column))


def has_no_other_role(column: str) -> bool:
    """Whether a column is not named as a text, a person's label or a prediction, say."""
    name = _PATH_DOT.split(column)[-1]
    # An unnamed first column is a row index.
    if column == "column 1" or is_label(column) or PREDICTION.fullmatch(key(name)):
        return False
    return set(find_roles([name], ())) <= {"score", "repeat"} or (
        name != column
        and lower_by_name(column) is not None
        and "reference" not in find_roles([name], ())
    )


def may_be_status(column: str) -> bool:
    """Whether a column's name could mean only that a call ran."""
    return bool(_STATUS.fullmatch(key(column)))


def is_plain_name(column: str) -> bool:
    """Whether a name says only that it is a score, and leaves to another word what is measured.

    >>> [is_plain_name(name) for name in ("score", "Judge rating", "value", "passed", "tone")]
    [True, True, True, False, False]
    """
    return lower_by_name(f"harm {column}") is True and lower_by_name(f"quality {column}") is False


def _likeliest(
    table: Table, graded: Iterable[str], declared: set[str], structure: Structure
) -> list[str]:
    """The metrics; or else the speeds, people's labels, or a cost that is all that was measured."""
    columns = [
        c for c in table.frame.columns if c in graded and (c in declared or c not in table.unsure)
    ]
    if table.metrics:
        columns.sort(key=table.metrics.index)
    metrics = [c for c in columns if (c in declared or may_be_metric(c)) and not is_expense(c)]

    def tiers() -> Iterator[list[str]]:
        yield [column for column in metrics if column in declared or not is_speed(column)]
        yield metrics
        # A label that no version changes, or that no second version shows, may be the truth.
        yield [
            column
            for column in columns
            if is_label(column)
            and (
                structure.owner(column) == "answer"
                or lower_by_name(column.lower().replace("human", "")) is not None
                or (
                    structure.owner(column) is None
                    and direction_in_cells(table.frame[column], {}) is not None
                )
            )
        ]
        keys = {*structure.case, structure.version, *structure.rounds}
        rest = [
            c for c in table.frame.columns if c not in keys and "date" not in find_roles([c], ())
        ]
        yield rest if len(rest) == 1 and is_expense(rest[0]) else []

    return next(filter(None, tiers()), [])


def _describes(table: Table, column: str, structure: Structure, numbers: pl.Series) -> bool:
    """Whether a column is a property of the case or of the version, or an amount such as a time.

    A name or a word that says which way is good outweighs that, unless the column has one large
    number for each version, as a `precision` of 32 and then 16 does.
    """
    owner = structure.owner(column)
    if lower_by_name(column) is not None or column in (
        *table.higher_is_better,
        *table.lower_is_better,
    ):
        return owner == "version" and (numbers > 5).any()
    if direction_in_cells(table.frame[column], {}) is not None:
        return False
    return owner in ("case", "version") or not (table.metrics or is_on_a_scale(numbers))


def _is_status(table: Table, column: str, candidates: Sequence[str], structure: Structure) -> bool:
    """Whether a column says only that a call ran: it is the same wherever there is a score."""
    if not may_be_status(column):
        return False
    cells, metrics = table.frame[column], [name for name in candidates if not may_be_status(name)]
    if set(normalized_text(cells.drop_nulls().unique())) & JUDGING:
        return False
    known = [name for name in metrics if lower_by_name(name) is not None]
    if known and key(column) not in ("success", "result", "outcome"):
        return True
    # A perfect run may stand beside flags that describe its cases.
    known = known or [
        name
        for name in metrics
        if structure.owner(name) == "answer" or table.frame[name].n_unique() > 3
    ]
    ran = cells.filter(~is_unscored(table.frame[known[0]])) if known else cells
    marks = set(lenient_numbers(ran.unique()).drop_nulls())
    return bool(known) and len(marks) < 2 and 0 not in marks


def _nested_score(candidates: Sequence[str]) -> list[str]:
    """The nested field that is named as the score, if all others lie deeper, as its parts do."""
    paths = sorted((_PATH_DOT.split(column) for column in candidates), key=len)
    is_top = len(paths) > 1 and 1 < len(paths[0]) < len(paths[1])
    return [".".join(paths[0])] if is_top and "score" in find_roles(paths[0][-1:], ()) else []


def _doubt(score: str, others: Sequence[str], structure: Structure) -> Iterator[Inference]:
    """Offer the `others` if no version changes the `score`, which may then be the ground truth."""
    if others and structure.owner(score) == "case":
        changing = [column for column in others if structure.owner(column) == "answer"]
        choices: dict[str, dict[str, str]] = {UserText(c): {"metric": c} for c in changing}
        reason = "its name says so, though no version changes it"
        yield Inference("The score", UserText(score), reason, {"metric": score}, choices)


def _refuse_confidence(table: Table, score: str) -> None:
    """Refuse a score column that looks like a classifier's confidence.

    A grader gives all correct predictions the same score, whereas a confidence varies among them.
    """
    frame = table.frame
    if not (truths := [column for column in frame.columns if TRUTH.fullmatch(key(column))]):
        return
    predictions = [column for column in frame.columns if PREDICTION.fullmatch(key(column))] or [
        cells.name
        for cells in frame.head(1000)
        if _OUTPUT.fullmatch(key(cells.name)) and 10 * cells.n_unique() <= len(cells)
    ]
    for prediction, truth in product(predictions, truths):
        right = normalized_text(frame[prediction]) == normalized_text(frame[truth])
        scores = lenient_numbers(frame[score].filter(right)).drop_nulls().round(5)
        # Whole numbers may be ratings, unless they are large enough to be percentages.
        varies = scores.n_unique() > 1 and ((scores % 1 != 0) | (scores > 10)).any()
        if prediction != truth and 10 * len(scores) >= frame.height and varies:
            question = Message(
                "{}: {} varies among right predictions, so it may be the classifier's confidence, "
                "and a rise in it no gain.",
                table.name,
                UserText(score),
            )
            readings = {
                "judge the predictions": {"prediction": prediction, "truth": truth},
                "it is a grader's mark": {"metric": score},
            }
            raise Ambiguous(question, "prediction", readings)


def _no_score_error(table: Table, doubtful: list[str]) -> InputError:
    if doubtful:
        return Ambiguous.among(
            f"{table.name} has no field that is surely its score", "metric", doubtful
        )
    columns = table.frame.columns
    message = Message(
        "{}: no column holds scores. The columns are {}. Name the one that does with {}.",
        table.name,
        listing(columns, 20),
        Option("metric"),
    )
    if any("winner" in key(column) for column in columns):
        message += " If these are verdicts on pairs of answers, use side-by-side."
    elif any("pred" in key(column) for column in columns):
        message += Message(
            " For a classifier, name the columns with {} and {}.",
            Option("prediction"),
            Option("truth"),
        )
    return InputError(message, code="no_scores")


def _several_scores_error(table: Table, columns: list[str], may_be_wide: bool = False) -> Ambiguous:
    question = Message(
        "{}: more than one column could be the score: {}.", table.name, listing(columns, 20)
    )
    readings: dict[str, dict[str, str]] = {UserText(name): {"metric": name} for name in columns}
    answers = find_roles(table.frame.columns, ()).get("answer", []) if may_be_wide else []
    if len(answers) == 1:
        label = Message("each is a version, and {} is the right answer", UserText(answers[0]))
        readings[label] = {"reference_column": answers[0]}
    return Ambiguous(question, "metric", readings)
