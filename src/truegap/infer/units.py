"""The unit of time that a column's name states."""

import re

from truegap.errors import InputError, listing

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
