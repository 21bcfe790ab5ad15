"""One grader's mistakes, as rates among any group of the answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from truegap.audit.findings import Agreement, Counts, Errors, Pattern, PatternKind
from truegap.core.scores import codes
from truegap.labels.sample import LabelSample
from truegap.stats.agreement import Merit, correlation_parts, fit_correlation, fit_kappa, fit_shared
from truegap.stats.estimate import Estimate, Fit, difference
from truegap.stats.labelled_sample import Flags
from truegap.stats.multiple import holm_p_values
from truegap.stats.sample import Floats
from truegap.stats.weighted_rates import Rate, Weighting, combine, rescaled

# MERGED: One grader's mistakes, as rates among any group of the answers.


# `tilt` is the offset that is left after allowing for a grader that compresses the scale.
Measure = Literal["false_fail", "false_pass", "offset", "tilt", "distance"]
KINDS: tuple[Measure, ...] = ("false_fail", "false_pass")


@dataclass(frozen=True, eq=False)
class Mistakes:
    """`scores` are the grader's, for each of the sample's answers; null where it gave none."""

    sample: LabelSample
    scores: pl.Series

    def errors(self, alpha: float, among: Flags | None = None) -> Errors:
        """Every figure for the answers `among`, or for all."""
        sample, weighting = self.sample, self.sample.weighting
        ambiguous = sample.seen["ambiguous"].to_numpy()
        unsure = self._within(Rate.of(weighting, 1.0 * ambiguous), among)
        assert unsure is not None
        found = Errors(counts=self._counts(among), ambiguous=unsure.fit().at(alpha))
        if sample.binary:
            fail, slip = self.rate("false_fail", among), self.rate("false_pass", among)
            both = combine(fail, slip, 1, exact=True) if fail and slip else None
            return replace(
                found,
                false_fail=fail.fit().at(alpha) if fail else None,
                false_pass=slip.fit().at(alpha) if slip else None,
                j=rescaled(both, 1, -1).within((-1, 1)).at(alpha) if both else None,
            )
        offset, distance = self.rate("offset", among), self.rate("distance", among)
        if offset is None or distance is None:
            return found
        return replace(
            found,
            offset=self.in_units("offset", offset.fit(exact=False)).at(alpha),
            distance=self.in_units("distance", distance.fit(exact=False)).at(alpha),
            correlation=_at(fit_correlation(weighting, *self._seen, offset.inside), alpha),
        )

    def rate(self, measure: Measure, among: Flags | None = None) -> Rate | None:
        """None if no labelled answer can show it."""
        return self._within(self._rates[measure], among)

    def in_units(self, measure: Measure, fit: Fit, difference: bool = False) -> Fit:
        """A rate, or a `difference` of two, back on the scale of the scores."""
        span = self.sample.scale.span
        if measure == "offset":
            return rescaled(fit, 0 if difference else -span, 2 * span)
        return rescaled(fit, 0, span) if measure == "distance" else fit

    def shared(self, alpha: float) -> Estimate | None:
        sample, cases = self.sample, self.sample.weighting.own_cases
        marks = sample.scale.pass_fail or self.scores.drop_nulls().is_in([0.0, 1.0]).all()
        if not (sample.binary and marks and len(sample.versions) > 1):
            return None
        # One answer for each version: mistakes on a version's own repeats are another matter.
        first = sample.seen.select(pl.struct("case", "version").is_first_distinct())[:, 0]
        usable = self._judged & first.to_numpy()
        outcomes = np.column_stack([np.bincount(cases, usable & kind) for kind in self._outcomes])
        weights = np.bincount(cases, sample.weighting.weights) / np.bincount(cases)
        identical = sample.identical[:: sample.scale.direction]
        return _at(fit_shared(outcomes.astype(float), weights, (identical[0], identical[1])), alpha)

    def merit(self) -> Merit | None:
        """What graders are ranked by: J, or for ratings the correlation with people's."""
        weights = self.sample.weighting.weights
        if self.sample.binary:
            rates = [rate for kind in KINDS if (rate := self.rate(kind))]
            if len(rates) < 2:
                return None
            return Merit(
                1 - sum(rate.mean for rate in rates),
                np.sum([(r.mean - r.values) * r.inside / r.total for r in rates], axis=0),
                sum((weights[rate.inside].max() / rate.total) ** 2 for rate in rates),
            )
        if (found := correlation_parts(weights * self._judged, *self._seen)) is None:
            return None
        r, parts = found
        return Merit(r, parts * self._judged, float(((weights * parts)[self._judged] ** 2).max()))

    def line(self) -> tuple[float, float]:
        """The slope of the grader's scores on the labels, and their variance about that line.

        For pass and fail, the slope is J.
        """
        (score, label), weights = self._seen, self.sample.weighting.weights * self._judged
        score, label = (one - np.average(one, weights=weights) for one in (score, label))
        slope = float(weights @ (label * score) / max(weights @ label**2, 1e-12))
        return slope, float(np.average((score - slope * label) ** 2, weights=weights))

    def worst(self) -> tuple[Floats, Floats]:
        """For each labelled answer, how far the grader was too harsh, and how far too kind."""
        score, label = self._seen
        kind = (score - label) * self._judged * (1 if self.sample.binary else self._direction)
        least = 0.5 if self.sample.binary else 0.25
        return -kind * (-kind >= least), kind * (kind >= least)

    @property
    def _direction(self) -> int:
        return self.sample.scale.direction

    def _unit(self, values: pl.Series) -> Floats:
        """From 0 to 1; for pass and fail, 1 is always the good end."""
        scale = self.sample.scale
        found = (values.to_numpy() - scale.low) / scale.span
        return np.asarray(1 - found if self.sample.binary and scale.lower_is_better else found)

    @cached_property
    def _judged(self) -> Flags:
        """Which labelled answers have both a score and a clear label."""
        scores = self.scores.gather(self.sample.weighting.labelled)
        return (scores.is_not_null() & self.sample.seen["label"].is_not_null()).to_numpy()

    @cached_property
    def _seen(self) -> tuple[Floats, Floats]:
        scores = self._unit(self.scores)[self.sample.weighting.labelled]
        return np.nan_to_num(scores), np.nan_to_num(self._unit(self.sample.seen["label"]))

    @cached_property
    def _outcomes(self) -> list[Flags]:
        """Rightly passed, wrongly failed, wrongly passed and rightly failed."""
        passed, right = (values >= 0.5 for values in self._seen)
        return [right & passed, right & ~passed, ~right & passed, ~right & ~passed]

    @cached_property
    def _rates(self) -> dict[Measure, Rate]:
        weighting, (score, label), judged = self.sample.weighting, self._seen, self._judged
        low, high = np.ones(len(weighting.sizes)), np.zeros(len(weighting.sizes))
        np.fmin.at(low, weighting.cells, self._unit(self.scores))
        np.fmax.at(high, weighting.cells, self._unit(self.scores))
        room = (weighting.sizes * (low <= high)).astype(float)

        def rate(
            values: Floats, inside: Flags, least: Floats, most: Floats, right: float = 0
        ) -> Rate:
            return Rate(weighting, values, inside & judged, room, least, most, right)

        if self.sample.binary:
            return {
                "false_fail": rate(1 - score, label == 1, 1 - high, 1 - low),
                "false_pass": rate(score, label == 0, low, high),
            }
        slope = np.clip(self.line()[0], 0, 1)
        return {
            "offset": rate((score - label + 1) / 2, judged, low / 2, (high + 1) / 2, 0.5),
            "tilt": rate((score - slope * label + 1) / 2, judged, low / 2, (high + 1) / 2, 0.5),
            "distance": rate(abs(score - label), judged, 0 * low, np.maximum(high, 1 - low)),
        }

    def _within(self, rate: Rate, among: Flags | None) -> Rate | None:
        if among is not None:
            weighting = rate.weighting
            room = np.bincount(weighting.cells[among], minlength=len(rate.room)) * (rate.room > 0)
            rate = replace(
                rate, inside=rate.inside & among[weighting.labelled], room=room.astype(float)
            )
        return rate if rate.total else None

    def _counts(self, among: Flags | None) -> Counts:
        seen = self.sample.seen
        ours = (
            np.ones(seen.height, bool) if among is None else among[self.sample.weighting.labelled]
        )
        found = Counts(int(ours.sum()), int((seen["ambiguous"].to_numpy() & ours).sum()))
        if not self.sample.binary:
            return found
        kept, lost, let_in, kept_out = (
            int((k & ours & self._judged).sum()) for k in self._outcomes
        )
        return replace(
            found, correct=kept + lost, failed=lost, wrong=let_in + kept_out, passed=let_in
        )


def _at(fit: Fit | None, alpha: float) -> Estimate | None:
    return None if fit is None else fit.at(alpha)


# MERGED: Noise or bias: whether mistakes favour a version, gather in a slice, or follow answer
# length.


# A group with fewer labelled answers could show nothing, and would only dull the other checks.
_FEWEST = 5
_MOST_GROUPS = 100
# Error rates that differ by less than this much of a gap are no bias, unless the sum is shown.
_SLIGHT = 0.01


@dataclass(frozen=True)
class _Contrast:
    measure: Measure
    group: str
    rates: tuple[Rate, Rate]
    difference: Fit
    p_value: float


def patterns(mistakes: Mistakes, alpha: float) -> tuple[Pattern, ...]:
    """The starkest contrast of each kind. Together they raise a false alarm `alpha` of the time.

    Rates are compared among correct answers, and among wrong ones, so that a group is not taken
    for ill-treated because more of its answers are right. Each kind's smallest p-value is
    multiplied by its number of contrasts, and Holm's method is applied across the kinds.
    """
    found = {}
    for kind, groups in _groupings(mistakes).items():
        if contrasts := list(_contrasts(mistakes, groups)):
            starkest = min(contrasts, key=lambda one: (one.p_value, -abs(one.difference.estimate)))
            found[kind] = starkest, len(contrasts), groups
    adjusted = holm_p_values([one.p_value * count for one, count, _ in found.values()])
    left = sum(p_value >= alpha for p_value in adjusted)
    # Each interval is at the level of Holm's last step, so that it agrees with its check.
    return tuple(
        _pattern(mistakes, kind, one, groups, p, alpha, alpha / count / (left + (p < alpha)))
        for (kind, (one, count, groups)), p in zip(found.items(), adjusted, strict=True)
    )


def _groupings(mistakes: Mistakes) -> dict[PatternKind, pl.Series]:
    answers, length = mistakes.sample.answers, pl.col("length")
    # Within each version, or a version's long answers would be blamed for a bias against it.
    middle = length.median().over("version")
    above, below = (side.any().over("version") for side in (length > middle, length < middle))
    longer = pl.when(above).then(length > middle).when(below).then(length >= middle)
    halves = answers.select(longer.replace_strict({True: "longer", False: "shorter"}, default=None))
    groupings: dict[PatternKind, pl.Series] = {"version": answers["version"]}
    if "slice" in answers:
        groupings["slice"] = answers["slice"]
    return {**groupings, "length": halves.to_series()}


def _contrasts(mistakes: Mistakes, groups: pl.Series) -> Iterator[_Contrast]:
    sample = mistakes.sample
    sizes = groups.alias("name").filter(sample.answers["seen"]).drop_nulls().value_counts()
    names = sizes.sort("count", "name", descending=[True, False])["name"].to_list()
    measures: tuple[Measure, ...] = KINDS if sample.binary else ("offset",)
    for name in names[: 1 if len(names) == 2 else _MOST_GROUPS]:
        sides = _sides(groups, name)
        for measure in measures:
            if (rates := _rates(mistakes, measure, sides)) is None:
                continue
            apart = combine(*rates, -1)
            p_value = apart.p_value()
            if measure == "offset" and (tilts := _rates(mistakes, "tilt", sides)):
                # Offsets differ if the grader only compresses the scale, and tilts if people's
                # ratings are only noisy. Bias shows in both.
                tilt = combine(*tilts, -1)
                alike = tilt.estimate * apart.estimate > 0
                p_value = max(p_value, tilt.p_value()) if alike else 1.0
            yield _Contrast(measure, name, rates, apart, p_value)


def _rates(mistakes: Mistakes, measure: Measure, sides: list[Flags]) -> tuple[Rate, Rate] | None:
    ours, theirs = (mistakes.rate(measure, side) for side in sides)
    if ours is None or theirs is None or min(ours.inside.sum(), theirs.inside.sum()) < _FEWEST:
        return None
    return ours, theirs


def _pattern(
    mistakes: Mistakes,
    kind: PatternKind,
    found: _Contrast,
    groups: pl.Series,
    p_value: float,
    alpha: float,
    strict: float,
) -> Pattern:
    others = groups.filter(groups != found.group).unique()
    names, rates = [found.group, others[0] if len(others) == 1 else None], found.rates
    if names[1] is not None and found.difference.estimate < 0:
        names, rates = names[::-1], rates[::-1]
    exact = found.measure != "offset"
    first, second = (mistakes.in_units(found.measure, rate.fit(exact)).at(alpha) for rate in rates)
    apart = mistakes.in_units(found.measure, combine(*rates, -1), difference=True).at(strict)
    favour, matters = None, True
    if kind == "version" and exact:
        gains = _gains(mistakes, _sides(groups, str(names[0])))
        net = (
            difference(gains["false_pass"], gains["false_fail"], "mover")
            if len(gains) > 1
            else None
        )
        favour = net.at(alpha) if net else None
        matters = abs(gains[found.measure].estimate) >= _SLIGHT or bool(favour and favour.side())
    return Pattern(
        kind=kind,
        shown=p_value < alpha,
        slight=p_value < alpha and not matters,
        p_value=p_value,
        measure=found.measure,
        group=str(names[0]),
        other=names[1],
        in_group=first,
        in_other=second,
        difference=apart,
        favour=favour,
    )


def _gains(mistakes: Mistakes, sides: list[Flags]) -> dict[Measure, Fit]:
    """How much of a gap each error rate's difference would make, between equally good versions."""
    whole = {measure: rate.total for measure in KINDS if (rate := mistakes.rate(measure))}
    return {
        measure: rescaled(combine(*rates, -1), 0, total / sum(whole.values()))
        for measure, total in whole.items()
        if (rates := _rates(mistakes, measure, sides))
    }


def _sides(groups: pl.Series, name: str) -> list[Flags]:
    return [side.fill_null(False).to_numpy() for side in (groups == name, groups != name)]


# MERGED: How well the raters agree with one another.


_MOST_PAIRS = 10
_AMBIGUOUS = -1.0


def agreements(
    ratings: pl.DataFrame | None, sample: LabelSample, alpha: float
) -> tuple[Agreement, ...]:
    """For the pairs of raters who share the most answers, before any dispute was settled."""
    if ratings is None:
        return ()
    scale, graded = sample.scale, not sample.binary
    given = ratings.join(sample.answers.select("case", answer="row"), "answer")
    given = given.with_columns(share=(pl.col("value") - scale.low) / scale.span)
    given = given.drop_nulls("share") if graded else given.fill_null(_AMBIGUOUS)
    pairs = given.join(given, "answer").filter(pl.col("rater") < pl.col("rater_right"))
    shared = pairs.partition_by("rater", "rater_right", as_dict=True)
    found = []
    for names in sorted(shared, key=lambda names: (-shared[names].height, names))[:_MOST_PAIRS]:
        both = shared[names]
        first, second, cases = (
            both["share"].to_numpy(),
            both["share_right"].to_numpy(),
            codes(both["case"]),
        )
        same = Rate.of(Weighting.whole(cases), 1.0 * (first == second)).fit().at(alpha)
        kappa = fit_kappa(first, second, cases, graded)
        raters = str(names[0]), str(names[1])
        found.append(Agreement(raters, both.height, same, kappa.at(alpha) if kappa else None))
    return tuple(found)
