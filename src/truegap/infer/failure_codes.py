"""Values that fit a scale, but may be a program's code for a failed grading.

Nothing in the row says so, and the value may well be a real score. It therefore stays a score, and
"not graded" becomes an alternative, which stops the analysis only if it changes the outcome.
"""

import re
from itertools import permutations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from truegap.core.names import key
from truegap.core.spec import Scale

_PASS_FAIL_NAME = re.compile(r"(is|was|did)?(pass(ed)?|correct|success(ful)?|(re)?solved|ok)")
# Fewer distinct values than this are a rubric's levels, which are always far apart.
_FEWEST_LEVELS = 4
# A rare value is one that at most this share of the scores have.
_RARE = 0.02
# The normal critical value for a one-sided test at 1%.
_Z = 2.326
# A sample of cases with this many rows shows any difference that is large enough to matter.
_ENOUGH_ROWS = 50_000


def possible_codes(values: pl.Series, name: str, scale: Scale, rows: pl.DataFrame) -> list[float]:
    """The values at one end of a metric's scale that do not belong with the rest.

    `rows` has each value's case and version.
    """
    if scale.pass_fail or not values.count():
        return []
    scored = values.drop_nulls().to_numpy()
    if 1 < scored.max() <= 10 and (codes := _above_the_rest(values, name, rows)):
        return codes
    if scale.low not in (-1, 0) or not scored.min() == scale.low < scored.max():
        return []
    rest = scored[scored != scale.low]
    if scale.low == -1:
        return [-1.0] if rest.min() == 0 else []
    # Zeros may lie below ratings that start at 1, if they are rare or outnumber the 1s.
    # Where lower is better, they are a count's best value.
    if (
        not scale.lower_is_better
        and scale.high in (5, 10)
        and 1 <= rest.min() < rest.max()
        and rest.max() >= 3
    ):
        zeros = len(scored) - len(rest)
        if zeros <= max(1, _RARE * len(scored)) or zeros > 2 * (rest < 2).sum():
            return [0.0]
    return [0.0] if _pile_misleads(values, rest, scale, rows) else []


def _above_the_rest(values: pl.Series, name: str, rows: pl.DataFrame) -> list[float]:
    """Whole numbers above a pass/fail column or above ratings up to 5, such as a 2 or a 9.

    A rubric of 0, 1 and 2 has such values too, but there they follow on from the rest, and every
    version earns them.
    """
    scored = values.drop_nulls().to_numpy()
    for top, most in ((1, 2 if _PASS_FAIL_NAME.fullmatch(key(name)) else 1), (5, 1)):
        codes, rest = np.unique(scored[scored > top]), scored[scored <= top]
        if not 0 < len(codes) <= most or (codes % 1).any() or len(levels := np.unique(rest)) < 2:
            continue
        is_named_pass_fail = most > 1 and len(scored) - len(rest) < (rest == 1).sum()
        is_apart = levels[-1] > top / 2 and codes[0] > top + 1
        is_one_sided = set(levels) == {0, top} and _some_version_lacks(values > top, rows)
        if is_named_pass_fail or is_apart or is_one_sided:
            return list(map(float, codes))
    return []


def _some_version_lacks(selected: pl.Series, rows: pl.DataFrame) -> bool:
    """Whether a version has none of the `selected` values, though it should have several."""
    versions = rows.select("version", has=selected).drop_nulls().group_by("version")
    _, shares, sizes = versions.agg(pl.mean("has"), size=pl.len())
    return ((shares == 0) & (sizes * shares.max() >= 3)).any()


def _pile_misleads(
    values: pl.Series, rest: NDArray[np.float64], scale: Scale, rows: pl.DataFrame
) -> bool:
    """Whether zeros lie far below the `rest`, and favour another version than those do.

    Many metrics give a wrong answer 0 and any other a high score, and fixing such answers is a
    plain gain. It is suspect if the version with fewer zeros is lower on the other cases, or if 0
    is the best score and only some versions ever earn it.
    """
    reach = 0.25 * (rest.max() if np.isfinite(scale.high) else np.median(rest))
    if (rest < reach).mean() > _RARE or len(np.unique(rest[:10_000])) < _FEWEST_LEVELS:
        return False
    if scale.lower_is_better and _some_version_lacks(values == 0, rows):
        return True
    value = pl.col("value")
    rows = rows.select(pl.col("case").hash(), "version", value=values)
    rows = rows.filter(pl.col("case") % (1 + rows.height // _ENOUGH_ROWS) == 0).drop_nulls()
    zeros = dict(rows.group_by("version").agg((value == 0).mean()).rows())
    others = rows.filter(value != 0)
    # Taking out each case's mean pairs the versions, if they share their cases.
    paired = others.filter(pl.len().over("case") > 1).with_columns(
        value - value.mean().over("case")
    )
    means = (others if paired.is_empty() else paired).group_by("version")
    sides = means.agg(value.mean(), error=value.std() / pl.len().sqrt()).drop_nulls().rows()
    return any(
        zeros[first] > zeros[second] and higher - lower > _Z * (error + other_error) + 1e-12
        for (first, higher, error), (second, lower, other_error) in permutations(sides, 2)
    )
