"""What any ranking says, of scores or of verdicts: who is still in, and who beats the baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from truegap.core.messages import InputError, Message, listing
from truegap.core.units import Unit, counted
from truegap.render.blocks import Block, Detail, Fact, Heading, Headline, Intervals, Text, Tone
from truegap.render.phrases import TONES, Verdict, gap_text, interval_row, short_table
from truegap.stats.estimate import Estimate

# MERGED: What any ranking says, of scores or of verdicts: who is still in, and who beats the
# baseline.


_MOST_ROWS = 40


class Entry(Protocol):
    @property
    def version(self) -> str: ...
    @property
    def beaten_by(self) -> str | None: ...
    @property
    def gap(self) -> Estimate | None: ...
    @property
    def verdict(self) -> Verdict | None: ...


@dataclass(frozen=True)
class Standing:
    """`entries` run from the top down. With no direction, the top is only the "highest"."""

    entries: Sequence[Entry]
    baseline: str | None
    lower_is_better: bool | None

    @property
    def left(self) -> list[str]:
        return [one.version for one in self.entries if one.beaten_by is None]

    @property
    def top(self) -> str:
        return "highest" if self.lower_is_better is None else "best"

    @property
    def ways(self) -> tuple[Verdict, Verdict]:
        return ("higher", "lower") if self.lower_is_better is None else ("better", "worse")

    def headlines(self) -> Iterator[Headline]:
        if self.baseline is not None:
            yield self._against_baseline()
        count, left = len(self.entries), self.left
        lower = ", where lower is better" if self.lower_is_better else ""
        if len(left) == 1:
            few = {2: "the other version", 3: "both other versions"}
            others = few.get(count, f"all {count - 1:,} other versions")
            ahead = "above" if self.lower_is_better is None else "ahead of"
            reason = f"{left[0]} is proven {ahead} {others}{lower}"
            yield Headline(self.top.upper(), reason, TONES[self.ways[0]])
        else:
            some = f"{len(left):,} of the" if len(left) < count else "any of the"
            reason = f"{some} {count:,} versions could be the {self.top}{lower}"
            yield Headline(f"NO CLEAR {self.top.upper()}", reason, "unsure")

    def advice(self) -> str:
        left = self.left
        if self.lower_is_better is None:
            return "Which to choose depends on which way is good, and nothing here says."
        if len(left) == 1:
            return f"Choose {left[0]}. It is ahead of the rest by more than luck would explain."
        return Message(
            "These results do not single out one version. Any of {} could be the best, so gather "
            "more results or choose among them on other grounds.",
            listing(left, 5),
        )

    def fact(self) -> Fact:
        return Fact(f"Could be the {self.top}", f"{len(self.left):,} of {len(self.entries):,}")

    def tone(self, entry: Entry) -> Tone:
        if entry.beaten_by is not None:
            return "plain"
        return TONES[self.ways[0]] if len(self.left) == 1 else "unsure"

    def marked(self, entry: Entry, text: str) -> str:
        return text if entry.beaten_by is None else f"{text}, ruled out"

    def tables(self, cells: Sequence[tuple[str, ...]], align: str) -> Iterator[Block]:
        """Those that are still in, and then the rest. `cells` has a row for each entry."""
        kept = f"The {self.top}" if len(self.left) == 1 else f"Could be the {self.top}"
        for title, out in ((kept, False), ("Ruled out", True)):
            rows = [
                (one.version, *own)
                for one, own in zip(self.entries, cells, strict=True)
                if (one.beaten_by is not None) == out
            ]
            yield from _listed(title, rows, align)

    def gaps(self, unit: Unit) -> Iterator[Block]:
        found = [(e.version, e.gap, e.verdict) for e in self.entries if e.gap and e.verdict]
        if not found:
            return
        allowing = f", allowing for the {len(found):,} tried" if found[1:] else ""
        points = ", in points" if unit.percent else ""
        tables: list[Block] = [Text(f"Gaps to {self.baseline}{points}{allowing}:")]
        for verdict in (self.ways[0], "not_proven", self.ways[1]):
            rows = [
                (name, *gap_text(gap, unit).replace(" points", "").split(" ", 1))
                for name, gap, said in found
                if said == verdict
            ]
            tables += _listed(verdict.replace("_", " ").capitalize(), rows, "lrl")
        marks = (
            interval_row(
                name, gap, f"{gap_text(gap, unit)}, {verdict.replace('_', ' ')}", TONES[verdict]
            )
            for name, gap, verdict in found
        )
        chart = Intervals(f"Gaps to {self.baseline}{allowing}", tuple(marks), unit)
        yield Detail((chart,), instead=tuple(tables))

    def _against_baseline(self) -> Headline:
        verdicts = [one.verdict for one in self.entries if one.version != self.baseline]
        (up, down), tried = self.ways, len(verdicts)
        above, below = verdicts.count(up), verdicts.count(down)

        def proven(number: int, way: Verdict) -> str:
            many = f"{number:,} of {counted(tried, 'variant')} {'is' if number == 1 else 'are'}"
            return f"{many} proven {way} than {self.baseline}"

        if below == tried:
            return Headline(down.upper(), proven(below, down), TONES[down])
        rest = f"; {below:,} {'is' if below == 1 else 'are'} {down}" if below else ""
        if above:
            return Headline(up.upper(), proven(above, up) + rest, TONES[up])
        reason = f"no variant is proven {up} than {self.baseline}{rest}"
        return Headline("NOT PROVEN", reason, "unsure")


def _listed(title: str, rows: list[tuple[str, ...]], align: str) -> list[Block]:
    return [Heading(title), *short_table((), rows, "versions", align, _MOST_ROWS)] if rows else []


# MERGED: How many versions can be ranked.


MOST_VERSIONS = 2000


def refuse_too_many(versions: int, advice: str = "") -> None:
    if versions > MOST_VERSIONS:
        raise InputError(
            f"There are {versions:,} versions, and rank takes {MOST_VERSIONS:,} at most.{advice}"
        )
