"""CSV and TSV."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import reduce
from itertools import islice
from operator import or_

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from truegap.core.messages import Ambiguous, InputError, Note, Option, UserText, listing
from truegap.core.names import UNSCORED, WORDS, main_roles_named, match_name
from truegap.formats import limits
from truegap.formats.source import FAULTS, to_utf8
from truegap.formats.table import Table

# MERGED: Finding the table in a sheet: its header below any title, and its rows among the blanks.


Row = Sequence[str]
# A header is looked for among this many rows.
TOP = 50
_NUMBER = re.compile(r"[-+]?[\d.,]+%?")


def find_header(top: Sequence[Row]) -> tuple[tuple[int, bool, int], int]:
    """How much the likeliest of the first rows looks like a header, and its place.

    A title has fewer cells than the header, and a row of results names no role.

    >>> find_header([["Run of 3 May"], [], ["case", "v1", "v2"], ["q1", "1", "0"]])[1]
    2
    """
    best, widest = ((-1, False, 0), 0), 0
    for place, row in enumerate(top):
        filled = [cell.strip() for cell in row if cell.strip()]
        # Below a header, "Question id?" and "pass" are a question and its result.
        roles = main_roles_named(filled)
        if max(len(filled), 3) <= widest and any(map(_is_result, filled)):
            roles = 0
        indexed = len(filled) == len(row) - 1
        if len(filled) > widest or roles > 1:
            worded = len(filled) > 1 and not any(map(_is_result, filled))
            if (likeness := (roles, worded, len(filled))) > best[0]:
                best = likeness, place
        # pandas leaves the header's first cell empty, above its index.
        widest = max(widest, len(filled) + (len(filled) > 1 and not row[0].strip() and indexed))
    return best


def column_names(top: Sequence[Row], place: int, name: str) -> list[str]:
    """The header's names, each distinct. A first row that holds results is refused, not lost."""
    header = [" ".join(cell.split()) for cell in top[place]] if top else []
    if not any(header):
        raise InputError(f"{name} is empty.")
    if len(header) > limits.COLUMNS:
        raise InputError(
            f"{name} has over {limits.COLUMNS:,} columns, which is the limit. Give each answer a "
            "row, with its case, version and score."
        )
    below = {cell.strip().lower() for row in top[place + 1 :] for cell in row} & set(WORDS)
    marks = {"pass", "fail", "true", "false"} if below else set()
    if not main_roles_named(header) and any(
        _NUMBER.fullmatch(cell) or cell.lower() in below | marks for cell in header
    ):
        raise InputError(
            "{} has no header: its first row is {}. Add a row that names the columns, such as "
            "case, version, score.",
            name,
            listing(header, 5),
        )
    seen: Counter[str] = Counter()
    names = []
    for at, cell in enumerate(header):
        column = cell or f"column {at + 1}"
        while seen[column] or (column != cell and column in header):
            seen[cell] += 1
            column = f"{cell} ({seen[cell]})"
        seen[column] += 1
        names.append(column)
    return names


def body(
    frame: pl.DataFrame, name: str, locate: Callable[[int], str]
) -> tuple[pl.DataFrame, Callable[[int], str], tuple[Note, ...]]:
    """The rows below a header, less blank ones, repeats of the header, and closing remarks."""
    blank = [c for c in frame.columns if c.startswith("column ") and not _filled(frame[c]).any()]
    frame = frame.drop(blank[: frame.width - 1])
    # Only a row whose first cell is blank, or is the header's, needs a closer look.
    first = frame.to_series()
    suspects = (~_filled(first) | first.str.ends_with(first.name)).arg_true()
    if suspects.is_empty():
        return frame, locate, ()
    rows = frame[suspects]
    # In a table of one column, a pair of quotes is an empty score, and not an empty row.
    empty = ~reduce(or_, map(_filled if frame.width > 1 else pl.Series.is_not_null, rows))
    echo = pl.repeat(frame.width > 1, rows.height, eager=True)
    for column in (column for column in rows if not column.name.startswith("column ")):
        echo &= column.str.strip_chars(" \ufeff").eq_missing(column.name)
    keep = pl.repeat(True, frame.height, eager=True).scatter(suspects.filter(empty | echo), False)
    notes: tuple[Note, ...] = ()
    if remarks := _remarks(frame, suspects.filter(empty)):
        keep = keep.scatter(remarks, False)
        message = f"Left out the remarks below the table in {name}, from {locate(remarks[0])}."
        notes = (Note("summary_rows", message),)
    kept = keep.arg_true()
    return frame.filter(keep), lambda row: locate(kept[row]), notes


def _is_result(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in WORDS or cell.lower() in UNSCORED


def _remarks(frame: pl.DataFrame, blanks: pl.Series) -> list[int]:
    """The last few rows, if a blank row sets them off and each is a phrase on its own."""
    found: list[int] = []
    gaps = set(blanks.tail(TOP))
    settled = 0
    for row in range(frame.height - 1, max(frame.height - TOP, 0), -1):
        cells = [cell.strip() for cell in frame.row(row) if cell and cell.strip()]
        if row in gaps:
            settled = len(found)
        elif len(cells) == 1 < frame.width and " " in cells[0]:
            found.append(row)
        else:
            break
    return found[:settled][::-1]


def _filled(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() != "").fill_null(False)


# MERGED: CSV and TSV.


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
            "{} is {}. Give one mark, such as ; or the word tab.",
            Option("separator"),
            UserText(typed),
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


# MERGED: Spreadsheet workbooks.


def workbook_table(data: bytes, name: str, stem: str, sheet: str | None = None) -> Table:
    try:
        _check_extent(data, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = book.sheet_names
        if sheet is not None:
            if (found := match_name(sheet, titles)) is None:
                raise InputError(
                    "{} has no sheet {}, only {}.", name, UserText(sheet), listing(titles)
                )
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


# MERGED: Text in a CSV file that a spreadsheet would run as a formula, and the quote that stops
# it.


_LIVE = r"'*\s*[=+\-@\t\r]"
_NUMBER_FORMULAS = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def inert(frame: pl.DataFrame) -> pl.DataFrame:
    """A quote before each cell or heading that could be a formula. `as_written` undoes it.

    >>> inert(pl.DataFrame({"@a": ["=1+1", "-2"]})).to_dict(as_series=False)
    {"'@a": ["'=1+1", '-2']}
    """

    def UserText(cells: pl.Series) -> pl.Series:
        live = cells.str.contains(f"^{_LIVE}") & ~cells.str.contains(_NUMBER_FORMULAS)
        return ("'" + cells).zip_with(live, cells)

    names = UserText(pl.Series(frame.columns, dtype=pl.String))
    cells = (UserText(column) if column.dtype == pl.String else column for column in frame)
    return pl.DataFrame(dict(zip(names, cells, strict=True)))


def as_written(frame: pl.DataFrame, data: bytes) -> pl.DataFrame:
    """The cells without those quotes. `data` is the file, which seldom holds any."""
    if b"'" not in data or not re.search(f"'{_LIVE}".encode(), data):
        return frame

    def bare(cells: pl.Series) -> pl.Series:
        return cells.str.replace(f"^'({_LIVE})", "$1")

    names = bare(pl.Series(frame.columns))
    kept = names if names.is_unique().all() else frame.columns
    return pl.DataFrame(dict(zip(kept, map(bare, frame), strict=True)))
