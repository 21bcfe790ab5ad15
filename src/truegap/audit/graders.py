"""The graders on a report card: reading each, giving it a threshold, and choosing among them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import PurePath

import numpy as np
import polars as pl

from truegap.audit.findings import PLAIN, WHOLE, Errors, GraderCard, cell
from truegap.audit.mistakes import Mistakes, patterns
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import key
from truegap.core.options import one_of
from truegap.core.scores import Scores, answer_numbers, answer_table
from truegap.core.spec import Metric
from truegap.core.units import PERCENT, Unit, counted
from truegap.estimate.power import POWER
from truegap.formats.frames import is_path
from truegap.infer.metric_settings import told_of
from truegap.infer.metrics import cell_values, measure
from truegap.labels.sample import LabelSample
from truegap.labels.tables import match_table
from truegap.render.blocks import Block, Grid, Heading, Text
from truegap.stats.agreement import best_threshold, could_be_best, fit_auc, held_out_passes
from truegap.stats.estimate import Estimate, Fit, z_quantile
from truegap.stats.labelled_sample import Flags

# MERGED: The graders on a report card: reading each, giving it a threshold, and choosing among
# them.


# The share of cases on which two versions are taken to differ, where there is only one.
_DISAGREEMENT = 0.1


@dataclass(frozen=True, eq=False)
class Grader:
    """One that gives a number, where people give pass or fail, has a `threshold` and an `auc`.

    Its `mistakes` are then under held-out thresholds, and those `at_threshold` under its own.
    """

    name: str
    mistakes: Mistakes
    threshold: float | None = None
    auc: Fit | None = None
    lower_passes: bool = False
    at_threshold: Mistakes | None = None
    notes: tuple[Note, ...] = ()

    def errors(self, alpha: float, among: Flags | None = None) -> Errors:
        """Each fold has a threshold a little off the one reported, so an interval spans both."""
        found = self.mistakes.errors(alpha, among)
        if self.at_threshold is None:
            return found
        own = self.at_threshold.errors(alpha, among)
        return replace(
            found,
            false_fail=_spanning(found.false_fail, own.false_fail),
            false_pass=_spanning(found.false_pass, own.false_pass),
            j=_spanning(found.j, own.j),
        )


def _spanning(one: Estimate | None, other: Estimate | None) -> Estimate | None:
    if one is None or other is None:
        return one
    return replace(one, low=min(one.low, other.low), high=max(one.high, other.high))


def grader_of(metric: Metric, values: pl.Series, sample: LabelSample) -> Grader:
    """`values` are its scores of the sample's answers."""
    scale, lower = sample.scale, metric.scale.lower_is_better
    lower = bool(scale.lower_is_better if lower is None else lower)
    marks = metric.scale.pass_fail or values.drop_nulls().is_in([0.0, 1.0]).all()
    if sample.binary and not marks:
        return _with_threshold(metric.name, values, sample, lower)
    if ((values < scale.low) | (values > scale.high)).any():
        raise InputError(
            "{} has scores beyond the scale of the labels ({}). Put both on one scale.",
            Option("grader", UserText(metric.name)),
            scale,
        )
    turned = lower != bool(scale.lower_is_better)
    return Grader(
        metric.name, Mistakes(sample, scale.low + scale.high - values if turned else values)
    )


def _with_threshold(name: str, values: pl.Series, sample: LabelSample, lower: bool) -> Grader:
    weighting, labels = sample.weighting, sample.seen["label"].to_numpy()
    sign, good = -1 if lower else 1, 0 if sample.scale.lower_is_better else 1
    scores = sign * values.to_numpy()
    seen, right = scores[weighting.labelled], labels == good
    inside = ~np.isnan(seen) & ~np.isnan(labels)
    if len(set(right[inside])) < 2:
        raise InputError(
            "{} gives a number, and people gave every answer that it scored the same label, so "
            "nothing shows where its threshold lies. Label more answers.",
            UserText(name),
        )
    known = seen[inside], right[inside], weighting.weights[inside]
    threshold = best_threshold(*known)
    passes = scores >= threshold
    held_out = passes.copy()
    held_out[weighting.labelled[inside]] = held_out_passes(*known, weighting.own_cases[inside])
    honest, own = (
        Mistakes(sample, pl.Series(np.where(one, good, 1.0 - good)).set(values.is_null(), None))
        for one in (held_out, passes)
    )
    auc = fit_auc(weighting, np.nan_to_num(seen), right, inside)
    return Grader(name, honest, sign * threshold + 0.0, auc, lower, own)


def other_grader(scores: Scores, sample: LabelSample, source: object) -> Grader:
    """A grader whose scores are in a column, or in a table of their own."""
    notes: tuple[Note, ...] = ()
    if isinstance(source, str) and (column := _column(scores, source)):
        name, measured = column, _from_column(scores, column, source)
    elif is_path(source) and not os.path.exists(source):  # noqa: PTH110
        raise InputError(
            Message(
                "{} names {}, which is neither a file nor a column. ",
                Option("grader"),
                UserText(source),
            )
            + (
                Message(
                    "Give the results that have it, and name the audit file with {}.",
                    Option("labels"),
                )
                if scores.inputs[0].format == "audit file"
                else Message("The columns are {}.", listing(scores.columns, 20))
            )
        )
    else:
        name = PurePath(os.fspath(source)).stem if is_path(source) else "another grader"
        measured, notes = _from_table(scores, source)
    means = answer_table(measured).select("row", own="score")
    values = sample.answers.join(means, "row", "left", maintain_order="left")["own"]
    judged = values.filter(sample.answers["label"].is_not_null())
    if not judged.count():
        raise InputError(
            "{} has no score for any labelled answer.", Option("grader", UserText(name))
        )
    if lacking := judged.null_count():
        message = (
            f"{name} has no score for {counted(lacking, 'labelled answer')}, left out of its row."
        )
        notes += (Note("grader_unscored", message),)
    return replace(grader_of(replace(measured.metric, name=name), values, sample), notes=notes)


def _column(scores: Scores, typed: str) -> str | None:
    """The name in `typed`, which may end in a direction, if it is that of a column."""
    return next((name for name in (typed, typed.rpartition(":")[0]) if scores.find(name)), None)


def _from_column(scores: Scores, column: str, typed: str) -> Scores:
    found = measure(scores, column, Option("grader"))
    if column == typed:
        return found
    way = one_of(typed.rpartition(":")[2].lower(), ("lower", "higher"), Option("grader"))
    scale = replace(found.scale, lower_is_better=way == "lower")
    return replace(found, metric=replace(found.metric, scale=scale))


def _from_table(scores: Scores, source: object) -> tuple[Scores, tuple[Note, ...]]:
    table = match_table(scores, source, [key(scores.metric.name)], "score")
    told = told_of(scores.options, "grader", main=False)
    values = cell_values(table.frame["cell"], told, table.where, "score", table.decimal_comma)
    means = (
        pl.DataFrame({"answer": table.frame["answer"], "grader": values}).group_by("answer").mean()
    )
    rows = answer_numbers(scores).to_frame().join(means, "answer", "left", maintain_order="left")
    joined = replace(scores, frame=scores.frame.with_columns(rows["grader"]))
    return measure(joined, "grader", Option("grader")), table.notes


def cards(graders: Sequence[Grader], alpha: float, gap: float) -> list[GraderCard]:
    """`gap` is the true gap that each is asked to show."""
    weighting = graders[0].mistakes.sample.weighting
    merits = [one.mistakes.merit() for one in graders]
    best = [True] * len(graders)
    # Where no label speaks for some answers, any grader could be the best on those.
    if (weighting.counts[weighting.cells] > 0).all() and all(merits):
        best = could_be_best(weighting, [merit for merit in merits if merit], alpha)
    found = []
    for grader, could in zip(graders, best, strict=True):
        mistakes = grader.mistakes
        shown = patterns(mistakes, alpha)
        errors = grader.errors(alpha)
        tracking = errors.j or errors.correlation
        found.append(
            GraderCard(
                grader=grader.name,
                biased=any(one.shown and not one.slight for one in shown if one.kind == "version"),
                **vars(errors),
                shared=mistakes.shared(alpha),
                patterns=shown,
                could_be_best=could,
                cases_needed=_cases(mistakes, alpha, gap)
                if tracking and tracking.low > 0
                else None,
                threshold=grader.threshold,
                auc=grader.auc.at(alpha) if grader.auc else None,
                lower_passes=grader.lower_passes,
            )
        )
    return found


def _cases(mistakes: Mistakes, alpha: float, gap: float) -> int:
    """The paired cases that show a true `gap`, which the grader shrinks and blurs.

    The blur is the variance of its own paired differences between these versions.
    """
    sample, (slope, noise) = mistakes.sample, mistakes.line()
    score = pl.col("score") / sample.scale.span
    cases = (
        sample.answers.with_columns(score=mistakes.scores)
        .drop_nulls("score")
        .unique(["case", "version"], keep="first")
        .with_columns(score - score.mean().over("version"))
        .group_by("case")
        .agg(pl.col("score").var())["score"]
        .drop_nulls()
    )
    if len(cases):
        variance = 2 * float(cases.sum()) / (len(cases) + sum(sample.identical))
    else:
        variance = slope**2 * _DISAGREEMENT + 2 * noise
    reported = slope * gap / sample.scale.span
    # Passes and fails cannot differ by this much on average, and vary less.
    variance = max(variance, reported * (1 - reported) if sample.binary else 0)
    z = z_quantile(alpha) + z_quantile(2 * (1 - POWER))
    return max(ceil(variance * (z / reported) ** 2), 2)


# MERGED: The part of a report card that chooses among graders.


def grader_blocks(
    graders: Sequence[GraderCard], unit: Unit, gap: float, versions: int, binary: bool
) -> Iterator[Block]:
    yield Heading("Graders side by side")
    merit = "how much of a true gap it reports" if binary else "how well it follows people"
    best = [one.grader for one in graders if one.could_be_best]
    if len(best) == 1:
        yield Text(f"{best[0]} is the best: on the same answers, it beats the rest in {merit}.")
    else:
        yield Text(f"Any of {', '.join(best)} could be the best, in {merit}.")
    columns = (
        [
            ("correct failed", "false_fail", PERCENT),
            ("wrong passed", "false_pass", PERCENT),
            ("gap reported", "j", WHOLE),
        ]
        if binary
        else [
            ("offset", "offset", unit),
            ("distance", "distance", unit),
            ("correlation", "correlation", PLAIN),
        ]
    )
    rows = tuple(
        (one.grader, *(cell(getattr(one, measure), own) for _, measure, own in columns))
        for one in graders
    )
    yield Grid(("grader", *(title for title, _, _ in columns)), rows)
    yield from (Text(threshold_text(one)) for one in graders if one.threshold is not None)
    needs = (
        f"{one.grader} {one.cases_needed:,}" if one.cases_needed else f"{one.grader} perhaps never"
        for one in graders
    )
    like = "between versions like these" if versions > 1 else "if a tenth of the cases differ"
    yield Text(f"Cases needed to show a true gap of {unit.size(gap)}, {like}: {'; '.join(needs)}.")
    if biased := [one.grader for one in graders if one.biased]:
        yield Text(
            f"Shown to favour a version, which no number of cases cures: {', '.join(biased)}."
        )
    elif versions > 1:
        yield Text("None is shown to favour a version.")


def threshold_text(card: GraderCard) -> str:
    side = "below" if card.lower_passes else "above"
    return (
        f"{card.grader} gives a number. It does best by passing answers at {card.threshold:g} or "
        f"{side}; its error rates are from labels that did not choose the threshold. It ranks a "
        f"right answer over a wrong one {cell(card.auc, PERCENT)} of the time (AUC)."
    )
