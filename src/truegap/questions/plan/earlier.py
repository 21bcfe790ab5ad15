"""What earlier results say about the next eval."""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, sqrt
from typing import Any, cast

import polars as pl

from truegap.errors import InputError
from truegap.estimate.assemble import load, open_study
from truegap.estimate.study import Study
from truegap.estimate.verdict import judge
from truegap.formats.frames.objects import is_path
from truegap.infer.versions import choose, find_version
from truegap.questions.parts.repeats import repeats_of
from truegap.questions.plan.question import Question
from truegap.scores.cases import Cases
from truegap.scores.table import Scores
from truegap.spec.names import match_name
from truegap.spec.options.option import flag
from truegap.spec.options.plan import PlanOptions
from truegap.spec.options.reading import ReadOptions
from truegap.spec.options.study import StudyOptions
from truegap.stats.estimate import z_quantile
from truegap.stats.planning.correlation import correlation_within
from truegap.stats.rates import wilson
from truegap.stats.sample import Sample, totals
from truegap.units import PERCENT, counted, parse_amount

_READING = (*ReadOptions.__annotations__, "cluster", "missing")


def read_earlier(sources: Sequence[object], given: PlanOptions) -> tuple[Study | None, PlanOptions]:
    """The results of `--from`, if any, and the flags less those that only named their versions."""
    if (earlier := given.get("from_")) is not None:
        several = isinstance(earlier, list | tuple) and all(map(is_path, earlier))
        sources = (*(earlier if several else [earlier]), *sources)
    if not sources:
        if unused := [name for name in _READING if name in given and name != "scale"]:
            hint = " For clusters, give --cluster-size." if unused[0] == "cluster" else ""
            raise InputError(f"{flag(unused[0])} says how to read results: add --from.{hint}")
        return None, given
    reading = cast(StudyOptions, {key: value for key, value in given.items() if key in _READING})
    reading = cast(StudyOptions, {**reading, "unpaired": "unpaired" in given})
    typed = {key: str(value) for key, value in given.items() if key in ("old", "new")}
    columns = given["labels"].split(",") if isinstance(given.get("labels"), str) else []
    versions = (text for text in typed.values() if not _is_score(text))
    scores = load(sources, reading, versions, columns, "unpaired" not in given)
    named = {key: text for key, text in typed.items() if _names_version(text, scores)}
    scores = scores.only(_versions(scores, named, "margin" in given))
    rest = {key: value for key, value in given.items() if key not in named}
    return open_study(scores, reading), cast(PlanOptions, rest)


def _is_score(text: str) -> bool:
    try:
        parse_amount(text, "")
    except InputError:
        return False
    return True


def _names_version(text: str, scores: Scores) -> bool:
    return match_name(text, scores.versions) is not None or not _is_score(text)


def _versions(scores: Scores, named: dict[str, str], margin: bool) -> tuple[str, ...]:
    """Two versions; one if there is no other, or if it alone was named for a margin."""
    if len(named) == 1 and (margin or len(scores.versions) == 1):
        return tuple(find_version(text, scores.versions, flag(key)) for key, text in named.items())
    if not named and len(scores.versions) == 1:
        return scores.versions
    return choose(scores, named.get("old"), named.get("new"))


def with_results(question: Question, study: Study) -> Question:
    """Take the scores, how the versions differ, and any repeats and clusters."""
    scores, scale = study.scores, study.scores.scale
    question = replace(
        question, scale=scale, inputs=scores.inputs, notes=study.notes, from_results=True
    )
    differences = None
    if len(scores.versions) == 2:
        everything = study.pair(*scores.versions)
        found = judge(study, everything)
        ran, sides = [everything.old, everything.new], [found.pairs.old, found.pairs.new]
        question = replace(question, earlier_gap=found.gap)
        if question.design.layout != "unpaired":
            question, differences = (
                question.changed(layout="paired"),
                study.differences(found.pairs),
            )
    else:
        ran = [study.cases[scores.versions[0]]]
        sides = [study.counted_cases(ran[0])]
    if min(side.size for side in sides) < 2:
        raise InputError("--from needs at least two scored cases to measure anything.")
    if left := max(whole.size - side.size for whole, side in zip(ran, sides, strict=True)):
        message = f"Left out {counted(left, 'case')} that a version has no score for."
        question = question.noting("unscored_left_out", message)
    question = _with_scores(_with_reruns(question, study, sides), study, sides, differences)
    if study.design.cluster:
        return _with_clusters(
            question, [differences] if differences else [*map(study.sample, sides)]
        )
    return question


def _with_scores(
    question: Question, study: Study, sides: list[Cases], differences: Sample | None
) -> Question:
    scale, design = question.scale, question.design
    samples = [study.sample(side) for side in sides]
    old, gap = samples[0].mean, samples[-1].mean - samples[0].mean
    question = question.changed(bounds=scale.bounds, gap=gap).told("old", old)
    sentence = f"On {counted(sides[0].size, 'earlier case')}, " + " and ".join(
        f"{side.version} scored {scale.unit.score(sample.mean)}"
        for side, sample in zip(sides, samples, strict=True)
    )
    # A design is of single answers, so what averaging repeats took out of the variance goes back.
    restored = design.rerun_variance * (1 - 1 / design.repeats) * (2 if differences else 1)
    if scale.pass_fail and (design.repeats > 1 or all(side.pass_fail for side in sides)):
        question = replace(question, reported_old=old, reported_gap=gap)
        if differences:
            question = _with_disagreement(question, differences, restored)
            sentence += f", and they disagreed on {PERCENT.score(question.design.measured or 0)}"
    elif design.paired and not differences:
        raise InputError(
            "--from has one version, which cannot show how much two versions' ratings differ. "
            "Give both, or size for separate sets with --unpaired."
        )
    else:
        question = _with_spread(question, [differences] if differences else samples, restored)
        what = "differences" if differences else "scores"
        sentence += f"; the {what} had a standard deviation of {question.design.sd:.3g}"
    return replace(question, evidence=(f"{sentence}.",))


def _with_disagreement(question: Question, differences: Sample, restored: float) -> Question:
    """The grader's noise is in this figure already, so the design takes it as `measured`."""
    changed = min(float(differences.values**2 @ differences.weights) + restored, 1.0)
    interval = wilson(changed * differences.size, differences.size, question.design.alpha)
    return question.told("measured", changed, interval)


def _with_spread(question: Question, samples: list[Sample], restored: float) -> Question:
    variance = sum(sample.variance for sample in samples) / len(samples)
    if not variance:
        raise InputError("--from shows no spread at all, so there is nothing to plan from.")
    # The log of a variance has a standard error of √((kurtosis − 1) / n).
    fourth = sum(float((s.values - s.mean) ** 4 @ s.weights) for s in samples) / len(samples)
    error = sqrt(max(fourth / variance**2 - 1, 1) / sum(sample.size for sample in samples))
    factor, sd = exp(z_quantile(question.design.alpha) * error / 2), sqrt(variance + restored)
    return question.told("sd", sd, (sd / factor, sd * factor))


def _with_reruns(question: Question, study: Study, sides: list[Cases]) -> Question:
    answers = sum(side.total(side.frame["answers"]) for side in sides)
    repeats = round(answers / sum(side.size for side in sides))
    if repeats < 2 or study.scores.aggregated:
        return question
    within = pl.concat(
        repeats_of(study, side).answers.group_by("place").agg(pl.col("score").var())["score"]
        for side in sides
    )
    variance = float(cast(float, within.mean() or 0))
    return question.told("repeats", repeats).told("rerun_variance", variance)


def _with_clusters(question: Question, samples: list[Sample]) -> Question:
    """The next eval is taken to add clusters like these."""
    sample = samples[0]
    sizes = totals(cast(Any, sample.clusters), sample.counts)
    size = float(sizes @ sizes) / sample.size
    if size <= 1:
        return question
    icc, interval = correlation_within(samples, question.design.alpha)
    sentence = (
        f"The cases came in {counted(len(sizes), 'cluster')}, with a correlation of {icc:.2f} "
        "within them."
    )
    question = question.told("cluster_size", size).told("icc", icc, interval)
    return replace(
        question,
        mean_cluster_size=sample.size / len(sizes),
        evidence=(*question.evidence, sentence),
    )
