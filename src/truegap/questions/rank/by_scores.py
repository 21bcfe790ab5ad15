"""Which of many versions is best, by their scores?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from truegap.errors import InputError, listing, quoted
from truegap.estimate.assemble import load, open_study
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement
from truegap.infer.versions import find_version
from truegap.questions.parts.caveats import case_notes, scored_versions
from truegap.questions.parts.detectable import gap_worth_finding
from truegap.questions.parts.many_gaps import (
    correction_of,
    judge_together,
    line_up,
    notes_of,
)
from truegap.questions.parts.summary import metric_of, version_score, worth_in_cases
from truegap.questions.rank.leaderboard import beaten_by, standings
from truegap.questions.rank.limits import refuse_too_many
from truegap.questions.rank.winners_curse import winner_of
from truegap.render.blocks import Note
from truegap.results.ranking import Ranked, Ranking
from truegap.scores.table import Scores
from truegap.spec.options.option import several
from truegap.spec.options.rank import RankOptions
from truegap.stats.multiple import holm_p_values
from truegap.units import Amount


def rank_scores(sources: Sequence[object], given: RankOptions) -> Ranking:
    metrics = several(given.get("metric"))
    if metrics[1:]:
        given = {**given, "metric": metrics[0]}
    scores = _load(sources, given)
    if metrics[1:]:
        message = (
            f"Only {quoted(scores.metric.name)} decides this ranking, as it was named first. Rank "
            f"by {listing(metrics[1:])} separately."
        )
        scores = replace(scores, notes=(*scores.notes, Note("other_metrics", message)))
    advice = " If the wrong column was taken for the version, use --version-column."
    refuse_too_many(len(scores.versions), advice)
    if (baseline := given.get("baseline")) is not None:
        baseline = find_version(str(baseline), scores.versions, "--baseline")
    return ranking(open_study(scores, given), baseline, given.get("gap"))


def ranking(study: Study, baseline: str | None = None, gap: Amount | None = None) -> Ranking:
    """Rank every version of a study."""
    scale = study.scores.scale
    directed = scale.lower_is_better is not None
    worth = gap_worth_finding(scale, gap)
    names, left_out = scored_versions(study)
    _refuse_unrankable(study, names, baseline)
    names.sort()
    sides = [study.counted_cases(study.cases[name]) for name in names]
    scores = [version_score(study, side, study.cases[side.version]) for side in sides]
    field = standings(study, sides, [one.score for one in scores])
    order = sorted(range(len(names)), key=lambda place: -float(f"{field.means[place]:.11g}"))
    beaten = beaten_by(study, names, field, order)
    gaps = {} if baseline is None else _against(study, names, baseline)
    if baseline is not None:
        beaten = _agreeing(beaten, [names[place] for place in order], baseline, gaps)
    adjusted = holm_p_values([found.fit.p_value() for found in gaps.values()])
    p_values = dict(zip(gaps, adjusted, strict=True))
    ranked = [
        Ranked(
            **vars(one),
            could_be_best=one.version not in beaten if directed else None,
            beaten_by=beaten.get(one.version),
            gap=found.gap if (found := gaps.get(one.version)) else None,
            verdict=found.verdict if found else None,
            p_value=p_values.get(one.version),
        )
        for one in (scores[place] for place in order)
    ]
    winner = winner_of(study, ranked, field, order, baseline, worth)
    correction = correction_of(study, [one.version for one in ranked])
    notes = [
        *study.notes,
        *(correction.notes if correction else ()),
        *left_out,
        *case_notes(study, [study.cases[name] for name in names]),
        *notes_of(list(gaps.values())),
        *_direction_notes(study),
        *_case_set_notes(study, ranked, baseline),
    ]
    top = ranked[0].version if len(beaten) == len(names) - 1 else None
    return Ranking(
        best=top if directed else None,
        highest=None if directed else top,
        versions=tuple(ranked),
        baseline=baseline,
        winner=winner,
        confidence=study.method.confidence,
        design="unpaired" if study.design.unpaired else "paired",
        correction=correction,
        clusters=worth_in_cases(study.sample(sides[order[0]]))[0] if study.design.cluster else None,
        seed=study.method.seed,
        metric=metric_of(study),
        notes=tuple(dict.fromkeys(notes)),
        inputs=study.scores.inputs,
    )


def _refuse_unrankable(study: Study, names: Sequence[str], baseline: str | None) -> None:
    if len(names) < 2:
        found = f"only {quoted(names[0])} has" if names else "none has"
        raise InputError(
            f"Ranking takes two versions or more, and {found} scores. Give more files, or name "
            "the column that tells the versions apart with --version-column."
        )
    if baseline is not None and baseline not in names:
        raise InputError(f"No answer of the baseline {quoted(baseline)} has a score.")
    if study.scores.keyed != "id":
        # Raises where the cases cannot be paired by their places.
        for name in names[1:]:
            study.pair(names[0], name)


def _against(study: Study, names: Sequence[str], baseline: str) -> dict[str, Judgement]:
    lined = {name: line_up(study, baseline, name) for name in names if name != baseline}
    family = {name: pairs for name, pairs in lined.items() if pairs}
    judged = judge_together(study, list(family.values()), study.method.alpha)
    return dict(zip(family, judged, strict=True))


def _agreeing(
    beaten: dict[str, str], ranked: list[str], baseline: str, gaps: dict[str, Judgement]
) -> dict[str, str]:
    """Who is beaten, where the verdicts on the baseline have the last word on it."""
    agreed = {loser: rival for loser, rival in beaten.items() if loser != baseline}
    for place, name in enumerate(ranked):
        verdict = gaps[name].verdict if name in gaps else None
        if verdict in ("better", "higher") and place < ranked.index(baseline):
            agreed.setdefault(baseline, name)
        elif verdict in ("worse", "lower") and place > ranked.index(baseline):
            agreed.setdefault(name, baseline)
    return agreed


def _direction_notes(study: Study) -> Iterator[Note]:
    name = study.scores.metric.name
    if study.scores.scale.lower_is_better is None:
        yield Note(
            "unknown_direction",
            f"Nothing says which way is good for {quoted(name)}, so no version is called the best. "
            f"Add --metric {name}:higher or --metric {name}:lower.",
        )


def _case_set_notes(study: Study, ranked: Sequence[Ranked], baseline: str | None) -> Iterator[Note]:
    direction = study.scores.scale.direction
    ids = [study.cases[one.version].frame["case"] for one in ranked]
    # A sum of hashes tells two sets apart without sorting them.
    same = all(own.equals(ids[0]) for own in ids) or len({own.hash().sum() for own in ids}) == 1
    if not same and not study.design.unpaired:
        yield Note(
            "different_cases",
            "The versions did not all run the same cases. Each score is on the version's own "
            "cases, and each comparison on the cases that the two share.",
        )
    estimates = [one.score.estimate * direction for one in ranked]
    if any(below > above + 1e-9 * abs(above) for above, below in pairwise(estimates)):
        yield Note(
            "order_adjusted",
            "The order allows for some versions having been scored on easier cases, so it is not "
            "quite that of the scores.",
        )
    if baseline is not None and (
        apart := [one.version for one in ranked if one.gap is None and one.version != baseline]
    ):
        yield Note(
            "no_shared_cases",
            f"There is no gap for {listing(apart)}, with too few cases shared with the baseline.",
        )


def _load(sources: Sequence[object], given: RankOptions) -> Scores:
    if given.get("by") is not None and given.get("weights") is None:
        raise InputError(
            "rank shows no slices, and takes --by only to go with --weights. To look at one "
            "slice, use --where COLUMN=VALUE."
        )
    return load(sources, given)
