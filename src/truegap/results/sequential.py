"""The part of a sequential comparison that says whether to stop."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from truegap.render.blocks import Block, Headline, Lines, Series, Text, Tone
from truegap.results.base import HIDDEN, Section
from truegap.stats.estimate import Estimate
from truegap.units import Unit, about

Decision = Literal[
    "better", "worse", "higher", "lower", "no_gap_worth_having", "budget_spent", "continue"
]
HEADLINES: dict[Decision, tuple[str, Tone]] = {
    "better": ("STOP: BETTER", "good"),
    "worse": ("STOP: WORSE", "bad"),
    "higher": ("STOP: HIGHER", "plain"),
    "lower": ("STOP: LOWER", "plain"),
    "no_gap_worth_having": ("STOP: NO GAP WORTH HAVING", "plain"),
    "budget_spent": ("STOP: NOT PROVEN", "unsure"),
    "continue": ("CONTINUE", "unsure"),
}


@dataclass(frozen=True)
class Look:
    """The gap as it stood after the first `cases` of the results."""

    cases: int
    gap: Estimate


@dataclass(frozen=True, kw_only=True)
class Sequential(Section):
    """`more_cases` would bring a decision if the true gap were `assumed_gap`.

    It is never more than the budget has left; `budget_may_suffice` says whether that cut it short.
    """

    decision: Decision
    stop: bool
    cases: int
    budget: int | None
    gap_worth_having: float | None
    more_cases: int | None = None
    assumed_gap: float | None = None
    budget_may_suffice: bool | None = None
    path: tuple[Look, ...] = ()
    # The best and the worst that the interval leaves possible, with an improvement positive.
    gains: tuple[float, float] = field(metadata=HIDDEN)
    # What `cases` counts, and what to add if it is too few.
    noun: str = field(metadata=HIDDEN)
    advice: str = field(metadata=HIDDEN)
    unit: Unit = field(metadata=HIDDEN)
    directed: bool = field(default=True, metadata=HIDDEN)

    def awaiting_guards(self) -> "Sequential":
        """The decision when a guard is not yet proven either way: a gain is no reason to stop."""
        if self.decision != "better" or (self.budget is not None and self.cases >= self.budget):
            return self
        return replace(self, decision="continue", stop=False)

    def headline(self, reason: str) -> Headline:
        decision, tone = HEADLINES[self.decision]
        return Headline(decision, reason, tone)

    def blocks(self) -> Iterator[Block]:
        yield from self._chart()
        budget = "" if self.budget is None else f" of a budget of {self.budget:,}"
        if self.budget is not None and self.cases > self.budget:
            budget = f", past the budget of {self.budget:,}"
        state = f"{self.noun.capitalize()} so far: {self.cases:,}{budget}."
        yield Text(" ".join([state, *self._next_step()]))
        condition = "the cases come in random order"
        if self.budget is not None:
            condition += " and the budget was set before the first look"
        yield Text(f"The interval holds however often you look, if {condition}.", quiet=True)

    def _chart(self) -> Iterator[Block]:
        if len(self.path) > 1:
            gaps = [look.gap for look in self.path]
            line = Series(
                "gap",
                tuple(look.cases for look in self.path),
                tuple(gap.estimate for gap in gaps),
                tuple(gap.low for gap in gaps),
                tuple(gap.high for gap in gaps),
            )
            yield Lines(
                "The gap as cases came in", "cases", "gap", (line,), y_unit=self.unit, rule=0
            )

    def _next_step(self) -> Iterator[str]:
        if self.decision == "continue":
            yield from self._how_many()
        else:
            yield from self._meaning()

    def _meaning(self) -> Iterator[str]:
        """What a decision to stop does and does not show."""
        size, (least, most), worth = self.unit.size, self.gains, self.gap_worth_having
        if self.decision in ("better", "worse", "higher", "lower"):
            if self.decision == "better" and worth is not None and most < worth:
                yield f"The gain is real, but less than the {size(worth)} worth having."
            if self.budget is None or self.cases < self.budget:
                yield "A gap that stops a run early tends to be overstated: quote the interval."
        elif self.decision == "no_gap_worth_having" and worth is not None and not self.directed:
            yield f"A gap of {size(worth)} or more is ruled out, either way."
        elif self.decision == "no_gap_worth_having" and worth is not None:
            yield f"A gain of {size(worth)} or more is ruled out."
            if -least >= worth:
                yield f"A loss is not: the new version could be as much as {size(least)} worse."
            else:
                yield "So is a loss of that size."
        else:
            down, up = ("worse", "better") if self.directed else ("lower", "higher")
            yield (
                f"The budget is spent, and the new version could be from {size(least)} {down} to "
                f"{size(most)} {up}. To settle it, start again on fresh cases."
            )

    def _how_many(self) -> Iterator[str]:
        if self.more_cases is None or self.assumed_gap is None:
            yield "The gain is proven, but a guard is not yet, and more cases may settle it."
            return
        gap = f"{self.unit.size(self.assumed_gap)}" if self.assumed_gap else "zero"
        if self.budget_may_suffice is False:
            yield (
                f"Not proven yet. If the true gap is {gap}, the {self.more_cases:,} that are left "
                "will probably not be enough."
            )
        else:
            more = about(self.more_cases)
            if self.budget is not None and int(more.replace(",", "")) > self.budget - self.cases:
                more = f"{self.more_cases:,}"
            yield f"Not proven yet. If the true gap is {gap}, it takes about {more} more."
        if self.advice:
            yield self.advice
