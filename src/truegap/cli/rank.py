"""`truegap rank`."""

from typing import TYPE_CHECKING, Any

import click

import truegap
from truegap.cli import options
from truegap.cli.output import shows_result
from truegap.cli.reading import reading

if TYPE_CHECKING:
    from truegap.results.base import Result


@click.command(
    epilog=options.example("truegap rank results.csv", "truegap rank prompts/ --baseline current")
)
@options.files
@click.option("--baseline", metavar="VERSION", help="Also judge each version against this one.")
@options.gap
@options.unpaired
@options.method
@options.structure
@reading
@shows_result
def rank(files: tuple[str, ...], **flags: Any) -> "Result":
    """Which of many versions is best?

    Shows which could still be the best, and how much of the top score is luck.
    """
    return truegap.rank(*files, **flags)
