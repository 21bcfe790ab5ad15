"""The result of `run_until_clear`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from truegap.render.blocks import Block, Text
from truegap.results.base import Result
from truegap.results.comparison import Comparison
from truegap.results.scoring import Scoring
from truegap.results.sequential import Decision
from truegap.results.words import Verdict
from truegap.stats.estimate import Estimate
from truegap.units import counted


@dataclass(frozen=True, kw_only=True, repr=False)
class Run(Result):
    """Two versions give `verdict`, `gap` and `comparison`; one gives `score` and `scoring`.

    The budget's calls are the sum of `calls`, made now; `calls_reused`, found in the results file;
    and `calls_saved`, never needed.
    """

    decision: Decision | Literal["margin_reached"]
    verdict: Verdict | None
    gap: Estimate | None
    score: Estimate | None
    cases: int
    budget: int
    calls: int
    calls_reused: int
    calls_saved: int
    results: str
    comparison: Comparison | None
    scoring: Scoring | None

    @classmethod
    def of(
        cls, found: Comparison | Scoring, cases: int, budget: int, calls: int, path: str
    ) -> "Run":
        two = replace(found, inputs=()) if isinstance(found, Comparison) else None
        one = replace(found, inputs=()) if isinstance(found, Scoring) else None
        decision: Decision | Literal["margin_reached"] = "budget_spent"
        if two is not None and two.sequential and two.sequential.stop:
            decision = two.sequential.decision
        elif one is not None and (margin := one.versions[0].margin) and margin.reached:
            decision = "margin_reached"
        versions = 1 if two is None else 2
        return cls(
            decision=decision,
            verdict=None if two is None else two.verdict,
            gap=None if two is None else two.gap,
            score=None if one is None else one.versions[0].score,
            cases=cases,
            budget=budget,
            calls=calls,
            calls_reused=cases * versions - calls,
            calls_saved=(budget - cases) * versions,
            results=path,
            comparison=two,
            scoring=one,
            notes=found.notes,
        )

    def body(self) -> Iterator[Block]:
        for found in self._found():
            yield from found.body()
        total = self.calls + self.calls_reused + self.calls_saved
        saving = (
            f"Stopping early saved {self.calls_saved:,} of {counted(total, 'call')} "
            f"({self.calls_saved / total:.0%})."
            if self.calls_saved
            else f"It took all {counted(total, 'call')}, so none was saved."
        )
        place = f"The scores are in {self.results}."
        if self.calls_reused:
            place += (
                f" It already held {self.calls_reused:,} of them, which were not paid for again; "
                "if a function has changed since, use a new file."
            )
        yield Text(f"{saving} {place}")

    def small_print(self) -> Iterable[str]:
        return [line for found in self._found() for line in found.small_print()]

    def _found(self) -> list[Result]:
        return [found for found in (self.comparison, self.scoring) if found is not None]
