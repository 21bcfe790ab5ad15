"""The part of a comparison that explains its gap: drivers, broken answers and changed cases."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from truegap.compare.broken_answers import Breakage, Symptom, examine_broken
from truegap.compare.changed_cases import (
    CaseFilter,
    Change,
    ChangedCases,
    MetricChanges,
    collect_changes,
)
from truegap.compare.drivers import Driver, driver_blocks, driver_caveat, find_drivers
from truegap.compare.features import CaseFeatures, feature_columns
from truegap.core.cases import Pairs
from truegap.core.scores import Scores
from truegap.estimate.study import Study
from truegap.render.blocks import Block, Detail, Heading, Overview, Text
from truegap.render.result import HIDDEN, Result

# Nobody asks for the search for drivers, so it stays this strict however low the confidence level.
_MAX_DRIVER_ALPHA = 0.05


@dataclass(frozen=True, kw_only=True, repr=False)
class Explained(Result):
    """The fields that `Comparison` and `Scorecard` share to explain a gap.

    Attributes:
        drivers: The groups of cases whose gap differs from that of the rest, the strongest first.
        broken_answers: What happened to the new answers of the cases that broke.
        changed_cases: With `show_cases`, each case that changed on the first metric.
        changes: The changed cases of every metric, for a page. None if the cases are unpaired, or
            stayed in an engine.
        breakage: What the broken cases have in common.
        driver_caveat: A sentence on the drivers' gaps, if the verdict is on another kind of gap.
        run_dates: A phrase for each version that says when it ran.
        several_metrics: Whether more than one metric was compared.
    """

    drivers: tuple[Driver, ...] = ()
    broken_answers: tuple[Symptom, ...] = ()
    changed_cases: tuple[Change, ...] | None = None
    changes: ChangedCases | None = field(default=None, metadata=HIDDEN, compare=False)
    breakage: Breakage | None = field(default=None, metadata=HIDDEN)
    driver_caveat: str = field(default="", metadata=HIDDEN)
    run_dates: tuple[str, ...] = field(default=(), metadata=HIDDEN)
    several_metrics: bool = field(default=False, metadata=HIDDEN)

    def blocks(self, text: bool = True) -> list[Block]:
        """Everything to show, with the dates of the runs in the overview."""
        blocks = super().blocks(text)
        # Without text, the blocks come from this method on a redacted copy, and so have the dates.
        if not text:
            return blocks
        return [self._dated(block) if isinstance(block, Overview) else block for block in blocks]

    def why(self) -> Iterator[Block]:
        """The sections on the drivers and on the broken answers."""
        if drivers := [driver for driver in self.drivers if not driver.is_slice]:
            yield Heading("Where the gap differs")
            if self.driver_caveat:
                yield Text(self.driver_caveat)
            yield from driver_blocks(drivers, self.several_metrics)
        if self.breakage and (findings := tuple(self.breakage.blocks())):
            on = f" on {self.breakage.metric}" if self.several_metrics else ""
            section = (Heading(f"What broke{on}"), *findings)
            # A terminal leaves the section out unless the broken cases are the main finding.
            yield Detail(section, section if self.breakage.outnumber_fixed or self.drivers else ())

    def case_list(self) -> Iterator[Block]:
        """The changed cases: always on a page, and elsewhere with `--show-cases`."""
        if self.changes:
            listed = (self.changes.examples(self.changed_cases),) if self.changed_cases else ()
            yield Detail((self.changes.explorer(),), instead=listed)

    def to_frame(self) -> pl.DataFrame:
        """The cases that `--show-cases` lists; with several metrics or no pairs, the metrics."""
        if self.several_metrics or self.changes is None:
            return super().to_frame()
        return self.changes.frame()

    def _dated(self, overview: Overview) -> Overview:
        lines = filter(None, (overview.subject, *self.run_dates))
        return replace(overview, subject="\n".join(lines))


def explain(metrics: Sequence[tuple[Study, Pairs]], show_cases: bool) -> dict[str, Any]:
    """Work out the fields of `Explained`.

    Args:
        metrics: Each metric's study and counted cases, the deciding metric first.
        show_cases: Whether to list the changed cases in the JSON and the terminal.

    Returns:
        Keyword arguments for a subclass of `Explained`.
    """
    first, pairs = metrics[0]
    fields = {"several_metrics": len(metrics) > 1, "run_dates": tuple(_run_dates(first.scores))}
    if first.scores.aggregated or not pairs.paired:
        return fields
    studies = [study for study, _ in metrics]
    by_metric = [MetricChanges.of(study, pairs) for study, pairs in metrics]
    drivers = list(_drivers(metrics))
    filters = [
        CaseFilter("Driver", driver.value, cases, driver.column)
        for driver, cases in drivers
        if not driver.is_slice
    ]
    # The broken answers are those of the first metric that broke more cases than it fixed.
    worst = next((index for index, metric in enumerate(by_metric) if _mostly_broke(metric)), 0)
    breakage, symptom_filters = examine_broken(
        by_metric[worst], studies[worst].scores, studies[worst].estimator.row_labels()
    )
    changes = collect_changes(studies, by_metric, filters + symptom_filters, show_cases)
    listed = tuple(Change(*row) for row in changes.frame().iter_rows()) if show_cases else None
    return fields | {
        "drivers": tuple(driver for driver, _ in drivers),
        "driver_caveat": driver_caveat(first),
        "broken_answers": breakage.symptoms if breakage else (),
        "breakage": breakage,
        "changed_cases": listed,
        "changes": changes,
    }


def _drivers(metrics: Sequence[tuple[Study, Pairs]]) -> Iterator[tuple[Driver, pl.Series]]:
    """Each metric's drivers, with the ids of their cases that changed."""
    names = [study.scores.metric.name for study, _ in metrics]
    if not (columns := feature_columns(metrics[0][0].scores, names)):
        return
    features = None
    # Only a mean is a sum of its groups' contributions.
    for study, pairs in (metric for metric in metrics if metric[0].estimator.averages):
        if features is None or not features.describes(pairs):
            features = CaseFeatures(study.scores, pairs, columns)
        alpha = min(study.method.alpha, _MAX_DRIVER_ALPHA) / len(metrics)
        for driver, inside in find_drivers(study, pairs, features, alpha):
            changed = (pairs.differences != 0) & pl.Series(inside)
            yield driver, pairs.old.frame["case"].filter(changed)


def _mostly_broke(metric: MetricChanges) -> bool:
    return 2 * int((metric.cases["gain"] < 0).sum()) > metric.cases.height


def _run_dates(scores: Scores) -> Iterator[str]:
    """When each version ran, if the input gives its date in the unambiguous ISO form."""
    if "date" in scores.frame:
        for version in scores.versions:
            first = (scores.frame["version"] == version).arg_max()
            if day := re.match(r"\d{4}-\d\d-\d\d", str(scores.frame["date"][first or 0])):
                yield f"{version} ran on {day[0]}"
