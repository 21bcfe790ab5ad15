"""Each run's score, and its gap to the run before and to the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from truegap.core.cases import Cases
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.units import Unit
from truegap.estimate.repeats import estimable
from truegap.estimate.study import Study
from truegap.infer.dates import Moment
from truegap.render.blocks import Block, Detail, Grid, Heading, Lines, Mark, Series, Text
from truegap.render.phrases import (
    TONES,
    Verdict,
    gap_text,
    rough,
    score_text,
    short_table,
    verdict_of,
)
from truegap.render.result import HIDDEN, Section
from truegap.sections.many_gaps import judge_together, line_up, notes_of
from truegap.sections.summary import (
    MetricSummary,
    VersionScore,
    case_notes,
    scored_versions,
    version_score,
)
from truegap.stats.estimate import Estimate

# MERGED: The parts of a history.


@dataclass(frozen=True)
class Step:
    """A run minus the earlier run `old`, on the cases of both, allowing for all the comparisons."""

    old: str
    cases: int
    gap: Estimate
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Point(VersionScore):
    """One run. `step` and the cases added and removed are against the run before."""

    date: str | None
    step: Step | None
    since_baseline: Step | None
    cases_added: int
    cases_removed: int

    @property
    def remarks(self) -> list[str]:
        changes = ((self.cases_added, "+"), (self.cases_removed, "-"))
        cases = " ".join(f"{sign}{number:,}" for number, sign in changes if number)
        proven = [self.step.verdict] if self.step and self.step.verdict != "not_proven" else []
        return [*proven, f"{cases} cases"] if cases else [*proven]


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """The periods from `since` to `until`, against those from `old_since` to `old_until`.

    The interval of `gap` allows for the search, and for the history being read again and again.
    """

    since: str
    until: str
    periods: int
    cases: int
    old_since: str
    old_until: str
    old: Estimate
    new: Estimate
    gap: Estimate
    verdict: Verdict

    @property
    def before(self) -> str:
        return span(self.old_since, self.old_until)


@dataclass(frozen=True, kw_only=True)
class MetricTrend:
    """One metric's latest level, against the one before."""

    name: str
    lower_is_better: bool | None
    old: Estimate | None
    new: Estimate | None
    gap: Estimate | None
    verdict: Verdict
    worse_since: str | None
    unit: Unit = field(metadata=HIDDEN)


@dataclass(frozen=True)
class Share:
    """A slice's share of the cases, before and since."""

    slice: str
    old: Estimate
    new: Estimate


@dataclass(frozen=True, kw_only=True)
class TrafficMix(Section):
    """`gap` is that of all answers; `gap_at_fixed_mix` is what it would be had no share moved."""

    by: str
    since: str
    changed: bool
    gap: Estimate
    gap_at_fixed_mix: Estimate
    shares: tuple[Share, ...]
    unit: Unit = field(metadata=HIDDEN)

    @property
    def explains(self) -> bool:
        """Whether the total is proven to have moved, and only with the mix."""
        return self.changed and bool(self.gap.side()) and not self.gap_at_fixed_mix.side()

    def sentence(self) -> str:
        return (
            f"Since {self.since} the mix of {self.by} has changed. All answers together are "
            f"{gap_text(self.gap, self.unit)}; at a fixed mix they are "
            f"{gap_text(self.gap_at_fixed_mix, self.unit)}."
        )

    def blocks(self) -> Iterator[Block]:
        if not self.changed:
            yield Text(f"The verdict is at a fixed mix of {self.by}, which shows no change.", True)
            return
        yield Heading("The mix of traffic")
        if not self.explains:
            yield Text(self.sentence())
        rows = [(one.slice, rough(one.old), rough(one.new)) for one in self.shares]
        yield from short_table((self.by, "share before", "since"), rows, "slices", "lrr")


def span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


# MERGED: Each run's score, and its gap to the run before and to the baseline.


# A history is read again after every run, and each reading is another chance of a false alarm.
# This keeps the chance of any, over a month of daily readings, within that of one comparison.
REREADING = 4


@dataclass(frozen=True)
class Steps:
    """`comparisons` is how many gaps were judged together."""

    points: tuple[Point, ...]
    baseline: str
    comparisons: int
    notes: tuple[Note, ...]

    @property
    def since_baseline(self) -> tuple[Point, ...]:
        return self.points[[one.version for one in self.points].index(self.baseline) :]


def judge_steps(
    study: Study, moments: Mapping[str, Moment | None], baseline: str | None, alpha: float
) -> Steps:
    """The steps of a study whose versions are runs or periods, oldest first."""
    names, left_out = scored_versions(study)
    if len(names) < 2:
        raise InputError("Fewer than two runs have any score. Look for errors in the runs.")
    baseline = baseline or names[0]
    if baseline not in names:
        raise InputError("No answer of the baseline {} has a score.", UserText(baseline))
    if baseline == names[-1]:
        raise InputError(
            "{} names the latest run, {}. Name an earlier one.",
            Option("baseline"),
            UserText(baseline),
        )
    since = [(baseline, name) for name in names[names.index(baseline) + 1 :]]
    wanted = dict.fromkeys([*pairwise(names), *since])
    usable = {name for name in names if estimable(study, study.counted_cases(study.cases[name]))}
    family = {
        ends: pairs for ends in wanted if set(ends) <= usable and (pairs := line_up(study, *ends))
    }
    if not family and not study.design.unpaired:
        # Raises the truer error if all the cases are in one cluster.
        study.sample(study.counted_cases(study.cases[baseline]))
        raise InputError(
            "No run shares its cases with the one before. If they are the same cases, give them "
            "the same ids. If each run really has its own, add {}; for sampled traffic, use {}.",
            Option("unpaired", True),
            Option("every", "week"),
        )
    judged = judge_together(study, list(family.values()), alpha / REREADING)
    steps = {
        ends: Step(ends[0], found.pairs.size, found.gap, found.verdict)
        for ends, found in zip(family, judged, strict=True)
    }
    if study.corrected and not study.design.unpaired:
        _add_up_steps(study, steps, names[names.index(baseline) :])
    points = tuple(
        _point(study, before, name, moments[name], steps, baseline)
        for before, name in zip([None, *names[:-1]], names, strict=True)
    )
    notes = [
        *left_out,
        *case_notes(study, [study.cases[name] for name in names]),
        *notes_of(judged),
    ]
    if not study.design.unpaired:
        notes += _case_set_notes(points, baseline)
    return Steps(points, baseline, len(family), tuple(notes))


def _add_up_steps(study: Study, steps: dict[tuple[str, str], Step], names: Sequence[str]) -> None:
    """Reach the baseline by way of the run before, where that is surer than the direct gap.

    Labels are mostly drawn for each run and the next, and say little of runs further apart. The
    sum of two margins holds however their errors go together.
    """
    for before, name in pairwise(names[1:]):
        ends = ((names[0], before), (before, name), (names[0], name))
        if not all(one in steps for one in ends):
            continue
        first, second, direct = (steps[one] for one in ends)
        gap = Estimate(
            first.gap.estimate + second.gap.estimate,
            first.gap.low + second.gap.low,
            first.gap.high + second.gap.high,
            "sum-of-steps",
        )
        if first.cases == second.cases == direct.cases and gap.margin < direct.gap.margin:
            steps[ends[2]] = replace(direct, gap=gap, verdict=verdict_of(gap, study.scores.scale))


def _point(
    study: Study,
    before: str | None,
    name: str,
    moment: Moment | None,
    steps: Mapping[tuple[str, str], Step],
    baseline: str,
) -> Point:
    cases, added, removed = study.cases[name], 0, 0
    if before is not None and not study.design.unpaired:
        now, then = cases.frame["case"], study.cases[before].frame["case"]
        kept = len(now) if now.equals(then) else int(now.is_in(then.implode()).sum())
        added, removed = len(now) - kept, len(then) - kept
    return Point(
        **vars(_score(study, cases)),
        date=None if moment is None else str(moment),
        step=None if before is None else steps.get((before, name)),
        since_baseline=steps.get((baseline, name)),
        cases_added=added,
        cases_removed=removed,
    )


def _score(study: Study, everything: Cases) -> VersionScore:
    """A quiet day may hold one cluster, or no case of a class, and then shows nothing alone."""
    cases, scale = study.counted_cases(everything), study.scores.scale
    if estimable(study, cases):
        return version_score(study, cases, everything)
    seen = Estimate(float(cases.frame["score"].to_numpy().mean()), scale.low, scale.high, "none")
    return VersionScore(cases.version, cases.size, seen, unscored=everything.unscored)


def _case_set_notes(points: Sequence[Point], baseline: str) -> Iterator[Note]:
    if changed := [one.version for one in points if one.cases_added or one.cases_removed]:
        yield Note(
            "cases_changed",
            Message(
                "The set of cases changed at {}. That alone can move a score, so each gap uses "
                "only the cases that its two runs share.",
                listing(changed, 3),
            ),
        )
    if apart := [one.version for one in points[1:] if one.step is None]:
        yield Note(
            "no_shared_cases",
            Message(
                "The step to {} is not judged: it has too few cases in common with the run before.",
                listing(apart, 3),
            ),
        )
    if points[-1].since_baseline is None:
        yield Note(
            "baseline_out_of_reach",
            Message(
                "The latest run has too few cases in common with {} to show a slow slide. Name a "
                "later run with {}.",
                UserText(baseline),
                Option("baseline"),
            ),
        )


# MERGED: A history's runs, as a table and as lines over time.


_MOST_ROWS = 15
_MOST_MARKS = 12


def proven_steps(points: Sequence[Point]) -> list[Point]:
    return [one for one in points if one.step and one.step.verdict != "not_proven"]


def _names(points: Sequence[Point]) -> tuple[str, ...]:
    """Days, unless several runs share one."""
    days = tuple(one.date[:10] if one.date else one.version for one in points)
    return days if len(set(days)) == len(days) else tuple(one.version for one in points)


def score_chart(
    points: Sequence[Point], metric: MetricSummary, noun: str, stretches: Sequence[Stretch]
) -> Iterator[Block]:
    """Each score with its interval, and the level of each of the `stretches`."""
    proven, places = proven_steps(points), {one.version: at for at, one in enumerate(points)}
    marks = [
        Mark(
            place,
            one.score.estimate,
            ", ".join(one.remarks),
            TONES[one.step.verdict] if one in proven and one.step else "plain",
        )
        for place, one in enumerate(points)
        if one.remarks
    ]
    shown = sorted(marks, key=lambda mark: mark.tone != "plain")[-_MOST_MARKS:]
    lines = [_band("score", {place: one.score for place, one in enumerate(points)})]
    levels = {
        places[end]: level.estimate
        for one in stretches
        for ends, level in (
            ((one.old_since, one.old_until), one.old),
            ((one.since, one.until), one.new),
        )
        for end in ends
    }
    if levels:
        lines.append(Series("level", *zip(*sorted(levels.items()), strict=True)))
    yield Lines(
        "Score over time",
        noun,
        metric.name,
        tuple(lines),
        y_unit=metric.unit,
        x_names=_names(points),
        marks=tuple(sorted(shown, key=lambda mark: mark.x)),
    )
    if hidden := len(marks) - len(shown):
        yield Detail((Text(f"{hidden:,} more changes are marked only in the table.", True),))


def drift_chart(points: Sequence[Point], metric: MetricSummary, baseline: str) -> Iterator[Block]:
    gaps = {at: one.since_baseline.gap for at, one in enumerate(points) if one.since_baseline}
    if len(gaps) > 1:
        title, band = f"Gap to {baseline}", (_band("gap", gaps),)
        yield Lines(title, "run", "gap", band, y_unit=metric.unit, x_names=_names(points), rule=0)


def score_table(points: Sequence[Point], metric: MetricSummary, noun: str, baseline: str) -> Block:
    unit = metric.unit
    dated = any(
        one.date and one.date[:10].replace("-", "") not in one.version.replace("-", "")
        for one in points
    )

    def cells(one: Point) -> tuple[str, ...]:
        step = gap_text(one.step.gap, unit).replace(" points", "") if one.step else ""
        own = (one.version, score_text(one.score, unit))
        if noun != "run":
            return *own, f"{one.cases:,}", ", ".join(one.remarks)
        day = [(one.date or "")[:10]] if dated else []
        return *day, *own, step, ", ".join(one.remarks)

    columns: tuple[str, ...] = (noun, "score", "cases", "")
    if noun == "run":
        columns = (noun, "score", "step, in points" if unit.percent else "step", "")
        columns = ("date", *columns) if dated else columns
    shown = points
    if len(points) > _MOST_ROWS:
        kept = {baseline, *(one.version for one in (*proven_steps(points)[-9:], *points[-5:]))}
        kept |= {*[one.version for one in points if one.remarks][-5:]}
        shown = [one for one in points if one.version in kept]
    short: list[Block] = [Grid(columns, tuple(map(cells, shown)))]
    if rest := len(points) - len(shown):
        short.append(Text(f"{rest:,} more {noun}s are in the --html report and in --json.", True))
    return Detail((Grid(columns, tuple(map(cells, points))),), instead=tuple(short))


def _band(name: str, estimates: Mapping[int, Estimate]) -> Series:
    found = estimates.values()
    return Series(
        name,
        tuple(estimates),
        tuple(one.estimate for one in found),
        tuple(one.low for one in found),
        tuple(one.high for one in found),
    )
