"""What earlier results say about the next eval."""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, sqrt
from typing import Any, cast

import polars as pl
from scipy.special import fdtri

from truegap.audit.report_card import AuditReport, report_on
from truegap.audit.resolve import correcting_command, reading_flags
from truegap.audit_file.store import is_audit, opened
from truegap.core.cases import Cases
from truegap.core.messages import InputError, Message, Option, UserText, flag
from truegap.core.names import match_name
from truegap.core.options import ReadOptions, StudyOptions
from truegap.core.scores import Scores
from truegap.core.units import PERCENT, counted, parse_amount
from truegap.estimate.assemble import load, open_study
from truegap.estimate.repeats import repeats_of
from truegap.estimate.study import Study
from truegap.estimate.verdict import judge
from truegap.formats.frames import is_path
from truegap.infer.versions import choose, find_version
from truegap.labels.read import read_labels
from truegap.labels.sample import LabelSample, gather
from truegap.labels.stored import labelled_scores
from truegap.plan import PlanOptions
from truegap.plan.question import Question
from truegap.render.phrases import score_text
from truegap.stats.estimate import Limits, z_quantile
from truegap.stats.planned_eval import ErrorRates
from truegap.stats.rates import wilson
from truegap.stats.sample import Sample, totals

# MERGED: How alike the cases of a cluster were, for planning more clusters like them.


def correlation_within(samples: Sequence[Sample], alpha: float) -> tuple[float, Limits]:
    """The intraclass correlation of a one-way analysis of variance, and its interval from F.

    Several samples, each with its own clusters, are pooled.
    """
    between = within = df_between = df_within = weighted = 0.0
    for sample in samples:
        assert sample.clusters is not None
        sizes = totals(sample.clusters, sample.counts)
        means = totals(sample.clusters, sample.counts * sample.values) / sizes
        between += float(sizes @ (means - sample.mean) ** 2)
        within += float(sample.counts @ (sample.values - means[sample.clusters]) ** 2)
        df_between += len(sizes) - 1
        df_within += sample.size - len(sizes)
        weighted += sample.size - float(sizes @ sizes) / sample.size
    if not within:
        return float(between > 0), (float(between > 0), 1.0)

    def correlation(ratio: float) -> float:
        return max((ratio - 1) / (ratio - 1 + weighted / df_between), 0.0) if ratio > 1 else 0.0

    ratio = between / df_between / (within / df_within)
    low, high = (ratio / float(fdtri(df_between, df_within, p)) for p in (1 - alpha / 2, alpha / 2))
    return correlation(ratio), (correlation(low), correlation(high))


# MERGED: What earlier results say about the next eval.


_READING = (*ReadOptions.__annotations__, "cluster", "missing")


def read_earlier(sources: Sequence[object], given: PlanOptions) -> tuple[Study | None, PlanOptions]:
    """The results of `--from`, if any, and the flags less those that only named their versions."""
    if (earlier := given.get("from_")) is not None:
        several = isinstance(earlier, list | tuple) and all(map(is_path, earlier))
        sources = (*(earlier if several else [earlier]), *sources)
    if not sources:
        if unused := [name for name in _READING if name in given and name != "scale"]:
            hint = (
                Message(" For clusters, give {}.", Option("cluster_size"))
                if unused[0] == "cluster"
                else ""
            )
            raise InputError(
                "{} says how to read results: add {}.{}", Option(unused[0]), Option("from_"), hint
            )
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
        raise InputError("{} needs at least two scored cases to measure anything.", Option("from_"))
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
            "{} has one version, which cannot show how much two versions' ratings differ. Give "
            "both, or size for separate sets with {}.",
            Option("from_"),
            Option("unpaired", True),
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
        raise InputError(
            "{} shows no spread at all, so there is nothing to plan from.", Option("from_")
        )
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


# MERGED: What an audit says about the grader.


_FEWEST_PAIRS = 30
_MEASURES = {
    "false_fail": "fails {} of right answers",
    "false_pass": "passes {} of wrong answers",
    "shared": "shares {} of its mistakes between versions",
}


def with_audit(question: Question, labels: object, scores: Scores | None) -> Question:
    """Take the error rates and their sharing from `labels`, which alone must be an audit file."""
    if scores is not None:
        found = read_labels(scores, labels)
        files = [source.name for source in scores.inputs]
        flags = reading_flags(scores.options)
    elif is_audit(labels):
        with opened(str(labels)) as audit:
            scores, found = labelled_scores(audit)
            files = [source.name for source in audit.settings.sources]
            flags = tuple(audit.settings.reading)
    else:
        name = UserText(labels) if is_path(labels) else "something"
        raise InputError(
            "{} names {}, which is not an audit file. A column or a table of labels needs the "
            "graded results too: add {}.",
            Option("labels"),
            name,
            Option("from_"),
        )
    card = report_on(scores, found, question.design.alpha)
    if not scores.scale.pass_fail or card.counts.correct is None:
        raise InputError(
            "{} gives a grader's error rates, which only pass/fail scores and labels have. For "
            "ratings, use {} or {} alone.",
            Option("labels"),
            Option("from_"),
            Option("sd"),
        )
    if any(note.code == "labels_not_random" for note in card.notes):
        raise InputError(
            "The labels in {} are no random draw, so their error rates may not be the grader's. "
            "Pick cases with truegap audit draw, or give rates that you trust with {} and {}.",
            found.source,
            Option("false_fail"),
            Option("false_pass"),
        )
    said = []
    for name, words in _MEASURES.items():
        if (rate := getattr(card, name)) is not None:
            question = question.told(name, rate.estimate, (rate.low, rate.high))
            said.append(words.format(score_text(rate, PERCENT)))
    if not said:
        raise InputError(f"No answer in {found.source} has both a score and a clear label.")
    *others, last = said
    listed = f"{', '.join(others)} and {last}" if others else last
    sentence = f"By {counted(card.counts.labelled, 'label')}, the grader {listed}."
    names = [one.version for one in card.versions]
    source = str(labels) if is_path(labels) else "LABELS"
    question = replace(
        question,
        biased=card.biased if len(names) > 1 else None,
        correction=correcting_command(files, flags, names, source),
        evidence=(*question.evidence, sentence),
        notes=tuple(dict.fromkeys((*question.notes, *card.notes))),
        inputs=question.inputs or scores.inputs,
    )
    if len(names) == 2:
        question = _with_pairs(question, gather(scores, found, names))
    return _with_favour(question, card)


def _with_pairs(question: Question, sample: LabelSample) -> Question:
    """What the cases that are labelled on both versions show beyond three pooled rates."""
    answers = sample.seen.with_columns(weight=sample.weighting.weights).drop_nulls("label")
    old, new = (
        answers.filter(version=name).unique("case", keep="first") for name in sample.versions
    )
    pairs = old.join(new, "case", suffix="_new")
    question = replace(question, skips_identical=any(sample.identical))
    if pairs.height < _FEWEST_PAIRS:
        return question
    marks = (
        pl.col(name).round().cast(int) for name in ("label", "label_new", "score", "score_new")
    )
    table = pairs.group_by(marks).agg(pl.col("weight").sum() * pairs.height / pairs["weight"].sum())
    confusion = {((a, b), (c, d)): count for a, b, c, d, count in table.rows()}
    question = replace(question, confusion=confusion)
    if not question.biased:
        return question
    # A biased grader's disagreement cannot be traced back to the true one.
    differing = sum(count for ((a, b), _), count in confusion.items() if a != b) / pairs.height
    drawn = sample.answers["case"].n_unique()
    differing *= drawn / (drawn + sum(sample.identical))
    return question.changed(measured=None).told("disagreement", differing)


def _with_favour(question: Question, card: AuditReport) -> Question:
    pattern = next((one for one in card.patterns if one.kind == "version"), None)
    if pattern is None or pattern.favour is None:
        return question
    favour = pattern.favour
    if not card.biased:
        reach = max(-favour.low, favour.high)
        return question.noting(
            "bias_not_ruled_out",
            Message(
                "The audit shows no bias that matters, but cannot rule out a favour of up to {} "
                "for one version. More cases would not remove that; compare {} does.",
                PERCENT.size(reach),
                Option("labels"),
            ),
        )
    sentence = (
        "Between two equally good versions it would report a gap of about "
        f"{PERCENT.size(favour.estimate)}."
    )
    question = replace(question, evidence=(*question.evidence, sentence), reported_gap=None)
    old = card.versions[0]
    if question.reported_old is not None and old.false_fail and old.false_pass:
        own = ErrorRates(old.false_fail.estimate, old.false_pass.estimate)
        if own.j > 0:
            question = question.changed(old=min(max(own.true(question.reported_old), 0.0), 1.0))
    # The gap that a biased grader reported is no target.
    return replace(question, reported_old=None).changed(gap=0.0)
