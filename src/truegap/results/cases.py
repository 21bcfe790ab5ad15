"""The part of a comparison that says why: its drivers, its broken answers, its changed cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Protocol

from truegap.render.blocks import Block, Detail, Examples, Heading, Quotes, Text
from truegap.render.changed import Explorer
from truegap.results.base import HIDDEN, Result
from truegap.results.drivers import Driver, Symptom, driver_blocks, symptom_text
from truegap.units import counted

if TYPE_CHECKING:
    import polars as pl

_REASONS = 3


@dataclass(frozen=True)
class Change:
    """A case whose score changed."""

    case: str
    change: Literal["fixed", "broken"]
    old: float
    new: float


class Changes(Protocol):
    """The changed cases of each metric. They stay in their frames until an output asks."""

    def frame(self) -> "pl.DataFrame":
        """The `Change`s of the first metric, a row each."""

    def examples(self) -> Examples:
        """The same cases, for a terminal."""

    def explorer(self) -> Explorer:
        """Those of every metric, for a page."""


@dataclass(frozen=True)
class Broken:
    """The `cases` that broke on one metric, and the judge's commonest reasons with their counts.

    People labelled the new answer in `labelled` of them, and accepted it in `cleared`.
    """

    metric: str
    cases: int
    outnumber_fixed: bool
    reasons: Sequence[tuple[str, int]] = ()
    labelled: int = 0
    cleared: int = 0

    def hiding(self, _: object) -> "Broken":
        """The same, for `--no-text`."""
        return replace(self, reasons=())


@dataclass(frozen=True, kw_only=True, repr=False)
class Explained(Result):
    """`drivers` come strongest first. `broken_answers` is what changed in the answers that broke.

    `by_proxy` says what the drivers' gaps are, where they are not what the verdict rests on.
    """

    drivers: tuple[Driver, ...] = ()
    broken_answers: tuple[Symptom, ...] = ()
    changed_cases: tuple[Change, ...] | None = None
    changes: Changes | None = field(default=None, metadata=HIDDEN, compare=False)
    breakage: Broken | None = field(default=None, metadata=HIDDEN)
    by_proxy: str = field(default="", metadata=HIDDEN)
    several_metrics: bool = field(default=False, metadata=HIDDEN)

    def why(self) -> Iterator[Block]:
        """The groups of cases that moved apart from the rest, and what went wrong in answers."""
        if self.drivers:
            yield Heading("Where the gap differs")
            yield from driver_blocks(self.drivers, self.several_metrics)
            if self.by_proxy:
                yield Text(self.by_proxy, quiet=True)
        if (broken := self.breakage) and (found := tuple(self._breakage(broken))):
            on = f" on {broken.metric}" if self.several_metrics else ""
            section = (Heading(f"What broke{on}"), *found)
            # A terminal stays short where the losses are not the news.
            yield Detail(section, section if broken.outnumber_fixed or self.drivers else ())

    def _breakage(self, broken: Broken) -> Iterator[Block]:
        if self.broken_answers:
            yield Text(symptom_text(self.broken_answers, broken.cases))
        if broken.cleared:
            yield Text(
                f"People labelled {broken.labelled:,} of the grader's "
                f"{counted(broken.cases, 'broken case')}, and accepted the new answer in "
                f"{broken.cleared:,}."
            )
        if broken.reasons:
            rows = ((counted(count, "case"), text) for text, count in broken.reasons[:_REASONS])
            yield Quotes("The judge's reasons", tuple(rows))

    def case_list(self) -> Iterator[Block]:
        """The changed cases: always on a page, and elsewhere with `--show-cases`."""
        if self.changes:
            asked = (self.changes.examples(),) if self.changed_cases else ()
            yield Detail((self.changes.explorer(),), instead=asked)

    def to_frame(self) -> "pl.DataFrame":
        """The cases that `--show-cases` lists; for several metrics, a row for each metric."""
        if self.several_metrics:
            return super().to_frame()
        if self.changes is None:
            raise TypeError("Only a paired comparison of collected results has changed cases.")
        return self.changes.frame()
