"""A study for each metric of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from truegap.errors import InputError, listing
from truegap.estimate.assemble import open_study
from truegap.estimate.named import study_of
from truegap.estimate.statistics.mean import Mean
from truegap.estimate.study import Study
from truegap.scores.cases import Cases, grouped
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores
from truegap.spec.options.option import flag, several
from truegap.spec.options.study import StudyOptions
from truegap.spec.rules import is_floor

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
    asked += [f"--gate {rule}" for rule in several(given.get("gate")) if is_floor(rule)]
    if asked:
        names = [metric.name for metric in scores.metrics]
        raise InputError(
            f"{asked[0]} is about one metric, and there are several: {listing(names, 20)}. Name "
            f"the one that decides first, as in --metric {names[0]}, and then any others."
        )
