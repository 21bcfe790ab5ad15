"""Estimating a plan's inputs from a pilot run of the eval, and its grader's from an audit."""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, sqrt
from typing import cast

import polars as pl
from scipy.special import fdtri

from truegap.audit.report_card import AuditReport, report_on
from truegap.audit.resolve import correcting_command
from truegap.core.cases import Cases
from truegap.core.messages import InputError, Option, UserText
from truegap.core.scores import Scores
from truegap.core.units import PERCENT, counted
from truegap.estimate.repeats import repeats_of
from truegap.estimate.study import Study
from truegap.estimate.verdict import judge
from truegap.labels.resolve import match_labels
from truegap.labels.sampling import LabelSample, label_sample
from truegap.labels.source import LabelSource
from truegap.labels.stored import labelled_scores
from truegap.labels.values import Labels
from truegap.plan.spec import PlanSpec
from truegap.render.phrases import score_text
from truegap.stats.estimate import Limits, z_quantile
from truegap.stats.planned_eval import ErrorRates
from truegap.stats.rates import wilson
from truegap.stats.sample import Sample, totals

# With fewer cases labelled on both versions, an audit gives only its three pooled rates.
_MIN_LABELLED_PAIRS = 30
_RATE_PHRASES = {
    "false_fail": "fails {} of right answers",
    "false_pass": "passes {} of wrong answers",
    "shared": "shares {} of its mistakes between versions",
}


def with_audit(
    spec: PlanSpec, source: LabelSource, pilot: Scores | None, flags: Sequence[str]
) -> tuple[Scores, PlanSpec]:
    """Add what people's labels measure: the grader's error rates, and any bias between versions.

    Args:
        spec: The spec so far.
        source: The labels. With no pilot it must be an audit file, which holds scores of its own.
        pilot: The scores that the labels are for.
        flags: The flags that say how to read the pilot, for the command that corrects it.

    Returns:
        The scores that were audited, and the spec.
    """
    if pilot is not None:
        scores, labels = pilot, match_labels(pilot, source)
        files = [file.name for file in pilot.inputs]
    elif source.audit is not None:
        with source.audit.opened() as audit:
            scores, labels = labelled_scores(audit)
            draw = audit.latest_draw
        files, flags = [file.name for file in draw.sources], draw.reading
    else:
        raise InputError(
            "{} names {}, which is not an audit file. A column or a table of labels needs the "
            "graded results too: add {}.",
            Option("labels"),
            "something" if source.path is None else UserText(source.path),
            Option("from_"),
        )
    report = report_on(scores, labels, spec.planned.alpha)
    spec = _with_error_rates(spec, report, scores, labels)
    versions = [graded.version for graded in report.versions]
    spec = replace(
        spec,
        biased=report.biased if len(versions) > 1 else None,
        corrected_command=correcting_command(files, flags, versions, source.path or "LABELS"),
        notes=tuple(dict.fromkeys((*spec.notes, *report.notes))),
        inputs=spec.inputs or scores.inputs,
    )
    if len(versions) == 2:
        spec = _with_labelled_pairs(spec, label_sample(scores, labels, versions))
    return scores, _with_bias(spec, report)


def with_pilot(spec: PlanSpec, study: Study) -> PlanSpec:
    """Add what a pilot measures: scores, their discordance or spread, repeats and clustering.

    Args:
        spec: The spec so far.
        study: The pilot, with one version or two.
    """
    scores = study.scores
    spec = replace(
        spec, scale=scores.scale, inputs=scores.inputs, notes=study.notes, has_pilot=True
    )
    differences = None
    if len(scores.versions) == 2:
        all_pairs = study.pair(*scores.versions)
        judgement = judge(study, all_pairs)
        ran, sides = [all_pairs.old, all_pairs.new], [judgement.pairs.old, judgement.pairs.new]
        spec = replace(spec, pilot_gap=judgement.gap)
        if spec.planned.pairing != "unpaired":
            spec, differences = (
                spec.with_planned(pairing="paired"),
                study.differences(judgement.pairs),
            )
    else:
        ran = [study.cases[scores.versions[0]]]
        sides = [study.counted_cases(ran[0])]
    if min(side.size for side in sides) < 2:
        raise InputError("{} needs at least two scored cases to measure anything.", Option("from_"))
    if unscored := max(whole.size - side.size for whole, side in zip(ran, sides, strict=True)):
        message = f"Left out {counted(unscored, 'case')} that a version has no score for."
        spec = spec.with_note("unscored_left_out", message)
    samples = [study.sample(side) for side in sides]
    spec = _with_scores(_with_repeats(spec, study, sides), sides, samples, differences)
    if study.design.cluster:
        return _with_clusters(spec, [differences] if differences else samples)
    return spec


def intraclass_correlation(samples: Sequence[Sample], alpha: float) -> tuple[float, Limits]:
    """The intraclass correlation by one-way analysis of variance, with its interval from F.

    Args:
        samples: Clustered samples, such as one for each version. Their sums of squares are pooled.
        alpha: The two-sided significance level.

    Returns:
        The estimate and its confidence limits. A negative value is raised to zero, so that a plan
        never counts on clustering to save cases.

    References:
        Searle and others (1992), Variance Components.

    >>> import numpy as np
    >>> sample = Sample(np.array([0.0, 2.0, 4.0, 6.0]), np.ones(4), np.array([0, 0, 1, 1]))
    >>> round(intraclass_correlation([sample], alpha=0.05)[0], 3)  # F is 8: (8 − 1) / (8 + 1)
    0.778
    """
    between = within = df_between = df_within = size_adjustment = 0.0
    for sample in samples:
        assert sample.clusters is not None
        sizes = totals(sample.clusters, sample.counts)
        means = totals(sample.clusters, sample.counts * sample.values) / sizes
        between += float(sizes @ (means - sample.mean) ** 2)
        within += float(sample.counts @ (sample.values - means[sample.clusters]) ** 2)
        df_between += len(sizes) - 1
        df_within += sample.size - len(sizes)
        size_adjustment += sample.size - float(sizes @ sizes) / sample.size
    if not within:
        return float(between > 0), (float(between > 0), 1.0)

    def correlation(f_ratio: float) -> float:
        return (f_ratio - 1) / (f_ratio - 1 + size_adjustment / df_between) if f_ratio > 1 else 0.0

    f_ratio = between / df_between / (within / df_within)
    low, high = (
        f_ratio / float(fdtri(df_between, df_within, tail)) for tail in (1 - alpha / 2, alpha / 2)
    )
    return correlation(f_ratio), (correlation(low), correlation(high))


def _with_error_rates(
    spec: PlanSpec, report: AuditReport, scores: Scores, labels: Labels
) -> PlanSpec:
    if not scores.scale.pass_fail or report.counts.correct is None:
        raise InputError(
            "{} gives a grader's error rates, which only pass/fail scores and labels have. For "
            "ratings, use {} or {} alone.",
            Option("labels"),
            Option("from_"),
            Option("sd"),
        )
    if any(note.code == "labels_not_random" for note in report.notes):
        raise InputError(
            "The labels in {} are no random draw, so their error rates may not be the grader's. "
            "Pick cases with truegap audit draw, or give rates that you trust with {} and {}.",
            labels.source,
            Option("false_fail"),
            Option("false_pass"),
        )
    phrases = []
    for name, phrase in _RATE_PHRASES.items():
        if (rate := getattr(report, name)) is not None:
            spec = spec.with_input(name, rate.estimate, (rate.low, rate.high))
            phrases.append(phrase.format(score_text(rate, PERCENT)))
    if not phrases:
        raise InputError("No answer in {} has both a score and a clear label.", labels.source)
    *others, last = phrases
    rates = f"{', '.join(others)} and {last}" if others else last
    return spec.with_evidence(f"By {counted(report.counts.labelled, 'label')}, the grader {rates}.")


def _with_labelled_pairs(spec: PlanSpec, sample: LabelSample) -> PlanSpec:
    """Add the joint table of labels and scores, from the cases labelled on both versions."""
    answers = sample.seen.with_columns(weight=sample.weighting.weights).drop_nulls("label")
    old, new = (
        answers.filter(version=name).unique("case", keep="first") for name in sample.versions
    )
    pairs = old.join(new, "case", suffix="_new")
    spec = replace(spec, audit_skips_identical=any(sample.identical))
    if pairs.height < _MIN_LABELLED_PAIRS:
        return spec
    outcomes = pl.col("label", "label_new", "score", "score_new").round().cast(int)
    weighted_count = pl.col("weight").sum() * pairs.height / pairs["weight"].sum()
    rows = pairs.group_by(outcomes).agg(weighted_count).rows()
    confusion = {(row[:2], row[2:4]): row[4] for row in rows}
    spec = replace(spec, confusion=tuple(confusion.items()))
    if not spec.biased:
        return spec
    # The true discordance cannot be recovered from a biased grader's, so take it from the labels.
    discordant = sum(count for (truth, _), count in confusion.items() if truth[0] != truth[1])
    drawn = sample.answers["case"].n_unique()
    discordance = discordant / pairs.height * (drawn / (drawn + sum(sample.identical)))
    return spec.with_planned(measured_discordance=None).with_input("discordance", discordance)


def _with_bias(spec: PlanSpec, report: AuditReport) -> PlanSpec:
    pattern = next((pattern for pattern in report.patterns if pattern.kind == "version"), None)
    if pattern is None or (bias := pattern.favour) is None:
        return spec
    if not report.biased:
        return spec.with_note(
            "bias_not_ruled_out",
            "The audit shows no bias that matters, but cannot rule out a favour of up to "
            f"{PERCENT.size(max(-bias.low, bias.high))} for one version. More cases would not "
            "remove that; compare --labels does.",
        )
    spec = spec.with_evidence(
        "Between two equally good versions it would report a gap of about "
        f"{PERCENT.size(bias.estimate)}."
    )
    old = report.versions[0]
    if spec.observed_old is not None and old.false_fail and old.false_pass:
        on_old = ErrorRates(old.false_fail.estimate, old.false_pass.estimate)
        if on_old.j > 0:
            spec = spec.with_planned(old=min(max(on_old.true_rate(spec.observed_old), 0.0), 1.0))
    # The gap that a biased grader reported cannot serve as a target.
    return replace(spec, observed_old=None, observed_gap=None).with_planned(gap=0.0)


def _with_repeats(spec: PlanSpec, study: Study, sides: list[Cases]) -> PlanSpec:
    answers = sum(side.total(side.frame["answers"]) for side in sides)
    repeats = round(answers / sum(side.size for side in sides))
    if repeats < 2 or study.scores.aggregated:
        return spec
    within_cases = pl.concat(
        repeats_of(study, side).answers.group_by("place").agg(pl.col("score").var())["score"]
        for side in sides
    )
    variance = float(cast(float, within_cases.mean() or 0))
    return spec.with_input("repeats", repeats).with_input("rerun_variance", variance)


def _with_scores(
    spec: PlanSpec, sides: list[Cases], samples: list[Sample], differences: Sample | None
) -> PlanSpec:
    scale, design = spec.scale, spec.planned
    old, gap = samples[0].mean, samples[-1].mean - samples[0].mean
    spec = spec.with_planned(bounds=scale.bounds, gap=gap).with_input("old", old)
    sentence = f"On {counted(sides[0].size, 'earlier case')}, " + " and ".join(
        f"{side.version} scored {scale.unit.score(sample.mean)}"
        for side, sample in zip(sides, samples, strict=True)
    )
    # A design describes single answers, so add back the variance that averaging repeats removed.
    averaged_out = design.rerun_variance * (1 - 1 / design.repeats) * (2 if differences else 1)
    if scale.pass_fail and (design.repeats > 1 or all(side.pass_fail for side in sides)):
        spec = replace(spec, observed_old=old, observed_gap=gap)
        if differences:
            mean_square = float(differences.values**2 @ differences.weights)
            discordance = min(mean_square + averaged_out, 1.0)
            interval = wilson(discordance * differences.size, differences.size, design.alpha)
            spec = spec.with_input("measured_discordance", discordance, interval)
            sentence += f", and they disagreed on {PERCENT.score(discordance)}"
    elif design.paired and not differences:
        raise InputError(
            "{} has one version, which cannot show how much two versions' ratings differ. Give "
            "both, or size for separate sets with {}.",
            Option("from_"),
            Option("unpaired", True),
        )
    else:
        spec = _with_sd(spec, [differences] if differences else samples, averaged_out)
        subject = "differences" if differences else "scores"
        sentence += f"; the {subject} had a standard deviation of {spec.planned.sd:.3g}"
    return spec.with_evidence(f"{sentence}.")


def _with_sd(spec: PlanSpec, samples: list[Sample], averaged_out: float) -> PlanSpec:
    variance = sum(sample.variance for sample in samples) / len(samples)
    if not variance:
        raise InputError(
            "{} shows no spread at all, so there is nothing to plan from.", Option("from_")
        )
    # The log of a variance has a standard error of √((kurtosis − 1) / n).
    moments = (float((sample.values - sample.mean) ** 4 @ sample.weights) for sample in samples)
    kurtosis = sum(moments) / len(samples) / variance**2
    standard_error = sqrt(max(kurtosis - 1, 1) / sum(sample.size for sample in samples))
    factor = exp(z_quantile(spec.planned.alpha) * standard_error / 2)
    sd = sqrt(variance + averaged_out)
    return spec.with_input("sd", sd, (sd / factor, sd * factor))


def _with_clusters(spec: PlanSpec, samples: list[Sample]) -> PlanSpec:
    """The planned eval is assumed to have more clusters like the pilot's."""
    sample = samples[0]
    assert sample.clusters is not None
    sizes = totals(sample.clusters, sample.counts)
    weighted_size = float(sizes @ sizes) / sample.size
    if weighted_size <= 1:
        return spec
    icc, interval = intraclass_correlation(samples, spec.planned.alpha)
    spec = spec.with_input("cluster_size", weighted_size).with_input("icc", icc, interval)
    return replace(spec, mean_cluster_size=sample.size / len(sizes)).with_evidence(
        f"The cases came in {counted(len(sizes), 'cluster')}, with a correlation of {icc:.2f} "
        "within them."
    )
