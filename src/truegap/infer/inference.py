"""What was inferred and why, and the options that would choose each rival reading."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from truegap.core.spec import Inference as Inference
from truegap.formats.table import Table

Options = Mapping[str, Any]


@dataclass
class Record:
    """The readings behind one answer. `tables` keeps the cells, as a pipe cannot be read twice."""

    readings: list[Inference] = field(default_factory=list)
    tables: dict[Hashable, tuple[object, list[Table]]] = field(default_factory=dict)


_RECORD: ContextVar[Record | None] = ContextVar("readings", default=None)


@contextmanager
def recording(record: Record) -> Iterator[Record]:
    token = _RECORD.set(record)
    try:
        yield record
    finally:
        _RECORD.reset(token)


def current_record() -> Record:
    return _RECORD.get() or Record()


def understood(reading: Inference) -> None:
    """Keep a reading for `describe` to show, and for the question to be put to its rivals."""
    if reading not in (readings := current_record().readings):
        readings.append(reading)


def note(inferences: Any) -> None:  # TRANSITIONAL
    for inference in inferences:
        understood(inference)
