"""A verdict must survive every plausible reading of the file."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from truegap.core.messages import InputError, Note, flag
from truegap.core.options import several, toml_key, toml_value
from truegap.infer.inference import Inference, Options, Record, recording
from truegap.infer.metric_settings import with_setting
from truegap.render.result import Result

Given = TypeVar("Given", bound=Mapping[str, Any])
Answer = TypeVar("Answer", bound=Result)


def under_every_reading(
    question: Callable[[Sequence[object], Given], Answer], sources: Sequence[object], given: Given
) -> Answer:
    """The answer, unless a rival reading gives another. A plain file has no rival."""
    record = Record()
    with recording(record):
        result = question(sources, given)
    limits = [*several(given.get("gate")), *several(given.get("guard"))]
    # A scale that was guessed too long can only make a limit too easy.
    limited = result.passed and any("%" in limit for limit in limits)
    notes = []
    for reading in record.readings:
        if reading.limits_only and not limited:
            continue
        for value, options in reading.rivals.items():
            try:
                with recording(Record(tables=record.tables)):
                    other = question(sources, cast(Given, merged(given, options)))
            except InputError:
                if reading.limits_only:
                    continue
                raise _disagreement(reading, value, outcome(result), "no verdict") from None
            if _differ(result, other, reading.limits_only):
                raise _disagreement(reading, value, outcome(result), outcome(other))
            message = (
                f"{reading.what} was read as {reading.value}. Read as {value}, the outcome is the "
                "same."
            )
            notes.append(Note("readings_agree", message))
    return replace(result, notes=(*result.notes, *notes)) if notes else result


def merged(given: Options, options: Options) -> dict[str, Any]:
    """The options of both, with each metric's settings joined."""
    joined = {**given, **{name: value for name, value in options.items() if name != "metrics"}}
    for name, values in options.get("metrics", {}).items():
        joined["metrics"] = with_setting(joined, name, values)
    return joined


def outcome(result: Result) -> str:
    """What a result decides, in words."""
    return ", ".join(_decisions(result)) or " and ".join(
        f"{one.score.estimate:.3g}" for one in _versions(result)[:3]
    )


def _decisions(result: Result) -> Iterator[str]:
    metrics = [one for one in getattr(result, "metrics", None) or () if hasattr(one, "verdict")]
    if len(metrics) > 1:
        yield from (f"{one.name} {one.verdict}".replace("not_", "not ") for one in metrics)
    elif verdict := getattr(result, "verdict", None):
        yield verdict.replace("_", " ")
    if best := [one.version for one in _versions(result) if getattr(one, "could_be_best", False)]:
        yield f"{' or '.join(sorted(best))} could be best"
    if since := getattr(result, "worse_since", None):
        yield f"worse since {since}"
    if getattr(result, "gate", None):
        yield "the gate passes" if result.passed else "the gate fails"


def _versions(result: Result) -> list[Any]:
    return [one for one in getattr(result, "versions", ()) if getattr(one, "score", None)]


def _differ(result: Result, other: Result, gate_only: bool) -> bool:
    if result.passed != other.passed or gate_only:
        return result.passed != other.passed
    if list(_decisions(result)) or list(_decisions(other)):
        return outcome(result) != outcome(other)
    # With nothing to decide, what is claimed is each version's interval.
    rivals = {one.version: one.score.estimate for one in _versions(other)}
    return any(
        not one.score.low <= rivals.get(one.version, one.score.estimate) <= one.score.high
        for one in _versions(result)
    )


def _disagreement(reading: Inference, rival: str, ours: str, theirs: str) -> InputError:
    return InputError(
        f"{reading.what} can be read in two ways, which disagree. Choose one:\n"
        f"  As {reading.value}: {ours}. {_choosing(reading.pin)}\n"
        f"  As {rival}: {theirs}. {_choosing(reading.rivals[rival])}"
    )


def _choosing(options: Options) -> str:
    if "metrics" in options:
        [(name, values)] = options["metrics"].items()
        said = ", ".join(f"{word} = {toml_value(value)}" for word, value in values.items())
        return f"Set {said} under [tool.truegap.metrics.{toml_key(name)}]"
    return "Add " + shlex.join(
        word
        for name, value in options.items()
        for one in several(value)
        for word in (flag(name), one)
    )
