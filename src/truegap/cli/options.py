"""Flags that several commands share, and how a command is put together."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])


def example(*lines: str) -> str:
    """A command's epilog."""
    return "\b\nExample" + "s" * (len(lines) > 1) + ":\n" + "\n".join(f"  {line}" for line in lines)


def together(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """Several options as one decorator."""

    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given. The rest take their defaults from the Python function."""
    return {name: value for name, value in flags.items() if value is not None and value != ()}


files = click.argument("files", nargs=-1, required=True, type=click.Path(readable=False))
confidence = click.option("--confidence", metavar="RATE", help="Of the intervals. [default: 95%]")
seed = click.option("--seed", metavar="N", help="For anything drawn at random. [default: 0]")
gap = click.option(
    "--gap", metavar="SIZE", help="The gap worth finding. [default: 3% of the scale]"
)
unpaired = click.option("--unpaired", is_flag=True, help="The versions ran on separate cases.")
cluster = click.option(
    "--cluster",
    metavar="COLUMN",
    help='Cases that come in groups. A column named "cluster" is used unless this is "none".',
)
old_and_new = together(
    click.option("--old", metavar="VERSION", help="The version to compare against."),
    click.option("--new", metavar="VERSION", help="The version that you might ship."),
)
method = together(
    confidence,
    click.option(
        "--method",
        metavar="NAME",
        help="default, conservative or bootstrap; with labels also ppi++, ppi or rogan-gladen.",
    ),
    seed,
    click.option(
        "--missing",
        type=click.Choice(["drop", "fail"], case_sensitive=False),
        help="Leave out unscored answers, or count them as failures. [default: check both]",
    ),
    cluster,
    click.option(
        "--labels",
        metavar="COLUMN|FILE",
        help="Correct for the grader with people's labels: a column, a table or an audit file.",
    ),
    click.option(
        "--signal", metavar="COLUMN", multiple=True, help="A second grader, to narrow a correction."
    ),
    click.option(
        "--random-labels",
        is_flag=True,
        default=None,
        help="The labelled cases were picked at random, though they do not look it.",
    ),
)
structure = together(
    click.option(
        "--statistic",
        type=click.Choice(["mean", "median"], case_sensitive=False),
        help="What sums up the cases. [default: mean]",
    ),
    click.option("--by", metavar="COLUMN", help="Also show each slice of this column."),
    click.option(
        "--weights",
        metavar="MIX|FILE",
        help="Reweight the slices of --by to production's mix, as in sql=70%,chat=30%.",
    ),
    click.option(
        "--false-fail", metavar="RATE", help="Right answers that the grader fails: 10% or 16/164."
    ),
    click.option(
        "--false-pass", metavar="RATE", help="Wrong answers that the grader passes: 10% or 4/36."
    ),
)
