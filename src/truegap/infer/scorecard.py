"""The metrics of a table of scores: the first, and any that stand beside it."""

from dataclasses import replace

import polars as pl

from truegap.errors import listing, quoted
from truegap.infer.layout import Wanted
from truegap.infer.metrics import find_metric, read_column, stated_direction, without_codes
from truegap.infer.readings import Reading, understood
from truegap.infer.score_columns import may_be_metric
from truegap.infer.tidy import Tidy
from truegap.infer.told import named_in_settings, told_of, with_setting
from truegap.infer.units import refuse_thousandfold
from truegap.render.blocks import Note
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.metric_names import is_time, lower_by_name
from truegap.spec.options.option import several
from truegap.spec.roles import ROLES, key


def with_metrics(scores: Scores, parts: list[Tidy], wanted: Wanted) -> Scores:
    """The scores with each metric read, once. `parts` are those of the sources that have any."""
    first = parts[0]
    named = several(scores.options.get("metric"))
    scores, others = (scores, named[1:]) if named else _in_every_file(scores, parts)
    if wanted.several and not named:
        others += _of_the_team(scores, [first.metric, *others, *scores.left_out, *wanted.columns])
    decides = first.layout.first_decides or not others
    if not decides:
        scores = _told_of_all(scores, [first.metric, *others])
    told, values = told_of(scores.options, first.metric, main=decides), scores.frame["score"]
    values, told = without_codes(values, told, amount=False)
    if is_time(first.metric) and told.scale is None:
        refuse_thousandfold(values, scores.frame["version"], first.metric)
    stated = stated_direction(scores.origins, list(dict.fromkeys(part.metric for part in parts)))
    scale = first.table.scales.get(first.metric)
    metric, values = find_metric(
        values, first.metric, told, scores.where, stated, scale, main=decides
    )
    scores = replace(scores, frame=scores.frame.with_columns(values), metric=metric)
    if not (named or first.table.metrics or key(metric.name) == "score"):
        _doubt_unchanging(scores, [first.metric, *others, *wanted.columns])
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


def _of_the_team(scores: Scores, taken: list[str]) -> list[str]:
    """The columns that the settings name as metrics, beside those that are `taken`."""
    columns = {scores.find(name) for name in taken}
    settings = named_in_settings(scores.options, scores.columns)
    return [
        name for name, chooses in settings.items() if chooses and scores.find(name) not in columns
    ]


def _doubt_unchanging(scores: Scores, taken: list[str]) -> None:
    """A "rating" or "correct" that no version changes may be the truth, and not its grade."""
    frame, name = scores.frame, scores.metric.name
    free = [
        column
        for column in scores.columns
        if column not in taken and scores.find(column) not in ROLES and may_be_metric(column)
    ]
    if not free or len(scores.versions) == 1 or frame["score"].n_unique() == 1:
        return
    if _changing(frame, ["score"]):
        return
    numbers = {
        own: scores.frame[scores.column(own, "")].cast(pl.Float64, strict=False) for own in free
    }
    if rivals := _changing(frame.select("case", **numbers), free):
        choices = {quoted(own): {"metric": own} for own in rivals}
        because = "its name says so, though no version changes it"
        understood(Reading("The score", quoted(name), because, {"metric": name}, choices))


def _changing(frame: pl.DataFrame, columns: list[str]) -> list[str]:
    """Those of the columns that differ between the rows of some case."""
    values = pl.col(columns)
    differs = frame.group_by("case").agg(values.max() != values.min())
    return [column for column in columns if differs[column].any()]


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
    changing = _changing(frame, [metric.column for metric in doubtful])
    return [one for one in metrics if one not in doubtful or one.column in changing] or metrics
