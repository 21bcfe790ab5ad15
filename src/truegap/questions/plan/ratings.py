"""The scale and the spread of scores that are not pass/fail."""

from dataclasses import replace
from math import inf, sqrt

from truegap.errors import InputError, quoted
from truegap.questions.plan.question import Question
from truegap.spec.options.plan import PlanOptions
from truegap.spec.scale import Scale, parse_scale
from truegap.units import Amount, parse_amount, parse_rate

_USUAL = ((0, 1), (1, 5), (0, 10), (0, 100), (0, inf))


def with_scale(question: Question, given: PlanOptions) -> Question:
    """For `--sd` with no results to read: the scale given, or the first usual one that fits."""
    spread = _plain(given["sd"] or 0, "--sd")
    typed = (("--old", given.get("old")), ("--new", given.get("new")))
    means = [_plain(value, name) for name, value in typed if value is not None]
    if (ends := given.get("scale")) is not None:
        low, high = parse_scale(ends)
    else:
        fitting = (
            (low, high)
            for low, high in _USUAL
            if 2.5 * spread <= high - low and all(low <= mean <= high for mean in means)
        )
        low, high = next(fitting, (-inf, inf))
    scale = Scale(float(low), float(high), typical=max([spread, *map(abs, means)]) or 1.0)
    if ends is None:
        question = question.noting(
            "scale_assumed",
            f"The scale is taken to be {scale}. A wider one can take more cases: give it with "
            "--scale, such as 1-5.",
        )
    middle = (low + high) / 2 if high - low < inf else min(max(low + 5 * spread, 0), high)
    return replace(question, scale=scale).changed(bounds=scale.bounds, old=middle, sd=spread)


def parse_score(value: Amount, scale: Scale, flag: str) -> float:
    """A version's mean score."""
    if scale.bounds == (0, 1):
        return parse_rate(value, flag)
    number, suffix = parse_amount(value, flag)
    if not scale.low <= number <= scale.high or (suffix and scale.bounds != (0, 100)):
        raise InputError(f"{flag} is {quoted(value)}, but must be a score on the scale ({scale}).")
    return number


def check_spread(question: Question) -> None:
    design, scale = question.design, question.scale
    if design.paired:
        most = (scale.high - scale.low) ** 2 - design.gap**2
    else:
        most = min((mean - scale.low) * (scale.high - mean) for mean in design.observed_scores)
    if design.sd is not None and design.sd**2 > most:
        raise InputError(
            f"--sd is {design.sd:g}, but on this scale ({scale}) and with these means it can be "
            f"{sqrt(most):.3g} at most. Check it, and --scale."
        )


def _plain(value: Amount, flag: str) -> float:
    number, suffix = parse_amount(value, flag)
    return number / 100 if suffix else number
