"""`truegap audit` and its steps."""

from typing import TYPE_CHECKING, Any

import click

import truegap
from truegap.cli import options
from truegap.cli.output import shows_result
from truegap.cli.reading import reading
from truegap.cli.serving import serving
from truegap.cli.standing import FOR_RESULTS, without_settings

if TYPE_CHECKING:
    from truegap.results.base import Result

_path = click.Path(readable=False)
_audit_file = click.argument("file", metavar="AUDIT", type=_path)
_sheet = click.argument("sheet", type=_path)
_rater = click.option("--rater", metavar="NAME", required=True, help="Whose labels these are.")
_version = click.option("--version", metavar="VERSION", help="Audit this version alone.")


def _for_sources(files: tuple[str, ...], flags: dict[str, Any]) -> dict[str, Any]:
    """An audit file remembers how its results were read."""
    from truegap.audit_file.store import is_audit

    return without_settings(flags, FOR_RESULTS) if all(map(is_audit, files)) else flags


class _Steps(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Steps,
    epilog=options.example(
        "truegap audit draw results.csv --old v1 --new v3 --cases 200 --out audit.db",
        "truegap audit label audit.db --rater NAME",
        "truegap audit report audit.db",
        "truegap compare results.csv --old v1 --new v3 --labels audit.db",
    ),
)
def audit() -> None:
    """Can I trust the grader? Check it against a few labels from people."""


@audit.command(
    epilog=options.example(
        "truegap audit draw results.csv --old v1 --new v3 --cases 200 --out audit.db",
        "truegap audit draw old.csv new.csv --width 10pt --by task --show sql,result",
        "truegap audit draw audit.db --add 100",
    )
)
@click.argument("files", nargs=-1, type=_path)
@options.old_and_new
@_version
@click.option("--out", type=_path, metavar="FILE", help="The audit file. [default: audit.db]")
@click.option("--cases", metavar="N", help="How many cases to label. [default: 100]")
@click.option("--width", metavar="SIZE", help="Enough cases for an interval this wide, end to end.")
@click.option("--add", metavar="N", help="Draw N more cases into an audit that exists.")
@click.option("--budget", metavar="N", help="The most cases you will label, over all rounds.")
@click.option("--by", metavar="COLUMN", help="Draw from each task type of this column.")
@click.option("--show", metavar="COLUMNS", multiple=True, help="Evidence for raters: sql,result.")
@click.option("--rubric", metavar="TEXT|FILE", help="What raters should judge by.")
@click.option("--false-fail", metavar="RATE", help="To predict the width. [default: 10%]")
@click.option("--false-pass", metavar="RATE", help="To predict the width. [default: 10%]")
@options.cluster
@options.confidence
@options.seed
@reading
@shows_result
def draw(files: tuple[str, ...] = (), **flags: Any) -> "Result":
    """Pick the cases most worth a person's time."""
    if "add" in flags:
        flags = without_settings(flags, {"cluster"})
    return truegap.audit.draw(*files, **_for_sources(files, flags))


@audit.command(epilog=options.example("truegap audit label audit.db --rater NAME"))
@_audit_file
@_rater
@click.option("--settle", is_flag=True, help="Give a final label where raters disagree.")
@serving(port=8766)
def label(file: str, **flags: Any) -> None:
    """Label the drawn answers, blind, on a local page."""
    truegap.audit.label(file, **flags)


@audit.command(
    epilog=options.example(
        "truegap audit export audit.db sheet.xlsx",
        "truegap audit export audit.db labels.csv --history",
    )
)
@_audit_file
@_sheet
@click.option("--rater", metavar="NAME", help="Only the answers left to this rater.")
@click.option("--history", is_flag=True, help="Write every label given so far, which is not blind.")
@shows_result
def export(file: str, sheet: str, **flags: Any) -> "Result":
    """Write a blind sheet to label, as .csv or .xlsx."""
    return truegap.audit.export(file, sheet, **flags)


@audit.command(
    "import", epilog=options.example("truegap audit import audit.db sheet.xlsx --rater NAME")
)
@_audit_file
@_sheet
@_rater
@shows_result
def import_(file: str, sheet: str, rater: str) -> "Result":
    """Add the labels of a filled-in sheet."""
    return truegap.audit.import_(file, sheet, rater=rater)


@audit.command(epilog=options.example("truegap audit rubric audit.db rubric.md"))
@_audit_file
@click.argument("text", metavar="[TEXT|FILE]", required=False)
@shows_result
def rubric(file: str, text: str | None = None) -> "Result":
    """Show the rubric, or change it and queue labels for regrading."""
    return truegap.audit.rubric(file, text)


@audit.command(
    epilog=options.example(
        "truegap audit report audit.db",
        "truegap audit report results.csv --labels human --by task --grader judge",
    )
)
@options.files
@click.option("--labels", metavar="COLUMN|FILE", help="A column, a table or an audit file.")
@options.old_and_new
@_version
@click.option("--by", metavar="COLUMN", help="Check whether mistakes gather in a task type.")
@click.option(
    "--grader",
    metavar="COLUMN|FILE",
    multiple=True,
    help="Another grader's scores of the same answers, to show side by side.",
)
@options.cluster
@options.confidence
@reading
@shows_result
def report(files: tuple[str, ...], **flags: Any) -> "Result":
    """How often the grader is wrong, and whether it takes sides.

    Give an audit file, or results with --labels.
    """
    return truegap.audit.report(*files, **_for_sources(files, flags))
