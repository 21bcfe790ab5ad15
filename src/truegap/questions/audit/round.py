"""One round of a draw: how many cases it takes, and what it asks of the raters."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.rounds import SCATTER, Allocation, draw_round, drawn_items, next_round
from truegap.audit_file.shown import code_names
from truegap.audit_file.store import Audit, Settings
from truegap.errors import InputError
from truegap.labels.stored import labelled_scores
from truegap.questions.audit.report import report_on
from truegap.render.blocks import Note
from truegap.results.audit_steps import Drawn, DrawnStratum
from truegap.stats.correction.rounds import level_after
from truegap.units import counted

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
                "--false-fail and --false-pass are for pass/fail scores. Leave them out."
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
                f"Labelling all {sum(before.sizes):,} cases would give an interval about "
                f"{unit.size(best)} wide, not {unit.size(width)}. Ask for a larger --width, or "
                "run more cases."
            )
        return count

    def take(self, before: Allocation, count: int, *, whole: bool) -> Drawn:
        """Draw `count` more cases, and tell of those, or of the `whole` draw."""
        audit, draw, after = self.audit, self.draw, before.adding(count)
        total, earlier = sum(after.drawn), 0 if whole else sum(before.drawn)
        if draw.budget is not None and total > draw.budget:
            raise InputError(
                f"That makes {total:,} cases, which is over the --budget of {draw.budget:,}."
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
                f"Much the same cases have now been drawn {uses} times. If you have tuned on "
                "their labels, they flatter you: draw with another --seed, for fresh ones.",
            )
