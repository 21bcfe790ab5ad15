"""What changed over time?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from truegap.errors import InputError, listing, quoted
from truegap.estimate.assemble import open_study
from truegap.estimate.study import Study
from truegap.infer.dates import ORDERS, Moment, parse_dates
from truegap.questions.history.dating import find_dates
from truegap.questions.history.runs import split_runs
from truegap.questions.parts.caveats import case_notes, scored_versions
from truegap.questions.parts.detectable import POWER
from truegap.questions.parts.many_gaps import (
    correction_of,
    judge_together,
    line_up,
    load_rows,
    notes_of,
)
from truegap.questions.parts.summary import metric_of, version_score
from truegap.render.blocks import Note
from truegap.results.history import History, Point, Step
from truegap.spec.names import match_name
from truegap.spec.options.history import HistoryOptions
from truegap.spec.options.option import one_of
from truegap.spec.options.study import StudyOptions as StudyOptions
from truegap.stats.power import detectable_from

# A history is read again after every run, and each reading is another chance of a false alarm.
# This keeps the chance of any, over a month of daily readings, within that of one comparison.
_REREADING = 4


def history(sources: Sequence[object], given: HistoryOptions) -> History:
    date_column, date_order = given.get("date_column"), given.get("date_order")
    order = None if date_order is None else one_of(date_order, ORDERS, "--date-order")
    scores = load_rows(sources, given, "history", [date_column] if date_column else ())
    dates = find_dates(scores, date_column, order)
    scores, moments = split_runs(scores, dates)
    if (baseline := given.get("baseline")) is not None:
        baseline = _find_run(str(baseline), moments, order)
    found = over_time(open_study(scores, given), moments, baseline)
    return replace(found, dates_from=dates.taken_from)


def over_time(
    study: Study, moments: Mapping[str, Moment | None], baseline: str | None = None
) -> History:
    """The history of a study whose versions are runs, oldest first."""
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
    family = {ends: pairs for ends in wanted if (pairs := line_up(study, *ends))}
    if not family:
        # Raises the truer error if all the cases are in one cluster.
        study.sample(study.counted_cases(study.cases[baseline]))
        raise InputError(
            "No run shares its cases with the one before. If they are the same cases, give them "
            "the same ids. If each run really has its own, add --unpaired."
        )
    alpha = study.method.alpha / _REREADING
    judged = judge_together(study, list(family.values()), alpha)
    steps = {
        ends: Step(ends[0], found.pairs.size, found.gap, found.verdict)
        for ends, found in zip(family, judged, strict=True)
    }
    points = [
        _point(study, before, name, moments[name], steps, baseline)
        for before, name in zip([None, *names[:-1]], names, strict=True)
    ]
    latest = points[-1].step or points[-1].since_baseline or next(reversed(steps.values()))
    scale = study.scores.scale
    detectable = detectable_from(latest.gap.margin, alpha / len(family), POWER)
    correction = correction_of(study, names)
    notes = [
        *study.notes,
        *(correction.notes if correction else ()),
        *left_out,
        *case_notes(study, [study.cases[name] for name in names]),
        *notes_of(judged),
        *_case_set_notes(points, baseline),
    ]
    return History.of(
        tuple(points),
        baseline,
        comparisons=len(family),
        detectable=min(detectable, scale.high - scale.low),
        latest_unscored=None if (last := study.scores.versions[-1]) in names else last,
        confidence=study.method.confidence,
        design="unpaired" if study.design.unpaired else "paired",
        correction=correction,
        metric=metric_of(study),
        notes=tuple(dict.fromkeys(notes)),
        inputs=study.scores.inputs,
    )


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
        **vars(version_score(study, study.counted_cases(cases), cases)),
        date=None if moment is None else str(moment),
        step=None if before is None else steps.get((before, name)),
        since_baseline=steps.get((baseline, name)),
        cases_added=added,
        cases_removed=removed,
    )


def _find_run(name: str, moments: Mapping[str, Moment | None], order: str | None) -> str:
    """The run with this name, or else the first with this version or this day."""
    if (found := match_name(name, moments)) is not None:
        return found
    start = f"{name.strip().casefold()} "
    fitting = [run for run in moments if run.casefold().startswith(start)]
    if not fitting and name.strip()[:1].isalnum() and sum(map(str.isdigit, name)) > 4:
        [typed] = parse_dates([name], lambda _: "--baseline", order)
        fitting = [
            run
            for run, moment in moments.items()
            if moment and moment.day == typed.day and typed.clock[:5] in moment.clock[:5]
        ]
    if not fitting:
        raise InputError(
            f"--baseline names {quoted(name)}, which is neither a run nor the date of one. "
            f"The runs are {listing(moments, 12)}."
        )
    return fitting[0]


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
