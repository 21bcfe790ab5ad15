"""From the user's sources and options to a study: its spec, and the estimator that fits."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from truegap.core.cases import Cases, Pairs, group_columns, grouped
from truegap.core.messages import InputError, Option, flag, listing
from truegap.core.names import find_roles, folded, key, match_name
from truegap.core.options import StudyOptions, several
from truegap.core.rules import is_floor
from truegap.core.scores import Scores
from truegap.core.spec import CORRECTIONS, Design, Method
from truegap.estimate.means import Mean
from truegap.estimate.statistics import (
    engine_refusal,
    find_statistic,
    plain_name,
    refuse_invalid,
    with_statistic,
)
from truegap.estimate.study import AlphaAdjustment, Study
from truegap.formats.frames import is_lazy
from truegap.formats.read import read_tables
from truegap.formats.table import Table
from truegap.infer.layout import Wanted
from truegap.infer.metrics import measure
from truegap.infer.resolve import scores_of
from truegap.infer.tidy import long_columns
from truegap.stats.estimate import Fit

# MERGED: The study of another metric or statistic on the same cases, by the name that a user
# typed.


_WAY = re.compile(r"(?i):\s*(lower|higher)$")


def split_name(name: str, is_column: Callable[[str], object]) -> tuple[str, str]:
    """The column and the statistic in a name. A column whose own name it is wins.

    The column is empty where the name is only a statistic, which is then of the deciding metric.

    >>> [split_name(name, {"cost"}.__contains__) for name in ("cost", "latency.p95", "p99")]
    [('cost', 'mean'), ('latency', 'p95'), ('', 'p99')]
    """
    if is_column(name):
        return name, "mean"
    for start in (0, *(cut.end() for cut in re.finditer(r"[._ ]", name))):
        if find_statistic(statistic := plain_name(name[start:])):
            # Beside another metric, the median is that of the answers, like any percentile.
            return name[: max(start - 1, 0)], "p50" if statistic == "median" else statistic
    return name, "mean"


def statistics_named(typed: Sequence[str], tables: Sequence[Table]) -> dict[str, tuple[str, str]]:
    """The values of `--metric` that are a statistic of a column, each with that column and which.

    So `wait.p95:lower` gives `wait:lower` and `p95`. A name in a long table counts as a column.
    """
    columns = [name for table in tables for name in table.frame.columns]

    def is_column(name: str) -> bool:
        if match_name(name, columns) or name.lower() in find_roles(columns, ()):
            return True
        for table in tables:
            if long := long_columns(table, ()):
                names = table.frame[long[0]].drop_nulls().unique()
                if match_name(name, map(str, names)):
                    return True
        return False

    found = {}
    for text in typed:
        name = _WAY.sub("", text)
        column, statistic = split_name(name, is_column)
        if re.match(r"p\d|pass", statistic) and is_column(column):
            found[text] = column + text[len(name) :], statistic
    return found


def with_statistics(
    scores: Scores, typed: Sequence[str], named: Mapping[str, tuple[str, str]]
) -> Scores:
    """A metric for each of `typed`, from scores that were read with only the columns of `named`."""
    columns = {text: folded(_WAY.sub("", named.get(text, (text,))[0])) for text in typed}
    read = dict(zip(dict.fromkeys(columns.values()), scores.metrics, strict=True))
    metrics = [
        replace(read[column], name=_WAY.sub("", text), statistic=named[text][1])
        if text in named
        else read[column]
        for text, column in columns.items()
    ]
    return replace(scores, metric=metrics[0], others=tuple(metrics[1:]))


def study_named(study: Study, name: str, flag: str) -> Study:
    """The study of `cost`, `latency.p95` or `recall`, as typed in `flag`."""
    scores = study.scores
    column, statistic = split_name(name, scores.find)
    if column:
        scores = measure(scores, column, flag, amount=bool(re.match(r"p\d", statistic)))
    if column and "_truth" in scores.frame:
        # In `confidence.auc`, the column takes the place of the predictions.
        frame = scores.frame.drop("_prediction", strict=False)
        scores = replace(scores, frame=frame.with_columns(_confidence="score"))
    # A column's bare name means its mean, unless the team's settings say otherwise.
    told = column == name and scores.find(name) != "score"
    return study_of(study, scores, None if told else statistic)


def study_of(study: Study, scores: Scores, statistic: str | None = None) -> Study:
    """A study of other `scores` of the same answers, in the same design. Labels do not apply."""
    scores, estimator = with_statistic(scores, statistic)
    name = "conservative" if study.method.name == "conservative" else "default"
    method = replace(study.method, name=name)
    refuse_invalid(estimator, scores, study.design, method, corrects=False)
    return Study(scores, estimator, study.design, method, study.allowances)


# MERGED: From the user's sources and options to a study: its spec, and the estimator that fits.


def load(
    sources: Sequence[object],
    given: StudyOptions,
    versions: Iterable[str | None] = (),
    columns: Sequence[str] = (),
    paired: bool = True,
    several: bool = False,
    dated: bool = False,
) -> Scores:
    """Read the sources. `versions` and `columns` are those that the user has named.

    The rest is as in `Wanted`. Lazy frames are reduced inside their engine.
    """
    labels, per = given.get("labels"), given.get("per")
    named = [
        given.get("cluster"),
        given.get("by"),
        per,
        labels if isinstance(labels, str) else None,
    ]
    named += [*columns, *(split_name(name, lambda _: False)[0] for name in columns)]
    wanted = Wanted(
        versions=tuple(name for name in versions if name is not None),
        columns=tuple(filter(None, named)),
        several=several,
        paired=paired,
        dated=dated,
    )
    if any(map(is_lazy, sources)):
        from truegap.infer.lazy_scores import read_in_engine

        if labels is not None:
            raise InputError("Labels belong to single answers, so collect the lazy frame first.")
        for option in ("prediction", "truth", "per"):
            if given.get(option) is not None:
                raise InputError(engine_refusal(f"--{option}"))
        return read_in_engine(sources, given, wanted, paired)
    if per is None:
        return _read(sources, given, wanted)
    # What is divided is an amount, however few of its values are large.
    given = {**given, "scale": given.get("scale") or "0-inf"}
    scores = _read(sources, given, wanted)
    first, *others = (
        metric if key(metric.name) == key(per) and scores.others else replace(metric, per=per)
        for metric in scores.metrics
    )
    return replace(scores, metric=first, others=tuple(others))


def _read(sources: Sequence[object], given: StudyOptions, wanted: Wanted) -> Scores:
    tables, typed = read_tables(sources, given), several(given.get("metric"))
    named = statistics_named(typed, tables)
    if not named:
        return scores_of(tables, given, wanted)
    given = {**given, "metric": [named[text][0] if text in named else text for text in typed]}
    return with_statistics(scores_of(tables, given, wanted), typed, named)


def open_study(scores: Scores, given: StudyOptions) -> Study:
    """Apply the shared options to results that have been read."""
    method, design = Method.parse(given), Design.parse(given)
    scores, estimator = with_statistic(scores, given.get("statistic"))
    told = any(given.get(name) is not None for name in ("labels", "false_fail", "false_pass"))
    corrects = bool(
        told or given.get("signal") or given.get("random_labels") or method.name in CORRECTIONS
    )
    refuse_invalid(estimator, scores, design, method, corrects)
    if estimator.resamples and method.name == "default":
        method = replace(method, name="bootstrap")
    cluster, by = group_columns(scores, given.get("cluster"), given.get("by"))
    design = replace(design, cluster=cluster, by=by)
    study = Study(
        grouped(scores, cluster, by),
        estimator,
        design,
        method,
        allowances_for(design),
        scores.notes,
    )
    if given.get("weights") is not None:
        from truegap.estimate.weights import weigh

        weights, notes = weigh(study, given["weights"])
        study = replace(
            study, design=replace(design, weights=weights), notes=(*study.notes, *notes)
        )
    if corrects:
        from truegap.estimate.correction import correct

        return correct(study, given)
    return study


def allowances_for(design: Design) -> tuple[AlphaAdjustment, ...]:
    allowances: list[AlphaAdjustment] = []
    if design.sequential:
        from truegap.estimate.sequential import allow_for_looks

        allowances.append(allow_for_looks)
    if design.tried > 1:
        allowances.append(_best_of_many)
    return tuple(allowances)


def _best_of_many(study: Study, pairs: Pairs, fit: Fit) -> Fit:
    """Bonferroni's allowance for having picked the best of those tried (Dunn 1961)."""
    return fit.spending(lambda alpha: alpha / study.design.tried)


# MERGED: A study for each metric of a table.


# The options that speak of one metric.
_OF_ONE = ("labels", "false_fail", "false_pass", "sequential", "gap", "margin", "per")


def open_studies(scores: Scores, given: StudyOptions) -> list[Study]:
    """The first metric's study, with any correction, and then the others in the same design."""
    if not scores.others:
        return [open_study(scores, given)]
    if not scores.first_decides:
        refuse_options_of_one(scores, dict(given))
    first = open_study(in_its_suites(scores.measuring(scores.metric)), given)
    # Reading the clusters and slices once is enough, unless the metrics cover different suites.
    whole = first.scores
    if whole.frame.height < scores.frame.height:
        whole = grouped(scores, first.design.cluster, first.design.by)
    shared = None if scores.first_decides else given.get("statistic")
    studies = [first]
    for metric in scores.others:
        statistic = shared if metric.statistic == "mean" else None
        study = study_of(first, in_its_suites(whole.measuring(metric)), statistic)
        if first.design.weights and "_suite" in whole.frame:
            from truegap.estimate.weights import weigh

            weights = weigh(study, given["weights"])[0]
            study = replace(study, design=replace(study.design, weights=weights))
        studies.append(study)
    return studies


def lined_up(studies: Sequence[Study]) -> Iterator[Pairs]:
    """Each study's two versions. Matching ids is the slow part, so means share one matching."""
    first = studies[0]
    height, places = first.scores.frame.height, None
    alike = [type(one.estimator) is Mean and one.scores.frame.height == height for one in studies]
    if sum(alike) > 1 and "_suite" not in first.scores.frame:
        rows = first.scores.frame.with_columns(score=pl.int_range(height).cast(pl.Float64))
        numbered = Study(replace(first.scores, frame=rows), Mean(), first.design)
        if sum(side.size for side in numbered.cases.values()) == height:
            places = numbered.pair(*first.scores.versions)
    for study, shares in zip(studies, alike, strict=True):
        if places and shares:
            old, new = (_scored_from(side, study.scores) for side in (places.old, places.new))
            yield Pairs(old, new, places.paired)
        else:
            yield study.pair(*study.scores.versions)


def _scored_from(places: Cases, scores: Scores) -> Cases:
    """`places` has each case's row of the table where its score would be."""
    values = scores.frame["score"].gather(places.frame["score"].cast(pl.UInt32))
    unscored = (values.is_null() & (places.frame["answers"] > 0)).cast(pl.UInt32)
    frame = places.frame.with_columns(score=values, unscored=unscored)
    return replace(places, frame=frame, pass_fail=scores.scale.pass_fail)


def in_its_suites(scores: Scores) -> Scores:
    """Less the suites that do not measure this metric. Their answers are not unscored ones."""
    if "_suite" not in scores.frame:
        return scores
    kept = scores.frame.filter(pl.col("score").is_not_null().any().over("_suite"))
    return replace(scores, frame=kept) if kept.height else scores


def refuse_options_of_one(scores: Scores, given: dict[str, Any]) -> None:
    asked = [flag(name) for name in _OF_ONE if given.get(name) is not None]
    asked += [Option("gate", rule) for rule in several(given.get("gate")) if is_floor(rule)]
    if asked:
        names = [metric.name for metric in scores.metrics]
        raise InputError(
            "{} is about one metric, and there are several: {}. Name the one that decides first, "
            "as in {}, and then any others.",
            asked[0],
            listing(names, 20),
            Option("metric", names[0]),
        )
