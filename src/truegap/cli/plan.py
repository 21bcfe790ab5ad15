"""`truegap plan`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import truegap
from truegap.cli import options
from truegap.cli.output import shows_result
from truegap.cli.reading import reading
from truegap.cli.standing import FOR_RESULTS, without_settings
from truegap.errors import InputError, quoted

if TYPE_CHECKING:
    from truegap.results.base import Result


def _option(name: str, metavar: str, text: str) -> Callable[[options.Function], options.Function]:
    return click.option(name, metavar=metavar, help=text)


@click.command(
    epilog=options.example(
        "truegap plan --old 82% --new 85% --disagreement 10% --false-fail 10% --false-pass 10%",
        "truegap plan --old 82% --disagreement 10% --cases 100",
        "truegap plan --old 90% --margin 2%",
        "truegap plan --from results.csv --old v1 --new v3 --gap 3% --labels audit.db",
    )
)
@click.argument("more", nargs=-1, type=click.Path(readable=False), metavar="")
@_option("--old", "SCORE", "Today's true score, as in 82%. With --from, also a version's name.")
@_option("--new", "SCORE", "The true score to show. With --from, also a version's name.")
@_option("--gap", "SIZE", "The true gap to show, in place of --new; a drop is negative.")
@_option("--disagreement", "RATE", "Cases that one version gets right and the other wrong.")
@click.option("--unpaired", is_flag=True, default=None, help="The versions run on separate cases.")
@_option("--false-fail", "RATE", "Right answers that the grader fails: 10% or 16/164.")
@_option("--false-pass", "RATE", "Wrong answers that the grader passes: 10% or 4/36.")
@_option(
    "--shared", "RATE", "0% if its mistakes are independent, 100% if both versions share them."
)
@_option("--cases", "N", "What do so many cases, for each version, detect?")
@_option("--margin", "SIZE", "Size for an interval of this much either way, as in 2%.")
@_option("--gate", "RULE", "Size for a gate: within:2%, not-worse or better.")
@options.confidence
@_option("--power", "RATE", "The chance that the eval shows a real gap. [default: 80%]")
@_option("--method", "NAME", "default, conservative (as in compare) or rule-of-thumb.")
@_option("--sd", "SIZE", "For ratings: the spread of new minus old, or of scores if unpaired.")
@_option("--cluster-size", "N", "Cases come in groups of about this many.")
@_option("--icc", "RATE", "The correlation within a cluster, as in 0.1.")
@_option("--repeats", "N", "Each version answers each case this many times.")
@_option("--flaky", "RATE", "Verdicts that change when one version is run and graded again.")
@_option("--rerun-sd", "SIZE", "For ratings: the spread of one case's score between runs.")
@click.option(
    "--from",
    "from_",
    metavar="FILE [FILE]",
    multiple=True,
    help="Read the rates and disagreement from earlier results.",
)
@_option("--labels", "FILE|COLUMN", "Read the grader's error rates from an audit.")
@_option("--case-price", "PRICE", "Of running and grading one case on both versions.")
@_option("--label-price", "PRICE", "Of a person labelling one answer.")
@options.cluster
@_option("--missing", "drop|fail", "With --from: leave out unscored answers, or count them failed.")
@reading
@shows_result
def plan(more: tuple[str, ...] = (), **flags: Any) -> "Result":
    """How many cases do I need, with the grader that I have?

    Leave out what you do not know, and you get a range of answers.
    """
    if more and "from_" not in flags:
        raise InputError(f"{quoted(more[0])} follows no flag. Give earlier results with --from.")
    if "from_" not in flags:
        flags = without_settings(flags, FOR_RESULTS - {"scale"} if "sd" in flags else FOR_RESULTS)
    return truegap.plan(*more, **flags)
