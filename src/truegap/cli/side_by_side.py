"""`truegap side-by-side`."""

from typing import TYPE_CHECKING, Any

import click

import truegap
from truegap.cli import options
from truegap.cli.output import shows_result

if TYPE_CHECKING:
    from truegap.results.base import Result


@click.command(
    "side-by-side",
    epilog=options.example(
        "truegap side-by-side verdicts.csv --gate better",
        "truegap side-by-side battles.jsonl --old v1 --new v3 --by topic",
    ),
)
@click.argument("file", type=click.Path(readable=False))
@options.old_and_new
@click.option(
    "--gate",
    metavar="RULE",
    help="Exit 1 unless: better, not-worse or within:2% (a win rate proven above 48%).",
)
@options.confidence
@click.option(
    "--missing",
    type=click.Choice(["drop", "fail"], case_sensitive=False),
    help="Leave out missing verdicts, or count them as losses. [default: check both]",
)
@options.cluster
@click.option("--by", metavar="COLUMN", help="Also show each slice of this column.")
@click.option("--weights", metavar="MIX|FILE", help="Reweight the slices of --by, as in compare.")
@click.option("--verdict-column", metavar="COLUMN", help="The column that holds A, B or tie.")
@click.option("--order-column", metavar="COLUMN", help="The column that says which came first.")
@click.option("--case-column", metavar="COLUMN", help="The column that holds the case's id.")
@click.option(
    "--letters",
    type=click.Choice(["versions", "positions"], case_sensitive=False),
    help="What A and B stay with when the order is swapped.",
)
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@shows_result
def side_by_side(file: str, **flags: Any) -> "Result":
    """Does the new version win when a judge sees both answers?

    Give a table with a row per verdict: A (old), B (new) or tie. With an order column of AB or BA,
    position bias is measured and cancelled.
    """
    return truegap.side_by_side(file, **flags)
