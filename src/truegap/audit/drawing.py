"""`audit draw`: pick the cases most worth a person's time."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from typing import Any

from truegap.audit import DrawOptions
from truegap.audit.resolve import names_in, read_pairs, read_results, reading_flags
from truegap.audit.rounds import Drawn, Round
from truegap.audit_file.label_log import change_rubric, current_rubric, default_rubric, read_rubric
from truegap.audit_file.pool import build_pool, save_pool, save_texts
from truegap.audit_file.shown import evidence_in, shown_columns, shown_notes
from truegap.audit_file.store import (
    Audit,
    Preference,
    Settings,
    created,
    is_audit,
    opened,
    refuse_existing,
)
from truegap.core.messages import InputError, Message, Note, Option, UserText, flag, listing
from truegap.core.options import ReadOptions, only
from truegap.core.scores import Scores
from truegap.core.units import parse_alpha, parse_count, parse_rate
from truegap.infer.versions import choose, find_version
from truegap.labels.stored import Matcher, check_kind, check_scale, draws_of, regrade

# MERGED: The results of the steps of an audit: drawing, exporting, importing and changing the
# rubric.


# MERGED: `audit draw`: pick the cases most worth a person's time.


DEFAULT_CASES = 100
# A slice gets strata of its own if there are so many cases for each.
_CASES_PER_SLICE = 20


def draw(sources: Sequence[object], given: DrawOptions) -> Drawn:
    for names, what in ((("cases", "width", "add"), "how many cases"), (("out", "into"), "where")):
        if len(named := [flag(name) for name in names if name in given]) > 1:
            raise InputError(f"{' and '.join(named)} each say {what} to draw. Give one.")
    if "version" in given and ("old" in given or "new" in given):
        raise InputError(
            "{} audits one version, and {} and {} two. Give either.",
            Option("version"),
            Option("old"),
            Option("new"),
        )
    path = given.get("into") or given.get("out")
    if len(sources) == 1 and is_audit(sources[0]) and path is None:
        path, sources = str(sources[0]), ()
    path = path or "audit.db"
    if (add := given.get("add")) is not None:
        with opened(path, write=True) as audit:
            return _add(audit, parse_count(add, Option("add")), sources, given)
    if "into" in given and os.path.lexists(path):
        with opened(path, write=True) as audit:
            return _draw_into(audit, *_read(sources, given, audit.settings), given)
    if not sources and is_audit(path):
        raise InputError(
            "To draw more cases into {}, say how many with {}.", os.fspath(path), Option("add", "N")
        )
    refuse_existing(path)
    scores, versions = _read(sources, given, None)
    with created(path, pairs=versions != scores.versions) as audit:
        return _draw_into(audit, scores, versions, given)


def _read(
    sources: Sequence[object], given: DrawOptions, last: Settings | None
) -> tuple[Scores, tuple[str, ...]]:
    """The scores to draw from, and the versions to audit."""
    if pairs := read_pairs(sources, given):
        return pairs
    old, new, version = given.get("old"), given.get("new"), given.get("version")
    by, cluster, reading = given.get("by"), given.get("cluster"), only(ReadOptions, given)
    scores = read_results(
        sources, reading, (old, new, version), by, cluster, _evidence(given, last)
    )
    if version is not None or (len(scores.versions) == 1 and old is None and new is None):
        scores = scores.only(
            [find_version(version or scores.versions[0], scores.versions, Option("version"))]
        )
    else:
        scores = scores.only(choose(scores, old, new))
    if not isfinite(scores.scale.high - scores.scale.low):
        raise InputError(
            "{name} has {scale}, so a person cannot mark answers on its scale. Name the grader's "
            "score with {metric}, or give its range with {scale_option}.",
            name=UserText(scores.metric.name),
            scale=scores.scale,
            metric=Option("metric"),
            scale_option=Option("scale"),
        )
    if scores.keyed == "none" and len(scores.versions) > 1:
        raise InputError(
            "The cases have no ids to pair them by. Name theirs with {}.", Option("case_column")
        )
    return scores, scores.versions


def _evidence(given: DrawOptions, last: Settings | None) -> list[str]:
    """Raters go on seeing what they saw, or none of their labels would carry over."""
    if "show" in given or last is None:
        return names_in(given.get("show", ()))
    return evidence_in(last.shown)


def _draw_into(
    audit: Audit, scores: Scores, versions: tuple[str, ...], given: DrawOptions
) -> Drawn:
    check_kind(scores, audit)
    last = audit.settings if audit.draws else None
    budget, width = given.get("budget"), given.get("width")
    settings = Settings(
        (scores.metric.name,),
        Preference(0, 1) if audit.pairs else scores.scale,
        versions,
        shown_columns(scores, _evidence(given, last), last),
        scores.inputs,
        given.get("by"),
        None if budget is None else parse_count(budget, Option("budget")),
        parse_count(given.get("seed", last.seed if last else 0), Option("seed"), least=0),
        reading_flags(given),
    )
    notes = [*scores.notes, *_agree(audit, scores, settings, given)]
    count = parse_count(given.get("cases", DEFAULT_CASES), Option("cases"))
    target = None if width is None else scores.scale.gap(width, Option("width"))
    if target is not None:
        # Near enough to tell how many slices can have strata; the exact count follows from those.
        count = round((2 * scores.scale.span / target) ** 2)
    if "cases" not in given and settings.budget:
        count = min(count, settings.budget)
    pool = None
    if (draw := _same_draw(audit, scores, settings)) is None:
        pool = build_pool(scores, settings, max(count // _CASES_PER_SLICE, 2))
        draw = audit.save_draw(settings)
        save_pool(audit, draw, pool)
        notes += pool.notes
    step = _round(audit, draw, given)
    before = step.so_far()
    if target is not None:
        count = step.cases_for(before, target)
    elif any(before.drawn):
        count = max(count - sum(before.drawn), 0) if "cases" in given else 0
    if pool is not None:
        save_texts(audit, draw, pool, scores, count)
    found = step.take(before, count, whole=True)
    notes += [*found.notes, *shown_notes(scores, settings)]
    if "_cluster" in scores.frame:
        message = "The cases come in clusters, so the interval may be wider than expected here."
        notes.append(Note("clusters", message))
    return replace(found, notes=tuple(notes), inputs=scores.inputs)


def _agree(audit: Audit, scores: Scores, settings: Settings, given: DrawOptions) -> list[Note]:
    """Give a new file its rubric. A later draw must ask raters what the earlier ones did."""
    rubric = given.get("rubric")
    if not audit.draws:
        change_rubric(audit, default_rubric(settings) if rubric is None else read_rubric(rubric))
        return []
    check_scale(scores, audit)
    if rubric is not None and read_rubric(rubric).split() != current_rubric(audit).text.split():
        raise InputError(
            "{} differs from that of {}, and a change sets its labels aside. Leave it out, or "
            "change it with truegap audit rubric.",
            Option("rubric"),
            audit.name,
        )
    graders = dict.fromkeys(name for draw in audit.draws for name in draw.graders)
    if settings.metric in graders:
        return []
    message = Message(
        "{} is taken as another grader of what {} graded, so the same labels and rubric hold. For "
        "another thing, draw into another file.",
        UserText(settings.metric),
        listing(graders),
    )
    return [Note("another_grader", message)]


def _same_draw(audit: Audit, scores: Scores, wanted: Settings) -> Settings | None:
    """An earlier draw of these very answers, which then needs no new label for a new grader."""
    matcher = Matcher(scores, audit)
    for draw in reversed(audit.draws):
        if set(draw.versions) != set(wanted.versions):
            continue
        with suppress(InputError):
            match = matcher.match(draw)
            design = [(one.shown, one.by, one.seed) for one in (draw, wanted)]
            if design[0] != design[1] or wanted.budget not in (None, draw.budget) or match.partial:
                return None
            if match.regraded or wanted.metric != draw.metric:
                return regrade(audit, match, scores, wanted.reading)
            return draw
    return None


def _round(audit: Audit, draw: Settings, given: DrawOptions) -> Round:
    typed = {"false_fail": given.get("false_fail"), "false_pass": given.get("false_pass")}
    rates = {name: parse_rate(one, flag(name)) for name, one in typed.items() if one is not None}
    return Round(audit, draw, parse_alpha(given.get("confidence", 0.95)), rates)


def _add(audit: Audit, count: int, sources: Sequence[object], given: DrawOptions) -> Drawn:
    named = draws_of(audit, given.get("old"), given.get("new"), given.get("version"))
    draw, reading = (named or audit.draws)[-1], only(ReadOptions, given)
    fixed = ("old", "new", "version", "budget", "by", "seed", "show", "cluster", "rubric")
    asked: Mapping[str, Any] = given
    _refuse_changes(
        audit, draw, {name: asked.get(name) for name in (*fixed, *(() if sources else reading))}
    )
    if sources:
        pairs = read_pairs(sources, {**given, "old": draw.versions[0], "new": draw.versions[-1]})
        scores = (
            pairs[0]
            if pairs
            else read_results(sources, reading, draw.versions, None, None, draw.columns)
        )
        if draw not in [match.draw for match in Matcher(scores, audit).usable()]:
            raise InputError(
                "The results have changed since {versions} were last drawn into {audit}. Leave "
                "out {add}, and draw from them {into} it.",
                versions=listing(draw.versions),
                audit=audit.name,
                add=Option("add"),
                into=Option("into"),
            )
    step = _round(audit, draw, given)
    before = step.so_far()
    if before.drawn == before.sizes:
        raise InputError(f"Every case of {audit.name} is drawn already.")
    return step.take(before, count, whole=False)


def _refuse_changes(audit: Audit, draw: Settings, given: Mapping[str, Any]) -> None:
    """A draw's flags may be repeated beside --add, but not changed."""
    kept: dict[str, Sequence[object]] = {
        "old": draw.versions[:-1],
        "new": draw.versions[1:],
        "version": () if draw.versions[1:] else draw.versions,
        "by": [draw.by],
        "budget": [draw.budget],
        "seed": [draw.seed],
        "show": draw.shown,
    }
    for name, value in given.items():
        known = {str(one).casefold() for one in kept.get(name, ())}
        words = names_in(value) if name == "show" and value is not None else [str(value)]
        if value is not None and not {word.casefold() for word in words} <= known:
            how = "Change it with truegap audit rubric" if name == "rubric" else "Leave it out"
            raise InputError(
                "{name} was fixed when {audit} was first drawn, and cannot be set with {add}. "
                "{how}.",
                name=Option(name),
                audit=audit.name,
                add=Option("add"),
                how=how,
            )
