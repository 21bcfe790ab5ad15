"""The groups of cases whose gap differs from that of the rest, found without being asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from truegap.compare.features import CaseColumns, Trait, sampled
from truegap.core.cases import Pairs
from truegap.core.messages import Message, UserText
from truegap.core.scores import codes
from truegap.core.spec import Design, Method
from truegap.core.units import Unit, counted
from truegap.estimate.means import Mean
from truegap.estimate.study import Study
from truegap.render.blocks import Block, Detail, Intervals, Text
from truegap.render.phrases import TONES, Verdict, gap_text, interval_row, verdict_of
from truegap.render.result import HIDDEN
from truegap.stats.estimate import Estimate, Fit, z_quantile
from truegap.stats.sample import Codes

# MERGED: Where a gap comes from: groups of cases, and what went wrong in the answers.


# What can have become of a broken case's answer, and the words for it.
SYMPTOMS = {
    "errored": "ended in an error",
    "empty": "came back empty",
    "cut_short": "cut short",
    "far_longer": "at least twice as long",
    "far_shorter": "at most half as long",
}


@dataclass(frozen=True)
class Driver:
    """A group of cases whose gap is shown to differ from that of the `rest`.

    `share` is its part of the whole gap: above 1 where the rest moved the other way, and None
    where the whole gap is not proven, or is no plain mean of the cases' gaps.
    """

    column: str
    value: str
    cases: int
    gap: Estimate
    rest: Estimate
    share: float | None
    metric: str
    verdict: Verdict = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)
    is_range: bool = field(metadata=HIDDEN)
    # The table of slices tells of this group already.
    is_slice: bool = field(metadata=HIDDEN)

    @property
    def name(self) -> str:
        return f"{self.column}: {self.value}"


@dataclass(frozen=True)
class Symptom:
    """In `cases` out of `of` broken ones, the new answer has this `change`."""

    change: str
    cases: int
    of: int


def driver_blocks(drivers: Sequence[Driver], named: bool) -> Iterator[Block]:
    """A sentence for each driver, and on a page a chart. `named` says which metric each is on."""
    for one in drivers:
        value = one.value if one.is_range else UserText(one.value)
        where = Message("The {} with {} {}", counted(one.cases, "case"), one.column, value)
        if named:
            where += f", on {one.metric}"
        yield Text(
            f"{where}: {gap_text(one.gap, one.unit)}, against {gap_text(one.rest, one.unit)} in "
            f"the rest.{_share_text(one.share)}"
        )
    if drivers and len({one.metric for one in drivers}) == 1:
        unit = drivers[0].unit
        rows = [interval_row(one.name, one.gap, tone=TONES[one.verdict]) for one in drivers]
        if len(drivers) == 1:
            rows.append(interval_row("the rest", drivers[0].rest))
        yield Detail((Intervals("The gap in each driver", tuple(rows), unit),))


def _share_text(share: float | None) -> str:
    if share is None or share < 0.005:
        return ""
    return f" That is {'all' if share >= 0.995 else format(share, '.0%')} of the gap."


def symptom_text(symptoms: Sequence[Symptom], broken: int) -> str:
    """
    >>> symptom_text([Symptom("empty", 12, 40), Symptom("cut_short", 3, 40)], 40)
    'Of 40 broken cases, the new answer came back empty in 12 and was cut short in 3.'
    """
    parts = []
    for one in symptoms:
        verb = "" if one.change in ("errored", "empty") else "was "
        among = "" if one.of == broken else f" of the {one.of:,} that were read"
        parts.append(f"{verb}{SYMPTOMS[one.change]} in {one.cases:,}{among}")
    listed = " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
    return f"Of {counted(broken, 'broken case')}, the new answer {listed}."


# MERGED: Whether a group's mean differs from that of the other cases.


Floats = NDArray[np.float64]


def contrasts(groups: Floats, whole: Floats) -> Floats:
    """Each group's mean less the rest's, in standard errors. Rows are count, sum, sum of squares.

    The variance is taken about the common mean, as in a score test, and is the larger of two: each
    side's own, which holds where a group is only noisier, and the pooled one, which holds where a
    small group happens to have none of a rare change.

    >>> contrasts(np.array([[50.0], [-25.0], [25.0]]), np.array([100.0, -25.0, 25.0])).round(2)
    array([-5.77])
    """
    sides = groups, whole[:, None] - groups
    counts = [np.maximum(side[0], 1) for side in sides]
    mean = whole[1] / max(whole[0], 1)
    spreads = [side[2] - 2 * mean * side[1] + side[0] * mean**2 for side in sides]
    own = spreads[0] / counts[0] ** 2 + spreads[1] / counts[1] ** 2
    pooled = (spreads[0] + spreads[1]) / max(whole[0], 1) * (1 / counts[0] + 1 / counts[1])
    gap = sides[0][1] / counts[0] - sides[1][1] / counts[1]
    # The floor keeps rounding error from counting as a difference where all cases moved alike.
    floor = 1e-12 * whole[2] / max(whole[0], 1) + 1e-300
    found = gap / np.sqrt(np.maximum(np.maximum(own, pooled), floor))
    return np.where((sides[0][0] > 0) & (sides[1][0] > 0), found, 0.0)


def explained(group: Floats, whole: Floats) -> float:
    """The sum of squares between one group and the rest: how much of the spread it accounts for.

    >>> explained(np.array([50.0, -25.0, 25.0]), np.array([100.0, -25.0, 25.0]))
    6.25
    """
    excess = group[1] - group[0] * whole[1] / whole[0]
    return float(excess**2 * whole[0] / (group[0] * (whole[0] - group[0])))


def clustered_contrast(values: Floats, inside: NDArray[np.bool_], clusters: Codes) -> float:
    """As `contrasts` for one group, where the cases of a cluster may move together.

    The contrast is a part between clusters, which each count once, and a part within them. A group
    of whole clusters has only the first, and its own variance is that of Liang and Zeger (1986).
    The pooled variance gives any two cases of a cluster the same covariance.
    """
    centred, sizes = values - values.mean(), np.maximum(np.bincount(clusters), 1)
    weights = np.where(inside, 1 / inside.sum(), -1 / (~inside).sum())
    totals, pulls = np.bincount(clusters, centred), np.bincount(clusters, weights)
    within = (weights - (pulls / sizes)[clusters]) * (centred - (totals / sizes)[clusters])
    own = np.square(pulls * totals / sizes).sum()
    own += np.square(within) @ (sizes / np.maximum(sizes - 1, 1))[clusters]
    squares, alone = centred @ centred, weights @ weights
    covariance = max(totals @ totals - squares, 0) / max(int(sizes @ (sizes - 1)), 1)
    pooled = alone * squares / len(values) + covariance * (pulls @ pulls - alone)
    return float(weights @ centred / np.sqrt(max(own, pooled, 1e-300)))


# MERGED: The groups of cases whose gap differs from that of the rest, found without being asked
# for.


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
