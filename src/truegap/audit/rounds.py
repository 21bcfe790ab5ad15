"""One round of a draw: how many cases it takes, and what it asks of the raters."""

import json
import shlex
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truegap.audit.report_card import report_on
from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.shown import code_names
from truegap.audit_file.store import Audit, Settings
from truegap.core.messages import InputError, Message, Note, Option
from truegap.core.spec import Scale
from truegap.core.units import Unit, counted, level
from truegap.labels.stored import labelled_scores
from truegap.render.blocks import Block, Command, Grid, Headline, Text
from truegap.render.result import HIDDEN, Result
from truegap.stats.sequential import level_after
from truegap.stats.stratified import Stratum, allocate, expected_width, fit_strata

# MERGED: One round of an audit: how many cases of each stratum, which ones, and what they should
# buy.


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
            "{} keeps the text of too few further cases for that. Add fewer, or draw a new audit "
            "with a larger {}.",
            audit.name,
            Option("cases"),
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


def audit_command(step: str, *words: str) -> Command:
    return Command(shlex.join(["truegap", "audit", step, *words]))


def _joined(words: Sequence[str], last: str) -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _what_raters_see(shown: Sequence[str], code_names: Mapping[str, str]) -> Iterator[Text]:
    unseen = {"answer": "the answer's text", "version": "the version"}
    if "first answer" in shown and "case" not in shown:
        del unseen["answer"]
    hidden = [*(words for name, words in unseen.items() if name not in shown), "the grader's score"]
    yield Text(
        f"Raters will see: {_joined(shown, 'and')}. They will not see {_joined(hidden, 'or')}."
    )
    if code_names:
        key = " and ".join(f"{name} is {version}" for name, version in code_names.items())
        yield Text(
            Message(
                "They look each answer up by its case and code name: {}. To keep them blind, give "
                "them the answers under the code names. Or draw with {}.",
                key,
                Option("show", "version"),
            )
        )


@dataclass(frozen=True)
class DrawnStratum:
    """Of the `cases` of which the `grader` said this, `drawn` are to be labelled."""

    slice: str | None
    grader: str
    cases: int
    drawn: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Drawn(Result):
    """One round, with `answers` to label, and `answers_reused` that need no label of their own.

    `expected_width` assumes the error rates given or, for ratings, the `scatter`.
    """

    file: str
    versions: tuple[str, ...]
    round: int
    cases: int
    answers: int
    answers_reused: int
    total_cases: int
    pairs: bool
    identical: int
    shown: tuple[str, ...]
    code_names: Mapping[str, str]
    strata: tuple[DrawnStratum, ...]
    expected_width: float
    confidence: float
    false_fail: float | None
    false_pass: float | None
    scatter: float | None
    seed: int
    unit: Unit = field(metadata=HIDDEN)

    def body(self) -> Iterator[Block]:
        size, later = self.unit.size, self.total_cases > self.cases
        yield Headline(
            "DRAWN",
            f"{counted(self.cases, 'more case' if later else 'case')}, "
            f"{counted(self.answers, 'pair' if self.pairs else 'answer')} to label, in {self.file}",
        )
        rows = [(o.slice or "", o.grader, f"{o.cases:,}", f"{o.drawn:,}") for o in self.strata]
        first = 0 if any(one.slice for one in self.strata) else 1
        header = ("slice", "the grader", "cases", "drawn")
        yield Grid(header[first:], tuple(row[first:] for row in rows), "llrr"[first:])
        if self.answers_reused:
            reused = counted(self.answers_reused, "drawn answer")
            yield Text(f"Labels are reused for {reused}: the same answer is labelled only once.")
        if self.identical:
            yield Text(f"Skipped {counted(self.identical, 'case')} with two identical answers.")
        estimate = "gap" if len(self.versions) == 2 else "score"
        if self.scatter is None:
            assumed = (
                f"the grader fails {self.false_fail:.0%} of correct answers and passes "
                f"{self.false_pass:.0%} of wrong ones"
            )
        else:
            assumed = f"people differ from the grader by about {size(self.scatter)}"
        yield Text(
            f"With {f'all {self.total_cases:,} cases' if later else 'these'} labelled, expect a "
            f"{level(self.confidence)} interval for the "
            f"{'win rate' if self.pairs else estimate} about {size(self.expected_width)} "
            f"wide, if {assumed}."
        )
        if not self.answers:
            return
        yield from _what_raters_see(self.shown, self.code_names)
        yield Text("Label them in a browser, or in a spreadsheet:")
        yield audit_command("label", self.file, Option("rater"), "NAME")
        yield audit_command("export", self.file, "sheet.xlsx")

    def frame_rows(self) -> Iterable[object]:
        return self.strata

    def small_print(self) -> Iterable[str]:
        return [f"Drawn at random within each row, seed {self.seed}."]


# MERGED: One round of a draw: how many cases it takes, and what it asks of the raters.


_ENOUGH_TO_MEASURE = 50
# After so many draws of the same cases, a team may well have tuned on them.
_WELL_WORN = 10


@dataclass(frozen=True)
class Round:
    """The next round of a `draw`. `rates` are the grader's error rates, where the user gave any."""

    audit: Audit
    draw: Settings
    alpha: float
    rates: Mapping[str, float]

    def so_far(self) -> Allocation:
        if self.rates and not self.draw.scale.pass_fail:
            raise InputError(
                "{} and {} are for pass/fail scores. Leave them out.",
                Option("false_fail"),
                Option("false_pass"),
            )
        found = Allocation.of(self.audit, self.draw)
        rates = {**(self._measured() if any(found.drawn) else {}), **self.rates}
        return replace(
            found,
            false_fail=rates.get("false_fail", found.false_fail),
            false_pass=rates.get("false_pass", found.false_pass),
        )

    def cases_for(self, before: Allocation, width: float) -> int:
        """How many more cases should give an interval of this width."""
        if any(before.drawn) and before.width(self._level(before, before)) <= width:
            return 0
        count = before.cases_for(width, lambda after: self._level(before, after))
        if count is None:
            everything, unit = replace(before, drawn=before.sizes), before.scale.unit
            best = everything.width(self._level(before, everything))
            raise InputError(
                "Labelling all {sum:,} cases would give an interval about {size} wide, not "
                "{other_size}. Ask for a larger {width}, or run more cases.",
                sum=sum(before.sizes),
                size=unit.size(best),
                other_size=unit.size(width),
                width=Option("width"),
            )
        return count

    def take(self, before: Allocation, count: int, *, whole: bool) -> Drawn:
        """Draw `count` more cases, and tell of those, or of the `whole` draw."""
        audit, draw, after = self.audit, self.draw, before.adding(count)
        total, earlier = sum(after.drawn), 0 if whole else sum(before.drawn)
        if draw.budget is not None and total > draw.budget:
            raise InputError(
                "That makes {:,} cases, which is over the {} of {:,}.",
                total,
                Option("budget"),
                draw.budget,
            )
        level = self._level(before, after)
        draw_round(audit, draw, before, after)
        items = drawn_items(audit, draw)
        items = items[len(items) * earlier // total :]
        missing = LabelLog(audit).unlabelled().intersection(items)
        pass_fail = draw.scale.pass_fail
        return Drawn(
            file=audit.name,
            versions=draw.versions,
            round=audit.rounds(draw),
            cases=total - earlier,
            answers=len(missing),
            answers_reused=len(items) - len(missing),
            total_cases=total,
            pairs=draw.pairs,
            identical=after.identical,
            shown=draw.shown,
            code_names=code_names(audit),
            strata=tuple(
                DrawnStratum(*names, size, drawn)
                for names, size, drawn in zip(after.names, after.sizes, after.drawn, strict=True)
            ),
            expected_width=after.width(level),
            confidence=round(1 - self.alpha, 12),
            false_fail=after.false_fail if pass_fail else None,
            false_pass=after.false_pass if pass_fail else None,
            scatter=None if pass_fail else SCATTER * draw.scale.span,
            seed=draw.seed,
            unit=draw.scale.unit,
            notes=tuple(self._notes(before, after, count, level)),
        )

    def _level(self, before: Allocation, after: Allocation) -> float:
        """The level that `compare` will use once the cases of `after` are labelled."""
        audit, drawn = self.audit, sum(after.drawn)
        number = audit.rounds(self.draw) if after == before else next_round(audit, self.draw)
        return level_after(self.alpha, number, drawn, drawn, self.draw.budget)

    def _measured(self) -> dict[str, float]:
        """The grader's error rates in the rounds so far, which predict better than a guess."""
        try:
            found = report_on(*labelled_scores(self.audit, self.draw))
        except InputError:
            return {}
        if found.counts.labelled < _ENOUGH_TO_MEASURE:
            return {}
        rates = {"false_fail": found.false_fail, "false_pass": found.false_pass}
        # A rate of 0 in a few labels would promise more than the next ones may keep.
        return {name: max(round(rate.estimate, 2), 0.02) for name, rate in rates.items() if rate}

    def _notes(
        self, before: Allocation, after: Allocation, count: int, level: float
    ) -> Iterator[Note]:
        total = sum(after.drawn)
        if (added := total - sum(before.drawn)) < count:
            yield Note("all_cases", f"There were only {counted(added, 'case')} to draw.")
        if not all(after.drawn) or total < min(50, sum(after.sizes)):
            message = "So few labels can show only a large gap. 100 cases or more do much better."
            yield Note("small_audit", message)
        if level < self.alpha:
            message = "The width allows for checking the verdict after every round."
            if added and not self.draw.budget and after.width(level) > before.width(self.alpha):
                message += " So small a round does not make up for that: add more cases."
            yield Note("rounds", message)
        uses = sum(other.seed == self.draw.seed for other in self.audit.draws)
        if uses >= _WELL_WORN and total < sum(after.sizes):
            yield Note(
                "well_worn_cases",
                Message(
                    "Much the same cases have now been drawn {} times. If you have tuned on their "
                    "labels, they flatter you: draw with another {}, for fresh ones.",
                    uses,
                    Option("seed"),
                ),
            )
