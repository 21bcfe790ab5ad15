"""The calculator's form. Each field is a keyword of `plan`; none names a file."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from truegap.core.messages import InputError, Message, Note, UserText, flag
from truegap.core.spelling import respelt
from truegap.core.units import parse_alpha, parse_amount, parse_count, parse_rate
from truegap.estimate.correction import parse_error_rate
from truegap.plan import plan
from truegap.plan.prices import parse_price
from truegap.render.blocks import Block, Heading, Headline, Text
from truegap.render.html import to_fragment
from truegap.render.text import visible

# MERGED: The calculator's form. Each field is a keyword of `plan`; none names a file.


@dataclass(frozen=True)
class Field:
    """`blank` says what an empty field means. A field with `choices` is picked, not typed."""

    name: str
    label: str
    help: str
    blank: str = ""
    choices: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class FieldGroup:
    """A `folded` group opens only when one of its fields is in use."""

    title: str
    fields: tuple[Field, ...]
    folded: bool = False


EXAMPLE = {"old": "82%", "new": "85%", "disagreement": "10%"}
# The one figure of the example that a user is unlikely to know, and so to replace.
ASSUMED = "disagreement"
_UNKNOWN = "not known"

GROUPS = (
    FieldGroup(
        "The change",
        (
            Field("old", "Current accuracy", "How often the old version is truly right.", _UNKNOWN),
            Field("new", "Target accuracy", "The smallest true rise that you would act on."),
            Field(
                "unpaired",
                "Design",
                "Giving both the same cases takes far fewer.",
                choices=(("", "Same cases"), ("yes", "Separate sets")),
            ),
            Field(
                "disagreement",
                "Disagreement",
                "Cases that only one version gets right.",
                _UNKNOWN,
            ),
            Field("cases", "Cases you have", "To see what so many can detect.", "optional"),
        ),
    ),
    FieldGroup(
        "The grader",
        (
            Field("false_fail", "False fails", "Right answers that it fails.", _UNKNOWN),
            Field("false_pass", "False passes", "Wrong answers that it passes.", _UNKNOWN),
            Field(
                "shared",
                "Shared mistakes",
                "0% if it errs on each version independently; 100% if the same cases fool it.",
                _UNKNOWN,
            ),
        ),
    ),
    FieldGroup(
        "Certainty and method",
        (
            Field("confidence", "Confidence", "Of the interval that gives the verdict.", "95%"),
            Field("power", "Power", "The chance that the eval shows a real gap.", "80%"),
            Field(
                "method",
                "Method",
                "The rule of thumb assumes separate sets, with one rate.",
                choices=(
                    ("", "Default"),
                    ("conservative", "Conservative"),
                    ("rule-of-thumb", "Rule of thumb"),
                ),
            ),
        ),
        folded=True,
    ),
    FieldGroup(
        "Other goals",
        (
            Field("gap", "Gap", "In place of a target, as in 3%. A drop is negative."),
            Field("margin", "Margin", "For an interval of this much either way, as in 2%."),
            Field("gate", "Gate", "To rule out a loss, as in within:2%."),
        ),
        folded=True,
    ),
    FieldGroup(
        "Clusters and repeats",
        (
            Field("cluster_size", "Cluster size", "Cases that come from one source.", "1"),
            Field("icc", "Correlation", "How alike a cluster's cases are, as in 0.1.", _UNKNOWN),
            Field("repeats", "Repeats", "Answers to each case from each version.", "1"),
            Field("flaky", "Flaky verdicts", "Verdicts that change on a rerun.", _UNKNOWN),
        ),
        folded=True,
    ),
    FieldGroup(
        "Ratings",
        (
            Field(
                "sd",
                "Standard deviation",
                "Of new minus old, or of scores on separate sets. Give mean ratings above.",
                "pass/fail",
            ),
            Field("scale", "Scale", "The lowest and highest rating, as in 1-5."),
            Field("rerun_sd", "Rerun spread", "Of one case's rating between runs.", _UNKNOWN),
        ),
        folded=True,
    ),
    FieldGroup(
        "Prices",
        (
            Field("case_price", "Price of a case", "To run and grade it on both versions."),
            Field("label_price", "Price of a label", "For a person to judge one answer."),
        ),
        folded=True,
    ),
)
FIELDS = {field.name: field for group in GROUPS for field in group.fields}


# MERGED: The plan for what is typed in the calculator, or every fault in it, in the page's own
# words.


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
class FormResponse:
    """A plan as `html`, or else `errors` by the name of their field.

    `command` comes in pieces, between which a line may break.
    """

    command: list[str]
    summary: str
    html: str = ""
    errors: Mapping[str, str] = field(default_factory=dict)


def answer(inputs: Mapping[str, str], assumed: bool = False) -> FormResponse:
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
        return FormResponse(command, f"No plan yet: check {labels}.", errors=errors)
    assert isinstance(first, Headline)
    blocks = [first, _ASSUMPTION, *rest] if assumed else [first, *rest]
    html = to_fragment([_reworded(block) for block in blocks], styled=False)
    return FormResponse(command, f"{first.decision} {first.reason}", html)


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
        return Message(
            "{label} is {typed}, which could be {size:g}% or {other_size:g}%. Write one.",
            label=label,
            typed=UserText(typed),
            size=size,
            other_size=size * 100,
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
