"""How alike a version's answers to one case are."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from truegap.errors import listing
from truegap.render.blocks import Block, Detail, Grid, Heading, Text
from truegap.results.base import HIDDEN, Section
from truegap.results.tables import short_table
from truegap.results.words import gap_text, score_text
from truegap.stats.estimate import Estimate
from truegap.units import PERCENT, Unit


@dataclass(frozen=True)
class Tries:
    """The chance that any of `k` answers passes, and that all do, from `cases` that have `k`."""

    k: int
    cases: int
    pass_at_k: Estimate
    pass_all_k: Estimate


@dataclass(frozen=True)
class Flaky:
    """A case with `answers` that score from `lowest` to `highest`, and `score` on average."""

    case: str
    answers: int
    score: float
    lowest: float
    highest: float


@dataclass(frozen=True)
class Steadiness:
    """`disagreement` is the mean distance between the scores of two answers to one case: for
    pass/fail, the chance that they differ. `flaky_cases` has the flakiest of the `flaky` ones."""

    version: str
    repeated_cases: int
    flaky: int
    disagreement: Estimate | None
    tries: tuple[Tries, ...]
    flaky_cases: tuple[Flaky, ...]


@dataclass(frozen=True, kw_only=True)
class Stability(Section):
    """`gap` is the new version's disagreement minus the old one's.

    A version whose repeats may have come from a cache is not among `versions`.
    """

    versions: tuple[Steadiness, ...]
    gap: Estimate | None = None
    verdict: Literal["more_stable", "less_stable", "not_proven"] | None = None
    pass_fail: bool = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)
    basis: str = field(metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        if not self.versions:
            return
        yield Heading("Stability" + self.basis)
        flaky = "flaky cases" if self.pass_fail else "vary by over a quarter of the scale"
        apart = "two answers disagree" if self.pass_fail else "two answers differ by"
        rows = [
            (
                one.version,
                f"{one.flaky:,} of {one.repeated_cases:,}",
                score_text(one.disagreement, self.unit) if one.disagreement else "-",
            )
            for one in self.versions
        ]
        yield from short_table(("", flaky, apart), rows, "versions")
        if text := " ".join(self._findings()):
            yield Text(text)
        yield from self._tries()
        yield Detail(tuple(self._flaky_tables()))

    def _findings(self) -> Iterator[str]:
        last = self.versions[-1]
        if self.gap and self.verdict:
            claim = f"{last.version} is {self.verdict.replace('_', ' ')}"
            if self.verdict == "not_proven":
                claim = "Neither is proven more stable"
            yield f"{claim}: disagreement changes by {gap_text(self.gap, self.unit)}."
        if last.flaky and len(self.versions) <= 2:
            names = listing((one.case for one in last.flaky_cases), 5, last.flaky)
            whose = f" in {last.version}" if len(self.versions) > 1 else ""
            yield f"Flakiest{whose}: {names}."

    def _tries(self) -> Iterator[Block]:
        several = len(self.versions) > 1
        # One version needs no column for its name.
        first = 0 if several else 1
        shared = min((one.tries[-1].k for one in self.versions if one.tries), default=0)
        brief: list[tuple[str, ...]] = []
        whole: list[tuple[str, ...]] = []
        for one in self.versions:
            nearest = max((tries.k for tries in one.tries if tries.k <= shared), default=0)
            for tries in one.tries:
                cells = (score_text(rate, PERCENT) for rate in (tries.pass_at_k, tries.pass_all_k))
                whole.append((one.version, str(tries.k), *cells)[first:])
                if tries.k == nearest or not several:
                    brief.append(whole[-1])
        columns = ("", "k", "pass@k: any of k passes", "pass^k: all k pass")[first:]
        if whole:
            yield Detail((Grid(columns, tuple(whole)),), tuple(short_table(columns, brief, "rows")))

    def _flaky_tables(self) -> Iterator[Block]:
        for one in self.versions[-2:]:
            rows = tuple(
                (
                    case.case,
                    f"{case.answers:,}",
                    *map(self.unit.score, (case.score, case.lowest, case.highest)),
                )[: 3 if self.pass_fail else 5]
                for case in one.flaky_cases[:8]
            )
            if rows:
                columns = ("case", "answers", "score", "lowest", "highest")[: len(rows[0])]
                yield Heading(f"The flakiest cases of {one.version}")
                yield Grid(columns, rows, "lrrrr"[: len(columns)])
