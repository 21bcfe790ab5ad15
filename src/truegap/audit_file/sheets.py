"""Writing a labelling sheet as CSV or xlsx, so that every cell stays text, and its items' ids."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from truegap.audit_file.identity import FIRST, SECOND
from truegap.core.files import FileName, replacing
from truegap.core.messages import InputError
from truegap.formats.source import is_path
from truegap.formats.spreadsheets import escape_formulas

Row = Sequence[str]
# A cell holds 32,767 UTF-16 units, of which an emoji takes two. The rest is room for a remark.
_MAX_CELL_LENGTH = 32_000
_MAX_ROWS = 1_048_576
_COLUMN_WIDTHS = {"item": 17, "question": 42, "answer": 70, FIRST: 60, SECOND: 60, "label": 13}


def is_page(name: object) -> bool:
    """Whether a file `name` is that of an offline labelling page, and not of a sheet."""
    return is_path(name) and Path(name).suffix.lower() in (".html", ".htm")


def sheet_id(item: str, rubric: int) -> str:
    """An `item`'s id on a sheet. It includes the `rubric`'s version, which sorting cannot lose."""
    return f"{item}-{rubric}"


def split_id(cell: str) -> tuple[str, int]:
    """The item and the rubric version in a sheet's id `cell`, or `("", 0)` if it is no such id.

    >>> split_id(" KFQVKFQVKFQV-2"), split_id("nonsense")
    (('kfqvkfqvkfqv', 2), ('', 0))
    """
    match = re.fullmatch(r"([a-z]{12})-([0-9]{1,6})", cell.strip().lower())
    return (match[1], int(match[2])) if match else ("", 0)


def write_sheet(path: FileName, header: Row, rows: Sequence[Row], choices: Row = ()) -> None:
    """Write a `header` and `rows` to a CSV or xlsx file, as the end of `path` says.

    A workbook offers the `choices` in a drop-down list in its column "label".
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise InputError(
            f"Cannot tell which kind of sheet {path} is. End it in .csv, .xlsx or .html."
        )
    if suffix == ".xlsx" and len(rows) >= _MAX_ROWS:
        raise InputError(f"{len(rows):,} rows are more than a workbook holds. End {path} in .csv.")
    cells = [[_truncated(cell) for cell in row] for row in (header, *rows)]
    with replacing(path) as draft:
        if suffix == ".xlsx":
            draft.write_bytes(_workbook(cells, choices))
            return
        columns = dict.fromkeys(cells[0], pl.String)
        frame = pl.DataFrame(
            [[cell or None for cell in row] for row in cells[1:]], columns, orient="row"
        )
        # Without the byte-order mark, Excel would not read it as UTF-8.
        draft.write_bytes(
            escape_formulas(frame).write_csv(line_terminator="\r\n").encode("utf-8-sig")
        )


def is_too_long(cell: str) -> bool:
    """Whether the text of a `cell` has to be cut short to fit in a spreadsheet.

    >>> is_too_long("a" * 20_000), is_too_long("\N{ROCKET}" * 20_000)
    (False, True)
    """
    return len(cell.encode("utf-16-le")) > 2 * _MAX_CELL_LENGTH


def _truncated(cell: str) -> str:
    cell = cell.replace("\0", "\N{REPLACEMENT CHARACTER}")
    if not is_too_long(cell):
        return cell
    kept = cell.encode("utf-16-le")[: 2 * _MAX_CELL_LENGTH].decode("utf-16-le", "ignore")
    return f"{kept} [cut short]"


def _workbook(cells: Sequence[Row], choices: Row) -> bytes:
    import xlsxwriter

    header, last = cells[0], len(cells) - 1
    # It is built in memory, so that a full disk raises an ordinary OSError when it is saved.
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet("labels")
        plain = {"valign": "top", "num_format": "@"}
        wrapped, flat = book.add_format({**plain, "text_wrap": True}), book.add_format(plain)
        blank = book.add_format({**plain, "bg_color": "#FFF8DC", "border": 1})
        bold = book.add_format({"bold": True, "bottom": 1})
        for column, name in enumerate(header):
            sheet.set_column(column, column, _COLUMN_WIDTHS.get(name, 30))
            sheet.write_string(0, column, name, bold)
            style = blank if choices and name == "label" else flat if name == "rubric" else wrapped
            for place, row in enumerate(cells[1:], 1):
                if row[column]:
                    # XlsxWriter takes a text within <r> and </r> for markup of its own.
                    text = f"{row[column]} " if row[column].endswith("</r>") else row[column]
                    sheet.write_string(place, column, text, style)
                else:
                    sheet.write_blank(place, column, None, style)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, last, len(header) - 1)
        if choices and last:
            at = header.index("label")
            rule = {"validate": "list", "source": list(choices), "show_error": False}
            sheet.data_validation(1, at, last, at, rule)
    return file.getvalue()
