"""The options of `compare` and `score`."""

from typing import Annotated

from truegap.spec.options.option import Names, Option
from truegap.spec.options.study import Gap, New, Old, StudyOptions, Unpaired
from truegap.units import Amount


class CompareOptions(StudyOptions, total=False):
    old: Old
    new: New
    gate: Annotated[
        Names,
        Option(
            "Exit 1 unless: better, not-worse, within:2%, at-least:80% or at-most:2%.",
            "RULE",
            repeats=True,
        ),
    ]
    guard: Annotated[
        Names,
        Option(
            "Another metric must not be proven worse, or must keep a limit, as in cost:+10%, "
            "latency.p95:+20% or safety:-1%.",
            "METRIC[:LIMIT]",
            repeats=True,
        ),
    ]
    unpaired: Unpaired
    gap: Gap
    show_cases: Annotated[bool, Option("List the fixed and broken cases.")]
    sequential: Annotated[bool, Option("Stay valid however often you look.")]
    budget: Annotated[int | None, Option("With --sequential, the most cases you will run.", "N")]
    tried: Annotated[int, Option("The new version is the best of N that you tried.", "N")]


class ScoreOptions(StudyOptions, total=False):
    gate: Annotated[
        Names,
        Option("Exit 1 unless a score is at-least:80% or at-most:2%.", "RULE", repeats=True),
    ]
    margin: Annotated[
        Amount | None, Option("Say whether each score is known this closely.", "SIZE")
    ]
