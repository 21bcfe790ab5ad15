"""The groups of cases whose gap differs from that of the rest, found without being asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from truegap.estimate.statistics.mean import Mean
from truegap.estimate.study import Study
from truegap.questions.compare.case_columns import CaseColumns
from truegap.questions.compare.traits import Trait, sampled
from truegap.results.drivers import Driver
from truegap.results.words import verdict_of
from truegap.scores.answers import codes
from truegap.scores.pairs import Pairs
from truegap.spec.design import Design, Method
from truegap.stats.estimate import Fit, z_quantile
from truegap.stats.sample import Codes
from truegap.stats.subgroups import Floats, clustered_contrast, contrasts, explained

MOST = 5
# A contrast is under the root of its smaller side's size, so fewer cases could prove nothing.
_FEWEST = 8
# A larger share of the cases than this is told as "the rest".
_MOST_CASES = 0.8
# In cases of each kind, and in standard errors: a large table is first looked at in a sample.
_SCREENED, _WORTH_A_SCAN = 25_000, 3.0

Mask = NDArray[np.bool_]


def find_drivers(study: Study, known: CaseColumns, alpha: float) -> Iterator[tuple[Driver, Mask]]:
    """Each driver and its cases. With no true difference, any is found at most `alpha` of the time.

    Every group is tested against the rest, with Bonferroni's allowance for their number. The
    strongest is told, its cases are set aside, and the scan is run again on the others, so that
    neither a group that overlaps it nor the rest of its column is told as well.
    """
    if not (columns := known.names()):
        return
    pairs = known.pairs
    gaps = pairs.differences.to_numpy()
    changed, passed_over = np.flatnonzero(gaps), 0
    if len(gaps) > 4 * _SCREENED:
        columns, passed_over = _screened(known, gaps, changed)
    tallies = [_Tally.of(trait, gaps, changed) for name in columns for trait in known.traits(name)]
    if not (tests := sum(tally.tests() for tally in tallies)):
        return
    tests += passed_over
    clusters = codes(pairs.old.frame["cluster"]) if study.design.cluster else None
    left = np.ones(len(gaps), bool)
    for _ in range(MOST):
        if not (best := _strongest(tallies, gaps, left, clusters, z_quantile(alpha / tests))):
            return
        trait, group = best
        inside = trait.inside(group)
        yield _driver(study, pairs, trait, group, inside, alpha / tests), inside
        taken = np.flatnonzero(inside & left)
        left[taken] = False
        tallies = [
            tally.without(gaps, taken)
            for tally in tallies
            if not (tally.trait is trait and trait.banded)
        ]


def _screened(known: CaseColumns, gaps: Floats, changed: Codes) -> tuple[list[str], int]:
    """In a large table, the columns that look worth a full scan, and the tests in the others.

    The look is at a sample in which changed cases, which carry the evidence, are as many as not.
    """
    kinds = pl.Series(changed), pl.Series(np.flatnonzero(gaps == 0))
    among = np.sort(np.concatenate([sampled(places, _SCREENED).to_numpy() for places in kinds]))
    few, kept, tests = gaps[among], [], 0
    for column in known.names():
        tallies = [_Tally.of(one, few, np.flatnonzero(few)) for one in known.traits(column, among)]
        if any((np.abs(contrasts(*one.groups()[:2])) > _WORTH_A_SCAN).any() for one in tallies):
            kept.append(column)
        else:
            tests += sum(tally.tests() for tally in tallies)
    return kept, tests


@dataclass(frozen=True, eq=False)
class _Tally:
    """The count, sum and sum of squares of the gaps in each cell of a trait."""

    trait: Trait
    cells: Floats

    @classmethod
    def of(cls, trait: Trait, gaps: Floats, changed: Codes) -> "_Tally":
        counts, places, moved = np.bincount(trait.cells), trait.cells[changed], gaps[changed]
        sums = (np.bincount(places, values, len(counts)) for values in (moved, moved**2))
        return cls(trait, np.array([counts, *sums]))

    def without(self, gaps: Floats, cases: Codes) -> "_Tally":
        places, size = self.trait.cells[cases], self.cells.shape[1]
        taken = [np.bincount(places, gaps[cases] ** power, size) for power in range(3)]
        return replace(self, cells=self.cells - taken)

    def groups(self) -> tuple[Floats, Floats, Mask]:
        """The same three for each group and for all cases, and which groups can be tested."""
        trait, whole = self.trait, self.cells.sum(axis=1)
        sums = [
            np.bincount(trait.groups, row[trait.members], len(trait.names)) for row in self.cells
        ]
        return np.array(sums), whole, np.minimum(sums[0], whole[0] - sums[0]) >= _FEWEST

    def tests(self) -> int:
        """A group and the group of all the other cases are one test."""
        groups, whole, large = self.groups()
        sizes = groups[0][large]
        if self.trait.banded:
            ends = sum(name.startswith("under") for name in self.trait.names)
            return int(large[ends:].sum() + (large[:ends] > large[ends : 2 * ends]).sum())
        halves = len(sizes) == 2 == len(self.trait.members) and sizes.sum() == whole[0]
        return 1 if halves else len(sizes)


def _strongest(
    tallies: Sequence[_Tally], gaps: Floats, left: Mask, clusters: Codes | None, needed: float
) -> tuple[Trait, int] | None:
    """Of the groups that pass the test, the one that accounts for most."""
    passed = []
    for tally in tallies:
        groups, whole, large = tally.groups()
        for group in np.flatnonzero((np.abs(contrasts(groups, whole)) > needed) & large).tolist():
            size, total, _ = own = groups[:, group]
            # A group ties with all the other cases. Tell the one that moved, unless it is most.
            moved = abs(total / size) if size <= _MOST_CASES * whole[0] else -1
            share = round(explained(own, whole) / whole[2], 9)
            passed.append(
                ((share, round(moved, 9), -size, not tally.trait.banded), tally.trait, group)
            )
    for _, trait, group in sorted(passed, key=lambda one: one[0], reverse=True):
        if clusters is None:
            return trait, group
        if abs(clustered_contrast(gaps[left], trait.inside(group)[left], clusters[left])) > needed:
            return trait, group
    return None


def _driver(
    study: Study, pairs: Pairs, trait: Trait, group: int, inside: Mask, alpha: float
) -> Driver:
    """The group was picked as the most extreme of many, so its interval allows for them all."""
    scale, method = study.scores.scale, Method(alpha=study.method.alpha)
    plain = Study(study.scores, Mean(), Design(cluster=study.design.cluster), method)
    gap, rest = (_gap(plain, pairs.where(pl.Series(keep))) for keep in (inside, ~inside))
    size, share = int(inside.sum()), None
    whole = plain.gap(pairs).at(method.alpha)
    if whole.side() and not by_proxy(study):
        share = gap.estimate * size / (whole.estimate * pairs.size)
    found = gap.at(alpha)
    return Driver(
        column=trait.column,
        value=trait.names[group],
        cases=size,
        gap=found,
        rest=rest.at(alpha),
        share=share,
        metric=study.scores.metric.name,
        verdict=verdict_of(found, scale),
        unit=scale.unit,
        is_range=trait.banded,
        is_slice=not trait.banded and study.scores.find(trait.column) == (study.design.by or ""),
    )


def _gap(study: Study, pairs: Pairs) -> Fit:
    """The cases of a single cluster speak of that cluster alone."""
    if study.design.cluster and pairs.old.frame["cluster"].n_unique() == 1:
        old, new = (replace(s, frame=s.frame.drop("cluster")) for s in (pairs.old, pairs.new))
        return replace(study, design=Design()).gap(Pairs(old, new))
    return study.gap(pairs)


def by_proxy(study: Study) -> str:
    """What to say where the verdict does not rest on the plain mean of the cases' scores."""
    if study.corrected:
        return "These gaps are the grader's, with no correction."
    if study.design.weights:
        return "These gaps count every case the same, with no weights."
    return ""
