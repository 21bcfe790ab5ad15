"""Noise or bias: whether mistakes favour a version, gather in a slice, or follow answer length."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from truegap.questions.audit.mistakes import KINDS, Measure, Mistakes
from truegap.results.audit_card import Pattern, PatternKind
from truegap.stats.correction.audited import Flags
from truegap.stats.estimate import Fit, difference
from truegap.stats.multiple import holm_p_values
from truegap.stats.weighted_rates import Rate, combine, rescaled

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
