"""Predicting a case's label from what else is known about it.

This is the regression estimator of survey sampling (Cochran 1977, chapter 7). No case's
prediction comes from its own label, so a useless signal cannot make the labels look better
explained than they are, and a signal need not be accurate or fair for the interval to hold.
"""

from collections.abc import Sequence

import numpy as np

from truegap.stats.correction.audited import Audited, Signals
from truegap.stats.sample import Floats, totals

# Ten labels for each slope is the usual least, and a signal has two: in a pass and in a fail.
FEWEST_LABELS = 20
# The ridge penalty. It assumes that one standard deviation of a signal moves the label by about
# half a standard deviation of what is left: 1 / 0.5².
_PENALTY = 4.0
# A normal signal lies this many standard deviations out in one case of 16,000.
_WILD = 4.0
# A useless slope cuts the variance of n labels by more than 3.84/n one time in twenty. Leaving each
# case out has already charged it 2/n.
_LUCK = 3.84 - 2


def by_verdict(scores: Floats, signals: Sequence[Floats]) -> Floats:
    """Columns to predict from: the scores, from 0 to 1, and each signal twice.

    A signal such as confidence means one thing in a pass, and the opposite in a fail.
    """
    parts = (signal * part for signal in signals for part in (scores, 1 - scores))
    return np.column_stack([scores, *parts])


def predict(audited: Audited, signals: Signals) -> tuple[Floats, Floats] | None:
    """How far each label is expected to lie from its stratum's mean; None if that is no help.

    The second array is for all of `signals.cases`, from the fit to every label.
    """
    if len(audited.labels) < FEWEST_LABELS:
        return None
    known = _standardised(audited, signals)
    if not known.shape[1]:
        return None
    seen = known[np.searchsorted(signals.cases, audited.labelled)]
    homes, labels = audited.homes, audited.labels
    x = seen - np.column_stack([audited.means(column) for column in seen.T])[homes]
    y = labels - audited.means(labels)[homes]
    pulls = np.linalg.solve(x.T @ x + _PENALTY * np.eye(x.shape[1]), x.T).T
    slopes = pulls.T @ y

    # Leaving a case out, with its copies, moves the slopes by its residual over 1 - leverage.
    errors, copies = y - x @ slopes, np.ones(len(y))
    if signals.twins is not None:
        keys = np.column_stack([signals.twins, homes, seen])
        groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        errors, copies = totals(groups, errors)[groups], totals(groups, copies)[groups]
    leverage = copies * ((pulls * x).sum(axis=1) + 1 / audited.counts[homes])
    moves = errors / np.maximum(1 - leverage, 1e-9) * (leverage < 1 - 1e-9)
    predicted = seen @ slopes - (seen * pulls).sum(axis=1) * moves

    stakes = audited.shares**2 / np.maximum(audited.counts, 1) * audited.open
    before, after = (stakes @ audited.variances(values) for values in (labels, labels - predicted))
    return (predicted, known @ slopes) if after < before * (1 - _LUCK / len(y)) else None


def _standardised(audited: Audited, signals: Signals) -> Floats:
    """The signals that vary within strata, about their strata's means and on one scale."""
    strata = audited.strata[signals.cases]
    sizes = np.maximum(np.bincount(strata), 1)

    def centred(column: Floats) -> Floats:
        return np.asarray(column - (np.bincount(strata, column) / sizes)[strata], dtype=float)

    columns = []
    for raw in signals.values.T:
        column = centred(raw)
        if (spread := column.std()) > 1e-9 * np.abs(raw).max():
            # A few wild values, unlikely to be among the labelled, must not carry the estimate.
            columns.append(centred(np.clip(column / spread, -_WILD, _WILD)))
    return np.column_stack(columns) if columns else np.empty((len(strata), 0))
