"""`audit draw`: pick the cases most worth a person's time."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any

from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.pool import build_pool, save_pool, save_texts
from truegap.audit_file.rounds import SCATTER, Allocation, draw_round, next_round
from truegap.audit_file.rubrics import change_rubric, default_rubric, read_rubric
from truegap.audit_file.shown import code_names, shown_columns, shown_notes
from truegap.audit_file.store import Audit, Settings, created, is_audit, opened, refuse_existing
from truegap.audit_file.unchanged import audited_names, check_unchanged, renamed
from truegap.errors import InputError, quoted
from truegap.files import FileName
from truegap.infer.versions import choose, find_version
from truegap.labels.stored import labelled_scores
from truegap.questions.audit.report import report_on
from truegap.questions.audit.sources import names_in, read_results
from truegap.render.blocks import Note
from truegap.results.audit_steps import Drawn, DrawnStratum
from truegap.scores.table import Scores
from truegap.spec.options.audit import DrawOptions
from truegap.spec.options.option import flag, only
from truegap.spec.options.reading import ReadOptions
from truegap.stats.correction.rounds import level_after
from truegap.units import counted, parse_alpha, parse_count, parse_rate

DEFAULT_CASES = 100
# A slice gets strata of its own if there are so many cases for each.
_CASES_PER_SLICE = 20
_ENOUGH_TO_MEASURE = 50


def draw(sources: Sequence[object], given: DrawOptions) -> Drawn:
    out, old, new, version = (
        given.get("out"),
        given.get("old"),
        given.get("new"),
        given.get("version"),
    )
    cases, width, add = given.get("cases"), given.get("width"), given.get("add")
    budget, seed, rubric = given.get("budget"), given.get("seed"), given.get("rubric")
    by, cluster, show = given.get("by"), given.get("cluster"), given.get("show", ())
    false_fail, false_pass = given.get("false_fail"), given.get("false_pass")
    reading, confidence = only(ReadOptions, given), given.get("confidence", 0.95)
    sizes = {"--cases": cases, "--width": width, "--add": add}
    if len(named := [name for name, size in sizes.items() if size is not None]) > 1:
        raise InputError(f"{' and '.join(named)} each say how many cases to draw. Give one.")
    alpha = parse_alpha(confidence)
    rates = {
        name: parse_rate(rate, flag(name))
        for name, rate in (("false_fail", false_fail), ("false_pass", false_pass))
        if rate is not None
    }
    if len(sources) == 1 and is_audit(sources[0]) and out is None:
        out, sources = str(sources[0]), ()
    path = "audit.db" if out is None else out
    if add is not None:
        fixed: dict[str, object] = {
            "old": old,
            "new": new,
            "version": version,
            "budget": budget,
            "by": by,
        }
        fixed |= {"seed": seed, "show": show or None, "cluster": cluster, "rubric": rubric}
        return _add(path, parse_count(add, "--add"), sources, reading, fixed, rates, alpha)
    refuse_existing(path)
    if version is not None and (old is not None or new is not None):
        raise InputError("--version audits one version, and --old and --new two. Give either.")
    evidence = names_in(show)
    scores = read_results(sources, reading, (old, new, version), by, cluster, evidence)
    if version is not None or (len(scores.versions) == 1 and old is None and new is None):
        scores = scores.only(
            [find_version(version or scores.versions[0], scores.versions, "--version")]
        )
    else:
        scores = scores.only(choose(scores, old, new))
    _check(scores)
    settings = Settings(
        scores.metric.name,
        scores.scale,
        scores.versions,
        shown_columns(scores, evidence),
        scores.inputs,
        by,
        None if budget is None else parse_count(budget, "--budget"),
        parse_count(seed or 0, "--seed", least=0),
    )
    text = default_rubric(settings) if rubric is None else read_rubric(rubric)
    count = DEFAULT_CASES if cases is None else parse_count(cases, "--cases")
    target = None if width is None else scores.scale.gap(width, "--width")
    if target is not None:
        # Near enough to tell how many slices can have strata; the exact count follows from those.
        count = round((2 * scores.scale.span / target) ** 2)
    if cases is None and settings.budget:
        count = min(count, settings.budget)
    pool = build_pool(scores, settings, max(count // _CASES_PER_SLICE, 2))
    with created(path) as audit:
        audit.begin(settings)
        change_rubric(audit, text)
        save_pool(audit, pool)
        before = _assuming(Allocation.of(audit), rates)
        if target is not None:
            count = _cases_for(audit, before, target, alpha)
        save_texts(audit, pool, scores, count)
        found = _round(audit, before, count, alpha)
    notes = (*scores.notes, *pool.notes, *found.notes, *_caveats(scores, settings))
    return replace(found, notes=notes, inputs=scores.inputs)


def _add(
    path: FileName,
    count: int,
    sources: Sequence[object],
    reading: ReadOptions,
    given: Mapping[str, Any],
    rates: Mapping[str, float],
    alpha: float,
) -> Drawn:
    with opened(path, write=True) as audit:
        settings = audit.settings
        _refuse_changes(audit, {**given, **({} if sources else reading)})
        if sources:
            scores = read_results(sources, reading, settings.versions, None, None, settings.columns)
            check_unchanged(renamed(scores, audited_names(scores, audit)), audit)
        before = Allocation.of(audit)
        if before.drawn == before.sizes:
            raise InputError(f"Every case of {audit.name} is drawn already.")
        return _round(audit, _assuming(before, {**_measured(audit), **rates}), count, alpha)


def _refuse_changes(audit: Audit, given: Mapping[str, Any]) -> None:
    """The first draw's flags may be repeated beside --add, but not changed."""
    settings = audit.settings
    paired = len(settings.versions) == 2
    kept: dict[str, Sequence[object]] = {
        "old": settings.versions[:1] * paired,
        "new": settings.versions[1:],
        "version": settings.versions * (not paired),
        "by": [settings.by],
        "budget": [settings.budget],
        "seed": [settings.seed],
        "show": settings.shown,
    }
    for name, value in given.items():
        known = {str(one).casefold() for one in kept.get(name, ())}
        words = names_in(value) if name == "show" and value else [str(value)]
        if value is not None and not {word.casefold() for word in words} <= known:
            how = "Change it with truegap audit rubric" if name == "rubric" else "Leave it out"
            raise InputError(
                f"{flag(name)} was fixed when {audit.name} was first drawn, and "
                f"cannot be set with --add. {how}."
            )


def _measured(audit: Audit) -> dict[str, float]:
    """The grader's error rates in the rounds so far, which predict better than a guess."""
    if not audit.settings.scale.pass_fail or len(LabelLog(audit).final) < _ENOUGH_TO_MEASURE:
        return {}
    try:
        found = report_on(*labelled_scores(audit))
    except InputError:
        return {}
    rates = {"false_fail": found.false_fail, "false_pass": found.false_pass}
    # A rate of 0 in a few labels would promise more than the next ones may keep.
    return {name: max(round(rate.estimate, 2), 0.02) for name, rate in rates.items() if rate}


def _assuming(allocation: Allocation, rates: Mapping[str, Any]) -> Allocation:
    if rates and not allocation.scale.pass_fail:
        raise InputError("--false-fail and --false-pass are for pass/fail scores. Leave them out.")
    return replace(allocation, **rates)


def _check(scores: Scores) -> None:
    if not isfinite(scores.scale.high - scores.scale.low):
        raise InputError(
            f"{quoted(scores.metric.name)} has {scores.scale}, so a person cannot mark answers "
            "on its scale. Name the grader's score with --metric, or give its range with --scale."
        )
    if scores.keyed == "none" and len(scores.versions) > 1:
        raise InputError("The cases have no ids to pair them by. Name theirs with --case-column.")


def _caveats(scores: Scores, settings: Settings) -> list[Note]:
    notes = list(shown_notes(scores, settings))
    if "_cluster" in scores.frame:
        message = "The cases come in clusters, so the interval may be wider than expected here."
        notes.append(Note("clusters", message))
    return notes


def _level(audit: Audit, allocation: Allocation, alpha: float) -> float:
    """The level that `compare` will use once the next round is labelled."""
    drawn = sum(allocation.drawn)
    return level_after(alpha, next_round(audit), drawn, drawn, audit.settings.budget)


def _cases_for(audit: Audit, allocation: Allocation, width: float, alpha: float) -> int:
    unit = allocation.scale.unit
    count = allocation.cases_for(width, lambda after: _level(audit, after, alpha))
    if count is None:
        everything = replace(allocation, drawn=allocation.sizes)
        best = everything.width(_level(audit, everything, alpha))
        raise InputError(
            f"Labelling all {sum(allocation.sizes):,} cases would give an interval about "
            f"{unit.size(best)} wide, not {unit.size(width)}. Ask for a larger --width, or run "
            "more cases."
        )
    return count


def _round(audit: Audit, before: Allocation, count: int, alpha: float) -> Drawn:
    settings, after = audit.settings, before.adding(count)
    total, added = sum(after.drawn), sum(after.drawn) - sum(before.drawn)
    if settings.budget is not None and total > settings.budget:
        raise InputError(
            f"That makes {total:,} cases, which is over the --budget of {settings.budget:,}."
        )
    level = _level(audit, after, alpha)
    draw_round(audit, before, after)
    notes = []
    if added < count:
        notes.append(Note("all_cases", f"There were only {counted(added, 'case')} to draw."))
    if not all(after.drawn) or total < min(50, sum(after.sizes)):
        message = "So few labels can show only a large gap. 100 cases or more do much better."
        notes.append(Note("small_audit", message))
    if level < alpha:
        message = "The width allows for checking the verdict after every round."
        if settings.budget is None and after.width(level) > before.width(alpha):
            message += " So small a round does not make up for that: add more cases."
        notes.append(Note("rounds", message))
    pass_fail = settings.scale.pass_fail
    return Drawn(
        file=os.fspath(audit.name),
        versions=settings.versions,
        round=audit.rounds(),
        cases=added,
        answers=added * len(settings.versions),
        total_cases=total,
        identical=after.identical,
        shown=settings.shown,
        code_names=code_names(audit),
        strata=tuple(
            DrawnStratum(*names, size, drawn)
            for names, size, drawn in zip(after.names, after.sizes, after.drawn, strict=True)
        ),
        expected_width=after.width(level),
        confidence=round(1 - alpha, 12),
        false_fail=after.false_fail if pass_fail else None,
        false_pass=after.false_pass if pass_fail else None,
        scatter=None if pass_fail else SCATTER * settings.scale.span,
        seed=settings.seed,
        unit=settings.scale.unit,
        notes=tuple(notes),
    )
