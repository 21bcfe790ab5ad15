"""Is the new version better?"""

import os
from collections.abc import Sequence

from truegap.errors import InputError, listing
from truegap.estimate.assemble import load
from truegap.infer.versions import choose, version_names
from truegap.questions.compare.comparison import comparison, scorecard
from truegap.questions.compare.scorecard import Card
from truegap.questions.parts.metrics import open_studies
from truegap.results.comparison import Comparison
from truegap.results.scorecard import Scorecard
from truegap.scores.table import Scores
from truegap.spec.guard import guarded_name
from truegap.spec.options.compare import CompareOptions
from truegap.spec.options.option import several


def compare(sources: Sequence[object], given: CompareOptions) -> Comparison | Scorecard:
    if not sources and given.get("old") is not None and given.get("new") is not None:
        sources, given = (given["old"], given["new"]), {**given, "old": None, "new": None}
    scores, lacking = _read(sources, given)
    names = version_names(given.get("old"), given.get("new"))
    if given.get("labels") is not None:
        from truegap.labels.stored import audited_pair

        names = list(audited_pair(given["labels"], scores.versions, *names))
    scores = scores.only(choose(scores, *names))
    if given.get("show_cases") and (given.get("unpaired") or scores.aggregated):
        raise InputError(
            "--show-cases lists cases that both versions ran, so it cannot be used with --unpaired "
            "or with a frame that stays in its engine."
        )
    if "_suite" in scores.frame and given.get("by") is None:
        given = {**given, "by": "suite"}
    card = Card.of(open_studies(scores, given), scores, _absences(scores, lacking))
    return comparison(card, given) if card.decides else scorecard(card, given)


def _read(sources: Sequence[object], given: CompareOptions) -> tuple[Scores, list[str]]:
    """The scores, and the names of any suites that the new run lacks."""
    paths = [os.fspath(one) for one in sources if isinstance(one, str | os.PathLike)]
    if len(sources) == len(paths) == 2 and all(map(os.path.isdir, paths)):
        from truegap.questions.compare.suites import read_folders

        return read_folders(paths[0], paths[1], given, _load)
    return _load(sources, given), []


def _load(sources: Sequence[object], given: CompareOptions) -> Scores:
    names = version_names(given.get("old"), given.get("new"))
    guarded = [guarded_name(text) for text in several(given.get("guard"))]
    return load(sources, given, names, guarded, paired=not given.get("unpaired"), several=True)


def _absences(scores: Scores, suites: Sequence[str]) -> list[str]:
    """What the baseline has and the new run lacks altogether. It fails any gate."""
    old, new = scores.versions
    metrics = [name for name, lack in scores.left_out.items() if new in lack and old not in lack]
    return [
        f"The {kind}{'s' if names[1:] else ''} {listing(names)} {'are' if names[1:] else 'is'} "
        f"missing from {new}."
        for kind, names in (("suite", suites), ("metric", metrics))
        if names
    ]
