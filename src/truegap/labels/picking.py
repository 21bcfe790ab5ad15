"""How people pick the answers to label, when no audit draws for them."""

import numpy as np
import polars as pl

from truegap.errors import InputError
from truegap.scores.answers import codes
from truegap.scores.table import Scores
from truegap.spec.roles import key
from truegap.spec.scale import Scale
from truegap.stats.correction.randomness import PLAINLY_Z, bunched, evenness, imbalance
from truegap.stats.sample import Codes, Floats

_TOPICS = {"topic", "category", "task", "tasktype", "type", "subject", "domain", "language"}
MOST_TOPICS = 50
# Labels that fall on topics more unevenly than this by chance were picked by topic.
BY_TOPIC = 1e-4
# The same, where the user named the topics, or the groups are the grader's verdicts.
_UNEVEN = 0.01
_FEWEST = 10


def topic_columns(scores: Scores) -> list[str]:
    """Columns by which people often choose what to label."""
    return [name for name in scores.frame.columns if name == "_slice" or key(name) in _TOPICS]


def by_outcome(scores: Floats, labels: Floats, chosen: Codes) -> str | None:
    """Why pass/fail labels seem to have been written down only where they said one thing.

    `scores` has a row for each version and a column for each case, and `labels` for each `chosen`.
    """
    if len(chosen) < _FEWEST:
        return None
    overruled = scores[:, chosen] != labels
    if overruled.any(axis=0).all() and (np.ptp(scores[:, chosen]) or not np.ptp(labels)):
        return "every one of them overrules the grader"
    if not np.ptp(labels) and overruled.any():
        agreeing = (scores == labels.flat[0]).sum(axis=0, dtype=float)
        if imbalance(agreeing, np.zeros(len(agreeing), np.intp), chosen) > 3:
            return f"only {'passes' if labels.flat[0] else 'failures'} seem to have been marked"
    return None


def refuse_outcomes(answers: pl.DataFrame, scale: Scale, source: str) -> None:
    """Labels that were written down for what they said show no error rate, even of their own."""
    if answers["seen"].all() or not scale.pass_fail:
        return
    chosen = np.flatnonzero(answers["label"].is_not_null().to_numpy())
    scores, labels = (answers[name].to_numpy()[np.newaxis] for name in ("score", "label"))
    if flaw := by_outcome(scores, labels[:, chosen], chosen):
        raise InputError(
            f"The labels in {source} are no random draw: {flaw}, so they cannot show how often "
            "the grader errs. Label every answer that a person read, whatever they found, or "
            "pick answers with truegap audit draw."
        )


def random_within(answers: pl.DataFrame, scores: Scores) -> Codes:
    """Groups within which labels of unknown origin are taken as random: people pick the answers
    to label by what the grader said of them, and by task."""
    score, versions = pl.col("score"), codes(answers["version"])
    if answers["seen"].all():
        return versions
    labelled = np.flatnonzero(answers["seen"].to_numpy())
    verdicts = answers.select(
        "version",
        high=score >= 0.5 if scores.scale.pass_fail else score > score.median(),
        split=(score.min() < score.max()).over("case"),
    )
    cells = codes(*verdicts.iter_columns())
    groups = versions
    for column in topic_columns(scores):
        topics = codes(scores.text(column).gather(answers["row"]))
        named = column == "_slice"
        uneven = evenness(topics, cells, labelled) < (_UNEVEN if named else BY_TOPIC)
        if uneven and (named or topics.max() < MOST_TOPICS):
            cells, groups = (codes(pl.Series(one), pl.Series(topics)) for one in (cells, groups))
            break
    # Where chance alone left a cell empty, an even spread needs no weights.
    empty = len(set(cells[labelled])) <= cells.max()
    return groups if empty and evenness(cells, groups, labelled) > _UNEVEN else cells


def flaw_in(answers: pl.DataFrame, cells: Codes) -> str | None:
    """What plainly sets the labelled answers apart from the rest."""
    if answers["seen"].all():
        return None
    # The answers of one case are labelled together, so each version is a draw of its own.
    for part in answers.with_columns(cell=cells).partition_by("version"):
        strata, labelled = codes(part["cell"]), np.flatnonzero(part["seen"].to_numpy())
        places = part.select(pl.col("row").min().over("case").rank("dense") - 1).to_series()
        once = part["case"].is_first_distinct().to_numpy()
        if bunched(places.to_numpy().astype(np.intp), strata, labelled[once[labelled]]):
            return "sit together in the file"
        lengths = part["length"].fill_null(strategy="mean").fill_null(0).to_numpy()
        if once.all() and abs(z := imbalance(lengths, strata, labelled)) > PLAINLY_Z:
            return f"are {'longer' if z > 0 else 'shorter'} than the rest"
    return None
