"""Which columns hold a classifier's predictions and the truth, and which metrics they give."""

import re
from dataclasses import dataclass, replace
from typing import cast

import polars as pl

from truegap.errors import InputError, listing, quoted
from truegap.formats.table import Table
from truegap.infer.classes import with_classes
from truegap.infer.confidence import PREDICTION, TRUTH, class_names
from truegap.infer.layout import Wanted
from truegap.infer.score_columns import may_be_metric
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.metric_names import is_expense, lower_by_name
from truegap.spec.names import match_name
from truegap.spec.options.option import several
from truegap.spec.options.reading import ReadOptions
from truegap.spec.options.study import StudyOptions
from truegap.spec.roles import find_roles, key, named_column
from truegap.spec.scale import Scale

STATISTICS = ("accuracy", "precision", "recall", "f1", "macro-f1", "auc")
_PASS_FAIL = Scale(0.0, 1.0, pass_fail=True)
_SURELY_TRUTH = re.compile(r"truth|ytrue|true(label|class)")
# The columns that each table is lent, so that its cells reach the table of scores whatever role
# their own columns are given.
_SAID, _MEANT, _RIGHT = "(predicted class)", "(true class)", "prediction = truth"


@dataclass(frozen=True, eq=False)
class Classifier:
    """The `tables` and `options` to read, and what the user gave. `columns` are the two's names."""

    tables: list[Table]
    options: ReadOptions
    given: StudyOptions
    columns: tuple[str, str]

    def scored(self, scores: Scores) -> Scores:
        """The scores that were read, with the classes and the metrics that were asked for."""
        said, meant = (scores.frame[name] for name in (_SAID, _MEANT))
        scores = with_classes(scores, said, meant, self.given.get("positive"), self.columns)
        # A column that was read as the score keeps its values if a statistic takes its place.
        first = f"_metric {scores.metric.name}"
        frame = scores.frame.with_columns(pl.col("score").alias(first))
        frame = frame.drop(_SAID, _MEANT, _RIGHT, strict=False)
        read = [replace(scores.metric, column=first), *scores.others]
        metrics = [
            Metric(statistic, _PASS_FAIL, statistic=statistic, column="_right")
            if (statistic := _statistic(name, self.tables))
            else read.pop(0)
            for name in several(self.given.get("metric"))
        ] or [Metric("accuracy", _PASS_FAIL, statistic="accuracy", column="_right")]
        names = {
            own: first if name == "score" else name
            for own, name in scores.names.items()
            if own not in (_SAID, _MEANT, _RIGHT)
        }
        return replace(
            scores,
            frame=frame.with_columns(score=pl.col(metrics[0].column)),
            metric=metrics[0],
            others=tuple(metrics[1:]),
            names=names,
        )


def find_classifier(tables: list[Table], options: ReadOptions, wanted: Wanted) -> Classifier | None:
    """The classifier that the user named, or that tables with no score plainly hold."""
    given = cast(StudyOptions, options)
    named = several(given.get("metric"))
    asked = any(given.get(name) is not None for name in ("prediction", "truth", "positive"))
    measured = [name for name in named if not _statistic(name, tables)]
    if statistic := _statistic(str(given.get("statistic")), []):
        asked = True
        if measured:
            raise InputError(
                f"--statistic {statistic} is of the columns in --prediction and --truth, and not "
                f"of --metric {measured[0]}. To see both, give --metric {statistic} in its place."
            )
    if not asked and (measured or not all(map(_plainly_classes, tables))):
        return None
    if len(tables) == 1 and given.get("prediction") is None:
        tables = [_row_per_answer(tables[0], given, wanted)]
    # One file may carry the truth for all.
    truths = [_found(table, given, "truth") for table in tables]
    truth = next(filter(None, truths), None) or _column(tables[0], given, "truth")
    lent = []
    for table, meant in zip(tables, truths, strict=True):
        if (said := _column(table, given, "prediction")) == meant:
            raise InputError(f"--prediction and --truth both name {quoted(said)}.")
        known = pl.col(meant) if meant else pl.lit(None)
        frame = table.frame.with_columns(
            **{_SAID: pl.col(said), _MEANT: known, _RIGHT: pl.lit(1.0)}
        )
        metrics = (*table.metrics, _RIGHT) if table.metrics else ()
        higher = (*table.higher_is_better, _RIGHT)
        lent.append(replace(table, frame=frame, metrics=metrics, higher_is_better=higher))
    return Classifier(lent, {**options, "metric": measured or _RIGHT}, given, (said, truth))


def _statistic(name: str, tables: list[Table]) -> str | None:
    """The classifier's statistic that a name means, unless it is a column's."""
    if any(match_name(name, table.frame.columns) for table in tables):
        return None
    return match_name(name.replace("_", "-").replace(" ", "-"), STATISTICS)


def _usual(table: Table, given: StudyOptions, role: str) -> str | None:
    def named(usual: re.Pattern[str]) -> list[str]:
        return [name for name in table.frame.columns if usual.fullmatch(key(name))]

    fitting = named(PREDICTION if role == "prediction" else _SURELY_TRUTH)
    if role == "truth" and not fitting and (said := _found(table, given, "prediction")):
        # A "label" may as well be a person's mark, and a "category" a slice.
        fitting = [one for one in named(TRUTH) if _same_classes(table.frame, said, one)]
        fitting = [one for one in fitting if one != said]
    return fitting[0] if len(fitting) == 1 else None


def _same_classes(frame: pl.DataFrame, said: str, meant: str) -> bool:
    """Whether most predictions are among the truths."""
    predictions = class_names(frame[said]).drop_nulls()
    known = predictions.is_in(class_names(frame[meant]).drop_nulls().unique().to_list())
    return 2 * int(known.sum()) > len(predictions)


def _plainly_classes(table: Table) -> bool:
    """Whether a table has the two columns, truths that recur as classes do, and no score."""
    said, meant = (_usual(table, {}, role) for role in ("prediction", "truth"))
    if not said or not meant or table.metrics or "score" in find_roles(table.frame.columns, ()):
        return False
    rest = table.frame.drop(said, meant).columns
    if any(lower_by_name(name) is not None and not is_expense(name) for name in rest):
        return False
    if not _SURELY_TRUTH.fullmatch(key(meant)) and any(_may_score(table, one) for one in rest):
        return False
    return 3 * table.frame[meant].n_unique() <= table.frame.height


def _may_score(table: Table, column: str) -> bool:
    cells = table.frame[column].head(500).cast(pl.String)
    return may_be_metric(column) and cells.cast(pl.Float64, strict=False).n_unique() > 1


def _found(table: Table, given: StudyOptions, role: str) -> str | None:
    if (typed := given.get(role)) is None:
        return _usual(table, given, role)
    return match_name(table.aliases.get(str(typed), str(typed)), table.frame.columns)


def _column(table: Table, given: StudyOptions, role: str) -> str:
    if (found := _found(table, given, role)) is not None:
        return found
    if (typed := given.get(role)) is not None:
        return named_column(str(typed), table.frame.columns, f"--{role}", table.name)
    raise InputError(
        f"{table.name}: a classifier is judged by --prediction and --truth, so name the column of "
        f"the {role} with --{role}. The columns are {listing(table.frame.columns, 20)}."
    )


def _row_per_answer(table: Table, given: StudyOptions, wanted: Wanted) -> Table:
    """A table with a column of predictions for each version, turned into a row per answer."""
    frame = table.frame
    wide = [found for name in wanted.versions if (found := match_name(name, frame.columns))]
    if len(wide) < 2 or _usual(table, given, "prediction"):
        return table
    rest = frame.drop(wide)
    if not given.get("case_column") and "case" not in find_roles(rest.columns, ()):
        rest = rest.with_row_index("case", 1)
    answers = pl.concat(
        rest.with_columns(version=pl.lit(name), prediction=frame[name].cast(pl.String))
        for name in wide
    )
    return replace(table, frame=answers, locate=lambda row: table.locate(row % frame.height))
