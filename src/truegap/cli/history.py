"""`truegap history`."""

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
        "truegap history runs/ --html history.html",
        "truegap history nightly.csv --baseline 2026-03-01",
    )
)
@options.files
@click.option(
    "--baseline", metavar="RUN|DATE", help="Catch a slow slide from here. [default: the first run]"
)
@click.option("--date-column", metavar="COLUMN", help="The column that holds the run's date.")
@click.option("--date-order", metavar="ORDER", help="For dates like 03/04/2026: dmy, mdy or ymd.")
@click.option("--unpaired", is_flag=True, help="Each run has its own cases.")
@options.method
@options.structure
@reading
@shows_result
def history(files: tuple[str, ...], **flags: Any) -> "Result":
    """What changed over time?

    Give a folder of runs, or a table with a date column. Dates may also come from a harness's log
    or from the files' names.
    """
    return truegap.history(*files, **flags)
