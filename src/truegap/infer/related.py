"""Cases that are related, as questions on one document are, and so count for less than one each."""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import erfc, sqrt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from truegap.errors import quoted
from truegap.infer.readings import Reading, understood
from truegap.render.blocks import Note
from truegap.scores.table import Scores
from truegap.spec.metric_names import is_expense, is_label, lower_by_name, words_of
from truegap.spec.roles import ROLES

_GROUP = re.compile(
    r"(doc|document|conversation|conv|dialog(ue)?|chat|session|thread|passage|article|context"
    r"|paragraph|page|paper|story|table|database|db|repo|repository|file|image|video|audio|user"
    r"|customer|patient|speaker|author|ticket|template|scenario|group|parent|source|url)s?"
)
_ID = re.compile(r"id|uuid|key|hash|name|title|no|num|number|index|idx|path|text")
# The kinds of case that an eval is made of are all there are, and were not drawn from more.
_SLICE = re.compile(
    r"topic|category|subject|domain|language|lang|locale|task|suite|dataset|subset|split|type"
    r"|difficulty|level|tags?|intent|class|length|words|chars|date|time"
)
# A group's name is a reason of its own, so little evidence is asked of it: 25% is the usual level
# for a test of whether a source of variance may be ignored (Bancroft 1964). Any other column must
# show its effect plainly, and have too many values to be a slice.
NAMED_LEVEL, NAMED_GROUPS = 0.25, 5
_OTHER_LEVEL, _OTHER_GROUPS = 0.01, 15


def names_a_group(column: str) -> bool:
    """
    >>> names_a_group("metadata.document_id"), names_a_group("user_language")
    (True, False)
    """
    words = [word for word in words_of(column) if not _ID.fullmatch(word)]
    return bool(words and _GROUP.fullmatch(words[-1]))


def with_cluster(
    scores: Scores, versions: tuple[str, ...], taken: set[str | None], paired: bool
) -> Scores:
    """The scores with the column, if any, along which the changes among `versions` go together.

    Unless they are `paired`, it is the scores themselves that must.
    """
    if "cluster" in scores.frame:
        return replace(scores, cluster="cluster")
    columns = [column for column in _candidates(scores) if column not in taken]
    if not columns:
        return scores
    rows = scores.only(versions).frame
    unnamed = sum(not names_a_group(column) for column in columns)
    found = {}
    for column in columns:
        level = NAMED_LEVEL if names_a_group(column) else _OTHER_LEVEL / unnamed
        tests = [*_tests(rows, column, [one.column for one in scores.metrics], paired)]
        if tests and min(chance for _, chance, _ in tests) < level / len(tests):
            found[column] = max(tests)
    if not found:
        return scores
    column = max(found, key=found.__getitem__)
    name = next((own for own, known in scores.names.items() if known == column), column.strip("()"))
    what = "changes" if paired and len(versions) > 1 else "scores"
    because = f"{what} go together within each of its {found[column][2]:,} groups"
    understood(Reading("The cluster", quoted(name), because, {"cluster": name}))
    message = (
        f"Cases were clustered by {quoted(name)}, since {because}. If they are unrelated, add "
        "--cluster none."
    )
    group = pl.col(column).cast(pl.String).str.strip_chars().replace("", None)
    frame = scores.frame
    if frame.select(group.null_count()).item():
        frame = frame.with_columns(group.max().over("case").fill_null("case " + pl.col("case")))
    notes = (*scores.notes, Note("clustered", message))
    return replace(scores, frame=frame, cluster=column, notes=notes)


def _candidates(scores: Scores) -> Iterator[str]:
    """The columns that, by their names and first cells, could be the ids of groups."""
    measured = {scores.find(metric.name) for metric in scores.metrics}
    for column in scores.frame.columns:
        if column in ROLES or column in measured or column.startswith("_"):
            continue
        cells, named = scores.frame[column], names_a_group(column)
        if cells.dtype != pl.String and not cells.dtype.is_integer():
            continue
        if not named:
            measure = is_expense(column) or is_label(column) or lower_by_name(column) is not None
            if measure or any(map(_SLICE.fullmatch, words_of(column))):
                continue
            first = cells.head(200).cast(pl.String)
            if first.str.contains(r"^-?\d*[.,]\d+$").any() or (first.str.len_bytes() > 200).any():
                continue
        if cells.hash().n_unique() >= (NAMED_GROUPS if named else _OTHER_GROUPS):
            yield column


def _tests(
    rows: pl.DataFrame, column: str, metrics: list[str], paired: bool
) -> Iterator[tuple[float, float, int]]:
    """For each metric: how many times the usual variance the groups have, the chance of as much
    by luck, and the number of groups. Nothing, unless the column puts whole cases into groups."""
    case = pl.col("case").hash()
    group = pl.col(column).cast(pl.String).replace("", None)
    rows = rows.select(
        "version", *metrics, case=case, group=pl.when(group.is_not_null()).then(group.hash())
    )
    groups = rows.group_by("case").agg(pl.col("group").max(), least=pl.col("group").min())
    if (groups["group"] != groups["least"]).any():
        return
    groups = groups.select("case", pl.col("group").fill_null(pl.col("case")).rank("dense") - 1)
    if groups["group"].n_unique() == groups.height:
        return
    means = rows.group_by("case", "version").agg(pl.col(metrics).mean()).join(groups, on="case")
    for metric in metrics:
        scored = means.select("case", "version", "group", value=metric).drop_nulls()
        versions, value = scored["version"].n_unique(), pl.col("value")
        shared = scored.filter(pl.len().over("case") == versions)
        changes = paired and versions > 1 and not shared.is_empty()
        if changes:
            scored = shared.with_columns(value - value.mean().over("case"))
        parts = [
            _squares(part["value"].to_numpy(), part["group"].to_numpy().astype(np.intp))
            for part in scored.partition_by("version")
        ]
        between, within, above, below = np.sum(parts, axis=0) if parts else np.zeros(4)
        if above and below and between > 1e-12 * (between + within) > 0:
            # The changes of a case sum to 0 over its versions, so one version adds nothing.
            free = (versions - 1) / versions if changes else 1
            ratio = between / above / max(within / below, 1e-12 * between)
            yield ratio, f_tail(ratio, above * free, below * free), scored["group"].n_unique()


def _squares(values: NDArray[np.float64], groups: NDArray[np.intp]) -> tuple[float, ...]:
    """The sums of squares between and within groups, and the degrees of freedom of each."""
    values = values - values.mean()
    sizes, sums = np.bincount(groups), np.bincount(groups, values)
    between = float((sums[sizes > 0] ** 2 / sizes[sizes > 0]).sum())
    count = int((sizes > 0).sum())
    return between, float(values @ values) - between, count - 1, len(values) - count


def f_tail(ratio: float, above: float, below: float) -> float:
    """The upper tail of the F distribution, by its cube root, which is near normal (Paulson 1942).

    >>> round(f_tail(2.348, 10, 20), 2)
    0.05
    """
    top, bottom, root = 2 / (9 * above), 2 / (9 * below), ratio ** (1 / 3)
    return erfc(((1 - bottom) * root - (1 - top)) / sqrt(2 * (top + bottom * root**2))) / 2
