"""`truegap describe`."""

from typing import TYPE_CHECKING, Any

import click

import truegap
from truegap.cli import options
from truegap.cli.output import shows_result
from truegap.cli.reading import reading

if TYPE_CHECKING:
    from truegap.results.base import Result


@click.command(
    epilog=options.example("truegap describe logs/", "truegap describe run.eval --out tidy.csv")
)
@options.files
@click.option(
    "--out",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Write the tidy table: .csv, .tsv, .jsonl or .parquet.",
)
@reading
@shows_result
def describe(files: tuple[str, ...], **flags: Any) -> "Result":
    """What was understood of these results?

    Shows the format, versions, cases, metrics and columns, any problem, and the commands to run.
    """
    return truegap.describe(*files, **flags)
