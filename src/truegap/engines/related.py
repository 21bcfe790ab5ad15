"""Whether a column with a group's name marks related cases: a file's test, from aggregates."""

from collections.abc import Mapping

import narwhals as nw
import polars as pl

from truegap.engines.columns import Query, fetch
from truegap.errors import quoted
from truegap.infer.readings import Reading, understood
from truegap.infer.related import NAMED_GROUPS, NAMED_LEVEL, f_tail
from truegap.render.blocks import Note


def find_cluster(
    query: Query, columns: Mapping[str, str], versions: int, paired: bool
) -> tuple[str, Note] | None:
    """The user's name for the one of `columns`, if any, along which the changes go together."""
    changes = paired and versions > 1
    ratios = {name: _ratio(query, own, versions, changes) for name, own in columns.items()}
    if not any(ratios.values()):
        return None
    name = max(ratios, key=ratios.__getitem__)
    because = f"{'changes' if changes else 'scores'} go together within each of its groups"
    understood(Reading("The cluster", quoted(name), because, {"cluster": name}))
    message = (
        f"Cases were clustered by {quoted(name)}, since {because}. If they are unrelated, add "
        "--cluster none."
    )
    return name, Note("clustered", message)


def _ratio(query: Query, column: str, versions: int, changes: bool) -> float:
    """How many times the usual variance the groups have, or 0 if that may be luck."""
    score, group, size, total = map(nw.col, ("score", column, "size", "total"))
    ends = query.group_by("case").agg(first=group.min(), last=group.max())
    if fetch(ends.filter(nw.col("first") != nw.col("last")).select(nw.len())).item():
        return 0
    cases = query.drop_nulls("score").group_by("case", "version").agg(score.mean(), group.max())
    if changes:
        whole = cases.group_by("case").agg(middle=score.mean(), size=nw.len())
        cases = cases.join(whole.filter(size == versions), on="case")
        cases = cases.with_columns(score=score - nw.col("middle"))
    groups = cases.with_columns(square=score * score).group_by("version", column)
    sums = groups.agg(nw.col("square").sum(), total=score.sum(), size=nw.len())
    sides = sums.with_columns(explained=total * total / size).group_by("version")
    found = fetch(sides.agg(nw.col("square", "total", "size", "explained").sum(), count=nw.len()))
    found = found.cast(pl.Float64)
    between = float((found["explained"] - found["total"] ** 2 / found["size"]).sum())
    within = float((found["square"] - found["explained"]).sum())
    above, below = float((found["count"] - 1).sum()), float((found["size"] - found["count"]).sum())
    flat = between <= 1e-12 * float(found["square"].sum())
    if flat or not below or (found["count"] < NAMED_GROUPS).all():
        return 0
    ratio = between / above / max(within / below, 1e-12 * between)
    # The changes of a case sum to 0 over its versions, so one version adds nothing.
    free = (versions - 1) / versions if changes else 1
    return ratio if f_tail(ratio, above * free, below * free) < NAMED_LEVEL else 0
