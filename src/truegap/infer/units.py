"""Units of time, which must be the same for every version."""

import re

import polars as pl

from truegap.errors import InputError, listing

# A change of this many times is nearer to a change of unit than to any gain.
_THOUSANDFOLD = 300
_MILLISECONDS = re.compile(r"(?i)ms\W*$")
_SECONDS = re.compile(r"(?i)(seconds|[\W_]s)\W*$")


def refuse_other_units(names: set[str]) -> None:
    """Times that one column calls milliseconds cannot be set beside times with no stated unit."""
    if any(map(_MILLISECONDS.search, names)) and not all(map(seconds_in, names)):
        raise InputError(
            f"The columns {listing(sorted(names))} may be in different units. Give them one unit "
            "and one name."
        )


def seconds_in(column: str) -> float | None:
    """The seconds in one unit of a column, if its name says.

    >>> seconds_in("Latency (ms)"), seconds_in("latency_s"), seconds_in("latency")
    (0.001, 1.0, None)
    """
    return 0.001 if _MILLISECONDS.search(column) else 1.0 if _SECONDS.search(column) else None


def refuse_thousandfold(times: pl.Series, versions: pl.Series, name: str) -> None:
    """Seconds beside milliseconds, or "1.500" for 1,500, would read as a speed-up of 99.9%."""
    rows = pl.DataFrame({"time": times, "version": versions}).filter(times > 0)
    if rows.is_empty() or not (rows["time"] * _THOUSANDFOLD < rows["time"].max()).any():
        return
    middles = rows.group_by("version").agg(pl.median("time")).sort("time").rows()
    (fast, least), (slow, most) = middles[0], middles[-1]
    if _THOUSANDFOLD * least < most:
        raise InputError(
            f"The times seem to be in different units: a typical {name} is {least:g} in {fast}, "
            f"and {most:g} in {slow}.\nPut them in one unit, with no mark for thousands. If they "
            f'are, set scale = "0-inf" under [tool.truegap.metrics.{name}].'
        )
