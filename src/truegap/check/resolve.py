"""From the inputs and options of `check` to every answer, and to the analyses to repeat."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

import polars as pl

from truegap.check import CheckOptions
from truegap.check.ungraded import graded
from truegap.compare import CompareOptions
from truegap.compare.resolve import CompareSpec
from truegap.compare.suites import scores_of_runs
from truegap.core.messages import (
    Ambiguous,
    InputError,
    Message,
    Note,
    Option,
    UserText,
    as_options,
    joined,
    listing,
)
from truegap.core.options import StudyOptions, several
from truegap.core.scores import Scores
from truegap.core.spec import Spec
from truegap.estimate.assemble import Dataset, in_its_suites
from truegap.infer.classifier import find_class_columns
from truegap.infer.identity import latest_runs, merge_duplicate_cases
from truegap.infer.layout import AnalysisNeeds
from truegap.infer.texts import text_columns
from truegap.infer.verdicts import holds_matches
from truegap.infer.versions import choose_old_and_new, typed_version_names
from truegap.pipeline.read import Inputs
from truegap.pipeline.resolve import resolve_scores, resolve_spec
from truegap.rank import RankOptions
from truegap.rank.resolve import RankSpec, pools, ranking_of


@dataclass(frozen=True, kw_only=True)
class CheckSpec(Spec):
    """What to check.

    Attributes:
        pair: The old and the new version of a verdict to test, if there is one.
        excluded: The ids that the user has already excluded, which a new list must keep.
    """

    pair: tuple[str, str] | None = None
    excluded: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class CheckedRuns(Dataset):
    """Every answer, with re-runs and repeated questions kept apart.

    Attributes:
        analysed: The scores as other commands take them: of each version's latest run, and with one
            id for each question. The column `_own_id` keeps the ids from before.
        for_rank: Reads some of those scores as `rank` would.
        for_compare: Reads some of them as `compare` would, for an old and a new version.
    """

    analysed: Scores = field(kw_only=True)
    for_rank: Callable[[Scores], tuple[Dataset, RankSpec]] = field(kw_only=True)
    for_compare: Callable[[Scores, tuple[str, ...]], tuple[Dataset, Spec]] = field(kw_only=True)


def resolve_check(inputs: Inputs, options: CheckOptions) -> tuple[CheckedRuns, CheckSpec]:
    """Give the columns of the `inputs` their roles, and choose the metric to check by."""
    if all(map(holds_matches, inputs.tables)):
        raise InputError(
            "These are verdicts on pairs of versions, and check needs each version's own answer or "
            "score for each case. To rank the versions, use truegap rank."
        )
    tables, reading = graded(inputs.tables, options)
    inputs, options = replace(inputs, tables=tuple(tables)), cast(CheckOptions, reading)
    scores = _one_metric(_by_commit(_every_answer(inputs, options), inputs), options)
    if not scores.frame["score"].count():
        raise InputError("No answer has a score, so there is nothing to check. Look for errors.")
    if scores.keyed == "none" and len(scores.versions) > 1:
        raise InputError(
            "The cases have no ids, so the versions' answers to one case cannot be set side by "
            "side. Name the column that identifies a case with {}.",
            Option("case_column"),
        )
    scores = scores.with_notes(*_doubts(scores))

    def for_rank(some: Scores) -> tuple[Dataset, RankSpec]:
        return ranking_of(inputs, some, cast(RankOptions, options))

    def for_compare(some: Scores, versions: tuple[str, ...]) -> tuple[Dataset, Spec]:
        return resolve_spec(inputs, some.only(versions), options, CompareSpec)

    pair, excluded = (
        _pair(scores, inputs, options),
        inputs.exclusion.ids if inputs.exclusion else (),
    )
    _, spec = resolve_spec(inputs, scores, options, CheckSpec, pair=pair, excluded=excluded)
    analysed = _as_analysed(scores, options)
    scores = _with_texts(scores, inputs, options)
    return CheckedRuns(scores, analysed=analysed, for_rank=for_rank, for_compare=for_compare), spec


def _with_texts(scores: Scores, inputs: Inputs, options: CheckOptions) -> Scores:
    """The scores, with an `answer` and a `reference` wherever other columns hold those.

    Beside a score, a classifier's predictions and truths are found as they are without one.
    """
    frame = scores.frame
    if scores.classifier or ("answer" in frame and "reference" in frame):
        return scores
    columns = text_columns(scores, (scores.versions * 2)[-2:])
    if not columns.keys() >= {"answer", "reference"}:
        reading = cast(StudyOptions, options)
        predictions, truth = find_class_columns(inputs.tables, reading, AnalysisNeeds())
        found = [scores.find(name) for name in (*predictions, truth or "")]
        if len(found) == 2 and None not in found and "score" not in found:
            columns = dict(zip(("answer", "reference"), map(str, found), strict=True)) | columns
    return replace(scores, frame=frame.with_columns(**columns))


def _as_analysed(scores: Scores, options: CheckOptions) -> Scores:
    scores = replace(scores, frame=scores.frame.with_columns(_own_id="case"))
    # Where the latest run is not clear, all are averaged, as they are for the findings.
    with suppress(InputError):
        scores = latest_runs(scores, scores.versions)
    return scores if options.get("pair_by") == "id" else merge_duplicate_cases(scores)


def _every_answer(inputs: Inputs, options: CheckOptions) -> Scores:
    if len(inputs.folders) == 2:
        return scores_of_runs(inputs, cast(CompareOptions, options), 2)[0]
    if pools(options):
        options = {**options, "split": None}
    reading = cast(StudyOptions, options)
    return resolve_scores(inputs, reading, several_metrics=True, dated=True, keeps_ids=True)


def _by_commit(scores: Scores, inputs: Inputs) -> Scores:
    """The scores, in which the stored runs of one commit are repeats of one version."""
    stored = {table.name: table.version for table in inputs.tables if table.recording}
    if len(set(stored.values())) == len(stored):
        return scores
    names = {
        version: stored.get(scores.inputs[origin].name) or version
        for origin, version in scores.frame.select("_origin", "version").unique().rows()
    }
    frame = scores.frame.with_columns(pl.col("version").replace(names))
    versions = tuple(dict.fromkeys(names[name] for name in scores.versions if name in names))
    return replace(scores, frame=frame.drop("date", strict=False), versions=versions, runs=())


def _one_metric(scores: Scores, options: CheckOptions) -> Scores:
    """The scores in the metric that decides or, if none does, the first that can pass or fail."""
    if not scores.others:
        return scores
    metric = scores.metric
    if not (scores.first_decides or several(options.get("metric"))):
        graded_ones = (each for each in scores.metrics if each.scale.lower_is_better is not None)
        metric = min(graded_ones, key=lambda each: not each.scale.pass_fail, default=metric)
    message = Message(
        "Only {} was checked. To check {}, name one with {}.",
        UserText(metric.name),
        listing(each.name for each in scores.metrics if each is not metric),
        Option("metric"),
    )
    return in_its_suites(scores.measuring(metric)).with_notes(Note("other_metrics", message))


def _pair(scores: Scores, inputs: Inputs, options: CheckOptions) -> tuple[str, str] | None:
    """The versions that were named, or the only two, or the latest two commits of the store."""
    old, new = typed_version_names(options.get("old"), options.get("new"))
    if old is not None or new is not None:
        return choose_old_and_new(scores, old, new)
    if len(scores.versions) == 2:
        # The output names both, so either order is a true statement.
        with suppress(Ambiguous):
            return choose_old_and_new(scores, None, None)
    elif len(scores.versions) < 2 or not all(table.recording for table in inputs.tables):
        return None
    return scores.versions[-2], scores.versions[-1]


def _doubts(scores: Scores) -> Iterator[Note]:
    """A note on each guess at the file's meaning that has a plausible alternative."""
    for inference in dict.fromkeys(scores.inferences):
        for value, overrides in () if inference.limits_only else inference.alternatives.items():
            message = Message(
                "{} was read as {}. To read it as {}, add {}.",
                *(inference.subject, inference.value, value, joined(as_options(overrides))),
            )
            yield Note("other_reading", message)
