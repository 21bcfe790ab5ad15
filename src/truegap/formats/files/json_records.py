"""JSON and JSON Lines from any tool."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from io import BytesIO
from itertools import chain, islice
from typing import Any

from truegap.errors import InputError, quoted
from truegap.formats.files.json_shapes import Path, find_records, frame_records
from truegap.formats.files.json_stream import JsonStream
from truegap.formats.files.text import to_utf8
from truegap.formats.records import record_frame, stacked
from truegap.formats.source import Source
from truegap.formats.table import Table

_BATCH = 20_000


def json_table(source: Source, wanted: str | None, known: Callable[[list[str]], object]) -> Table:
    """`wanted` is the dotted path of the records, in an object that holds several lists.

    `known` tells whether names are those of a tool's columns.
    """
    name = source.name
    # A copy, since the line of a row is found only when an error needs it.
    source = replace(source, file=BytesIO(to_utf8(source.read(), name)))
    stream = _stream(source)
    if stream.peek() == "[" and wanted is None:
        items = (stream.value() for _ in stream.items())
        frames = [record_frame(batch, name) for batch in _batched(items)]
        if stream.peek():
            raise InputError(
                f"{stream.where}: more follows the end of the list. Write one list of records, or "
                "one record a line."
            )
        frame = stacked(frames, name)
        return Table(frame, name, "JSON", lambda row: _line_at(source, (row,)), source.stem)
    first = stream.value()
    if stream.peek():
        if wanted is not None:
            raise InputError(f"{name} has one record a line, so --records has nothing to choose.")
        batches = stream.batches()
        frames = [record_frame(one, name) for one in chain([[first, *next(batches)]], batches)]
        frame = stacked(frames, name)
        return Table(frame, name, "JSON Lines", lambda row: _line_of(source, row), source.stem)
    found = frame_records(first, known) or find_records(first, name, wanted)
    frame = stacked([record_frame(batch, name) for batch in _batched(iter(found.records))], name)
    return Table(
        frame,
        name,
        "JSON",
        lambda row: _line_at(source, found.path(row)),
        found.version or source.stem,
        notes=found.notes,
    )


def _stream(source: Source) -> JsonStream:
    # Numbers stay text, so that the ids 1.1 and 1.10 stay apart.
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_without_loss
    )
    return JsonStream(source, decoder)


def _without_loss(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(
            f"the key {quoted(key)} appears twice in one object, here or within. Keep one of "
            "them, or give the repeats of a case as a list."
        )
    return found


def _batched(records: Iterator[Any]) -> Iterator[list[Any]]:
    while batch := list(islice(records, _BATCH)):
        yield batch


def _line_of(source: Source, row: int) -> str:
    """Where a record of JSON Lines starts."""
    stream = _stream(source)
    for _ in range(row):
        stream.value()
    stream.peek()
    return f"line {stream.line}"


def _line_at(source: Source, path: Path) -> str:
    """Where the value at a path of keys and positions starts."""
    stream = _stream(source)
    for step in path:
        steps = stream.members() if stream.peek() == "{" else enumerate(stream.items())
        for here in steps:
            if here in (step, (step, None)):
                break
            stream.value()
    stream.peek()
    return f"line {stream.line}"
