"""The win rate that people would give, and how far the judge agrees with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from truegap.audit_file.pairs import pair_scores
from truegap.estimate.corrected.evidence import Evidence
from truegap.estimate.corrected.labelled import LabelCorrection
from truegap.estimate.corrected.wrapper import Corrected
from truegap.estimate.regression import overall_level
from truegap.estimate.statistics.mean import Mean
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge
from truegap.infer.verdicts import Verdicts
from truegap.labels.labels import Labels
from truegap.labels.sample import LabelSample, gather
from truegap.labels.sampling import Sampling
from truegap.questions.parts.correction import score_correction
from truegap.questions.side_by_side.preferences import read_preferences
from truegap.questions.side_by_side.win_rate import fit_net_wins, rescaled
from truegap.results.correction import GradedVersion
from truegap.results.preferences import Agreement, PreferenceCorrection
from truegap.results.side_by_side import EVEN, fields_of, rate_of
from truegap.scores.answers import codes
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.spec.options.rank import SideBySideOptions
from truegap.stats.estimate import Estimate, Fit
from truegap.stats.regression import fell_in_every_cluster, paired_drop
from truegap.stats.sample import Sample
from truegap.stats.weighted_rates import Rate


class _ShareOfWins(Mean):
    """With every pair labelled, people's verdicts get the interval that a judge's would."""

    def score(self, study: Study, cases: Cases) -> Fit:
        [net] = study.samples(cases, 2 * cases.frame["score"] - 1)
        return rescaled(fit_net_wins(net, study.method.name == "conservative"), EVEN, EVEN)


@dataclass(frozen=True, eq=False)
class PeoplesWinRate(Corrected):
    """`people` is the corrected study of the new version's share of each pair's verdicts.

    The judge's position bias needs no adjusting here: labels correct it like any other mistake.
    """

    people: Study
    labels: Labels
    trusted: bool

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

    def correction(self, study: Study, everything: Pairs, found: Judgement) -> PreferenceCorrection:
        """The judge's own word, beside the corrected one that was `found`."""
        own, new = judge(self.grader(study), everything), everything.new.version
        plain = replace(
            score_correction(self.people, [self.people.cases[new]]),
            grader_gap=own.gap,
            grader_verdict=own.verdict,
            verdict=found.verdict,
            versions=(GradedVersion(new, rate_of(own.gap)),),
        )
        return PreferenceCorrection(**fields_of(plain), agreement=self._agreement())

    def objections(self, pairs: Pairs) -> Iterator[str]:
        """To `not-worse`. The interval allows for clusters that were not met, which must not excuse
        a drop, so the labels also get the gate's own test."""
        design, alpha, sample = self.people.design, self.people.method.alpha, self._sample
        if sample is None or not design.cluster or design.weights:
            return
        net = (2 * sample.seen["label"].fill_null(1) - 1).to_numpy() * sample.weighting.weights
        gains = Sample(net, np.ones(len(net)), codes(sample.seen["cluster"]))
        if paired_drop(gains, overall_level(pairs, alpha)) or fell_in_every_cluster(gains, alpha):
            yield "People prefer the old version by more than luck explains."

    @cached_property
    def _sample(self) -> LabelSample | None:
        scores = self.people.scores
        if not (self.labels.values + scores.frame["score"]).count():
            return None
        return gather(scores, self.labels, scores.versions, self.trusted)

    def _agreement(self) -> Agreement | None:
        if (sample := self._sample) is None:
            return None
        judged, labelled = (sample.seen[name].to_numpy() - EVEN for name in ("score", "label"))
        clear = ~np.isnan(labelled)

        def rate(holds: np.ndarray) -> Estimate:
            found = replace(Rate.of(sample.weighting, holds.astype(float)), inside=clear)
            return found.fit().at(self.people.method.alpha)

        same, opposite = np.sign(judged) == np.sign(labelled), judged * labelled < 0
        return Agreement(int(clear.sum()), rate(same), rate(opposite))


def with_labels(
    study: Study, verdicts: Verdicts, columns: Sequence[str], given: SideBySideOptions
) -> Study:
    """The same study, corrected. `columns` are those of the verdicts that hold the labels."""
    old, new = study.scores.versions
    pairs = pair_scores(verdicts, old, new)
    labels = read_preferences(verdicts, pairs, old, given["labels"], columns, given.get("letters"))
    rows = study.scores.frame.select("case", "^_(cluster|slice)$").unique("case")
    pairs = replace(pairs, frame=pairs.frame.join(rows, "case", maintain_order="left"))
    people = Study(pairs, _ShareOfWins(), study.design, study.method)
    trusted = bool(given.get("random_labels"))
    evidence = Evidence(Sampling(pairs, people.cases, labels, trusted=trusted))
    people = replace(people, estimator=LabelCorrection(people.estimator, evidence))
    estimator = PeoplesWinRate(study.estimator, people, labels, trusted)
    return replace(study, estimator=estimator, notes=(*study.notes, *labels.notes))
