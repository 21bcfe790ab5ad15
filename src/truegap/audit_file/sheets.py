"""A sheet on disk, CSV or xlsx, whose every cell stays text."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from truegap.errors import InputError
from truegap.files import FileName, replacing
from truegap.formats.files.formulas import inert

Row = Sequence[str]
# A spreadsheet holds no more in a cell.
LONGEST_CELL = 32_000
_WIDTHS = {"item": 17, "question": 42, "reference": 30, "answer": 70, "label": 13}


def sheet_id(item: str, rubric: int) -> str:
    """An item's id on a sheet, which carries the version of the rubric through any sorting."""
    return f"{item}-{rubric}"


def split_id(cell: str) -> tuple[str, int]:
    """
    >>> split_id(" KFQVKFQVKFQV-2"), split_id("nonsense")
    (('kfqvkfqvkfqv', 2), ('', 0))
    """
    found = re.fullmatch(r"([a-z]{12})-([0-9]{1,6})", cell.strip().lower())
    return (found[1], int(found[2])) if found else ("", 0)


def write_sheet(path: FileName, header: Row, rows: Sequence[Row], choices: Row = ()) -> None:
    """`choices` are offered in a workbook's column "label"."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise InputError(f"Cannot tell which kind of sheet {path} is. End it in .csv or .xlsx.")
    cells = [[_fitted(cell) for cell in row] for row in (header, *rows)]
    with replacing(path) as draft:
        if suffix == ".xlsx":
            _workbook(draft, cells, choices)
            return
        columns = dict.fromkeys(cells[0], pl.String)
        frame = pl.DataFrame(
            [[cell or None for cell in row] for row in cells[1:]], columns, orient="row"
        )
        # Without the byte-order mark, Excel would not read it as UTF-8.
        draft.write_bytes(inert(frame).write_csv(line_terminator="\r\n").encode("utf-8-sig"))


def _fitted(cell: str) -> str:
    cell = cell.replace("\0", "\N{REPLACEMENT CHARACTER}")
    return cell if len(cell) <= LONGEST_CELL else f"{cell[:LONGEST_CELL]} [cut short]"


def _workbook(path: Path, cells: Sequence[Row], choices: Row) -> None:
    import xlsxwriter

    header, last = cells[0], len(cells) - 1
    with path.open("wb") as file, xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet("labels")
        plain = {"valign": "top", "num_format": "@"}
        wrapped, flat = book.add_format({**plain, "text_wrap": True}), book.add_format(plain)
        blank = book.add_format({**plain, "bg_color": "#FFF8DC", "border": 1})
        bold = book.add_format({"bold": True, "bottom": 1})
        for column, name in enumerate(header):
            sheet.set_column(column, column, _WIDTHS.get(name, 30))
            sheet.write_string(0, column, name, bold)
            style = blank if choices and name == "label" else flat if name == "rubric" else wrapped
            for place, row in enumerate(cells[1:], 1):
                if row[column]:
                    sheet.write_string(place, column, row[column], style)
                else:
                    sheet.write_blank(place, column, None, style)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, last, len(header) - 1)
        if choices and last:
            at = header.index("label")
            rule = {"validate": "list", "source": list(choices), "show_error": False}
            sheet.data_validation(1, at, last, at, rule)
