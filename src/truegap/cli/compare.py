"""`truegap compare`."""

from typing import TYPE_CHECKING, Any

import click

import truegap
from truegap.cli import options
from truegap.cli.output import shows_result
from truegap.cli.reading import reading

if TYPE_CHECKING:
    from truegap.results.base import Result


@click.command(
    epilog=options.example(
        "truegap compare old.csv new.csv --gate not-worse",
        "truegap compare results.csv --old v1 --new v3 --show-cases",
    )
)
@options.files
@options.old_and_new
@options.unpaired
@options.gap
@click.option("--gate", metavar="RULE", help="Exit 1 unless: better, not-worse or within:2%.")
@click.option(
    "--guard",
    metavar="METRIC:LIMIT",
    multiple=True,
    help="Another metric must hold, as in cost:+10%, latency.p95:+20% or safety:-1%.",
)
@click.option("--show-cases", is_flag=True, help="List the fixed and broken cases.")
@click.option("--sequential", is_flag=True, help="Stay valid however often you look.")
@click.option("--budget", metavar="N", help="With --sequential, the most cases you will run.")
@click.option("--tried", metavar="N", help="The new version is the best of N that you tried.")
@options.method
@options.structure
@reading
@shows_result
def compare(files: tuple[str, ...], **flags: Any) -> "Result":
    """Is the new version better, worse or not proven?

    Give two files, old then new, or one file that holds both versions. A file of - is standard
    input.
    """
    return truegap.compare(*files, **flags)
