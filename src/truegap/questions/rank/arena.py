"""Which of many versions is best, by verdicts on pairs of them?"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import erfc, exp, pi, sqrt

import numpy as np

from truegap.errors import InputError, listing, quoted
from truegap.formats.table import Table
from truegap.infer.matches import Matches, read_matches
from truegap.infer.versions import find_version
from truegap.questions.rank.limits import refuse_too_many
from truegap.questions.rank.rivals import Rivals
from truegap.render.blocks import Note
from truegap.results.arena import Arena, Contender, HeadToHead, NextPair
from truegap.results.words import Verdict
from truegap.spec.design import Method
from truegap.spec.names import match_name
from truegap.spec.options.option import flag, several
from truegap.spec.options.rank import RankOptions
from truegap.stats.bradley_terry import Games, expit, groups
from truegap.stats.estimate import Estimate, z_quantile
from truegap.stats.strengths import Strengths, fit_strengths
from truegap.units import counted

METHOD = "bradley-terry-sandwich"
# The strongest versions, whose every pair is shown.
_MOST_HEAD_TO_HEAD = 12
# These ask for an estimate that only scores have. Options on how to read scores may come from a
# team's settings, and are passed over.
_OF_SCORES = {"statistic", "per", "by", "weights", "unpaired", "method", "lower_is_better"}
_OF_SCORES |= {"false_fail", "false_pass", "signal", "prediction", "truth", "gap"}


def arena(tables: Sequence[Table], given: RankOptions) -> Arena:
    method = Method.parse(given)
    _refuse_options(given, method, tables[0])
    matches = read_matches(tables, given)
    names, alpha = matches.versions, method.alpha
    refuse_too_many(len(names))
    judged = ~np.isnan(matches.games.share)
    games = matches.games.where(judged)
    questions = int(np.count_nonzero(np.bincount(games.question)))
    _refuse_unrankable(matches, games, questions)
    if (baseline := given.get("baseline")) is not None:
        baseline = find_version(str(baseline), names, "--baseline")
    fit = fit_strengths(games)
    rivals = Rivals(fit, None if method.missing or judged.all() else matches.games, alpha)
    gaps = {} if baseline is None else rivals.against(names.index(baseline))
    beaten = rivals.beaten_by()
    order = np.argsort(-fit.model.strengths.round(9), kind="stable").tolist()
    margins = fit.margins(alpha)

    def contender(place: int) -> Contender:
        played, ties = games.played[place].sum(), games.ties[place].sum()
        wins = games.points[place].sum() - ties / 2
        gap: Estimate | None = None
        verdict: Verdict | None = None
        if place in gaps:
            lead, margin, verdict = gaps[place]
            gap = _estimate(lead, margin)
        return Contender(
            version=names[place],
            strength=_estimate(fit.model.strengths[place], margins[place]),
            could_be_best=place not in beaten,
            beaten_by=names[beaten[place]] if place in beaten else None,
            wins=round(wins),
            losses=round(played - wins - ties),
            ties=round(ties),
            gap=gap,
            verdict=verdict,
        )

    left = [place for place in order if place not in beaten]
    position = fit.model.position
    return Arena(
        best=names[left[0]] if len(left) == 1 else None,
        versions=tuple(map(contender, order)),
        baseline=baseline,
        head_to_head=tuple(_head_to_head(names, games, fit, order[:_MOST_HEAD_TO_HEAD], alpha)),
        next_pair=_next_pair(names, games, fit, order, left, alpha),
        first_wins=None if position is None else _chance(position, margins[-1]),
        judgements=len(games.share),
        questions=questions,
        grouped_by=matches.grouped_by,
        confidence=method.confidence,
        notes=(*matches.notes, *_notes(matches, games, fit, rivals)),
        inputs=matches.inputs,
    )


def _estimate(value: float, margin: float) -> Estimate:
    return Estimate(float(value), float(value - margin), float(value + margin), METHOD)


def _chance(log_odds: float, margin: float) -> Estimate:
    middle, low, high = expit(np.array([log_odds, log_odds - margin, log_odds + margin])).tolist()
    return Estimate(middle, low, high, METHOD)


def _refuse_options(given: RankOptions, method: Method, table: Table) -> None:
    for name in several(given.get("metric")):
        if match_name(name, table.frame.columns):
            raise InputError(
                f"{table.name} holds verdicts on pairs, and no scores. To rank by {quoted(name)}, "
                "name it with --verdict-column in place of --metric."
            )
    if "labels" in given:
        raise InputError(
            "rank cannot correct verdicts on pairs with --labels. Rank by people's own column with "
            "--verdict-column, or correct one pair of versions with side-by-side."
        )
    if others := [flag(name) for name in given if name in _OF_SCORES]:
        raise InputError(
            f"{others[0]} is for scores, and these are verdicts on pairs. Leave it out."
        )
    if method.missing == "fail":
        raise InputError(
            "A missing verdict is no failure of one version, so --missing fail cannot apply. Leave "
            "it out, and each version's lead must hold with its own counted as losses."
        )


def _refuse_unrankable(matches: Matches, games: Games, questions: int) -> None:
    names, source = matches.versions, listing(one.name for one in matches.inputs)
    if not questions:
        raise InputError(f"{source} has no verdict between two versions.")
    group = groups(games.played > 0)
    if group.any():
        members = [[names[at] for at in np.flatnonzero(group == one)] for one in np.unique(group)]
        lines = [f"  {listing(own, 12)}" for own in sorted(members, key=len)[:12]]
        if members[12:]:
            lines.append(f"  and {counted(len(members) - 12, 'more group')}")
        raise InputError(
            "These groups of versions never met in a verdict, so nothing says which is stronger:\n"
            + "\n".join(lines)
            + "\nJudge a version of each group against one of another, or rank each by itself."
        )
    if questions == 1 < len(games.share):
        raise InputError(
            f"All verdicts have the same {quoted(matches.grouped_by)}, so they cannot show how "
            "much questions differ. Add verdicts on others."
        )


def _head_to_head(
    names: Sequence[str], games: Games, fit: Strengths, shown: Sequence[int], alpha: float
) -> Iterator[HeadToHead]:
    leads, margins = fit.leads(), fit.lead_margins(alpha)
    for at, one in enumerate(shown):
        for other in shown[at + 1 :]:
            ties = games.ties[one, other]
            wins, losses = (games.points[pair] - ties / 2 for pair in ((one, other), (other, one)))
            chance = _chance(leads[one, other], margins[one, other])
            yield HeadToHead(names[one], names[other], chance, *map(round, (wins, losses, ties)))


def _next_pair(
    names: Sequence[str],
    games: Games,
    fit: Strengths,
    order: Sequence[int],
    left: Sequence[int],
    alpha: float,
) -> NextPair | None:
    """The pair whose order, were it wrong, is expected to cost the most strength.

    It is the leader and one that could be the best or, once none could, two neighbours.
    """
    leads, margins = fit.leads(), fit.lead_margins(alpha)
    pairs = [(left[0], other) for other in left[1:]] or [
        pair for pair in pairwise(order) if leads[pair] <= margins[pair]
    ]

    def expected_loss(pair: tuple[int, int]) -> float:
        error = float(margins[pair]) / z_quantile(alpha)
        z = float(leads[pair]) / error
        return round(error * (exp(-z * z / 2) / sqrt(2 * pi) - z * erfc(z / sqrt(2)) / 2), 9)

    if not pairs:
        return None
    one, other = max(pairs, key=expected_loss)
    return NextPair((names[one], names[other]), round(games.played[one, other]))


def _upsets(games: Games, fit: Strengths, alpha: float) -> list[int]:
    """The versions that beat the strongest in their own games, by a sign test."""
    top = fit.model.strengths.argmax()
    net, decisive = games.points[:, top] - games.points[top], (games.played - games.ties)[top]
    return np.flatnonzero(net > z_quantile(alpha / games.versions) * np.sqrt(decisive)).tolist()


def _notes(matches: Matches, games: Games, fit: Strengths, rivals: Rivals) -> Iterator[Note]:
    if missing := len(matches.games.share) - len(games.share):
        yield Note("unscored", f"Left out {counted(missing, 'row')} with no verdict.")
    if rivals.withheld:
        yield Note(
            "verdict_withheld",
            "A lead was not called proven, because it would not hold if the leader had lost where "
            "verdicts are missing. Judge those again, or add --missing drop.",
        )
    if fit.model.padded:
        points, names = games.points, np.array(matches.versions)
        perfect = (("won", points.sum(axis=0) == 0), ("lost", points.sum(axis=1) == 0))
        who = [
            f"{listing(names[own].tolist())} {how} every game" for how, own in perfect if any(own)
        ]
        yield Note(
            "one_sided",
            f"{'; '.join(who) or 'Some versions won every game against the rest'}. One tie was "
            "added to keep such strengths finite, and the true gap may be any amount larger.",
        )
    if upsets := _upsets(games, fit, rivals.alpha):
        top = matches.versions[fit.model.strengths.argmax()]
        yield Note(
            "not_transitive",
            f"{quoted(top)} is the strongest overall, but lost clearly to "
            f"{listing(matches.versions[place] for place in upsets)} where they met. One order "
            "does not sum these verdicts up: check such a pair with side-by-side.",
        )
    if fit.model.position is None and not matches.shuffled:
        why = "Each pair was judged in one order" if games.ordered.any() else "No order is given"
        yield Note(
            "one_order",
            f"{why}, so a judge that favours a position could account for these strengths. Judge "
            "pairs both ways round, with the version shown first as model_a.",
        )
    if matches.grouped_by is None:
        yield Note(
            "no_case_ids",
            "No column names the question, so each verdict was taken to have its own. If some "
            "share one, the intervals are too narrow: name it with --case-column.",
        )
