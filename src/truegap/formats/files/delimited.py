"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from truegap.errors import InputError, quoted
from truegap.formats.files.header import TOP, body, column_names, find_header
from truegap.formats.files.text import to_utf8
from truegap.formats.table import Table

_SEPARATORS = {",": "CSV", ";": "CSV", "\t": "TSV", "|": "CSV"}
_HEAD = 2**17
_STRAY_QUOTE = re.compile(rb'(?m)(?:^|\t)"(?!(?:[^"\t\n]|"")*+"(?:\t|\r?$))')
Rows = list[tuple[int, list[str]]]


def delimited_table(data: bytes, name: str, stem: str, separator: str | None = None) -> Table:
    data = to_utf8(data, name)
    # A long answer is a legal cell; the size of the file is limited elsewhere.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    marks = _SEPARATORS if separator is None else [_mark(separator)]
    tops = {mark: list(islice(_rows(data[:_HEAD], mark), TOP)) for mark in marks}
    separator = _separator(tops)
    if separator == "\t" and _has_bare_quotes(data):
        data = _quoted_throughout(data)
        tops[separator] = list(islice(_rows(data[:_HEAD], separator), TOP))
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
    form = _SEPARATORS.get(separator, "CSV")
    return Table(frame, name, form, locate_kept, stem, decimal_comma=separator == ";", notes=notes)


def _mark(typed: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}.get(typed.lower(), typed)
    if len(mark.encode()) != 1 or mark in '" \r\n' or mark.isalnum():
        raise InputError(
            f"--separator is {quoted(typed)}. Give one mark, such as ; or the word tab."
        )
    return mark


def _separator(tops: dict[str, Rows]) -> str:
    """The mark under which the header looks most like one, unless that header is only part of a
    row of another table, as that of a Markdown table in an answer is."""
    headers = {mark: find_header([row for _, row in rows]) for mark, rows in tops.items()}

    def encloses(outer: str, inner: str) -> bool:
        (roles, worded, width), place = headers[outer]
        if not (worded and (roles or width > 2)):
            return False
        (start, header), line = tops[outer][place], tops[inner][headers[inner][1]][0]
        row = [row for first, row in tops[outer] if first <= line][-1]
        return start < line and row is not header and len(row) == len(header)

    marks = [mark for mark in tops if not any(encloses(other, mark) for other in tops)]
    return max(marks, key=lambda mark: headers[mark][0])


def _has_bare_quotes(data: bytes) -> bool:
    """Most programs write a TSV with no quoting, so that each line is a whole row."""
    if b'"' not in data or not _STRAY_QUOTE.search(data):
        return False
    return len({line.count(b"\t") for line in data.splitlines() if line.strip()}) == 1


def _quoted_throughout(data: bytes) -> bytes:
    return re.sub(rb"[^\t\r\n]++", _as_text, data)


def _as_text(cell: re.Match[bytes]) -> bytes:
    return b'"' + cell[0].replace(b'"', b'""') + b'"' if b'"' in cell[0] else cell[0]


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
