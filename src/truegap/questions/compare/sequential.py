"""Looking at a comparison again and again as its cases come in."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
import polars as pl

from truegap.errors import InputError
from truegap.estimate.looks import after_cases, progress, uses_betting
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement
from truegap.questions.parts.detectable import DEFAULT_GAP
from truegap.render.blocks import Note
from truegap.results.sequential import Decision, Look, Sequential
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.stats.estimate import z_quantile
from truegap.stats.sequential import cases_to_cross, cases_to_win

_LOOKS_DRAWN = 20
_WAITING = 20


def clear(study: Study, found: Judgement, worth: float | None) -> Decision | None:
    """The reason to stop that the cases give, if they give one."""
    if found.verdict != "not_proven":
        return found.verdict
    least, most = _gains(study, found)
    if study.scores.scale.lower_is_better is None:
        most = max(most, -least)
    return "no_gap_worth_having" if worth is not None and most < worth else None


def _gains(study: Study, found: Judgement) -> tuple[float, float]:
    """The least and the most improvement that any reading of the unscored answers leaves open."""
    gaps = [found.gap, *filter(None, [found.failing])]
    ends = [end * study.scores.scale.direction for gap in gaps for end in (gap.low, gap.high)]
    return min(ends), max(ends)


def decide(study: Study, everything: Pairs, found: Judgement, worth: float | None) -> Sequential:
    """Whether to stop, and if not, about how many more cases it will take."""
    budget, cases = study.design.budget, progress(study)
    # A case that gave an error has been paid for, though it carries no evidence.
    labelled = cases < min(found.pairs.old.size, found.pairs.new.size)
    run = cases if labelled else max(_run(everything) - _waiting(study), cases)
    spent = budget is not None and run >= budget
    decision = clear(study, found, worth) or ("budget_spent" if spent else "continue")
    noun = "labelled cases" if labelled else "cases"
    section = Sequential(
        decision=decision,
        stop=decision != "continue",
        cases=run,
        budget=budget,
        gap_worth_having=worth,
        path=tuple(_path(study, found)),
        gains=_gains(study, found),
        noun=noun if everything.paired else f"{noun} for each version",
        advice=_advice(study),
        unit=study.scores.scale.unit,
        directed=study.scores.scale.lower_is_better is not None,
        notes=tuple(_notes(cases, budget)),
    )
    if section.stop:
        return section
    assumed, needed = _forecast(study, found, worth)
    more = max(ceil((needed - cases) * run / cases), ceil(run / 20))
    if budget is not None:
        section = replace(section, budget_may_suffice=needed <= budget)
        more = min(more, budget - run)
    return replace(section, more_cases=more, assumed_gap=assumed)


def _run(everything: Pairs) -> int:
    old, new = everything.old, everything.new
    if not everything.paired:
        return min(old.size, new.size)
    return old.total((old.frame["answers"] > 0) & (new.frame["answers"] > 0))


def _waiting(study: Study) -> int:
    """Many cases at the end that no version has scored are a sheet still being filled in."""
    if study.scores.aggregated:
        return 0
    score, case = pl.col("score"), pl.col("case")
    left = score.is_not_null().cum_sum(reverse=True) == 0
    tails = study.scores.frame.group_by("version").agg(case.filter(left).n_unique())["case"]
    fewest = min(tails)
    return int(fewest) if fewest >= _WAITING else 0


def _forecast(study: Study, found: Judgement, worth: float | None) -> tuple[float, float]:
    """A likely true gap, and the cases in all that would then bring a decision."""
    scale, pairs = study.scores.scale, found.pairs
    assumed = found.gap.estimate
    distance = abs(assumed)
    if worth is not None:
        distance = max(distance, worth - assumed * scale.direction)
    elif distance < (usual := DEFAULT_GAP * scale.span):
        # A gap near zero would take for ever, and the estimate is mostly noise.
        assumed, distance = usual * (-1 if assumed < 0 else 1), usual
    error = study.single_gap(pairs).at(study.method.alpha).margin / z_quantile(study.method.alpha)
    variance, alpha = error**2 * progress(study), study.method.alpha / study.design.tried
    if uses_betting(study, pairs):
        return assumed, cases_to_win(distance / scale.span, variance / scale.span**2, alpha)
    return assumed, cases_to_cross(distance, variance, alpha, study.design.budget)


def _advice(study: Study) -> str:
    advice = ["They must come from new clusters."] if study.design.cluster else []
    if any(side.rows > side.size for side in study.cases.values()):
        advice.append("Add new cases with all their repeats, not more repeats of these.")
    return " ".join(advice)


def _notes(cases: int, budget: int | None) -> Iterator[Note]:
    if budget is not None and cases > budget:
        yield Note(
            "budget_passed",
            "Running on past a budget gives luck more chances, so the interval was widened. Do not "
            "raise the budget to narrow it: that holds only if it was set before the first look.",
        )


def _path(study: Study, found: Judgement) -> Iterator[Look]:
    """The interval after each twentieth of the cases, in the order of the results."""
    if study.scores.aggregated or study.corrected:
        return
    pairs, cases = found.pairs, progress(study)
    rows = study.scores.frame.select("case", "version").with_row_index("arrival")
    places = [_places(rows, side) for side in (pairs.old, pairs.new)]
    if pairs.paired:
        places = [np.maximum(*places)] * 2
    shares = [(place.argsort().argsort() + 0.5) / len(place) for place in places]
    for size in sorted({cases * look // _LOOKS_DRAWN for look in range(1, _LOOKS_DRAWN)} - {0, 1}):
        old, new = (pl.Series(share < size / cases) for share in shares)
        early = replace(pairs, old=pairs.old.where(old), new=pairs.new.where(new))
        try:
            fit = after_cases(study, early, study.single_gap(early), size)
        except InputError:
            # The first few cases may all lie in one cluster.
            continue
        yield Look(size, fit.at(study.method.alpha / study.design.tried))
    yield Look(cases, found.gap)


def _places(rows: pl.DataFrame, side: Cases) -> np.ndarray:
    """Where each of a version's cases last appears in the results."""
    own = rows.filter(pl.col("version") == side.version).group_by("case").agg(pl.max("arrival"))
    return side.frame.select("case").join(own, "case", maintain_order="left")["arrival"].to_numpy()
