"""What earlier results say about the next eval."""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, sqrt
from typing import Any, cast

import polars as pl

from truegap.analysis.options import Options, StudyOptions
from truegap.analysis.plan.question import PlanOptions, Question, flag
from truegap.analysis.repeats import repeats_of
from truegap.analysis.study import Study, load, open_study
from truegap.analysis.verdict import judge
from truegap.errors import InputError
from truegap.readers.objects import is_path
from truegap.readers.options import ReadOptions
from truegap.scores.cases import Cases
from truegap.scores.table import Scores, match_name
from truegap.scores.versions import choose, find_version
from truegap.stats.estimate import z_quantile
from truegap.stats.planning.correlation import correlation_within
from truegap.stats.rates import wilson
from truegap.stats.sample import Sample, totals
from truegap.units import PERCENT, counted, parse_amount

_READING = (*ReadOptions.__annotations__, "cluster", "missing")


def with_evidence(
    question: Question, sources: Sequence[object], given: PlanOptions
) -> tuple[Question, PlanOptions]:
    """Read `--from` and `--labels`. Also returns the flags, less those that named versions."""
    earlier = given.get("from_")
    if earlier is not None:
        several = isinstance(earlier, list | tuple) and all(map(is_path, earlier))
        sources = (*(earlier if several else [earlier]), *sources)
    stated: dict[str, Any] = dict(given)
    if not sources and "labels" not in given:
        if unused := [name for name in _READING if name in given and name != "scale"]:
            hint = " For clusters, give --cluster-size." * (unused[0] == "cluster")
            raise InputError(f"{flag(unused[0])} says how to read results: add --from.{hint}")
        return question, given
    reading = cast(StudyOptions, {name: stated[name] for name in _READING if name in stated})
    typed = [None if name not in stated else str(stated[name]) for name in ("old", "new")]
    scores = None
    if sources:
        columns = [given["labels"]] if isinstance(given.get("labels"), str) else []
        scores = load(sources, reading, [name for name in typed if not _is_score(name)], columns)
        names = [name if _names_version(name, scores) else None for name in typed]
        stated = {
            key: value
            for key, value in stated.items()
            if not dict(zip(("old", "new"), names, strict=True)).get(key)
        }
        scores = scores.only(_versions(scores, names, question.design.layout == "single"))
        options = replace(Options.parse(reading), unpaired=bool(given.get("unpaired")))
        question = _from_results(question, open_study(scores, reading, options))
    if "labels" in given:
        from truegap.analysis.plan.audited import with_audit

        question = with_audit(question, given["labels"], scores, reading)
    return question, cast(PlanOptions, stated)


def _is_score(text: str | None) -> bool:
    try:
        parse_amount(text or "", "")
    except InputError:
        return False
    return True


def _names_version(text: str | None, scores: Scores) -> bool:
    return text is not None and (
        match_name(text, scores.versions) is not None or not _is_score(text)
    )


def _versions(scores: Scores, names: list[str | None], alone: bool) -> tuple[str, ...]:
    """One version if there is no other, or if a margin is asked for the one that was named."""
    named = [name for name in names if name is not None]
    if len(named) < 2 and (len(scores.versions) == 1 or (alone and named)):
        return (find_version(named[0], scores.versions, "--old"),) if named else scores.versions
    return choose(scores, *names)


def _from_results(question: Question, study: Study) -> Question:
    scores, scale = study.scores, study.scores.scale
    question = replace(question, scale=scale, inputs=scores.inputs, notes=study.notes)
    if len(scores.versions) == 2:
        everything = study.pair(*scores.versions)
        pairs = judge(study, everything).pairs
        sides, ran = [pairs.old, pairs.new], max(everything.old.size, everything.new.size)
        if question.design.layout == "single":
            question = question.changed(layout="paired")
    else:
        whole = study.cases[scores.versions[0]]
        sides, ran = [study.counted_cases(whole)], whole.size
    samples = [study.sample(side) for side in sides if side.size > 1]
    if len(samples) < len(sides):
        raise InputError("--from needs at least two scored cases to measure anything.")
    means = [sample.mean for sample in samples]
    question = question.changed(bounds=scale.bounds, gap=means[-1] - means[0]).told("old", means[0])
    found = " and ".join(
        f"{side.version} scored {scale.unit.score(mean)}"
        for side, mean in zip(sides, means, strict=True)
    )
    sentence = f"On {counted(sides[0].size, 'earlier case')}, {found}"
    differences = len(sides) == 2 and question.design.paired
    spreads = [study.differences(pairs)] if differences else samples
    question = _with_reruns(question, study, sides)
    design = question.design
    # Per answer: what averaging each case's repeats took out of the variance goes back in.
    restored = design.rerun_variance * (1 - 1 / design.repeats) * (2 if differences else 1)
    if scale.pass_fail and (design.repeats > 1 or all(side.pass_fail for side in sides)):
        question = replace(question, reported_old=means[0], reported_gap=design.gap)
        if differences:
            question = _with_disagreement(question, spreads[0], restored)
            sentence += f", and they disagreed on {PERCENT.score(question.design.measured or 0)}"
    else:
        if design.paired and not differences:
            raise InputError(
                "--from has one version, which cannot show how much two versions' ratings differ. "
                "Give both, or size for separate sets with --unpaired."
            )
        question = _with_spread(question, spreads, restored)
        what = "differences" if differences else "scores"
        sentence += f"; the {what} had a standard deviation of {question.design.sd:.3g}"
    question = replace(question, evidence=(f"{sentence}.",))
    if left := ran - max(side.size for side in sides):
        message = f"{counted(left, 'case')} without a score in each version did not count."
        question = question.noting("unscored_left_out", message)
    return _with_clusters(question, spreads) if study.cluster else question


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
