"""The study's results as Markdown tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan, nan

from benchmarks.coverage.measure import DEFAULT, TARGET, Row, Study, Summary, summarise

RIVALS = ("evalstats", "ppi-python")
COLUMNS = ("Study", "Coverage", "Width", "False claims", "Power", "Others")


def without_rivals(study: Study) -> Study:
    kept = {name: method for name, method in study.methods.items() if name not in RIVALS}
    return replace(study, methods=kept)


def line(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*columns: str) -> str:
    return line(*columns) + "\n" + "|---" * len(columns) + "|"


def figure(value: float, scale: float = 100, digits: int = 1) -> str:
    return "" if isnan(value) else f"{scale * value:.{digits}f}"


def overview(study: Study, rows: Mapping[str, Sequence[Row]]) -> str:
    """One line. Any textbook method is the study's first after the default."""
    summaries = {name: summarise(table, rows[DEFAULT]) for name, table in rows.items()}
    default, textbook = summaries[DEFAULT], list(summaries)[1:2]
    others = [name for name in (*textbook, *RIVALS, "conservative") if name in summaries]
    holding = [
        1 / summary.width
        for summary in summaries.values()
        if summary.width and round(summary.worst, 3) >= TARGET
    ]
    return line(
        f"{study.name} (exact)" if study.exact else study.name,
        "" if isnan(default.worst) else f"{figure(default.worst)}/{figure(default.typical)}",
        figure(max(holding, default=nan), 1, 2),
        figure(default.false_claims),
        figure(default.power, digits=0),
        ", ".join(f"{name} {_worst(summaries[name])}" for name in others),
    )


def _worst(summary: Summary) -> str:
    return (
        f"{figure(summary.false_claims)} false" if isnan(summary.worst) else figure(summary.worst)
    )


def detail(study: Study, rows: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    """Every method of one study, with the setting in which it did worst."""
    yield f"\n{study.name}: {len(rows[DEFAULT]):,} settings\n"
    yield header("Method", "Worst", "Typical", "Width", "False claims", "Power", "Worst setting")
    for name, table in rows.items():
        summary = summarise(table, rows[DEFAULT])
        worst = (
            row.setting
            for row in table
            if row.coverage == summary.worst
            or (isnan(summary.worst) and row.false_claims == summary.false_claims)
        )
        coverage = figure(summary.worst), figure(summary.typical), figure(summary.width, 1, 2)
        claims = figure(summary.false_claims), figure(summary.power, digits=0)
        yield line(name, *coverage, *claims, next(worst, ""))
