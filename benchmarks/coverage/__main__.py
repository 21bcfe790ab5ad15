"""Run the coverage study: `python -m benchmarks.coverage`."""

from math import ceil

import click

from benchmarks.coverage import report
from benchmarks.coverage.measure import measure
from benchmarks.coverage.studies import STUDIES


@click.command()
@click.argument("words", nargs=-1)
@click.option("--runs", type=click.IntRange(1), default=1000, help="Draws per simulated setting.")
@click.option("--detail", is_flag=True, help="Also list every method, and its worst setting.")
@click.option("--no-rivals", is_flag=True, help="Leave out the other libraries, which are slow.")
def main(words: tuple[str, ...], runs: int, detail: bool, no_rivals: bool) -> None:
    """Measure the studies whose names contain any of WORDS, or all of them."""
    chosen = [
        report.without_rivals(study) if no_rivals else study
        for name, study in STUDIES.items()
        if not words or any(word.lower() in name.lower() for word in words)
    ]
    if not chosen:
        raise click.UsageError("No such study. There are: " + "; ".join(STUDIES))
    details = []
    click.echo(report.header(*report.COLUMNS))
    for study in chosen:
        rows = measure(study, study.settings(ceil(0.4 * runs) if study.slow else runs))
        click.echo(report.overview(study, rows))
        details.extend(report.detail(study, rows))
    if detail:
        click.echo("\n".join(details))


main()
