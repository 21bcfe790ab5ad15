"""Two-phase stratified sampling: the default estimate of what people would say of every case.

The first phase is the eval, in which the grader scores every case. The cases are split into strata
by those scores, and the second phase labels a random sample of each stratum. This module adds a
regression estimator, clusters and weights to the confidence interval of `stats.stratified`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf, sqrt

import numpy as np

from truegap.stats.estimate import Fit, Limits
from truegap.stats.panel import logistic_predictions
from truegap.stats.sample import Codes, Flags, Floats, Sample, cr2_variance, design_effect, totals
from truegap.stats.stratified import Stratum, VarianceAdjustment, fit_strata
from truegap.stats.unseen import HEAVY_TAIL, plausible_bounds, plausible_change

# The name of the method where a regression on signals was used.
ASSISTED = "two-phase-assisted"
# Labels are merged into this many bins, so that the cost does not grow with their number.
_BINS = 256
# The grader's pass or fail on each of two versions makes four strata.
_VERDICT_STRATA = 4
# Ten labels for each slope is the usual minimum, and a signal has two: in a pass and in a fail.
_FEWEST_LABELS = 20
# The ridge penalty. It assumes that one standard deviation of a signal moves the label by about
# half a residual standard deviation: 1 / 0.5².
_RIDGE_PENALTY = 4.0
# Signals are winsorised at this many standard deviations, which a normal one passes 1 in 16,000.
_OUTLIER_Z = 4.0
# One time in twenty, a useless slope cuts the variance of n labels by more than 3.84/n.
# Leave-one-out prediction has already cost it 2/n.
_CHANCE_GAIN = 3.84 - 2


@dataclass(frozen=True, eq=False)
class Signals:
    """Auxiliary variables, from which labels may be predicted.

    Attributes:
        cases: The numbers of the cases whose signals are known, ascending. They include every
            labelled case, and either all the others or a random sample of them.
        values: A row for each of `cases`, and a column for each variable.
        duplicates: For each labelled case, a number that it shares with its copies.
    """

    cases: Codes
    values: Floats
    duplicates: Codes | None = None


@dataclass(frozen=True, eq=False)
class PanelSignals(Signals):
    """A panel's marks, from which each answer's label is predicted apart.

    `values` is indexed by version, case and grader. `labels` has each version's labels of the
    labelled cases, on the scale that `bounds` gives.
    """

    labels: Floats = field(kw_only=True)
    bounds: Limits = field(kw_only=True)

    @property
    def span(self) -> float:
        """The width of the labels' scale."""
        return self.bounds[1] - self.bounds[0]


@dataclass(frozen=True, eq=False)
class TwoPhaseSample:
    """Cases that the grader scored, of which a stratified random sample was labelled.

    Attributes:
        strata: Each case's stratum, numbered from 0.
        scores: The grader's value for each case.
        labelled: The numbers of the labelled cases.
        labels: People's value for each of `labelled`.
        settled: For each stratum, whether its value is known to be 0 without any label, as the
            difference between two identical answers is.
        weights: Each stratum's share of the mean, if that is not its share of the cases.
        clusters: Each case's cluster, numbered from 0.
        signals: Auxiliary variables for the regression estimator.
        paired: Whether the values are differences between two versions, and not scores.
    """

    strata: Codes
    scores: Floats
    labelled: Codes
    labels: Floats
    settled: Flags | None = None
    weights: Floats | None = None
    clusters: Codes | None = None
    signals: Signals | None = None
    paired: bool = False

    @cached_property
    def sizes(self) -> Floats:
        """The number of cases in each stratum, which may be 0."""
        known = 0 if self.settled is None else len(self.settled)
        return np.bincount(self.strata, minlength=known).astype(float)

    @cached_property
    def shares(self) -> Floats:
        """Each stratum's share of the mean."""
        return self.sizes / len(self.strata) if self.weights is None else self.weights

    @cached_property
    def labelled_strata(self) -> Codes:
        """The stratum of each labelled case."""
        return self.strata[self.labelled]

    @cached_property
    def label_counts(self) -> Floats:
        """The number of labelled cases in each stratum."""
        return np.bincount(self.labelled_strata, minlength=len(self.sizes)).astype(float)

    @cached_property
    def sampling_weights(self) -> Floats:
        """The reciprocal of each labelled case's inclusion probability."""
        return self.sizes[self.labelled_strata] / self.label_counts[self.labelled_strata]

    @cached_property
    def needs_labels(self) -> Flags:
        """For each stratum, whether it has cases whose value only labels can tell."""
        return self.sizes > 0 if self.settled is None else (self.sizes > 0) & ~self.settled

    @cached_property
    def lacks_labels(self) -> Flags:
        """For each stratum, whether it counts towards the mean and needs labels, but has none."""
        return np.asarray(self.needs_labels & (self.label_counts == 0) & (self.shares > 0))

    @cached_property
    def variance_factors(self) -> Floats:
        """What each stratum's variance is multiplied by in the variance of the estimate."""
        return self.shares**2 / np.maximum(self.label_counts, 1) * self.needs_labels

    def means(self, values: Floats) -> Floats:
        """Each stratum's mean of `values`, which has an entry for each labelled case."""
        sums = np.bincount(self.labelled_strata, values, len(self.sizes))
        return np.asarray(sums / np.maximum(self.label_counts, 1), dtype=float)

    def variances(self, values: Floats) -> Floats:
        """Each stratum's variance of `values`, with no Bessel's correction."""
        return self.means((values - self.means(values)[self.labelled_strata]) ** 2)


def fit_two_phase(sample: TwoPhaseSample, bounds: Limits, conservative: bool = False) -> Fit:
    """The stratified two-phase estimate of the mean that people would give to all cases.

    Where signals help, it is the regression estimator: the labels are replaced by their residuals
    from `predict`. The confidence interval is the score interval of `fit_strata`, with Student's t
    unless the labels are all pass or fail. Many small strata get *Bessel's correction in labels*.

    Args:
        sample: The cases and their labels.
        bounds: The lowest and the highest value that a case can have.
        conservative: Whether to allow for unseen values across all of `bounds`, and to add a
            continuity correction.

    Returns:
        The estimate and its confidence interval.

    References:
        Cochran (1977), Sampling Techniques, chapters 7 and 12.

    The grader passes 80 of 100 cases. People pass 3 of 4 of those, and 1 of 2 of the rest:

    >>> scores = np.repeat([1.0, 0.0], [80, 20])
    >>> labelled, labels = np.array([0, 1, 2, 3, 80, 81]), np.array([1.0, 1, 1, 0, 1, 0])
    >>> sample = TwoPhaseSample(scores.astype(int), scores, labelled, labels)
    >>> round(fit_two_phase(sample, (0, 1)).estimate, 6)
    0.7
    """
    prediction = predict(sample, sample.signals) if sample.signals else None
    values = sample.labels - prediction[0] if prediction else sample.labels
    strata = _strata(sample, values)
    counts, variances = np.maximum(sample.label_counts, 1), sample.variances(values)
    factors = sample.variance_factors
    # Give back the variance that merging the labels into bins took away.
    added = float(factors @ (variances - [stratum.variance for stratum in strata]))
    if prediction:
        added += _explained_variance(sample, variances)
    strata_used = int((sample.needs_labels & (sample.label_counts > 0)).sum())
    discrete = prediction is None and np.isin(values, (*bounds, sum(bounds) / 2)).all()
    # Bessel's correction. The score interval covers without it in a single stratum, and for
    # pass/fail labels in the strata of the grader's verdicts.
    if strata_used > (_VERDICT_STRATA if discrete else 1):
        added += float(factors @ (variances / np.maximum(counts - 1, 1)))
    if strata_used > _VERDICT_STRATA:
        # A single label shows no variance, so its squared distance from the grader's stands in.
        errors = sample.labels - sample.scores[sample.labelled]
        added += float(factors @ ((counts == 1) * sample.means(errors**2)))
    effect, df = 1.0, inf if discrete else max(len(values) - strata_used, 1)
    if sample.clusters is not None:
        fitted = prediction[1] if prediction else None
        effect, cluster_df = _design_effect(sample, values, fitted, strata, conservative)
        df = min(df, cluster_df)
    method = ASSISTED if prediction else "two-phase-score"
    if conservative:
        method += "-conservative"
    else:
        bounds = _bounds_on_unlabelled(sample, values, bounds, prediction is not None)
    panel = isinstance(sample.signals, PanelSignals)
    adjustment = VarianceAdjustment(added, effect, df, conservative, panel)
    return fit_strata(strata, bounds, adjustment, method)


def _strata(sample: TwoPhaseSample, values: Floats) -> list[Stratum]:
    """Each stratum with a histogram of its `values`, which has an entry for each labelled case."""
    histograms: list[dict[float, float]] = [{} for _ in sample.sizes]
    if len(values):
        bins = np.rint((values - values.min()) * _BINS / (np.ptp(values) or 1)).astype(np.intp)
        width = int(bins.max()) + 1
        cells = sample.labelled_strata * width + bins
        counts, sums = np.bincount(cells), np.bincount(cells, values)
        for cell in np.flatnonzero(counts).tolist():
            histograms[cell // width][float(sums[cell] / counts[cell])] = float(counts[cell])
    grader_means = np.zeros(len(histograms))
    if sample.lacks_labels.any():
        grader_sums = np.bincount(sample.strata, sample.scores, len(histograms))
        grader_means = grader_sums / np.maximum(sample.sizes, 1)
    columns = (sample.sizes, sample.needs_labels, grader_means, sample.shares)
    return [
        Stratum(size, histogram if needs_labels else {0.0: size}, grader_mean, share)
        for histogram, size, needs_labels, grader_mean, share in zip(
            histograms, *(column.tolist() for column in columns), strict=True
        )
    ]


def _design_effect(
    sample: TwoPhaseSample,
    values: Floats,
    fitted: Floats | None,
    strata: list[Stratum],
    conservative: bool,
) -> tuple[float, float]:
    """The design effect of the cases' clusters, and its degrees of freedom.

    It is that of the grader's scores, or the *design effect of labels* if that is more: the grader
    may be wrong about whole clusters, and labels may have been given a cluster at a time.
    """
    clusters, labelled_strata = sample.clusters, sample.labelled_strata
    assert clusters is not None
    cases = len(clusters)
    weights = (sample.shares / np.maximum(sample.sizes, 1))[sample.strata]
    scaled = sample.scores * weights * cases
    effect, df = design_effect(Sample(scaled, np.ones(cases), clusters), conservative=conservative)

    # Each case's influence on the estimate. The squares add up to its variance.
    means = np.array([stratum.mean for stratum in strata])
    influence = (means - sample.shares @ means)[sample.strata]
    if fitted is not None and sample.signals is not None:
        influence[sample.signals.cases] += fitted
    expansion = sample.sampling_weights * sample.needs_labels[labelled_strata]
    influence[sample.labelled] += expansion * (values - means[labelled_strata])
    influence *= weights
    shares = totals(clusters, weights)
    clustered, _ = cr2_variance(totals(clusters, influence) / np.maximum(1 - shares, 1e-9), shares)
    if first_phase := error_if_all_labelled(sample) ** 2:
        effect = max(effect, 1 + (clustered - float(influence @ influence)) / first_phase)
    return effect, min(df, max(len(np.unique(clusters[sample.labelled])) - 1, 1))


def _bounds_on_unlabelled(
    sample: TwoPhaseSample, values: Floats, bounds: Limits, informative: bool
) -> Limits:
    """How extreme an unlabelled case may be: as extreme as an interval from the labels would allow.

    That needs labels in every stratum. If an `informative` grader scored some cases far beyond all
    the labelled ones, they are of a kind that the labels missed, so the bounds include them too.
    """
    if sample.lacks_labels.any() or not len(sample.labels):
        return bounds
    labels = Sample.of(sample.labels)
    if sample.paired:
        high = plausible_change(labels, bounds[1])
        low = -high
    elif plausible_bounds(labels, bounds) == bounds:
        return bounds
    else:
        # For fine-grained labels, the tail to allow for is that of the residuals.
        low, high = plausible_bounds(Sample.of(values), bounds)
    if informative:
        scores = sample.scores - sample.scores[sample.labelled].mean()
        covered = HEAVY_TAIL * np.abs(scores[sample.labelled]).max()
        missed = labels.mean + scores[np.abs(scores) > covered]
        low, high = float(missed.min(initial=low)), float(missed.max(initial=high))
    return max(low, bounds[0]), min(high, bounds[1])


def error_if_all_labelled(sample: TwoPhaseSample) -> float:
    """The first phase's standard error, which is what would be left if every case had a label.

    Args:
        sample: The cases, taken as independent, and their labels.

    Returns:
        The standard error from the variance within and between the strata.

    References:
        Cochran (1977), Sampling Techniques, chapter 12.

    People pass half of their sample of 100 cases, so it is sqrt(0.25 / 100):

    >>> zeros = np.zeros(100, int)
    >>> error_if_all_labelled(TwoPhaseSample(zeros, zeros, np.arange(2), np.array([0.0, 1.0])))
    0.05
    """
    means = sample.means(sample.labels)
    variances = sample.variances(sample.labels) + (means - sample.shares @ means) ** 2
    return sqrt((sample.shares**2 / np.maximum(sample.sizes, 1)) @ variances)


def predict(sample: TwoPhaseSample, signals: Signals) -> tuple[Floats, Floats] | None:
    """A ridge regression of the labels on the signals: within strata, or logistic for a panel.

    We use *leave-one-out prediction*: each label's own case, and that case's duplicates, are left
    out. So a useless signal cannot make the labels look better explained than they are, and the
    confidence interval holds even if a signal is inaccurate or biased.

    Args:
        sample: The cases and their labels.
        signals: The auxiliary variables.

    Returns:
        The leave-one-out prediction for each labelled case, and the fitted value for each of
        `signals.cases`, both relative to the stratum's mean. None if there are too few labels, or
        if the prediction cuts their variance no more than chance would.

    References:
        Cochran (1977), Sampling Techniques, chapter 7, for the regression estimator.

    A signal that equals each of 36 labels is shrunk by the penalty to 36 / (36 + 4) of its effect:

    >>> cases, labels = np.arange(36), np.tile([-1.0, 1.0], 18)
    >>> sample = TwoPhaseSample(0 * cases, 0 * labels, cases, labels)
    >>> predict(sample, Signals(cases, labels[:, None]))[1][:2].round(6).tolist()
    [-0.9, 0.9]
    """
    if len(sample.labels) < _FEWEST_LABELS:
        return None
    if isinstance(signals, PanelSignals):
        predicted, fitted = _logistic_prediction(sample, signals)
    else:
        predicted, fitted = _linear_prediction(sample, signals)
    before = sample.variance_factors @ sample.variances(sample.labels)
    after = sample.variance_factors @ sample.variances(sample.labels - predicted)
    return (predicted, fitted) if after < before * (1 - _CHANCE_GAIN / len(predicted)) else None


def _logistic_prediction(sample: TwoPhaseSample, signals: PanelSignals) -> tuple[Floats, Floats]:
    rows = np.searchsorted(signals.cases, sample.labelled)
    copies = rows if signals.duplicates is None else signals.duplicates
    groups = np.unique(copies, return_inverse=True)[1]
    labels = (signals.labels - signals.bounds[0]) / signals.span
    predicted, fitted = (
        signals.span * (shares[-1] - sample.paired * shares[0])
        for shares in logistic_predictions(signals.values, rows, labels, groups, _RIDGE_PENALTY)
    )
    strata = sample.strata[signals.cases]
    means = np.bincount(strata, fitted) / np.maximum(np.bincount(strata), 1)
    return predicted - means[strata[rows]], fitted - means[strata]


def _linear_prediction(sample: TwoPhaseSample, signals: Signals) -> tuple[Floats, Floats]:
    features = _standardised(sample, signals)
    if not features.shape[1]:
        return np.zeros(len(sample.labels)), np.zeros(len(signals.cases))
    training = features[np.searchsorted(signals.cases, sample.labelled)]
    strata, labels = sample.labelled_strata, sample.labels
    x = training - np.column_stack([sample.means(column) for column in training.T])[strata]
    y = labels - sample.means(labels)[strata]
    # Row i is the change in the slopes for a unit change in label i.
    influence = np.linalg.solve(x.T @ x + _RIDGE_PENALTY * np.eye(x.shape[1]), x.T).T
    slopes = influence.T @ y

    # Leaving a case out, with its duplicates, moves the slopes by its residual over 1 - leverage.
    residuals, copies = y - x @ slopes, np.ones(len(y))
    if signals.duplicates is not None:
        keys = np.column_stack([signals.duplicates, strata, training])
        groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        residuals, copies = totals(groups, residuals)[groups], totals(groups, copies)[groups]
    leverage = copies * ((influence * x).sum(axis=1) + 1 / sample.label_counts[strata])
    deleted_residuals = residuals / np.maximum(1 - leverage, 1e-9) * (leverage < 1 - 1e-9)
    predicted = training @ slopes - (training * influence).sum(axis=1) * deleted_residuals
    return predicted, features @ slopes


def by_verdict(scores: Floats, signals: Sequence[Floats]) -> Floats:
    """The design matrix for `predict`: the `scores`, from 0 to 1, and their interactions.

    Each of `signals` gets one column for passes and one for fails, because a signal such as the
    judge's confidence means opposite things in the two.
    """
    columns = (signal * part for signal in signals for part in (scores, 1 - scores))
    return np.column_stack([scores, *columns])


def _standardised(sample: TwoPhaseSample, signals: Signals) -> Floats:
    """The signals that vary within strata, centred in each stratum and scaled to unit variance."""
    strata = sample.strata[signals.cases]
    sizes = np.maximum(np.bincount(strata), 1)

    def centred(column: Floats) -> Floats:
        return np.asarray(column - (np.bincount(strata, column) / sizes)[strata], dtype=float)

    columns = []
    for raw in signals.values.T:
        column = centred(raw)
        if (deviation := column.std()) > 1e-9 * np.abs(raw).max():
            # A few outliers, unlikely to be among the labelled cases, must not drive the estimate.
            columns.append(centred(np.clip(column / deviation, -_OUTLIER_Z, _OUTLIER_Z)))
    return np.column_stack(columns) if columns else np.empty((len(strata), 0))


def _explained_variance(sample: TwoPhaseSample, residual_variances: Floats) -> float:
    """The sampling variance of the predictions' own mean, over the cases that have signals."""
    assert sample.signals is not None
    known = np.bincount(sample.strata[sample.signals.cases], minlength=len(residual_variances))
    explained = sample.variances(sample.labels) - residual_variances
    factors = sample.shares**2 / np.maximum(known, 1) * sample.needs_labels
    return max(float(factors @ explained), 0.0)
