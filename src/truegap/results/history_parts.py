"""The parts of a history."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from truegap.render.blocks import Block, Heading, Text
from truegap.results.base import HIDDEN, Section
from truegap.results.scoring import VersionScore
from truegap.results.tables import rough, short_table
from truegap.results.words import Verdict, gap_text
from truegap.stats.estimate import Estimate
from truegap.units import Unit


@dataclass(frozen=True)
class Step:
    """A run minus the earlier run `old`, on the cases of both, allowing for all the comparisons."""

    old: str
    cases: int
    gap: Estimate
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Point(VersionScore):
    """One run. `step` and the cases added and removed are against the run before."""

    date: str | None
    step: Step | None
    since_baseline: Step | None
    cases_added: int
    cases_removed: int

    @property
    def remarks(self) -> list[str]:
        changes = ((self.cases_added, "+"), (self.cases_removed, "-"))
        cases = " ".join(f"{sign}{number:,}" for number, sign in changes if number)
        proven = [self.step.verdict] if self.step and self.step.verdict != "not_proven" else []
        return [*proven, f"{cases} cases"] if cases else [*proven]


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """The periods from `since` to `until`, against those from `old_since` to `old_until`.

    The interval of `gap` allows for the search, and for the history being read again and again.
    """

    since: str
    until: str
    periods: int
    cases: int
    old_since: str
    old_until: str
    old: Estimate
    new: Estimate
    gap: Estimate
    verdict: Verdict

    @property
    def before(self) -> str:
        return span(self.old_since, self.old_until)


@dataclass(frozen=True, kw_only=True)
class MetricTrend:
    """One metric's latest level, against the one before."""

    name: str
    lower_is_better: bool | None
    old: Estimate | None
    new: Estimate | None
    gap: Estimate | None
    verdict: Verdict
    worse_since: str | None
    unit: Unit = field(metadata=HIDDEN)


@dataclass(frozen=True)
class Share:
    """A slice's share of the cases, before and since."""

    slice: str
    old: Estimate
    new: Estimate


@dataclass(frozen=True, kw_only=True)
class TrafficMix(Section):
    """`gap` is that of all answers; `gap_at_fixed_mix` is what it would be had no share moved."""

    by: str
    since: str
    changed: bool
    gap: Estimate
    gap_at_fixed_mix: Estimate
    shares: tuple[Share, ...]
    unit: Unit = field(metadata=HIDDEN)

    @property
    def explains(self) -> bool:
        """Whether the total is proven to have moved, and only with the mix."""
        return self.changed and bool(self.gap.side()) and not self.gap_at_fixed_mix.side()

    def sentence(self) -> str:
        return (
            f"Since {self.since} the mix of {self.by} has changed. All answers together are "
            f"{gap_text(self.gap, self.unit)}; at a fixed mix they are "
            f"{gap_text(self.gap_at_fixed_mix, self.unit)}."
        )

    def blocks(self) -> Iterator[Block]:
        if not self.changed:
            yield Text(f"The verdict is at a fixed mix of {self.by}, which shows no change.", True)
            return
        yield Heading("The mix of traffic")
        if not self.explains:
            yield Text(self.sentence())
        rows = [(one.slice, rough(one.old), rough(one.new)) for one in self.shares]
        yield from short_table((self.by, "share before", "since"), rows, "slices", "lrr")


def span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"
