"""From a gap to its cause: the drivers, the broken answers, and the changed cases."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from truegap.estimate.study import Study
from truegap.questions.compare import symptoms
from truegap.questions.compare.case_columns import CaseColumns
from truegap.questions.compare.changed import ChangedCases, Group, Moved
from truegap.questions.compare.drivers import by_proxy, find_drivers
from truegap.results.cases import Broken, Change
from truegap.results.drivers import SYMPTOMS, Driver
from truegap.scores.pairs import Pairs
from truegap.scores.table import Scores

# However low the confidence that was asked for, a scan that nobody asked for stays this strict.
_FALSE_ALARMS = 0.05


def explain(metrics: Sequence[tuple[Study, Pairs]], show_cases: bool) -> dict[str, Any]:
    """The fields of `Explained`, from each metric's counted cases, the deciding metric first."""
    study, pairs = metrics[0]
    fields: dict[str, Any] = {"several_metrics": len(metrics) > 1}
    fields["run_dates"] = tuple(_run_dates(study.scores))
    if study.scores.aggregated or not pairs.paired:
        return fields
    moved = tuple(_moved(*metric) for metric in metrics)
    drivers = list(_drivers(metrics))
    groups = [
        Group("Driver", one.column, one.value, cases) for one, cases in drivers if not one.is_slice
    ]
    # The first metric that lost more cases than it won is the one to explain.
    worst = next((one for one in moved if int(one.every["gain"].sign().sum()) < 0), moved[0])
    versions = pairs.old.version, pairs.new.version
    fields |= _breakage(worst, versions, groups)
    by = study.design.by and {v: k for k, v in study.scores.names.items()}.get(study.design.by)
    changes = ChangedCases(versions, moved, tuple(groups), by or study.design.by)
    if show_cases:
        fields["changed_cases"] = tuple(Change(*row) for row in changes.frame().iter_rows())
    return fields | {
        "drivers": tuple(driver for driver, _ in drivers),
        "by_proxy": by_proxy(study),
        "changes": changes,
    }


def _run_dates(scores: Scores) -> Iterator[str]:
    """When each version ran, where the input says so in a way that has one reading."""
    if "date" in scores.frame:
        for version in scores.versions:
            first = (scores.frame["version"] == version).arg_max()
            if day := re.match(r"\d{4}-\d\d-\d\d", str(scores.frame["date"][first or 0])):
                yield f"{version} ran on {day[0]}"


def _moved(study: Study, pairs: Pairs) -> Moved:
    scores, old, new = study.scores, pairs.old.frame, pairs.new.frame
    gain = study.changes(pairs) * scores.scale.direction
    cases = pl.DataFrame(
        {"case": old["case"], "old": old["score"], "new": new["score"], "gain": gain}
    )
    rows = scores.frame
    if (labels := _labels(study)) is not None:
        rows = rows.with_columns(_label=labels)
    return Moved(scores.metric.name, scores.scale, pairs.pass_fail, cases, rows)


def _labels(study: Study) -> pl.Series | None:
    if not study.corrected:
        return None
    from truegap.estimate.corrected.labelled import LabelCorrection

    found = study.estimator
    return found.labels.arrays.labels.values if isinstance(found, LabelCorrection) else None


def _drivers(metrics: Sequence[tuple[Study, Pairs]]) -> Iterator[tuple[Driver, pl.Series]]:
    """Each driver, and those of its cases that changed."""
    for study, pairs in metrics:
        # Only a mean is made of its groups' gaps. Cases that have no recall cannot drive it.
        if not study.estimator.averages:
            continue
        scored = {study.scores.find(other.scores.metric.name) for other, _ in metrics}
        alpha = min(study.method.alpha, _FALSE_ALARMS) / len(metrics)
        for driver, inside in find_drivers(study, CaseColumns(study.scores, pairs, scored), alpha):
            changed = (pairs.differences != 0) & pl.Series(inside)
            yield driver, pairs.old.frame["case"].filter(changed)


def _breakage(metric: Moved, versions: tuple[str, str], groups: list[Group]) -> dict[str, Any]:
    """What the broken cases have in common. Each finding is added to the explorer's `groups`."""
    columns = [*symptoms.text_columns(metric.rows), *({"_label"} & set(metric.rows.columns))]
    if not columns or (broken := metric.cases.filter(pl.col("gain") < 0)["case"]).is_empty():
        return {}
    rows = metric.rows.select("case", "version", "score", *columns)
    rows = rows.filter(pl.col("case").is_in(broken.implode()))
    if not metric.answered.issuperset(versions):
        rows = rows.drop("answer", strict=False)
    gain = pl.col("score") * metric.scale.direction
    # Of several tries, the old version's best is set against the new one's worst.
    old, new = (
        rows.filter(version=name)
        .sort("case", gain * sign, nulls_last=True, maintain_order=True)
        .unique("case", keep="first", maintain_order=True)
        for name, sign in zip(versions, (-1, 1), strict=True)
    )
    marks = symptoms.marked(old, new)
    found = symptoms.common(marks)
    groups += (
        Group("New answer", "", SYMPTOMS[one.change], new["case"].filter(marks[one.change]))
        for one in found
    )
    outnumber = 2 * len(broken) > metric.cases.height
    summary = Broken(metric.name, len(broken), outnumber, symptoms.reasons(new))
    if "_label" in new:
        # With pass/fail, what matters is whether people passed the new answer.
        before = old["score"] if metric.pass_fail else old["_label"].fill_null(old["score"])
        held = (new["_label"] - before) * metric.scale.direction >= 0
        groups.append(Group("People", "", "accept the new answer", new["case"].filter(held)))
        groups.append(Group("People", "", "agree with the grader", new["case"].filter(~held)))
        stretch = _stretch(old.filter(held), new.filter(held))
        summary = replace(summary, labelled=held.count(), cleared=int(held.sum()), stretch=stretch)
    return {"broken_answers": found, "breakage": summary}


def _stretch(old: pl.DataFrame, new: pl.DataFrame) -> float | None:
    """How many times as long the new answer typically is, where there are enough to say."""
    if new.height < 5 or not (lengths := symptoms.sizes(old, new)):
        return None
    middle = (lengths[1] / lengths[0].replace(0, None)).median()
    return middle if isinstance(middle, float) else None
