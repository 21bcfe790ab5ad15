"""The metrics of a table of scores: the first, and any that stand beside it."""

from dataclasses import replace

import polars as pl

from truegap.errors import listing, quoted
from truegap.infer.metrics import find_metric, read_column, stated_direction, without_codes
from truegap.infer.tidy import Tidy
from truegap.infer.told import told_of, with_setting
from truegap.render.blocks import Note
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.metric_names import lower_by_name
from truegap.spec.options.option import several
from truegap.spec.roles import key


def with_metrics(scores: Scores, parts: list[Tidy]) -> Scores:
    """The scores with each metric read, once. `parts` are those of the sources that have any."""
    first = parts[0]
    named = several(scores.options.get("metric"))
    scores, others = (scores, named[1:]) if named else _in_every_file(scores, parts)
    decides = first.layout.first_decides or not others
    if not decides:
        scores = _told_of_all(scores, [first.metric, *others])
    told, values = told_of(scores.options, first.metric, main=decides), scores.frame["score"]
    values, told = without_codes(values, told, amount=False)
    stated = stated_direction(scores.origins, list(dict.fromkeys(part.metric for part in parts)))
    scale = first.table.scales.get(first.metric)
    metric, values = find_metric(
        values, first.metric, told, scores.where, stated, scale, main=decides
    )
    scores = replace(scores, frame=scores.frame.with_columns(values), metric=metric)
    if not others:
        return scores
    metric = replace(metric, column=f"_metric {metric.name}")
    found = {metric: values.alias(metric.column)}
    found |= dict(read_column(scores, name, "--metric") for name in others)
    frame = scores.frame.with_columns(found.values())
    metrics = list(found) if named else _not_of_the_case(frame, list(found))
    return replace(
        scores,
        frame=frame.with_columns(score=pl.col(metrics[0].column)),
        metric=metrics[0],
        others=tuple(metrics[1:]),
        first_decides=decides or len(metrics) == 1,
    )


def _in_every_file(scores: Scores, parts: list[Tidy]) -> tuple[Scores, list[str]]:
    """The scores with word of any metric that some file lacks, and the others after the first."""
    held = [{key(name): name for name in part.layout.others} for part in parts]
    left_out = {}
    for found, name in {k: name for own in reversed(held) for k, name in own.items()}.items():
        lacking = [part.origin for part, own in zip(parts, held, strict=True) if found not in own]
        if lacking:
            rows = pl.col("_origin").is_in([scores.origins.index(one) for one in lacking])
            left_out[name] = tuple(scores.frame.filter(rows)["version"].unique(maintain_order=True))
    notes = [
        Note("metrics_left_out", f"Left out {quoted(name)}, which {listing(versions, 3)} lacks.")
        for name, versions in left_out.items()
    ]
    shared = [name for found, name in held[0].items() if all(found in own for own in held)]
    return replace(scores, left_out=left_out, notes=(*scores.notes, *notes)), shared


def _told_of_all(scores: Scores, names: list[str]) -> Scores:
    """With no first among them, `--scale` is every metric's, and `--lower-is-better` is theirs
    whose direction nothing else gives."""
    options = scores.options
    for name in names:
        told, lower = told_of(options, name, main=False), options.get("lower_is_better")
        values: dict[str, object] = {}
        if options.get("scale") and told.scale is None:
            values["scale"] = options.get("scale")
        if lower is not None and told.lower_is_better is None and lower_by_name(name) is None:
            values["direction"] = "lower" if lower else "higher"
        if values:
            options = {**options, "metrics": with_setting(options, name, values)}
    return replace(scores, options=options)


def _not_of_the_case(frame: pl.DataFrame, metrics: list[Metric]) -> list[Metric]:
    """Less any column of unknown meaning that no version changes, as `is_hard` never would."""
    doubtful = [metric for metric in metrics if metric.direction_from is None]
    if not doubtful or frame["version"].n_unique() == 1:
        return metrics
    columns = pl.col(metric.column for metric in doubtful)
    varies = frame.group_by("case").agg(columns.max() != columns.min()).select(columns.any())
    kept = [one for one in metrics if one not in doubtful or varies[one.column].item()]
    return kept or metrics
