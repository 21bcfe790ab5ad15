"""What each column holds, and which could be the score."""

from collections.abc import Iterator

import polars as pl

from truegap.errors import InputError
from truegap.formats.table import NO_METRIC, Table
from truegap.infer.metrics import measure
from truegap.infer.tidy import Tidy
from truegap.results.description import ColumnSeen, MetricSeen
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.private import TEXT_ROLES
from truegap.spec.roles import ROLES, find_roles

_FEW, _SHORT = 6, 24


def columns_of(tables: list[Table], parts: list[Tidy]) -> tuple[ColumnSeen, ...]:
    """Without `parts`, the tables could not be read, and a role is only what a name suggests."""
    roles: dict[str, str] = {}
    cells: dict[str, list[pl.Series]] = {}
    for table in tables:
        for column in table.frame:
            cells.setdefault(column.name, []).append(column.cast(pl.String))
        roles |= {column: role for role, column in table.roles.items() if role != "score"}
        if not parts and not table.roles:
            found = find_roles(table.frame.columns, ())
            roles |= {name: role + "?" for role, names in found.items() for name in names}
    for layout in (part.layout for part in parts):
        roles |= {column: role for role, column in layout.roles.items()}
        roles |= {} if layout.first_decides else dict.fromkeys(layout.others, "score")
        roles |= dict.fromkeys(layout.case, "case") | dict.fromkeys(layout.wide, "a version")
    return tuple(
        _column(name, roles.get(name), pl.concat(found).replace("", None).drop_nulls())
        for name, found in cells.items()
        if roles.get(name) != "content" and name != NO_METRIC
    )


def _column(name: str, role: str | None, cells: pl.Series) -> ColumnSeen:
    distinct = cells.hash().n_unique()
    roles = {role, *find_roles([name.rpartition(".")[2]], ())}
    # What a user or a model wrote stays out of a description.
    few = distinct <= min(_FEW, len(cells) // 2) and roles.isdisjoint(TEXT_ROLES)
    values = cells.unique().sort().to_list() if few else []
    shown = values if all(len(value) <= _SHORT for value in values) else []
    return ColumnSeen(name, role, len(cells), distinct, tuple(shown))


def metrics_of(parts: list[Tidy], scores: Scores) -> tuple[MetricSeen, ...]:
    """The metric in use, then a log's other metrics, or any other column of a table that fits."""
    named = [metric for part in parts for metric in part.table.metrics]
    others = named or [name for name in scores.columns if scores.find(name) not in ROLES]
    read = {
        one.name: MetricSeen(
            one.name, _scale(one), one is scores.metric or not scores.first_decides
        )
        for one in scores.metrics
    }
    return (
        *read.values(),
        *_usable(scores, [one for one in dict.fromkeys(others) if one not in read]),
    )


def _usable(scores: Scores, names: list[str]) -> Iterator[MetricSeen]:
    for name in names:
        try:
            if (column := scores.find(name)) and scores.frame[column].count():
                yield MetricSeen(name, _scale(measure(scores, name).metric), used=False)
        except InputError:
            continue


def _scale(metric: Metric) -> str:
    scale = metric.scale
    return f"{scale}, lower is better" if scale.lower_is_better else str(scale)
