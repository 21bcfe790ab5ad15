"""The four steps that every command takes: read, resolve, analyse and render."""

from collections.abc import Callable
from typing import Any, TypeVar

R = TypeVar("R")


def under_every_reading(question: Callable[..., R], sources: Any, given: Any) -> R:  # TRANSITIONAL
    from truegap.pipeline.legacy import under_every_reading

    return under_every_reading(question, sources, given)  # type: ignore[type-var]
