"""Spreadsheet workbooks."""

import io
import re
import zipfile
from datetime import timedelta

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from truegap.errors import Ambiguous, InputError, listing, quoted
from truegap.formats import limits
from truegap.formats.files.archive import FAULTS
from truegap.formats.files.header import TOP, body, column_names, find_header
from truegap.formats.table import Table
from truegap.spec.names import match_name


def workbook_table(data: bytes, name: str, stem: str, sheet: str | None = None) -> Table:
    try:
        _check_extent(data, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = book.sheet_names
        if sheet is not None:
            if (found := match_name(sheet, titles)) is None:
                raise InputError(f"{name} has no sheet {quoted(sheet)}, only {listing(titles)}.")
            titles = [found]
        read = (book.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
        sheets = {
            one.name: [list(map(_text, row)) for row in one.to_python(skip_empty_area=False)]
            for one in read
            if one.height
        }
    except InputError:
        raise
    except (CalamineError, *FAULTS) as error:
        raise InputError(f"{name} is a damaged workbook ({error}). Save it again.") from None
    if not sheets:
        raise InputError(f"{name} is empty.")
    headers = {title: find_header(rows[:TOP]) for title, rows in sheets.items()}
    # A sheet of remarks or charts names no role.
    tables = [title for title, ((roles, _, _), _) in headers.items() if roles] or list(sheets)
    if len(tables) > 1:
        raise Ambiguous.among(f"{name} has tables on several sheets", "sheet", tables)
    [title] = tables
    rows, place = sheets[title], headers[title][1]
    schema = dict.fromkeys(column_names(rows[:TOP], place, name), pl.String)
    frame = pl.DataFrame(
        [[cell or None for cell in row] for row in rows[place + 1 :]], schema, orient="row"
    )
    frame, locate, notes = body(frame, name, lambda row: f"sheet {title}, row {place + row + 2}")
    return Table(frame, name, f"workbook, sheet {title}", locate, stem, notes=notes)


def _text(cell: object) -> str:
    """A workbook holds every number as a float, and an id of 7 must not become 7.0."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _check_extent(data: bytes, name: str) -> None:
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.namelist():
            if not member.startswith("xl/worksheets/"):
                continue
            columns, rows = {b"A"}, 0
            for found in re.finditer(
                rb'<c [^<>]{0,99}?r="([A-Z]{1,9})(\d{1,12})"', archive.read(member)
            ):
                columns.add(found[1])
                rows = max(rows, int(found[2]))
            last = max(columns, key=lambda letters: (len(letters), letters))
            width = sum((letter - 64) * 26**power for power, letter in enumerate(last[::-1]))
            if rows * width > limits.SHEET_CELLS:
                raise InputError(
                    f"{name} has a sheet that reaches to {last.decode()}{rows}, past the limit of "
                    f"{limits.SHEET_CELLS:,} cells. Delete any stray far cell, or save it as CSV."
                )
