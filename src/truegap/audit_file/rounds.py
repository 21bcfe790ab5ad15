"""One round of an audit: how many cases of each stratum, which ones, and what they should buy."""

import json
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truegap.audit_file.store import Audit, Settings
from truegap.errors import InputError
from truegap.spec.scale import Scale
from truegap.stats.correction.allocation import allocate, expected_width
from truegap.stats.correction.stratified import Stratum, fit_strata

# How far people's ratings are taken to scatter about the grader's, as a share of the scale.
SCATTER = 0.25
# Answers are shuffled among so many cases, so that a rater who stops leaves few pairs half done.
_BLOCK = 10


@dataclass(frozen=True)
class Allocation:
    """The strata of an audit, each with its size, the cases `drawn` so far and the verdicts."""

    scale: Scale
    names: list[tuple[str | None, str]]
    sizes: list[int]
    drawn: list[int]
    verdicts: list[list[float]]
    identical: int
    false_fail: float = 0.1
    false_pass: float = 0.1

    @classmethod
    def of(cls, audit: Audit, draw: Settings) -> "Allocation":
        def rows(query: str) -> list[Any]:
            return audit.db.execute(query, [draw.number]).fetchall()

        strata = rows("SELECT * FROM strata WHERE draw = ? ORDER BY stratum")
        sizes = dict(rows("SELECT stratum, count(*) FROM cases WHERE draw = ? GROUP BY 1"))
        drawn = rows(
            "SELECT stratum, count(DISTINCT case_id) FROM picks JOIN cases USING (draw, case_id) "
            "WHERE draw = ? AND round IS NOT NULL GROUP BY 1"
        )
        counts = dict(drawn)
        return cls(
            draw.scale,
            [(row["slice"], row["name"]) for row in strata],
            [sizes[row["stratum"]] for row in strata],
            [counts.get(row["stratum"], 0) for row in strata],
            [json.loads(row["verdicts"]) for row in strata],
            sizes.get(None, 0),
        )

    def adding(self, cases: int) -> "Allocation":
        """The allocation after `cases` more are drawn, or all that are left."""
        good = [[1 - score for score in scores] for scores in self.verdicts]
        verdicts = good if self.scale.lower_is_better else self.verdicts
        total = sum(self.drawn) + cases
        drawn = allocate(self.sizes, total, verdicts if self.scale.pass_fail else None, self.drawn)
        return replace(self, drawn=drawn)

    def width(self, alpha: float) -> float:
        """The full width of the corrected interval that labelling the drawn cases should give."""
        if self.scale.pass_fail:
            rates = (self.false_fail, self.false_pass)[:: self.scale.direction]
            return expected_width(
                self.sizes,
                self.drawn,
                self.verdicts,
                identical=self.identical,
                false_fail=rates[0],
                false_pass=rates[1],
                alpha=alpha,
            )
        strata, paired = [Stratum(self.identical, {0: self.identical})], len(self.verdicts[0]) == 2
        for size, count, scores in zip(self.sizes, self.drawn, self.verdicts, strict=True):
            mean = scores[-1] - scores[0] * paired
            strata.append(Stratum(size, {mean - SCATTER: count / 2, mean + SCATTER: count / 2}))
        low, high = fit_strata(strata, (-1.0 * paired, 1.0)).limits(alpha)
        return (high - low) * self.scale.span

    def cases_for(self, width: float, level: Callable[["Allocation"], float]) -> int | None:
        """The fewest cases that should give `width`, or None if all of them would not."""

        def enough(cases: int) -> bool:
            after = self.adding(cases)
            return after.width(level(after)) <= width

        most = 1
        while not enough(most):
            if most >= sum(self.sizes):
                return None
            most *= 2
        return bisect_left(range(most), True, lo=max(most // 2, 1), key=enough)


def next_round(audit: Audit, draw: Settings) -> int:
    """Cases that are added before any label was given join the first round: nobody has looked."""
    query = (
        "SELECT 1 FROM picks JOIN labels USING (item) WHERE draw = ? AND round IS NOT NULL LIMIT 1"
    )
    return audit.rounds(draw) + 1 if audit.column(query, draw.number) else 1


def drawn_items(audit: Audit, draw: Settings) -> list[str]:
    """The item of each of a draw's answers, in turn."""
    query = "SELECT item FROM picks WHERE draw = ? AND round IS NOT NULL ORDER BY turn"
    return audit.column(query, draw.number)


def draw_round(audit: Audit, draw: Settings, before: Allocation, after: Allocation) -> None:
    """Take the next cases from the top of each stratum, and shuffle their answers."""
    cases: dict[str, list[tuple[str, str, str]]] = {}
    for case, version, item, stratum, place in audit.db.execute(
        "SELECT case_id, version, item, stratum, place FROM picks CROSS JOIN cases "
        "USING (draw, case_id) WHERE draw = ? AND round IS NULL AND place < ? "
        "ORDER BY stratum, place, item",
        [draw.number, max(after.drawn)],
    ):
        if place < after.drawn[stratum]:
            cases.setdefault(case, []).append((case, version, item))
    if len(cases) < sum(after.drawn) - sum(before.drawn):
        raise InputError(
            f"{audit.name} keeps the text of too few further cases for that. Add fewer, or draw a "
            "new audit with a larger --cases."
        )
    number, start = next_round(audit, draw), len(drawn_items(audit, draw))
    rng = np.random.default_rng([draw.seed, draw.number, start])
    shuffled, order = list(cases.values()), []
    rng.shuffle(shuffled)
    for at in range(0, len(shuffled), _BLOCK):
        block = [pick for picks in shuffled[at : at + _BLOCK] for pick in picks]
        rng.shuffle(block)
        order += block
    for turn, (case, version, item) in enumerate(order, start):
        audit.db.execute(
            "UPDATE picks SET round = ?, turn = ? WHERE (draw, case_id, version) = (?, ?, ?)",
            [number, turn, draw.number, case, version],
        )
        audit.db.execute(
            "INSERT INTO tallies (item, draw, turn) VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
            "SET draw = excluded.draw, turn = excluded.turn WHERE excluded.draw > draw",
            [item, draw.number, turn],
        )
