"""The graders on a report card: putting each on the labels' scale, and choosing among them.

A grader that gives a number, where people give pass or fail, is first given a threshold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import polars as pl

from truegap.audit.findings import PLAIN, WHOLE_PERCENT, GraderCard, GraderErrors, cell_text
from truegap.audit.mistakes import MistakeRates, find_patterns
from truegap.core.messages import InputError, Option, UserText
from truegap.core.spec import Metric
from truegap.core.units import PERCENT, Unit
from truegap.estimate.power import POWER
from truegap.labels.sampling import LabelSample
from truegap.render.blocks import Block, Grid, Heading, Text
from truegap.stats.agreement import best_threshold, could_be_best, cross_validated_passes, fit_auc
from truegap.stats.estimate import Estimate, Fit, z_quantile
from truegap.stats.sample import Flags

# The share of cases on which two versions are assumed to differ, if only one was audited.
_ASSUMED_DISAGREEMENT = 0.1


@dataclass(frozen=True, eq=False)
class Grader:
    """A grader's scores on the scale of the labels.

    Attributes:
        name: The name of its metric, column or file.
        mistakes: Its scores beside the labels. With a threshold, these are cross-validated.
        threshold: Where its numbers are cut into pass and fail, if they need to be.
        auc: The area under its ROC curve, if it has a threshold.
        lower_passes: Whether the scores below the threshold are the ones that pass.
        at_threshold: Its verdicts under that one threshold, which was chosen with all the labels.
    """

    name: str
    mistakes: MistakeRates
    threshold: float | None = None
    auc: Fit | None = None
    lower_passes: bool = False
    at_threshold: MistakeRates | None = None

    def errors(self, alpha: float, among: Flags | None = None) -> GraderErrors:
        """Its errors `among` some answers, or all, at the significance level `alpha`.

        Each fold's threshold differs a little from the one that we report, so each confidence
        interval is widened to cover that of the reported threshold too.
        """
        errors = self.mistakes.errors(alpha, among)
        if self.at_threshold is None:
            return errors
        in_sample = self.at_threshold.errors(alpha, among)
        return replace(
            errors,
            false_fail=_covering(errors.false_fail, in_sample.false_fail),
            false_pass=_covering(errors.false_pass, in_sample.false_pass),
            j=_covering(errors.j, in_sample.j),
        )


def grader_of(metric: Metric, values: pl.Series, sample: LabelSample) -> Grader:
    """The grader whose `metric` has these `values` for the answers of a `sample`."""
    scale, lower = sample.scale, metric.scale.lower_is_better
    lower = bool(scale.lower_is_better if lower is None else lower)
    pass_fail = metric.scale.pass_fail or values.drop_nulls().is_in([0.0, 1.0]).all()
    if sample.binary and not pass_fail:
        return _with_threshold(metric.name, values, sample, lower)
    if ((values < scale.low) | (values > scale.high)).any():
        raise InputError(
            "{} has scores beyond the scale of the labels ({}). Put both on one scale.",
            Option("grader", UserText(metric.name)),
            scale,
        )
    if lower != bool(scale.lower_is_better):
        values = scale.low + scale.high - values
    return Grader(metric.name, MistakeRates(sample, values))


def grader_cards(graders: Sequence[Grader], alpha: float, gap: float) -> list[GraderCard]:
    """A card for each of the `graders` of one sample, at the significance level `alpha`.

    `gap` is the true gap for which to count the cases that each one needs.
    """
    weighting = graders[0].mistakes.sample.weighting
    merits = [merit for grader in graders if (merit := grader.mistakes.merit())]
    kept = [True] * len(graders)
    # If some stratum has no label, any grader could be the best on its answers.
    if (weighting.counts[weighting.cells] > 0).all() and len(merits) == len(graders):
        kept = could_be_best(weighting, merits, alpha)
    cards = []
    for grader, is_kept in zip(graders, kept, strict=True):
        patterns, errors = find_patterns(grader.mistakes, alpha), grader.errors(alpha)
        agreement = errors.j or errors.correlation
        beats_chance = agreement and agreement.low > 0
        cards.append(
            GraderCard(
                grader=grader.name,
                biased=any(
                    pattern.kind == "version" and pattern.shown and not pattern.slight
                    for pattern in patterns
                ),
                **vars(errors),
                shared=grader.mistakes.shared(alpha),
                patterns=patterns,
                could_be_best=is_kept,
                cases_needed=_cases_needed(grader.mistakes, alpha, gap) if beats_chance else None,
                threshold=grader.threshold,
                auc=grader.auc.at(alpha) if grader.auc else None,
                lower_passes=grader.lower_passes,
            )
        )
    return cards


def grader_blocks(
    graders: Sequence[GraderCard], unit: Unit, gap: float, versions: int, binary: bool
) -> Iterator[Block]:
    """The part of a report card that sets several graders side by side.

    Args:
        graders: Their cards.
        unit: The unit of the scores.
        gap: The true gap that their `cases_needed` are for.
        versions: How many versions were audited.
        binary: Whether people gave only pass or fail.
    """
    yield Heading("Graders side by side")
    merit = "how much of a true gap it reports" if binary else "how well it follows people"
    best = [card.grader for card in graders if card.could_be_best]
    if len(best) == 1:
        yield Text(f"{best[0]} is the best: on the same answers, it beats the rest in {merit}.")
    else:
        yield Text(f"Any of {', '.join(best)} could be the best, in {merit}.")
    columns = (
        [
            ("correct failed", "false_fail", PERCENT),
            ("wrong passed", "false_pass", PERCENT),
            ("gap reported", "j", WHOLE_PERCENT),
        ]
        if binary
        else [
            ("offset", "offset", unit),
            ("distance", "distance", unit),
            ("correlation", "correlation", PLAIN),
        ]
    )
    rows = tuple(
        (card.grader, *(cell_text(getattr(card, name), its_unit) for _, name, its_unit in columns))
        for card in graders
    )
    yield Grid(("grader", *(title for title, _, _ in columns)), rows)
    yield from (Text(threshold_text(card)) for card in graders if card.threshold is not None)
    needs = (
        f"{card.grader} " + (f"{card.cases_needed:,}" if card.cases_needed else "perhaps never")
        for card in graders
    )
    like = "between versions like these" if versions > 1 else "if a tenth of the cases differ"
    yield Text(f"Cases needed to show a true gap of {unit.size(gap)}, {like}: {'; '.join(needs)}.")
    if biased := [card.grader for card in graders if card.biased]:
        yield Text(
            f"Shown to favour a version, which no number of cases cures: {', '.join(biased)}."
        )
    elif versions > 1:
        yield Text("None is shown to favour a version.")


def threshold_text(card: GraderCard) -> str:
    """A paragraph on the threshold and the AUC in the `card` of a grader that gives a number."""
    side = "below" if card.lower_passes else "above"
    return (
        f"{card.grader} gives a number. It does best by passing answers at {card.threshold:g} or "
        f"{side}; its error rates are from labels that did not choose the threshold. It ranks a "
        f"right answer over a wrong one {cell_text(card.auc, PERCENT)} of the time (AUC)."
    )


def _covering(estimate: Estimate | None, other: Estimate | None) -> Estimate | None:
    if estimate is None or other is None:
        return estimate
    return replace(estimate, low=min(estimate.low, other.low), high=max(estimate.high, other.high))


def _with_threshold(name: str, values: pl.Series, sample: LabelSample, lower: bool) -> Grader:
    weighting, labels = sample.weighting, sample.seen["label"].to_numpy()
    sign, good = -1 if lower else 1, 0 if sample.scale.lower_is_better else 1
    scores = sign * values.to_numpy()
    labelled_scores, correct = scores[weighting.labelled], labels == good
    usable = ~np.isnan(labelled_scores) & ~np.isnan(labels)
    if len(set(correct[usable])) < 2:
        raise InputError(
            "{} gives a number, and people gave every answer that it scored the same label, so "
            "nothing shows where its threshold lies. Label more answers.",
            UserText(name),
        )

    def mistakes_of(passes: Flags) -> MistakeRates:
        verdicts = pl.Series(np.where(passes, good, 1.0 - good))
        return MistakeRates(sample, verdicts.set(values.is_null(), None))

    training = labelled_scores[usable], correct[usable], weighting.weights[usable]
    threshold = best_threshold(*training)
    passes = scores >= threshold
    cross_validated = passes.copy()
    cross_validated[weighting.labelled[usable]] = cross_validated_passes(
        *training, weighting.labelled_cases[usable]
    )
    return Grader(
        name,
        mistakes_of(cross_validated),
        threshold=sign * threshold + 0.0,  # Adding zero turns -0.0 into 0.0.
        auc=fit_auc(weighting, np.nan_to_num(labelled_scores), correct, usable),
        lower_passes=lower,
        at_threshold=mistakes_of(passes),
    )


def _cases_needed(mistakes: MistakeRates, alpha: float, gap: float) -> int:
    """The sample size of a paired z-test on the grader's scores, for a true gap of this size.

    The grader shrinks the gap by the slope of its scores on the labels. The variance is that of its
    own paired differences between the audited versions.
    """
    sample, (slope, noise) = mistakes.sample, mistakes.regression()
    score = pl.col("score") / sample.scale.span
    case_variances = (
        sample.answers.select("case", "version", score=mistakes.scores)
        .drop_nulls("score")
        .unique(["case", "version"], keep="first")
        .with_columns(score - score.mean().over("version"))
        .group_by("case")
        .agg(pl.col("score").var())["score"]
        .drop_nulls()
    )
    if len(case_variances):
        variance = 2 * float(case_variances.sum()) / (len(case_variances) + sum(sample.identical))
    else:
        variance = slope**2 * _ASSUMED_DISAGREEMENT + 2 * noise
    reported = slope * gap / sample.scale.span
    # Differences of pass/fail scores that have this mean cannot have a smaller variance.
    variance = max(variance, reported * (1 - reported) if sample.binary else 0)
    z = z_quantile(alpha) + z_quantile(2 * (1 - POWER))
    return max(ceil(variance * (z / reported) ** 2), 2)
