"""What ends a run: a decision between two versions, or one version's margin."""

from dataclasses import dataclass, replace

import polars as pl

from truegap.errors import InputError
from truegap.estimate.assemble import load, open_study
from truegap.estimate.study import Study
from truegap.estimate.verdict import judge
from truegap.questions.compare.comparison import comparison
from truegap.questions.compare.scorecard import Card
from truegap.questions.compare.sequential import clear
from truegap.questions.score import scoring
from truegap.results.run import Run
from truegap.results.words import gap_text, score_text
from truegap.spec.design import Method
from truegap.spec.options.compare import CompareOptions
from truegap.units import Amount, parse_amount


@dataclass(frozen=True)
class Goal:
    """`size` is the gap worth having for two versions, and the margin wanted for one."""

    versions: tuple[str, ...]
    given: CompareOptions
    size: Amount | None

    @classmethod
    def of(
        cls,
        versions: tuple[str, ...],
        given: CompareOptions,
        gap: Amount | None,
        margin: Amount | None,
    ) -> "Goal":
        if len(versions) == 2 and margin is not None:
            raise InputError("margin= is for one version. For two, gap= is the gain worth having.")
        if len(versions) == 1 and (margin is None or gap is not None):
            raise InputError(
                'One version runs until its score is known well enough: give margin=, as in "3%", '
                "and no gap=. To compare two, give both old= and new=."
            )
        Method.parse(given)
        size = gap if margin is None else str(margin).lstrip("±")
        if size is not None:
            parse_amount(size, "gap" if margin is None else "margin")
        return cls(versions, given, size)

    def within(self, budget: int) -> "Goal":
        return replace(self, given={**self.given, "sequential": True, "budget": budget})

    def _study(self, table: pl.DataFrame) -> Study:
        return open_study(load([table], self.given).only(self.versions), self.given)

    def look(self, table: pl.DataFrame) -> tuple[bool, str]:
        """Whether the goal is reached, and how things stand."""
        usable = table.filter(pl.col("score").is_not_null().all().over("case"))
        if usable.is_empty() or ("cluster" in usable and usable["cluster"].n_unique() < 2):
            return False, ""
        study = self._study(table)
        scale = study.scores.scale
        if len(self.versions) == 1:
            [one] = scoring([study], self.size).versions
            return bool(one.margin and one.margin.reached), score_text(one.score, scale.unit)
        found = judge(study, study.pair(*self.versions))
        worth = None if self.size is None else scale.gap(self.size, "gap")
        return clear(study, found, worth) is not None, gap_text(found.gap, scale.unit)

    def result(self, table: pl.DataFrame, budget: int, calls: int, path: str) -> Run:
        study, cases = self._study(table), table.height // len(self.versions)
        if len(self.versions) == 1:
            return Run.of(scoring([study], self.size), cases, budget, calls, path)
        return Run.of(
            comparison(Card.of([study], study.scores), {"gap": self.size}),
            cases,
            budget,
            calls,
            path,
        )
