"""JSON and JSON Lines from any tool. Nested fields become dotted columns."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from truegap.errors import InputError, listing
from truegap.readers.table import Table
from truegap.readers.text import decode


def json_table(data: bytes, name: str, stem: str) -> Table:
    text = decode(data, name)
    # Numbers stay text, so that the ids 1.1 and 1.10 stay apart.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    values, lines = [], []
    for line, row in enumerate(text.split("\n"), 1):
        if row.strip():
            try:
                values.append(decoder.decode(row))
                lines.append(line)
            except json.JSONDecodeError as error:
                if values:
                    raise InputError(
                        f"{name}, line {line}: not valid JSON ({error.msg})."
                    ) from None
                break
    if not values:
        try:
            values = [decoder.decode(text)]
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {error.lineno}: not valid JSON ({error.msg})."
            ) from None
    digest = hashlib.sha256(data).hexdigest()
    if len(values) > 1:
        frame = record_frame(values, name)
        return Table(
            frame, name, "JSON Lines", lambda row: f"line {lines[row]}", stem, sha256=digest
        )
    frame = record_frame(_records(values[0], name), name)
    return Table(frame, name, "JSON", lambda row: f"record {row + 1}", stem, sha256=digest)


def _records(value: Any, name: str) -> list[Any]:
    if isinstance(value, list):
        return value
    lists = [
        key
        for key, item in value.items()
        if isinstance(item, list) and item and isinstance(item[0], dict)
    ]
    if len(lists) > 1:
        raise InputError(f"{name} holds several lists of records: {listing(lists)}.")
    if lists:
        return list(value[lists[0]])
    return [
        {"case": key, **(item if isinstance(item, dict) else {"score": item})}
        for key, item in value.items()
    ]


def record_frame(records: Iterable[Any], name: str) -> pl.DataFrame:
    rows = [
        dict(_flat(record if isinstance(record, Mapping) else {"score": record}))
        for record in records
    ]
    columns = dict.fromkeys(key for row in rows for key in row)
    return pl.DataFrame(
        {key: pl.Series([row.get(key) for row in rows], dtype=pl.String) for key in columns}
    )


def _flat(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", None if value is None else str(value)
