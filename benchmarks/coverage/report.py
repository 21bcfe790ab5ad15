"""The study's results as Markdown tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan, nan

from benchmarks.coverage.measure import DEFAULT, TARGET, Row, Study, Summary, summarise

RIVALS = ("evalstats", "ppi-python")
COLUMNS = ("Study", "Coverage", "Width", "False claims", "Power", "Others")


def without_rivals(study: Study) -> Study:
    kept = {name: one for name, one in study.methods.items() if name not in RIVALS}
    return replace(study, methods=kept)


def line(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*columns: str) -> str:
    return line(*columns) + "\n" + "|---" * len(columns) + "|"


def figure(value: float, scale: float = 100, digits: int = 1) -> str:
    return "" if isnan(value) else f"{scale * value:.{digits}f}"


def overview(study: Study, rows: Mapping[str, Sequence[Row]]) -> str:
    """One line. Any textbook method is the study's first after the default."""
    found = {name: summarise(own, rows[DEFAULT]) for name, own in rows.items()}
    own, textbook = found[DEFAULT], list(found)[1:2]
    others = [name for name in (*textbook, *RIVALS, "conservative") if name in found]
    holding = [
        1 / one.width for one in found.values() if one.width and round(one.worst, 3) >= TARGET
    ]
    return line(
        f"{study.name} (exact)" if study.exact else study.name,
        "" if isnan(own.worst) else f"{figure(own.worst)}/{figure(own.typical)}",
        figure(max(holding, default=nan), 1, 2),
        figure(own.false_claims),
        figure(own.power, digits=0),
        ", ".join(f"{name} {_worst(found[name])}" for name in others),
    )


def _worst(summary: Summary) -> str:
    return (
        f"{figure(summary.false_claims)} false" if isnan(summary.worst) else figure(summary.worst)
    )


def detail(study: Study, rows: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    """Every method of one study, with the setting in which it did worst."""
    yield f"\n{study.name}: {len(rows[DEFAULT]):,} settings\n"
    yield header("Method", "Worst", "Typical", "Width", "False claims", "Power", "Worst setting")
    for name, own in rows.items():
        found = summarise(own, rows[DEFAULT])
        worst = (
            row.setting
            for row in own
            if row.coverage == found.worst
            or (isnan(found.worst) and row.false_claims == found.false_claims)
        )
        coverage = figure(found.worst), figure(found.typical), figure(found.width, 1, 2)
        claims = figure(found.false_claims), figure(found.power, digits=0)
        yield line(name, *coverage, *claims, next(worst, ""))
