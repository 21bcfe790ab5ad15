"""Which of many versions is best?"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from truegap.formats.frames.objects import collected
from truegap.infer.read import read_tables
from truegap.infer.verdict_columns import holds_matches
from truegap.spec.options.rank import RankOptions

if TYPE_CHECKING:
    from truegap.results.arena import Arena
    from truegap.results.ranking import Ranking

_OF_VERDICTS = {"verdict_column", "order_column", "letters"}


def rank(sources: Sequence[object], given: RankOptions) -> "Ranking | Arena":
    # Many versions need each case's own score, so no engine can reduce them first.
    sources = collected(sources)
    tables = read_tables(sources, given)
    if _OF_VERDICTS & set(given) or all(map(holds_matches, tables)):
        from truegap.questions.rank.arena import arena

        return arena(tables, given)
    from truegap.questions.rank.by_scores import rank_scores

    return rank_scores(sources, given)
