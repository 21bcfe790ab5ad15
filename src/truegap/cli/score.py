"""`truegap score`."""

from typing import TYPE_CHECKING, Any

import click

import truegap
from truegap.cli import options
from truegap.cli.output import shows_result
from truegap.cli.reading import reading

if TYPE_CHECKING:
    from truegap.results.base import Result


@click.command(epilog=options.example("truegap score results.csv --margin 2%"))
@options.files
@click.option("--margin", metavar="SIZE", help="Say whether each score is known this closely.")
@options.method
@options.structure
@reading
@shows_result
def score(files: tuple[str, ...], **flags: Any) -> "Result":
    """How good is each version?"""
    return truegap.score(*files, **flags)
