"""CSV and TSV."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

import polars as pl

from truegap.errors import InputError
from truegap.formats.files.header import TOP, body, column_names, find_header
from truegap.formats.files.text import to_utf8
from truegap.formats.table import Table

_SEPARATORS = {",": "CSV", ";": "CSV", "\t": "TSV", "|": "CSV"}
_HEAD = 2**17


def delimited_table(data: bytes, name: str, stem: str) -> Table:
    data = to_utf8(data, name)
    # A long answer is a legal cell; the size of the file is limited elsewhere.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    tops = {mark: list(islice(_rows(data[:_HEAD], mark), TOP)) for mark in _SEPARATORS}
    # The separator is the one under which the header looks most like one.
    separator = max(tops, key=lambda mark: find_header([row for _, row in tops[mark]])[0])
    top = [row for _, row in tops[separator]]
    place = find_header(top)[1]
    schema = dict.fromkeys(column_names(top, place, name), pl.String)

    def locate(row: int) -> str:
        return f"line {next(islice(_rows(data, separator), place + 1 + row, None))[0]}"

    frame = pl.DataFrame(schema=schema)
    if len(top) > place + 1:
        start = tops[separator][place + 1][0]
        regular = _regular(data, separator, start, schema)
        frame = _typed_by_hand(data, separator, place, schema, name) if regular is None else regular
    frame, locate_kept, notes = body(frame, name, locate)
    form = _SEPARATORS[separator]
    return Table(frame, name, form, locate_kept, stem, decimal_comma=separator == ";", notes=notes)


def _rows(data: bytes, separator: str, name: str | None = None) -> Iterator[tuple[int, list[str]]]:
    """Each row and the line that it starts on. With the file's `name`, bad quoting is refused."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace", newline="")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=bool(name))
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'{name}, line {line}: a quote (") opens a cell and does not close it. Write a quote '
            'inside a quoted cell twice (""). If the file was cut short, export it again.'
        ) from None


def _regular(
    data: bytes, separator: str, line: int, schema: dict[str, type[pl.String]]
) -> pl.DataFrame | None:
    """The rows from `line` on, quickly; None unless they are as a program writes them."""
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        return None
    try:
        frame = pl.read_csv(
            data, has_header=False, separator=separator, skip_lines=line - 1, schema=schema
        )
    except pl.exceptions.PolarsError:
        return None
    # polars would take the quotes of a cell that follows a space as part of its text.
    return None if b'"' in data and f'{separator} "'.encode() in data else frame


def _typed_by_hand(
    data: bytes, separator: str, place: int, schema: dict[str, type[pl.String]], name: str
) -> pl.DataFrame:
    """The rows as a spreadsheet would read them, or the line that it could not."""
    width = len(schema)
    columns: list[list[str | None]] = [[] for _ in schema]
    for line, row in islice(_rows(data, separator, name), place + 1, None):
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"{name}, line {line}: the row has {len(row)} cells, and the header has {width}. "
                f"Put quotes around a cell that holds {separator!r}"
                + (", or write decimals with a point." if separator == "," else ".")
            )
        for at, column in enumerate(columns):
            column.append(row[at] or None if at < len(row) else None)
    return pl.DataFrame(columns, schema, orient="col")
