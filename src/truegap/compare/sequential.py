"""Looking at a comparison again and again as its cases come in."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Literal

import numpy as np
import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Note
from truegap.core.units import Unit, about
from truegap.estimate.power import DEFAULT_GAP
from truegap.estimate.sequential import after_cases, progress, uses_betting
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement
from truegap.render.blocks import Block, Headline, Lines, Series, Text, Tone
from truegap.render.result import HIDDEN, Section
from truegap.stats.estimate import Estimate, z_quantile
from truegap.stats.sequential import cases_to_cross, cases_to_win

# MERGED: The part of a sequential comparison that says whether to stop.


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


# MERGED: Looking at a comparison again and again as its cases come in.


_LOOKS_DRAWN = 20
_WAITING = 20


def clear(study: Study, found: Judgement, worth: float | None) -> Decision | None:
    """The reason to stop that the cases give, if they give one."""
    if found.verdict != "not_proven":
        return found.verdict
    least, most = _gains(study, found)
    if study.scores.scale.lower_is_better is None:
        most = max(most, -least)
    return "no_gap_worth_having" if worth is not None and most < worth else None


def _gains(study: Study, found: Judgement) -> tuple[float, float]:
    """The least and the most improvement that any reading of the unscored answers leaves open."""
    gaps = [found.gap, *filter(None, [found.failing])]
    ends = [end * study.scores.scale.direction for gap in gaps for end in (gap.low, gap.high)]
    return min(ends), max(ends)


def decide(study: Study, everything: Pairs, found: Judgement, worth: float | None) -> Sequential:
    """Whether to stop, and if not, about how many more cases it will take."""
    budget, cases = study.design.budget, progress(study)
    # A case that gave an error has been paid for, though it carries no evidence.
    labelled = cases < min(found.pairs.old.size, found.pairs.new.size)
    run = cases if labelled else max(_run(everything) - _waiting(study), cases)
    spent = budget is not None and run >= budget
    decision = clear(study, found, worth) or ("budget_spent" if spent else "continue")
    noun = "labelled cases" if labelled else "cases"
    section = Sequential(
        decision=decision,
        stop=decision != "continue",
        cases=run,
        budget=budget,
        gap_worth_having=worth,
        path=tuple(_path(study, found)),
        gains=_gains(study, found),
        noun=noun if everything.paired else f"{noun} for each version",
        advice=_advice(study),
        unit=study.scores.scale.unit,
        directed=study.scores.scale.lower_is_better is not None,
        notes=tuple(_notes(cases, budget)),
    )
    if section.stop:
        return section
    assumed, needed = _forecast(study, found, worth)
    more = max(ceil((needed - cases) * run / cases), ceil(run / 20))
    if budget is not None:
        section = replace(section, budget_may_suffice=needed <= budget)
        more = min(more, budget - run)
    return replace(section, more_cases=more, assumed_gap=assumed)


def _run(everything: Pairs) -> int:
    old, new = everything.old, everything.new
    if not everything.paired:
        return min(old.size, new.size)
    return old.total((old.frame["answers"] > 0) & (new.frame["answers"] > 0))


def _waiting(study: Study) -> int:
    """Many cases at the end that no version has scored are a sheet still being filled in."""
    if study.scores.aggregated:
        return 0
    score, case = pl.col("score"), pl.col("case")
    left = score.is_not_null().cum_sum(reverse=True) == 0
    tails = study.scores.frame.group_by("version").agg(case.filter(left).n_unique())["case"]
    fewest = min(tails)
    return int(fewest) if fewest >= _WAITING else 0


def _forecast(study: Study, found: Judgement, worth: float | None) -> tuple[float, float]:
    """A likely true gap, and the cases in all that would then bring a decision."""
    scale, pairs = study.scores.scale, found.pairs
    assumed = found.gap.estimate
    distance = abs(assumed)
    if worth is not None:
        distance = max(distance, worth - assumed * scale.direction)
    elif distance < (usual := DEFAULT_GAP * scale.span):
        # A gap near zero would take for ever, and the estimate is mostly noise.
        assumed, distance = usual * (-1 if assumed < 0 else 1), usual
    error = study.single_gap(pairs).at(study.method.alpha).margin / z_quantile(study.method.alpha)
    variance, alpha = error**2 * progress(study), study.method.alpha / study.design.tried
    if uses_betting(study, pairs):
        return assumed, cases_to_win(distance / scale.span, variance / scale.span**2, alpha)
    return assumed, cases_to_cross(distance, variance, alpha, study.design.budget)


def _advice(study: Study) -> str:
    advice = ["They must come from new clusters."] if study.design.cluster else []
    if any(side.rows > side.size for side in study.cases.values()):
        advice.append("Add new cases with all their repeats, not more repeats of these.")
    return " ".join(advice)


def _notes(cases: int, budget: int | None) -> Iterator[Note]:
    if budget is not None and cases > budget:
        yield Note(
            "budget_passed",
            "Running on past a budget gives luck more chances, so the interval was widened. Do not "
            "raise the budget to narrow it: that holds only if it was set before the first look.",
        )


def _path(study: Study, found: Judgement) -> Iterator[Look]:
    """The interval after each twentieth of the cases, in the order of the results."""
    if study.scores.aggregated or study.corrected:
        return
    pairs, cases = found.pairs, progress(study)
    rows = study.scores.frame.select("case", "version").with_row_index("arrival")
    places = [_places(rows, side) for side in (pairs.old, pairs.new)]
    if pairs.paired:
        places = [np.maximum(*places)] * 2
    shares = [(place.argsort().argsort() + 0.5) / len(place) for place in places]
    for size in sorted({cases * look // _LOOKS_DRAWN for look in range(1, _LOOKS_DRAWN)} - {0, 1}):
        old, new = (pl.Series(share < size / cases) for share in shares)
        early = replace(pairs, old=pairs.old.where(old), new=pairs.new.where(new))
        try:
            fit = after_cases(study, early, study.single_gap(early), size)
        except InputError:
            # The first few cases may all lie in one cluster.
            continue
        yield Look(size, fit.at(study.method.alpha / study.design.tried))
    yield Look(cases, found.gap)


def _places(rows: pl.DataFrame, side: Cases) -> np.ndarray:
    """Where each of a version's cases last appears in the results."""
    own = rows.filter(pl.col("version") == side.version).group_by("case").agg(pl.max("arrival"))
    return side.frame.select("case").join(own, "case", maintain_order="left")["arrival"].to_numpy()
