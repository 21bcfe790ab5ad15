"""The part of a comparison that says why: its drivers, its broken answers, its changed cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Protocol

from truegap.render.blocks import Block, Detail, Examples, Heading, Overview, Quotes, Text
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
    In a typical one of those, it is `stretch` times as long as the old answer.
    """

    metric: str
    cases: int
    outnumber_fixed: bool
    reasons: Sequence[tuple[str, int]] = ()
    labelled: int = 0
    cleared: int = 0
    stretch: float | None = None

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
    run_dates: tuple[str, ...] = field(default=(), metadata=HIDDEN)
    several_metrics: bool = field(default=False, metadata=HIDDEN)

    def blocks(self, text: bool = True) -> list[Block]:
        def dated(about: Overview) -> Overview:
            return replace(about, subject="\n".join(filter(None, (about.subject, *self.run_dates))))

        shown = super().blocks(text)
        return [dated(one) if text and isinstance(one, Overview) else one for one in shown]

    def why(self) -> Iterator[Block]:
        """The groups of cases that moved apart from the rest, and what went wrong in answers."""
        if drivers := [one for one in self.drivers if not one.is_slice]:
            yield Heading("Where the gap differs")
            if self.by_proxy:
                yield Text(self.by_proxy)
            yield from driver_blocks(drivers, self.several_metrics)
        if (broken := self.breakage) and (found := tuple(self._breakage(broken))):
            on = f" on {broken.metric}" if self.several_metrics else ""
            section = (Heading(f"What broke{on}"), *found)
            # A terminal stays short where the losses are not the news.
            yield Detail(section, section if broken.outnumber_fixed or self.drivers else ())

    def _breakage(self, broken: Broken) -> Iterator[Block]:
        if self.broken_answers:
            yield Text(symptom_text(self.broken_answers, broken.cases))
        if broken.cleared:
            yield Text(_misled(broken))
        if broken.reasons:
            rows = ((counted(count, "case"), text) for text, count in broken.reasons[:_REASONS])
            yield Quotes("The judge's reasons", tuple(rows))

    def case_list(self) -> Iterator[Block]:
        """The changed cases: always on a page, and elsewhere with `--show-cases`."""
        if self.changes:
            asked = (self.changes.examples(),) if self.changed_cases else ()
            yield Detail((self.changes.explorer(),), instead=asked)

    def to_frame(self) -> "pl.DataFrame":
        """The cases that `--show-cases` lists; with several metrics or no pairs, the metrics."""
        if self.several_metrics or self.changes is None:
            return super().to_frame()
        return self.changes.frame()


def _misled(broken: Broken) -> str:
    """How the grader made cases look broken that people say are not."""
    some = "all" if broken.labelled == broken.cases else f"{broken.labelled:,}"
    found = (
        f"People labelled {some} of the grader's {counted(broken.cases, 'broken case')}, and "
        f"accepted the new answer in {broken.cleared:,}, which the grader marked down."
    )
    if broken.stretch and not 0.75 < broken.stretch < 1 / 0.75:
        found += f" Those answers are typically {broken.stretch:.2g} times as long as the old ones."
    return found
