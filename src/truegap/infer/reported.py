"""Why a mean here is not the one that the harness printed."""

from collections.abc import Iterator

import polars as pl

from truegap.infer.tidy import Tidy
from truegap.render.blocks import Note


def differences(part: Tidy, names: dict[str | None, str]) -> Iterator[Note]:
    """`names` gives the name by which each of the log's versions goes."""
    said: set[str] = set()
    for reported in part.table.reported:
        if reported.metric != part.metric or (where := repr(reported.where)) in said:
            continue
        said.add(where)
        rows = part.frame
        for column, value in reported.where.items():
            rows = rows.filter(rows[part.names[column]] == value)
        ours = rows.group_by("case").agg(pl.col("score").mean())["score"].mean()
        if isinstance(ours, float) and abs(ours - reported.mean) > 5e-5:
            version = names.get(reported.where.get("version"), part.table.name)
            share = ours <= 1 and 0 <= reported.mean <= 1
            theirs, own = (f"{x:.1%}" if share else f"{x:.4g}" for x in (reported.mean, ours))
            if theirs != own:
                yield Note(
                    "harness_differs",
                    f"{part.table.format} reports {theirs} for {version}, whose scored cases "
                    f"average {own}: {reported.why}.",
                )
