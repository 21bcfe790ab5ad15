"""Results and the chosen method, together: every score and gap is estimated here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from truegap.errors import InputError, quoted
from truegap.estimate.options import CORRECTIONS, Options, StudyOptions
from truegap.formats.frames.objects import is_lazy
from truegap.infer.read import read
from truegap.render.blocks import Note
from truegap.scores.cases import Cases, group_columns, grouped, reduce
from truegap.scores.pairs import Pairs, pair
from truegap.scores.samples import to_samples
from truegap.scores.table import Scores
from truegap.spec.reading import Wanted, check_keywords
from truegap.stats.estimate import Fit
from truegap.stats.means import fit_paired_gap, fit_score, fit_unpaired_gap
from truegap.stats.sample import Sample


@dataclass(frozen=True, eq=False)
class Study:
    """`cluster` and `by` name columns of the frame; `weights` maps each slice to its share.

    A study that corrects for the grader overrides `score` and `single_gap`, so whatever is built
    on those and on `gap` works with labels too.
    """

    scores: Scores
    options: Options
    cluster: str | None = None
    by: str | None = None
    weights: Mapping[str, float] | None = None
    notes: tuple[Note, ...] = ()

    @property
    def corrected(self) -> bool:
        """Whether estimates are corrected for the grader's mistakes."""
        return False

    @cached_property
    def cases(self) -> dict[str, Cases]:
        """Each version's cases, scored or not."""
        return reduce(self.scores)

    def pair(self, old: str, new: str) -> Pairs:
        """Two versions' cases, scored or not."""
        sides = self.cases[old], self.cases[new]
        if self.options.unpaired:
            return Pairs(*sides, paired=False)
        if self.scores.unpairable:
            raise InputError(self.scores.unpairable)
        if self.scores.keyed == "none":
            raise InputError(
                "The cases have no ids to pair them by. Name the id column with --case-column, or "
                "add --unpaired if the versions ran on separate cases."
            )
        if self.scores.keyed == "position" and sides[0].size != sides[1].size:
            raise InputError(
                f"{old} has {sides[0].size:,} scores and {new} has {sides[1].size:,}, so they "
                "cannot be paired by position. Use a mapping from case to score, or unpaired=True."
            )
        return pair(*sides)

    def counted_cases(self, cases: Cases) -> Cases:
        """The cases that a score is estimated on, as `missing` asks."""
        failing = self.options.missing == "fail"
        return (cases.failing(self.scores.failure) if failing else cases).scored()

    def counted_pairs(self, pairs: Pairs) -> Pairs:
        """The cases that a gap is estimated on, as `missing` asks."""
        failing = self.options.missing == "fail"
        return pairs.failing(self.scores.failure) if failing else pairs.scored()

    def samples(self, cases: Cases, *values: pl.Series) -> list[Sample]:
        """Values for each of `cases`, with this study's clusters and weights."""
        samples = to_samples(cases, *values, weights=self.weights)
        if not samples[0].size:
            raise InputError("No case in a slice that --weights names has a score to use.")
        if (clusters := samples[0].clusters) is not None and not clusters.any():
            raise InputError(
                f"All cases are in one cluster of {quoted(self.cluster)}, and one cluster cannot "
                "show how much clusters differ. Add cases from other clusters. To speak of this "
                "cluster alone, use --cluster none."
            )
        return samples

    def sample(self, cases: Cases) -> Sample:
        return self.samples(cases, cases.frame["score"])[0]

    def differences(self, pairs: Pairs) -> Sample:
        return self.samples(pairs.old, pairs.differences)[0]

    def score(self, cases: Cases) -> Fit:
        """One version's score. Every one of `cases` must have a score."""
        sample, options = self.sample(cases), self.options
        conservative = options.method == "conservative"
        fit = fit_score(sample, self.scores.scale.bounds, cases.pass_fail, conservative)
        if options.method == "bootstrap" or options.statistic == "median":
            from truegap.estimate.resampled import resampled_score

            return resampled_score(self, sample, fit)
        return fit

    def single_gap(self, pairs: Pairs, conservative: bool = False) -> Fit:
        """New minus old, for one look at one pair. Every one of `pairs` must have its scores."""
        options, bounds = self.options, self.scores.scale.bounds
        conservative = conservative or options.method == "conservative"
        if pairs.paired:
            fit = fit_paired_gap(self.differences(pairs), bounds, pairs.pass_fail, conservative)
        else:
            old, new = self.sample(pairs.old), self.sample(pairs.new)
            fit = fit_unpaired_gap(old, new, bounds, pairs.pass_fail, conservative)
        if options.statistic == "median" or (options.method == "bootstrap" and not conservative):
            from truegap.estimate.resampled import resampled_gap

            return resampled_gap(self, pairs, fit, conservative)
        return fit

    def gap(self, pairs: Pairs, conservative: bool = False) -> Fit:
        """As `single_gap`, allowing for repeated looks and for the number of variants tried."""
        fit = self.single_gap(pairs, conservative)
        if self.options.sequential:
            from truegap.questions.compare.sequential import allow_for_looks

            fit = allow_for_looks(self, pairs, fit)
        if (tried := self.options.tried) > 1:
            fit = fit.spending(lambda alpha: alpha / tried)
        return fit


def load(
    sources: Sequence[object],
    given: StudyOptions,
    versions: Iterable[str | None] = (),
    columns: Iterable[str] = (),
    paired: bool = True,
) -> Scores:
    """Read the sources. `versions` and `columns` are those that the user has named.

    Lazy frames are reduced inside their engine, and there `paired` if versions will be compared.
    """
    check_keywords(given, StudyOptions)
    labels = given.get("labels")
    named = (given.get("cluster"), given.get("by"), labels if isinstance(labels, str) else None)
    wanted = Wanted(
        versions=tuple(name for name in versions if name is not None),
        columns=tuple(name for name in (*named, *columns) if name is not None),
    )
    if any(map(is_lazy, sources)):
        from truegap.engines import read_in_engine

        if labels is not None:
            raise InputError("Labels belong to single answers, so collect the lazy frame first.")
        return read_in_engine(sources, given, wanted, paired)
    return read(sources, given, wanted)


def open_study(scores: Scores, given: StudyOptions, options: Options | None = None) -> Study:
    """Apply the shared options to results that have been read."""
    options = options or Options.parse(given)
    if options.statistic == "median" and scores.scale.pass_fail:
        raise InputError("The median of pass/fail scores says nothing. Leave out --statistic.")
    cluster, by = group_columns(scores, given.get("cluster"), given.get("by"))
    study = Study(grouped(scores, cluster, by), options, cluster, by, notes=scores.notes)
    if given.get("weights") is not None:
        from truegap.estimate.weights import weigh

        weights, notes = weigh(study, given["weights"])
        study = replace(study, weights=weights, notes=(*study.notes, *notes))
    told = any(given.get(name) is not None for name in ("labels", "false_fail", "false_pass"))
    if told or given.get("signal") or given.get("random_labels") or options.method in CORRECTIONS:
        from truegap.estimate.corrected.choose import correct

        return correct(study, given)
    return study
