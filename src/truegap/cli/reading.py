"""The flags that say how to read results."""

import click

from truegap.cli.options import together

reading = together(
    click.option("--metric", metavar="COLUMN", help="The column or scorer that holds the score."),
    click.option("--case-column", metavar="COLUMN", help="The column that holds the case's id."),
    click.option("--version-column", metavar="COLUMN", help="The column that holds the version."),
    click.option("--scale", metavar="LOW-HIGH", help="The range of scores. [default: inferred]"),
    click.option(
        "--lower-is-better/--higher-is-better",
        default=None,
        help="Which scores are good. [default: higher, except for cost and time]",
    ),
    click.option(
        "--where", metavar="COLUMN=VALUE", multiple=True, help="Use only the rows that match."
    ),
    click.option(
        "--pair-by",
        type=click.Choice(["content", "id"], case_sensitive=False),
        help="What to trust where one id has different questions. [default: content]",
    ),
    click.option(
        "--task", metavar="NAME", multiple=True, help="Which tasks of a run; * stands for any text."
    ),
    click.option("--filter", metavar="NAME", help="Which answer filter of lm-evaluation-harness."),
    click.option(
        "--split", metavar="NAME", help="Which split of the cases. [default in HELM: test]"
    ),
    click.option("--records", metavar="PATH", help="Which list of a JSON file, as in data.rows."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
)
