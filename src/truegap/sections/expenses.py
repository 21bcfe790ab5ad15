"""Cost and latency, shown wherever they are present. A fault in them never stops the comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import floor, inf, isfinite, log10
from typing import Literal

from truegap.core.cases import Cases
from truegap.core.messages import InputError, Note, Option
from truegap.core.metric_names import is_time
from truegap.core.units import Unit, counted
from truegap.estimate.assemble import study_named, study_of
from truegap.estimate.repeats import estimable
from truegap.estimate.study import Study
from truegap.render.blocks import Block, Detail, Grid, Heading, Text
from truegap.render.phrases import gap_text, label, score_text, short_table
from truegap.render.result import HIDDEN, Section
from truegap.render.text import short_names
from truegap.stats.estimate import Estimate
from truegap.stats.unseen import RETRY, TIMEOUT

# MERGED: Amounts such as cost and latency, whose changes are read as shares of the old value.


def is_amount(study: Study) -> bool:
    return study.scores.scale.bounds == (0, inf)


def spike_of(study: Study) -> float:
    """A rare value to allow for, as a multiple of the mean."""
    return TIMEOUT if is_time(study.scores.metric.name) else RETRY


def enough(study: Study, *sides: Cases) -> bool:
    return all(estimable(study, side, least=2) for side in sides)


def level_of(study: Study, cases: Cases) -> Estimate | None:
    """One version's mean or percentile. Every one of `cases` must have a value."""
    return study.score(cases).at(study.method.alpha) if enough(study, cases) else None


# MERGED: Cost, speed and guardrails, beside the metric that decides.


Status = Literal["held", "broken", "not_proven"]

_SHARE = Unit(percent=True, decimals=0)


def change_text(ratio: Estimate) -> str:
    """A ratio as a change.

    >>> change_text(Estimate(1.5, 1.1966, 1.8804, ""))
    '+50% (+20 to +88)'
    """
    unit = _SHARE.showing(max(ratio.margin, 0.002))
    limits = unit.interval(ratio.low - 1, ratio.high - 1, signed=True)
    return f"{unit.number(round(ratio.estimate - 1, 5), signed=True)}% ({limits})"


def _amount_text(level: Estimate | None) -> str:
    if level is None:
        return "-"
    unit = Unit(decimals=min(max(2 - floor(log10(level.estimate or 1)), 0), 9))
    if not isfinite(level.high):
        return f"{unit.number(level.estimate)} ({unit.number(level.low)} or more)"
    return score_text(level, unit) if level.estimate else "0"


@dataclass(frozen=True)
class Expense:
    """A cost or a time in both versions. `ratio` is new over old; `statistic` is as in "p95"."""

    metric: str
    statistic: str
    cases: int
    old: Estimate | None
    new: Estimate | None
    ratio: Estimate | None

    def cells(self, short: bool) -> tuple[str, ...]:
        """In a `short` row, only the change has an interval, if there is a change."""
        name, sides = label(self.metric, self.statistic), map(_amount_text, (self.old, self.new))
        if self.ratio is None:
            return name, *sides, "-"
        change = change_text(self.ratio) if isfinite(self.ratio.high) else "too few cases to tell"
        return name, *(side.split(" ")[0] if short else side for side in sides), change


@dataclass(frozen=True)
class Guard:
    """`limit` is the change allowed: a share of the old value where there is a `ratio` of new to
    old, and otherwise a limit on the `gap`. With none, the metric must not be proven worse.
    `reason` says what the interval alone does not."""

    guard: str
    metric: str
    statistic: str
    status: Status
    lower_is_better: bool
    limit: float | None
    cases: int
    missing: int
    ratio: Estimate | None = None
    gap: Estimate | None = None
    reason: str = ""
    # None where the limit is a share of the old value.
    unit: Unit | None = field(default=None, metadata=HIDDEN)

    @property
    def change(self) -> str:
        if self.gap and self.unit:
            return gap_text(self.gap, self.unit)
        return change_text(self.ratio) if self.ratio else "-"

    @property
    def rule(self) -> str:
        """As in "may rise by 10%"."""
        if self.limit is None:
            return f"must not {'rise' if self.lower_is_better else 'drop'}"
        size = self.unit.size(self.limit) if self.unit else f"{abs(self.limit) * 100:.6g}%"
        allowed = self.limit == 0 or (self.limit > 0) == self.lower_is_better
        rises = self.lower_is_better == allowed
        return f"{'may' if allowed else 'must'} {'rise' if rises else 'drop'} by {size}"


@dataclass(frozen=True, kw_only=True)
class Guards(Section):
    expenses: tuple[Expense, ...]
    checks: tuple[Guard, ...]
    versions: tuple[str, str] = field(metadata=HIDDEN)

    def blocks(self) -> Iterator[Block]:
        if self.expenses:
            yield Heading(_title(one.metric for one in self.expenses))
            columns = ("", *short_names(self.versions), "change")
            whole, brief = (
                Grid(columns, tuple(one.cells(short) for one in self.expenses), "lrr")
                for short in (False, True)
            )
            yield Detail((whole,), instead=(brief,))
        if self.checks:
            yield Heading("Guards")
            yield Grid(
                ("", "limit", "change"),
                tuple(
                    (
                        one.status.replace("_", " ").upper(),
                        f"{label(one.metric, one.statistic)} {one.rule}",
                        one.change,
                    )
                    for one in self.checks
                ),
            )
            yield from map(Text, dict.fromkeys(one.reason for one in self.checks if one.reason))

    def objections(self) -> Iterator[str]:
        for one in self.checks:
            if one.status != "held":
                status = f"The guard {one.guard} is {one.status.replace('_', ' ')}"
                if one.ratio or one.gap:
                    yield f"{status}: {one.change}."
                else:
                    yield f"{status}. {one.reason}"


@dataclass(frozen=True)
class Level:
    """One version's cost or time."""

    version: str
    metric: str
    statistic: str
    cases: int
    value: Estimate


@dataclass(frozen=True, kw_only=True)
class Expenses(Section):
    levels: tuple[Level, ...]

    def blocks(self) -> Iterator[Block]:
        if not self.levels:
            return
        cells = {(one.version, label(one.metric, one.statistic)): one.value for one in self.levels}
        versions, columns = (list(dict.fromkeys(part)) for part in zip(*cells, strict=True))
        rows = [
            (version, *(_amount_text(cells.get((version, column))) for column in columns))
            for version in versions
        ]
        yield Heading(_title(one.metric for one in self.levels))
        yield from short_table(("", *columns), rows, "versions")


def _title(metrics: Iterator[str]) -> str:
    return f"{' and '.join(dict.fromkeys(metrics)).capitalize()} per answer"


# MERGED: Cost and latency, shown wherever they are present. A fault in them never stops the
# comparison.


_STATISTICS = {"cost": ("mean",), "latency": ("mean", "p95")}


def compare_expenses(study: Study) -> tuple[list[Expense], list[Note]]:
    """Mean cost, and mean and p95 latency, in both versions and as a ratio."""
    amounts, notes = _amounts(study)
    found = []
    for name, amount in amounts:
        everything = amount.pair(*amount.scores.versions)
        pairs = everything.scored()
        comparable = enough(amount, pairs.old, pairs.new)
        sides = (pairs.old, pairs.new) if comparable else (everything.old, everything.new)
        old, new = (level_of(amount, side.scored()) for side in sides)
        if old or new:
            fit = amount.ratio(pairs) if comparable else None
            ratio = fit.at(amount.method.alpha) if fit else None
            found.append(Expense(name, amount.scores.metric.statistic, pairs.size, old, new, ratio))
            notes += _gaps(study, name, amount, [everything.old, everything.new])
    return found, notes


def score_expenses(study: Study, sides: Sequence[Cases]) -> Expenses | None:
    """Each version's mean cost, and its mean and p95 latency."""
    if study.scores.aggregated:
        return None
    amounts, notes = _amounts(study)
    levels = []
    for name, amount in amounts:
        own = [amount.cases[side.version] for side in sides]
        notes += _gaps(study, name, amount, own)
        for cases in (side.scored() for side in own):
            if value := level_of(amount, cases):
                statistic = amount.scores.metric.statistic
                levels.append(Level(cases.version, name, statistic, cases.size, value))
    return Expenses(levels=tuple(levels), notes=tuple(notes)) if levels or notes else None


def _amounts(study: Study) -> tuple[list[tuple[str, Study]], list[Note]]:
    """A study of each statistic of the cost and latency that can be read; notes on the rest."""
    amounts, notes = [], []
    for name in (name for name in _STATISTICS if name in study.scores.frame):
        try:
            mean = study_named(study, name, Option("guard"))
        except InputError as error:
            why = str(error).splitlines()[0]
            notes.append(Note("expense_unreadable", f"The {name} is not shown. {why}"))
            continue
        # Some harnesses write 0 wherever they know no price.
        if (mean.scores.frame["score"] > 0).any():
            amounts += [(name, study_of(study, mean.scores, one)) for one in _STATISTICS[name]]
    return amounts, notes


def _gaps(study: Study, name: str, amount: Study, sides: Sequence[Cases]) -> Iterator[Note]:
    unmeasured = amount.scores.frame["score"].is_null()
    # Answers that ended in an error have no cost either, and have been named as unscored.
    if not (unmeasured & study.scores.frame["score"].is_not_null()).any():
        return
    lacking = [
        f"{counted(side.unscored, 'answer')} of {side.version}" for side in sides if side.unscored
    ]
    if lacking:
        shown = [*lacking[:3], "more in other versions"] if lacking[3:] else lacking
        yield Note(
            "expense_missing",
            f"The {name} shown leaves out {' and '.join(shown)}, for which none was recorded.",
        )
