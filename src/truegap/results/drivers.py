"""Where a gap comes from: groups of cases, and what went wrong in the answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from truegap.errors import quoted
from truegap.render.blocks import Block, Detail, Intervals, Text
from truegap.results.base import HIDDEN
from truegap.results.words import TONES, Verdict, gap_text, row
from truegap.stats.estimate import Estimate
from truegap.units import Unit, counted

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
        value = one.value if one.is_range else quoted(one.value)
        where = f"The {counted(one.cases, 'case')} with {one.column} {value}"
        if named:
            where += f", on {one.metric}"
        yield Text(
            f"{where}: {gap_text(one.gap, one.unit)}, against {gap_text(one.rest, one.unit)} in "
            f"the rest.{_share_text(one.share)}"
        )
    if drivers and len({one.metric for one in drivers}) == 1:
        unit = drivers[0].unit
        rows = [row(one.name, one.gap, tone=TONES[one.verdict]) for one in drivers]
        if len(drivers) == 1:
            rows.append(row("the rest", drivers[0].rest))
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
