"""The cases that a new version fixed and broke."""

import polars as pl

from truegap.analysis.study import Study
from truegap.results.comparison import Change
from truegap.scores.pairs import Pairs

# How many fixed cases, and how many broken ones, a report lists unless all are asked for.
LISTED = 100
_TEXTS = ("question", "reference", "answer")


def gains(study: Study, pairs: Pairs) -> pl.Series:
    """How much each paired case improved."""
    return pairs.differences * study.scores.scale.direction


def changes(study: Study, pairs: Pairs, everything: bool) -> tuple[Change, ...]:
    """Broken cases and then fixed ones, the largest changes first."""
    if study.scores.aggregated or not pairs.paired:
        return ()
    old, new = pairs.old.frame, pairs.new.frame
    gain = gains(study, pairs)
    frame = pl.DataFrame({"case": old["case"], "old": old["score"], "new": new["score"]})
    frame = frame.with_columns(fixed=gain > 0, size=-gain.abs()).filter(gain != 0)
    if not everything and frame.height > LISTED:
        kinds = frame.partition_by("fixed")
        frame = pl.concat(kind.bottom_k(LISTED, by=["size", "case"]) for kind in kinds)
    texts = _texts(study, pairs, frame["case"])
    listed = []
    for case, before, after, fixed, _ in frame.sort("fixed", "size", "case").iter_rows():
        sides = [texts.get((case, side.version), {}) for side in (pairs.old, pairs.new)]
        shared = [sides[0].get(name) or sides[1].get(name) or "" for name in _TEXTS[:2]]
        answers = [side.get("answer") or "" for side in sides]
        listed.append(
            Change(case, "fixed" if fixed else "broken", before, after, *shared, *answers)
        )
    return tuple(listed)


def _texts(study: Study, pairs: Pairs, ids: pl.Series) -> dict[tuple[str, str], dict[str, str]]:
    frame = study.scores.frame
    if not (present := [name for name in _TEXTS if name in frame]):
        return {}
    versions = [pairs.old.version, pairs.new.version]
    rows = frame.filter(pl.col("case").is_in(ids.implode()), pl.col("version").is_in(versions))
    rows = rows.select("case", "version", pl.col(present).cast(pl.String)).reverse()
    return {(row["case"], row["version"]): row for row in rows.iter_rows(named=True)}
