"""The win rate that people would give, and how far the judge agrees with them.

Each pair of answers is treated as one answer, whose score is the new version's share of a win. The
correction is then that of a single version's score, by two-phase stratified sampling.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import joined
from truegap.core.scores import codes
from truegap.core.units import PERCENT, counted
from truegap.estimate.correction import Corrected, LabelCorrection
from truegap.estimate.means import Mean
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge
from truegap.gate.win_rate import EVEN, rate_of
from truegap.labels.sample import LabelSample, label_sample
from truegap.labels.sampling import Sampling
from truegap.labels.types import Labels
from truegap.pairwise.preferences import LabelledPairs
from truegap.pairwise.win_rate import fields_of, fit_net_wins, rescaled
from truegap.render.blocks import Block, Text
from truegap.render.phrases import score_text
from truegap.sections.correction import Correction, GradedVersion, score_correction
from truegap.stats.estimate import Estimate, Fit
from truegap.stats.sample import Flags, Sample
from truegap.stats.weighted_rates import Rate


@dataclass(frozen=True)
class JudgeAgreement:
    """How the judge's verdicts compare with people's, weighted by inverse inclusion probability.

    Attributes:
        pairs: The number of labelled pairs, less the ambiguous ones.
        same: The share of pairs on which the judge gives people's verdict.
        opposite: The share on which it prefers the other answer. In the rest, just one calls a tie.
    """

    pairs: int
    same: Estimate
    opposite: Estimate


@dataclass(frozen=True, kw_only=True)
class PreferenceCorrection(Correction):
    """What a corrected win rate rests on. The one `grader_score` is the judge's own win rate.

    Attributes:
        agreement: How far the judge agrees with people; None if no pair has a verdict from both.
    """

    agreement: JudgeAgreement | None

    def blocks(self) -> Iterator[Block]:
        yield Text(joined([*self._basis(), *self._grader_alone()]))
        if self.labels and self.labels.wanted:
            yield Text("Next, label more pairs. Pick them at random, as `truegap audit draw` does.")

    def _grader_alone(self) -> Iterator[str]:
        sentence = f"The judge alone gives {score_text(self.versions[0].grader_score, PERCENT)}"
        if self.grader_verdict and self.grader_verdict != self.verdict:
            sentence += f", which would read {self.grader_verdict.replace('_', ' ')}"
        yield f"{sentence}."
        if agreement := self.agreement:
            yield (
                f"By {counted(agreement.pairs, 'labelled pair')}, it agrees with people on "
                f"{score_text(agreement.same, PERCENT)}, and prefers the other answer on "
                f"{score_text(agreement.opposite, PERCENT)}."
            )


@dataclass(frozen=True, eq=False)
class PeoplesWinRate(Corrected):
    """The estimator whose gap is people's win rate less 50%.

    The judge's position bias needs no adjustment here: labels correct it like any other mistake.

    Attributes:
        people: The corrected study of the new version's share of each pair's verdicts.
        labels: People's preference for each of its rows.
        assume_random: Whether to skip the tests for selection bias in the labels.
    """

    people: Study
    labels: Labels
    assume_random: bool

    @classmethod
    def of(cls, study: Study, labelled: LabelledPairs, assume_random: bool) -> "PeoplesWinRate":
        """The correction of the judge's `study` with the `labelled` pairs."""
        groups = study.scores.frame.select("case", "^_(cluster|slice)$").unique("case")
        frame = labelled.scores.frame.join(groups, "case", maintain_order="left")
        pairs, labels = replace(labelled.scores, frame=frame), labelled.labels
        shares = Study(pairs, _ShareOfWins(), study.design, study.method)
        sampling = Sampling(pairs, shares.cases, labels, assume_random=assume_random)
        people = replace(shares, estimator=LabelCorrection(shares.estimator, sampling))
        return cls(study.estimator, people, labels, assume_random)

    def score(self, study: Study, cases: Cases) -> Fit:
        return self.statistic.score(study, cases)

    def values(self, study: Study, cases: Cases) -> pl.Series:
        return self.statistic.values(study, cases)

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        cases = self.people.cases[pairs.new.version]
        cases = cases.where(pl.col("case").is_in(pairs.new.frame["case"].implode()))
        if pairs.new.failure is not None:
            cases = cases.failing(pairs.new.failure)
        if "cluster" not in pairs.new.frame:
            cases = replace(cases, frame=cases.frame.drop("cluster", strict=False))
        method = replace(study.method, name="conservative") if conservative else study.method
        people = replace(self.people, design=study.design, method=method)
        return rescaled(people.score(cases), shift=-EVEN)

    def section(self, judgement: Judgement) -> PreferenceCorrection:
        """The judge's own win rate and its agreement with people, for a corrected `judgement`."""
        new = judgement.all_pairs.new.version
        by_judge = judge(self.uncorrected(judgement.study), judgement.all_pairs)
        section = replace(
            score_correction(self.people, [self.people.cases[new]]),
            grader_gap=by_judge.gap,
            grader_verdict=by_judge.verdict,
            verdict=judgement.verdict,
            versions=(GradedVersion(new, rate_of(by_judge.gap)),),
        )
        return PreferenceCorrection(**fields_of(section), agreement=self._agreement())

    def label_gains(self) -> Sample | None:
        """Each labelled pair's net win times its sampling weight, if the cases have clusters.

        An ambiguous label counts as a win, so that it cannot be evidence of a drop.
        """
        if (sample := self._sample) is None or not self.people.design.cluster:
            return None
        gains = (2 * sample.seen["label"].fill_null(1) - 1).to_numpy() * sample.weighting.weights
        return Sample(gains, np.ones(len(gains)), codes(sample.seen["cluster"]))

    @cached_property
    def _sample(self) -> LabelSample | None:
        scores = self.people.scores
        if not (self.labels.values.is_not_null() & scores.frame["score"].is_not_null()).any():
            return None
        return label_sample(scores, self.labels, scores.versions, self.assume_random)

    def _agreement(self) -> JudgeAgreement | None:
        if (sample := self._sample) is None:
            return None
        judged, labelled = (sample.seen[name].to_numpy() - EVEN for name in ("score", "label"))
        clear = ~np.isnan(labelled)

        def share(holds: Flags) -> Estimate:
            rate = replace(Rate.of(sample.weighting, holds.astype(float)), inside=clear)
            return rate.fit().at(self.people.method.alpha)

        same, opposite = np.sign(judged) == np.sign(labelled), judged * labelled < 0
        return JudgeAgreement(int(clear.sum()), share(same), share(opposite))


class _ShareOfWins(Mean):
    """With every pair labelled, people's verdicts get the interval that a judge's would."""

    def score(self, study: Study, cases: Cases) -> Fit:
        [net] = study.samples(cases, 2 * cases.frame["score"] - 1)
        return rescaled(fit_net_wins(net, study.method.name == "conservative"), EVEN, EVEN)
