"""Which of many versions is best?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.options import several
from truegap.core.scores import Scores
from truegap.core.units import Amount, about, counted, level
from truegap.estimate.assemble import load, open_study
from truegap.estimate.power import gap_worth_finding
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement
from truegap.formats.frames import collected
from truegap.formats.read import read_tables
from truegap.infer.verdicts import holds_matches
from truegap.infer.versions import find_version
from truegap.rank import RankOptions
from truegap.rank.leaderboard import Ranked, Winner, beaten_by, standings, winner_of
from truegap.rank.standing import Standing, refuse_too_many
from truegap.render.blocks import Block, Detail, Fact, Intervals, Overview, Text
from truegap.render.phrases import gap_text, interval_row, score_text, subject
from truegap.render.result import Result
from truegap.sections.correction import Correction
from truegap.sections.many_gaps import correction_of, judge_together, line_up, notes_of
from truegap.sections.summary import (
    MetricSummary,
    case_notes,
    metric_of,
    scored_versions,
    version_score,
    worth_in_cases,
)
from truegap.stats.multiple import holm_p_values

if TYPE_CHECKING:
    from truegap.rank.arena import Arena


# MERGED: Which of many versions is best?


_OF_VERDICTS = {"verdict_column", "order_column", "letters"}


def rank(sources: Sequence[object], given: RankOptions) -> "Ranking | Arena":
    # Many versions need each case's own score, so no engine can reduce them first.
    sources = collected(sources)
    tables = read_tables(sources, given)
    if _OF_VERDICTS & set(given) or all(map(holds_matches, tables)):
        from truegap.rank.arena import arena

        return arena(tables, given)

    return rank_scores(sources, given)


# MERGED: The result of `rank`.


@dataclass(frozen=True, kw_only=True, repr=False)
class Ranking(Result):
    """`versions` run from best to worst. `best` is given only if every other is ruled out.

    Where nothing says which way is good, they run from the `highest` down, and none is the best.
    """

    best: str | None
    highest: str | None
    versions: tuple[Ranked, ...]
    baseline: str | None
    winner: Winner
    confidence: float
    design: Literal["paired", "unpaired"]
    correction: Correction | None
    clusters: int | None
    seed: int
    metric: MetricSummary

    def body(self) -> Iterator[Block]:
        standing = Standing(self.versions, self.baseline, self.metric.lower_is_better)
        yield from standing.headlines()
        yield self._summary(standing)
        yield self._scores(standing)
        yield from standing.gaps(self.metric.unit)
        if evidence := " ".join(self._evidence()):
            yield Text(evidence)
        yield from self.correction.blocks() if self.correction else ()
        yield from map(Text, (*self._luck(), *self._next_step()))

    def small_print(self) -> Iterable[str]:
        return self.metric.small_print(
            f"{self.versions[0].score.method} scores with {level(self.confidence)} intervals; "
            f"{self.design} gaps, allowing for {len(self.versions):,} versions"
        )

    def frame_rows(self) -> Iterable[object]:
        return self.versions

    def _summary(self, standing: Standing) -> Overview:
        top = self.versions[0]
        unit = self.metric.unit.showing(top.score.margin)
        likely = f"{top.basis}; likely {unit.interval(top.score.low, top.score.high)}"
        lead = Fact(f"Top: {top.version}", unit.score(top.score.estimate), likely)
        title = f"A ranking of {len(self.versions):,} versions"
        return Overview(title, standing.advice(), subject(self.metric), (lead, standing.fact()))

    def _scores(self, standing: Standing) -> Block:
        unit, uneven = self.metric.unit, len({one.cases for one in self.versions}) > 1
        rows, marks = [], []
        for one in self.versions:
            text = score_text(one.score, unit)
            cases = [counted(one.cases, "case")] if uneven else []
            rows.append((*text.split(" ", 1), *cases))
            text = standing.marked(one, ", ".join([text, *cases]))
            marks.append(interval_row(one.version, one.score, text, standing.tone(one)))
        chart = Intervals("Scores", tuple(marks), unit, gaps=False)
        return Detail((chart,), instead=tuple(standing.tables(rows, "lrlr")))

    def _evidence(self) -> Iterator[str]:
        sizes = {one.cases for one in self.versions}
        if len(sizes) == 1:
            yield f"Each score is from {counted(sizes.pop(), 'case')}."
        if self.clusters:
            yield (
                Message(
                    "The cases come in {:,} clusters, and the ranking holds for other clusters "
                    "like "
                    "them. To speak of these clusters alone, use {}.",
                    self.clusters,
                    Option("cluster", "none"),
                )
            )
        if self.design == "paired" and any(one.beaten_by for one in self.versions):
            yield "Versions are compared case by case, so one can be out though intervals overlap."

    def _luck(self) -> Iterator[str]:
        winner, unit = self.winner, self.metric.unit
        if winner.picked_from == 1:
            return
        among = counted(winner.picked_from, "version" if self.baseline is None else "variant")
        shown = unit.showing(winner.score.margin)
        lucky = shown.score(winner.score.estimate)
        expect = score_text(winner.corrected_score, unit)
        if winner.corrected_gap:
            expect += f", and a gap of {gap_text(winner.corrected_gap, unit)}"
        if lucky == shown.score(winner.corrected_score.estimate):
            yield f"Being picked adds next to nothing to the score of {winner.version}."
        else:
            yield (
                f"The top score among {among} is partly luck: {winner.version} scored "
                f"{lucky}, but on fresh cases expect about {expect}."
            )

    def _next_step(self) -> Iterator[str]:
        if (plan := self.winner.confirmation) is None:
            return
        gap = self.metric.unit.size(plan.gap)
        cases = f"about {about(plan.cases)} fresh cases"
        if self.design == "unpaired":
            cases += " each"
        if self.clusters:
            cases += " from new clusters"
        if self.correction:
            cases += ", labelled at the same rate"
        who = "it" if self.winner.picked_from > 1 else self.winner.version
        if plan.leads:
            yield f"If {who} really leads {plan.against} by {gap}, {cases} would confirm that."
        else:
            yield (
                f"There is no lead over {plan.against} worth confirming. To find a gap of {gap} "
                f"between the two would take {cases}."
            )


# MERGED: Which of many versions is best, by their scores?


def rank_scores(sources: Sequence[object], given: RankOptions) -> Ranking:
    metrics = several(given.get("metric"))
    if metrics[1:]:
        given = {**given, "metric": metrics[0]}
    scores = _load(sources, given)
    if metrics[1:]:
        message = Message(
            "Only {} decides this ranking, as it was named first. Rank by {} separately.",
            UserText(scores.metric.name),
            listing(metrics[1:]),
        )
        scores = replace(scores, notes=(*scores.notes, Note("other_metrics", message)))
    advice = Message(
        " If the wrong column was taken for the version, use {}.", Option("version_column")
    )
    refuse_too_many(len(scores.versions), advice)
    if (baseline := given.get("baseline")) is not None:
        baseline = find_version(str(baseline), scores.versions, Option("baseline"))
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
        found = Message("only {} has", UserText(names[0])) if names else "none has"
        raise InputError(
            "Ranking takes two versions or more, and {} scores. Give more files, or name the "
            "column that tells the versions apart with {}.",
            found,
            Option("version_column"),
        )
    if baseline is not None and baseline not in names:
        raise InputError("No answer of the baseline {} has a score.", UserText(baseline))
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
            Message(
                "Nothing says which way is good for {}, so no version is called the best. Add {} "
                "or {}.",
                UserText(name),
                Option("metric", f"{name}:higher"),
                Option("metric", f"{name}:lower"),
            ),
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
            Message(
                "There is no gap for {}, with too few cases shared with the baseline.",
                listing(apart),
            ),
        )


def _load(sources: Sequence[object], given: RankOptions) -> Scores:
    if given.get("by") is not None and given.get("weights") is None:
        raise InputError(
            "rank shows no slices, and takes {} only to go with {}. To look at one slice, use {}.",
            Option("by"),
            Option("weights"),
            Option("where", "COLUMN=VALUE"),
        )
    return load(sources, given)
