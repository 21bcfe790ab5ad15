"""What was inferred and why, and the options that would choose each rival reading."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from truegap.formats.table import Table

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Inference:
    """`what` was read as `value`. The options `pin` would say so outright.

    `rivals` has the options for each other value that is plausible. With `limits_only`, they
    matter only to a limit that is a share of the scale.
    """

    what: str
    value: str
    because: str
    pin: Options = field(default_factory=dict)
    rivals: Mapping[str, Options] = field(default_factory=dict)
    limits_only: bool = False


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
