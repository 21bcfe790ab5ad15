"""The flags with which another command reads the same results in the same way."""

from collections.abc import Mapping
from typing import Any

from truegap.core.messages import Option, as_options
from truegap.core.options import ReadOptions, declared
from truegap.formats.source import is_path

_READING_OPTIONS = {*declared(ReadOptions), "cluster", "verdict_column", "order_column", "letters"}


def reading_options(options: Mapping[str, Any]) -> list[Option]:
    """Those of the `options` that say how to read the results, and that a shell can give.

    >>> print(*reading_options({"where": ["a=1"], "map": {"ok": 1}, "seed": 3}))
    --where a=1 --map ok=1
    """
    return as_options(
        {
            name: value
            for name, value in options.items()
            if name in _READING_OPTIONS and (name != "exclude" or is_path(value))
        }
    )
