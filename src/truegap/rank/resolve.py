"""From the sources and options of `rank` to a spec: for a ranking of scores, or for an arena."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from truegap.core.messages import InputError, Message, Note, Option, UserText, joined, listing
from truegap.core.names import match_name
from truegap.core.options import several
from truegap.core.spec import Method
from truegap.core.units import counted
from truegap.estimate.assemble import load, open_study
from truegap.formats.frames import collected
from truegap.formats.read import read_tables
from truegap.formats.table import Table
from truegap.infer.verdicts import holds_matches
from truegap.infer.versions import find_version
from truegap.rank import RankOptions
from truegap.rank.ranking import Ranking, analyse_ranking

if TYPE_CHECKING:
    from truegap.rank.arena import Arena
    from truegap.rank.matches import Matches

_MAX_VERSIONS = 2000
_VERDICT_OPTIONS = {"verdict_column", "order_column", "letters"}
# An arena refuses these, which ask for an estimate that only scores have. It ignores the options
# on how to read scores, since they may come from a team's settings.
_SCORE_OPTIONS = {
    *("statistic", "per", "by", "weights", "unpaired", "method", "lower_is_better"),
    *("false_fail", "false_pass", "signal", "prediction", "truth", "gap"),
}


@dataclass(frozen=True)
class ArenaSpec:
    method: Method
    baseline: str | None


def rank(sources: Sequence[object], options: RankOptions) -> "Ranking | Arena":
    sources = collected(sources)
    tables = read_tables(sources, options)
    if _VERDICT_OPTIONS & set(options) or all(map(holds_matches, tables)):
        from truegap.rank.arena import analyse_arena

        return analyse_arena(*resolve_arena(tables, options))
    metrics = several(options.get("metric"))
    if metrics[1:]:
        options = {**options, "metric": metrics[0]}
    if options.get("by") is not None and options.get("weights") is None:
        raise InputError(
            "rank shows no slices, and takes {} only to go with {}. To look at one slice, use {}.",
            Option("by"),
            Option("weights"),
            Option("where", "COLUMN=VALUE"),
        )
    scores = load(sources, options)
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
    _refuse_too_many(scores.versions, advice)
    baseline = _baseline(options, scores.versions)
    return analyse_ranking(open_study(scores, options), baseline, options.get("gap"))


def resolve_arena(tables: Sequence[Table], options: RankOptions) -> "tuple[Matches, ArenaSpec]":
    from truegap.rank.matches import resolve_matches

    method = Method.parse(options)
    _refuse_score_options(options, method, tables[0])
    matches = resolve_matches(tables, options)
    _refuse_too_many(matches.versions)
    _refuse_unrankable(matches)
    return matches, ArenaSpec(method, _baseline(options, matches.versions))


def _baseline(options: RankOptions, versions: Sequence[str]) -> str | None:
    name = options.get("baseline")
    return None if name is None else find_version(str(name), versions, Option("baseline"))


def _refuse_too_many(versions: Sequence[str], advice: str = "") -> None:
    if len(versions) > _MAX_VERSIONS:
        raise InputError(
            "There are {:,} versions, and rank takes {:,} at most.{}",
            len(versions),
            _MAX_VERSIONS,
            advice,
        )


def _refuse_score_options(options: RankOptions, method: Method, table: Table) -> None:
    for name in several(options.get("metric")):
        if match_name(name, table.frame.columns):
            raise InputError(
                "{table} holds verdicts on pairs, and no scores. To rank by {name}, name it with "
                "{verdict_column} in place of {metric}.",
                table=table.name,
                name=UserText(name),
                verdict_column=Option("verdict_column"),
                metric=Option("metric"),
            )
    if "labels" in options:
        raise InputError(
            "rank cannot correct verdicts on pairs with {}. Rank by people's own column with {}, "
            "or correct one pair of versions with side-by-side.",
            Option("labels"),
            Option("verdict_column"),
        )
    if for_scores := [name for name in options if name in _SCORE_OPTIONS]:
        raise InputError(
            "{} is for scores, and these are verdicts on pairs. Leave it out.",
            Option(for_scores[0]),
        )
    if method.missing == "fail":
        raise InputError(
            "A missing verdict is no failure of one version, so {} cannot apply. Leave it out, "
            "and each version's lead must hold with its own counted as losses.",
            Option("missing", "fail"),
        )


def _refuse_unrankable(matches: "Matches") -> None:
    from truegap.stats.bradley_terry import strong_components

    if not matches.questions:
        sources = listing(source.name for source in matches.inputs)
        raise InputError("{} has no verdict between two versions.", sources)
    components, names = strong_components(matches.judged.played > 0), np.array(matches.versions)
    if components.any():
        groups = [names[components == component].tolist() for component in np.unique(components)]
        lines: list[str] = [listing(group, 12) for group in sorted(groups, key=len)[:12]]
        if groups[12:]:
            lines.append(f"and {counted(len(groups) - 12, 'more group')}")
        raise InputError(
            "These groups of versions never met in a verdict, so nothing says which is stronger:\n"
            "  {}\nJudge a version of each group against one of another, or rank each by itself.",
            joined(lines, "\n  "),
        )
    if matches.questions == 1 < len(matches.judged.share):
        raise InputError(
            "All verdicts have the same {}, so they cannot show how much questions differ. Add "
            "verdicts on others.",
            UserText(matches.grouped_by),
        )
