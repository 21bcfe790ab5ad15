"""The cases that a new version fixed and broke."""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from truegap.estimate.study import Study
from truegap.results.comparison import Change
from truegap.scores.pairs import Pairs
from truegap.scores.table import TEXTS

# How many fixed cases, and how many broken ones, a report lists unless all are asked for.
LISTED = 100


def gains(study: Study, pairs: Pairs) -> pl.Series:
    """How much each paired case improved."""
    return pairs.differences * study.scores.scale.direction


def changes(study: Study, pairs: Pairs, everything: bool) -> tuple[Change, ...]:
    """Broken cases and then fixed ones, the largest changes first."""
    if study.scores.aggregated or not pairs.paired:
        return ()
    gain = gains(study, pairs).to_numpy()
    old, new = pairs.old.frame, pairs.new.frame
    cases = pl.DataFrame(
        {"size": -abs(gain), "case": old["case"], "old": old["score"], "new": new["score"]}
    )
    listed: list[Change] = []
    kinds: dict[Literal["broken", "fixed"], int] = {"broken": -1, "fixed": 1}
    for kind, sign in kinds.items():
        changed = cases[np.flatnonzero(gain * sign > 0)]
        if not everything and changed.height > 20 * LISTED:
            changed = changed.bottom_k(LISTED, by=["size", "case"])
        rows = sorted(changed.rows())[: None if everything else LISTED]
        listed += (Change(case, kind, before, after) for _, case, before, after in rows)
    return _with_texts(study, pairs, tuple(listed))


def _with_texts(study: Study, pairs: Pairs, listed: tuple[Change, ...]) -> tuple[Change, ...]:
    frame = study.scores.frame
    if not (present := [name for name in TEXTS if name in frame]):
        return listed
    versions, ids = [pairs.old.version, pairs.new.version], [change.case for change in listed]
    rows = frame.filter(pl.col("case").is_in(ids), pl.col("version").is_in(versions))
    rows = rows.select("case", "version", pl.col(present).cast(pl.String)).reverse()
    texts = {(row["case"], row["version"]): row for row in rows.iter_rows(named=True)}

    def filled(change: Change) -> Change:
        old, new = (texts.get((change.case, version), {}) for version in versions)
        return replace(
            change,
            question=old.get("question") or new.get("question") or "",
            reference=old.get("reference") or new.get("reference") or "",
            old_answer=old.get("answer") or "",
            new_answer=new.get("answer") or "",
        )

    return tuple(map(filled, listed))
