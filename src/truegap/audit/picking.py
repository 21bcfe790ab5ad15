"""How people pick the answers to label, when no audit draws for them."""

import numpy as np

from truegap.readers.roles import key
from truegap.scores.table import Scores
from truegap.stats.correction.randomness import imbalance
from truegap.stats.sample import Codes, Floats

_TOPICS = {"topic", "category", "task", "tasktype", "type", "subject", "domain", "language"}
MOST_TOPICS = 50
# Labels that fall on topics more unevenly than this by chance were picked by topic.
BY_TOPIC = 1e-4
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
