"""Each run's score, and its gap to the run before and to the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from truegap.errors import InputError, listing, quoted
from truegap.estimate.study import Study
from truegap.infer.dates import Moment
from truegap.questions.parts.caveats import case_notes, scored_versions
from truegap.questions.parts.many_gaps import judge_together, line_up, notes_of
from truegap.questions.parts.repeats import estimable
from truegap.questions.parts.summary import version_score
from truegap.render.blocks import Note
from truegap.results.history_parts import Point, Step
from truegap.results.scoring import VersionScore
from truegap.results.words import verdict_of
from truegap.scores.cases import Cases
from truegap.stats.estimate import Estimate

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
        raise InputError(f"No answer of the baseline {quoted(baseline)} has a score.")
    if baseline == names[-1]:
        raise InputError(
            f"--baseline names the latest run, {quoted(baseline)}. Name an earlier one."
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
            "the same ids. If each run really has its own, add --unpaired; for sampled traffic, "
            "use --every week."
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
            f"The set of cases changed at {listing(changed, 3)}. That alone can move a score, so "
            "each gap uses only the cases that its two runs share.",
        )
    if apart := [one.version for one in points[1:] if one.step is None]:
        yield Note(
            "no_shared_cases",
            f"The step to {listing(apart, 3)} is not judged: it has too few cases in common with "
            "the run before.",
        )
    if points[-1].since_baseline is None:
        yield Note(
            "baseline_out_of_reach",
            f"The latest run has too few cases in common with {quoted(baseline)} to show a slow "
            "slide. Name a later run with --baseline.",
        )
