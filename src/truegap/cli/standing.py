"""A team's standing choices for reading results, where a command reads none."""

from collections.abc import Collection, Mapping
from typing import Any

import click
from click.core import ParameterSource

from truegap.settings import READING

FOR_RESULTS = frozenset({*READING, "cluster", "missing"})


def without_settings(flags: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The flags, less those of `names` that came from `[tool.truegap]` and were not typed."""
    source = click.get_current_context().get_parameter_source
    return {
        name: value
        for name, value in flags.items()
        if name not in names or source(name) is not ParameterSource.DEFAULT_MAP
    }
