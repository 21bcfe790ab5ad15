"""Suites in one table, where metrics that are alike are pooled and no others."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from truegap.errors import InputError, quoted
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.roles import key


def bare_name(typed: str) -> str:
    """What a column would be called, for a `--metric` that may give a direction."""
    return key(re.sub(r"(?i):(lower|higher)$", "", typed))


def pooled(suites: Mapping[str, Scores], versions: tuple[str, str], named: list[str]) -> Scores:
    """One table, with a column for each kind of metric that is empty in suites that lack it."""
    kinds = _kinds(suites, named)
    cluster = next(filter(None, (scores.cluster for scores in suites.values())), None)
    frames, origins, unfinished = [], list[Any](), set[str]()
    for suite, scores in suites.items():
        names = dict(zip(scores.versions, versions, strict=True))
        frame = scores.frame.rename({"suite": "metadata.suite"}, strict=False)
        values = [frame[own[suite].column].alias(one.column) for one, own in kinds if suite in own]
        frame = frame.select(pl.exclude("^_metric .*$")).with_columns(
            *values,
            case=f"{suite}/" + pl.col("case"),
            version=pl.col("version").replace_strict(names),
            suite=pl.lit(suite),
            _suite=pl.lit(suite),
            _origin=pl.col("_origin") + len(origins),
        )
        if cluster and cluster not in frame:
            frame = frame.with_columns(pl.col("case").alias(cluster))
        frames.append(frame)
        origins += scores.origins
        unfinished |= {names[version] for version in scores.unfinished}
    first, metrics = next(iter(suites.values())), [metric for metric, _ in kinds]
    frame = pl.concat(frames, how="diagonal_relaxed")
    everywhere = all(one.first_decides and suite in kinds[0][1] for suite, one in suites.items())
    return replace(
        first,
        frame=frame.with_columns(score=pl.col(metrics[0].column)),
        versions=versions,
        metric=metrics[0],
        others=tuple(metrics[1:]),
        first_decides=bool(named) or everywhere,
        origins=tuple(origins),
        names={
            own: column
            for scores in suites.values()
            for own, column in scores.names.items()
            if own != "suite"
        },
        notes=tuple(dict.fromkeys(note for scores in suites.values() for note in scores.notes)),
        ordered=True,
        unpairable=next(filter(None, (scores.unpairable for scores in suites.values())), None),
        unfinished=tuple(sorted(unfinished)),
        cluster=cluster,
        left_out={
            f"{metric} of {suite}": tuple(versions[one.versions.index(name)] for name in lacking)
            for suite, one in suites.items()
            for metric, lacking in one.left_out.items()
        },
    )


def _kinds(
    suites: Mapping[str, Scores], named: list[str]
) -> list[tuple[Metric, dict[str, Metric]]]:
    """Each kind of metric, and its form in each suite. Alike are name, scale and direction."""
    groups: dict[tuple[object, ...], dict[str, Metric]] = {}
    for suite, scores in suites.items():
        for one in scores.metrics:
            kind = key(one.name), one.scale.bounds, one.scale.lower_is_better, one.statistic
            groups.setdefault(kind, {})[suite] = one
    found = [str(kind[0]) for kind in groups]
    order = [key(typed) if key(typed) in found else bare_name(typed) for typed in named]
    for typed, name in zip(named, order, strict=True):
        if not any(one == name or one.endswith(name) for one in found):
            raise InputError(f"--metric names {quoted(typed)}, which no suite has.")
    kinds = sorted(groups, key=lambda kind: [*order, kind[0]].index(kind[0]))
    return [(_joined(groups[kind], found.count(str(kind[0])) > 1), groups[kind]) for kind in kinds]


def _joined(own: Mapping[str, Metric], name_is_shared: bool) -> Metric:
    first = next(iter(own.values()))
    name = f"{first.name} ({', '.join(own)})" if name_is_shared else first.name
    scale = replace(first.scale, pass_fail=all(one.scale.pass_fail for one in own.values()))
    return replace(first, name=name, scale=scale, column=f"_metric {name}")
