"""The plan for what is typed in the calculator, or every fault in it, in the page's own words."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from truegap.api.plan import plan
from truegap.errors import InputError, quoted
from truegap.estimate.corrected.rates import parse_error_rate
from truegap.questions.plan.prices import parse_price
from truegap.render.blocks import Block, Heading, Headline, Note, Text
from truegap.render.html import to_fragment
from truegap.render.text import visible
from truegap.spec.options.option import flag
from truegap.spec.options.spelling import respelt
from truegap.units import parse_alpha, parse_amount, parse_count, parse_rate
from truegap.web.calculator.fields import ASSUMED, EXAMPLE, FIELDS

# What each field must be by itself. `plan` stops at the first fault, and the page shows them all.
_PARSERS: dict[str, Callable[[str, str], object]] = {
    **dict.fromkeys(("old", "new", "gap", "margin", "sd", "rerun_sd"), parse_amount),
    **dict.fromkeys(("disagreement", "shared", "power", "icc", "flaky"), parse_rate),
    **dict.fromkeys(("false_fail", "false_pass"), parse_error_rate),
    **dict.fromkeys(("cases", "repeats"), parse_count),
    **dict.fromkeys(("case_price", "label_price"), parse_price),
    "cluster_size": partial(parse_amount, large=True),
    "confidence": lambda typed, name: parse_alpha(typed),
}
# Fields in which half a percent is as likely a figure as a half.
_SMALL = ("gap", "margin", "gate", "disagreement", "false_fail", "false_pass", "flaky")
_FRACTION = re.compile(r"(?:within:)?[-+−]?(0?[.,]\d*[1-9]\d*)")
_ASSUMPTION = Note(
    "assumed",
    f"The {EXAMPLE[ASSUMED]} disagreement is an assumption, and the answer depends on it. Put in "
    "your own, or clear the field to see the range.",
)


@dataclass(frozen=True)
class Answer:
    """A plan as `html`, or else `errors` by the name of their field.

    `command` comes in pieces, between which a line may break.
    """

    command: list[str]
    summary: str
    html: str = ""
    errors: Mapping[str, str] = field(default_factory=dict)


def answer(inputs: Mapping[str, str], assumed: bool = False) -> Answer:
    command = ["truegap plan"] + [
        flag(name) if name == "unpaired" else shlex.join([flag(name), visible(value)])
        for name, value in inputs.items()
    ]
    errors = {name: fault for name in inputs if (fault := _fault(name, inputs))}
    sound: dict[str, Any] = {name: inputs[name] for name in inputs if name not in errors}
    try:
        first, *rest = plan(**{**sound, "unpaired": "unpaired" in inputs}).blocks()
    except InputError as error:
        named = _fields_named(error.message)
        # A complaint may only follow from having left out the faulty fields.
        if not errors or (named[0] in sound and errors.keys().isdisjoint(named)):
            errors[named[0]] = _in_page_words(error.message)
    if errors:
        labels = ", ".join(f"“{FIELDS[name].label}”" for name in FIELDS if name in errors)
        return Answer(command, f"No plan yet: check {labels}.", errors=errors)
    assert isinstance(first, Headline)
    blocks = [first, _ASSUMPTION, *rest] if assumed else [first, *rest]
    html = to_fragment([_reworded(block) for block in blocks], styled=False)
    return Answer(command, f"{first.decision} {first.reason}", html)


def _fault(name: str, inputs: Mapping[str, str]) -> str | None:
    typed, label = inputs[name], FIELDS[name].label
    parse = _PARSERS.get(name)
    if name in ("old", "new") and "sd" not in inputs:
        parse = parse_rate
    try:
        if parse:
            parse(typed, flag(name))
    except InputError as error:
        return error.message.replace(flag(name), label, 1)
    in_percent = "sd" not in inputs and not _FRACTION.fullmatch(inputs.get("old", ""))
    if name in _SMALL and in_percent and (fraction := _FRACTION.fullmatch(typed)):
        size = float(fraction[1].replace(",", "."))
        return (
            f"{label} is {quoted(typed)}, which could be {size:g}% or {size * 100:g}%. Write one."
        )
    return None


def _fields_named(message: str) -> list[str]:
    named: list[str] = []

    def note(name: str, value: object) -> str:
        named.append(name)
        return ""

    respelt(message, note)
    return [name for name in named if name in FIELDS] or ["new"]


def _in_page_words(message: str) -> str:
    def label(name: str, value: str | bool | None) -> str:
        words = f"“{FIELDS[name].label}”" if name in FIELDS else name.replace("_", " ")
        return f"{words} {value}" if isinstance(value, str) else words

    return respelt(message, label)


def _reworded(block: Block) -> Block:
    if isinstance(block, Note):
        return replace(block, message=_in_page_words(block.message))
    if isinstance(block, Text | Heading):
        return replace(block, text=_in_page_words(block.text))
    return block
