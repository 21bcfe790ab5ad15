"""`audit export` and `audit import`: labelling in a spreadsheet, and the history of the labels.

A sheet may come back sorted, re-encoded or rewritten by any spreadsheet program. Its rows are
matched by their ids, and an import takes all of its labels or none.
"""

import io
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import NamedTuple

import polars as pl

from truegap.audit.blinding import stored_code_names, what_raters_see
from truegap.audit.rounds import audit_command
from truegap.audit_file.identity import CODE_NAME, FIRST, SECOND, answer_id, sheet_id, split_id
from truegap.audit_file.label_log import LabelLog, rubric_texts
from truegap.audit_file.store import Audit, Item, is_audit, open_audit
from truegap.core.files import FileName, replacing
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import match_name
from truegap.core.scores import TEXTS, as_text
from truegap.core.units import counted
from truegap.formats.read import read_tables
from truegap.formats.source import is_path
from truegap.formats.spreadsheets import escape_formulas
from truegap.formats.table import Table
from truegap.labels.values import (
    allowed_labels,
    choices,
    is_valid_label,
    label_name,
    off_scale_error,
    to_labels,
)
from truegap.pipeline.privacy import redact_error, text_tables
from truegap.render.blocks import Block, Headline, Text
from truegap.render.result import HIDDEN, Result

_Row = Sequence[str]
# A cell holds 32,767 UTF-16 units, of which an emoji takes two. The rest is room for a remark.
_MAX_CELL_LENGTH = 32_000
_MAX_ROWS = 1_048_576
_COLUMN_WIDTHS = {"item": 17, "question": 42, "answer": 70, FIRST: 60, SECOND: 60, "label": 13}
_RATER_COLUMNS = ("label", "comment", "rubric")
_HISTORY_COLUMNS = (
    *("item", "case", "version", "round", "rater", "kind", "label", "comment", "counts"),
    *("final_label", "time", "source", "rubric_version", "rubric", "answer_id", "shown"),
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Exported(Result):
    """The result of `truegap.audit.export`.

    Attributes:
        file: The audit file.
        sheet: The sheet or page that was written.
        rows: How many answers or pairs it has to label, or how many lines of history.
        history: Whether it is the history of the labels, which is not blind.
        code_names: The version behind each code name, if raters look the answers up.
    """

    file: str
    sheet: str
    rows: int
    history: bool
    shown: tuple[str, ...] = field(metadata=HIDDEN)
    code_names: Mapping[str, str]
    allowed: str = field(metadata=HIDDEN)
    rater: str | None = field(metadata=HIDDEN)
    # The name of the file that an offline page saves, or None for a sheet.
    labels_file: str | None = field(metadata=HIDDEN)
    pairs: bool = field(metadata=HIDDEN)

    def body(self) -> Iterator[Block]:
        what = "pair to label" if self.pairs else "answer to label"
        what = "line of history" if self.history else what
        yield Headline(
            "EXPORTED", f"{counted(self.rows, what, what.replace(' ', 's ', 1))}, in {self.sheet}"
        )
        if self.rows and not self.history:
            yield from what_raters_see(self.shown, self.code_names)
            if self.labels_file:
                yield Text("Send it to a rater. It opens in any browser, and saves a file. Then:")
            else:
                yield Text(f'In the column "label", write {self.allowed}. Then:')
            filled = self.labels_file or self.sheet
            yield audit_command("import", self.file, filled, "--rater", self.rater or "NAME")


@dataclass(frozen=True, kw_only=True, repr=False)
class Imported(Result):
    """The result of `truegap.audit.import_`.

    Attributes:
        file: The audit file.
        rater: Whose labels they are, as the file spells the name.
        added: How many answers this rater labelled for the first time.
        changed: How many of the rater's labels or comments were replaced.
        unchanged: How many were already in the file.
        blank: How many rows had no label.
    """

    file: str
    rater: str
    added: int
    changed: int
    unchanged: int
    blank: int

    def body(self) -> Iterator[Block]:
        parts = (
            (self.changed, "changed"),
            (self.unchanged, "already there"),
            (self.blank, "left blank"),
        )
        rest = "".join(f", {count:,} {what}" for count, what in parts if count)
        yield Headline("IMPORTED", f"{counted(self.added, 'new label')} by {self.rater}{rest}")
        yield Text("See how the grader did:")
        yield audit_command("report", self.file)


@dataclass(frozen=True)
class _SheetRow:
    """A row of a filled-in sheet. If it is `labelled`, a `value` of None means ambiguous."""

    item: str
    rubric: int
    labelled: bool
    value: float | None
    comment: str


class _ItemUse(NamedTuple):
    """An answer that an item stands for. For a pair, `order` has its versions as they are shown."""

    case: str
    version: str
    answer_id: str
    shown: str
    order: tuple[str, ...]


def is_page(name: object) -> bool:
    """Whether a file `name` is that of an offline labelling page, and not of a sheet."""
    return is_path(name) and Path(name).suffix.lower() in (".html", ".htm")


def export_sheet(
    path: FileName, sheet: FileName, rater: str | None = None, history: bool = False
) -> Exported:
    """Write a `sheet` from the audit file at `path`: a blind one to label, or the `history`.

    If a `rater` is named, it has only the answers left to them, or only their history.
    """
    with open_audit(path) as audit:
        log, scale = LabelLog(audit), audit.scale
        rater = None if rater is None else log.rater(rater)
        _refuse_overwriting(Path(sheet), log)
        header, rows = _history_sheet(log, rater) if history else _blind_sheet(log, rater)
        result = export_result(log, sheet, len(rows), rater)
    _write_sheet(sheet, header, rows, () if history else [choice.name for choice in choices(scale)])
    notes = []
    if too_long := sum(_is_too_long(cell) for row in rows for cell in row):
        message = (
            f"Cut {counted(too_long, 'text')} short, to fit in a spreadsheet's cell. "
            "truegap audit label shows them whole."
        )
        notes.append(Note("long_texts", message))
    return replace(result, history=history, notes=tuple(notes))


def items_to_label(log: LabelLog, rater: str | None) -> list[Item]:
    """The items of an audit's `log` that raters are asked for, or those left to one `rater`."""
    return log.audit.items(log.asked() if rater is None else log.queue("label", rater))


def export_result(log: LabelLog, target: FileName, rows: int, rater: str | None) -> Exported:
    """The result of writing this many `rows` of a `log`'s audit to `target`, for any `rater`."""
    return Exported(
        file=log.audit.name,
        sheet=os.fspath(target),
        rows=rows,
        history=False,
        shown=log.audit.latest_draw.shown,
        code_names=stored_code_names(log.audit),
        allowed=allowed_labels(log.audit.scale),
        rater=rater,
        labels_file=None,
        pairs=log.audit.pairs,
    )


def _blind_sheet(log: LabelLog, rater: str | None) -> tuple[_Row, list[_Row]]:
    audit, rubric, items = log.audit, log.rubric, items_to_label(log, rater)
    # Every sheet has the three texts, even if empty, so that a script can rely on its columns.
    texts = (name for item in items for name in item.texts)
    shown = list(dict.fromkeys((*(() if audit.pairs else TEXTS), *audit.latest_draw.shown, *texts)))
    header = [
        f"{name} (evidence)" if name.casefold() in ("item", *_RATER_COLUMNS) else name
        for name in shown
    ]
    rows: list[_Row] = [
        (
            sheet_id(item.id, rubric.version),
            *(item.texts.get(name, "") for name in shown),
            "",
            "",
            rubric.text,
        )
        for item in items
    ]
    return ("item", *header, *_RATER_COLUMNS), rows


def _history_sheet(log: LabelLog, rater: str | None) -> tuple[_Row, list[_Row]]:
    """A row for each label and each answer that it stands for."""
    uses, rubrics, final = _item_uses(log.audit), rubric_texts(log.audit), log.final()
    settled = {entry.item: entry.id for entry in log.current("settle")}
    current = {*(entry.id for entry in log.current("label")), *settled.values()}

    def label_text(value: float | None, use: _ItemUse) -> str:
        if use.order and value in (0, 1):
            return use.order[int(value or 0)]
        return label_name(value, log.audit.scale)

    rows: list[_Row] = [
        (
            *(entry.item, use.case, use.version, str(drawn_in), entry.rater, entry.kind),
            "undone" if entry.status == "withdrawn" else label_text(entry.value, use),
            entry.comment,
            "yes" if entry.id in current else "no",
            label_text(final[entry.item], use) if entry.item in final else "",
            *(entry.created, entry.source, str(entry.rubric), rubrics[entry.rubric]),
            *(use.answer_id, use.shown),
        )
        for entry in log.history()
        if rater in (None, entry.rater)
        for use, drawn_in in uses[entry.item].items()
    ]
    return _HISTORY_COLUMNS, rows


def _item_uses(audit: Audit) -> dict[str, dict[_ItemUse, int]]:
    """The answers that each item stands for, and the round that first drew each."""
    uses: dict[str, dict[_ItemUse, int]] = defaultdict(dict)
    for row in audit.db.execute(
        "SELECT * FROM answers JOIN picks USING (draw, case_id, version) "
        "WHERE picked AND round IS NOT NULL ORDER BY draw"
    ):
        draw = audit.draws[row["draw"] - 1]
        stable_id = answer_id(row["fingerprint"], row["score"], draw.looked_up)
        order = draw.versions[:: -1 if row["swapped"] else 1] if draw.pairs else ()
        use = _ItemUse(row["case_id"], row["version"], stable_id, json.dumps(draw.columns), order)
        uses[row["item"]].setdefault(use, row["round"])
    return uses


def _refuse_overwriting(path: Path, log: LabelLog) -> None:
    """Only an earlier export may be replaced, and only if it holds nothing that the audit lacks."""
    if not os.path.isfile(path) or not path.stat().st_size:  # noqa: PTH113
        return
    try:
        table = _read_sheet(path)
        # The history of a file in format 1 lacks the last two columns.
        history = tuple(table.frame.columns) in (_HISTORY_COLUMNS, _HISTORY_COLUMNS[:-2])
        if history and set(table.frame["item"]) <= set(log.audit.item_ids()):
            return
        rows = _checked_rows(table, log.audit)
    except InputError:
        raise InputError(f"{path} exists, and would be lost. Choose another name.") from None
    pasted = table.frame.get_column("answer", default=None)
    if log.audit.latest_draw.looked_up and pasted is not None and (as_text(pasted) != "").any():
        raise InputError(f"{path} holds answers that were pasted in. Choose another name.")
    kept = {(entry.item, entry.rubric, entry.value, entry.comment) for entry in log.history()}
    if any(
        (row.labelled or row.comment) and (row.item, row.rubric, row.value, row.comment) not in kept
        for row in rows
    ):
        raise InputError(
            f"{path} holds labels or comments that are not in {log.audit.name} yet. Import it "
            "first, or choose another name."
        )


def _write_sheet(path: FileName, header: _Row, rows: Sequence[_Row], offered: _Row) -> None:
    """Write a `header` and `rows` to a CSV or xlsx file, so that every cell stays text.

    A workbook has the `offered` labels in a drop-down list in its column "label".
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
            draft.write_bytes(_workbook(cells, offered))
            return
        columns = dict.fromkeys(cells[0], pl.String)
        frame = pl.DataFrame(
            [[cell or None for cell in row] for row in cells[1:]], columns, orient="row"
        )
        # Without the byte-order mark, Excel would not read it as UTF-8.
        draft.write_bytes(
            escape_formulas(frame).write_csv(line_terminator="\r\n").encode("utf-8-sig")
        )


def _is_too_long(cell: str) -> bool:
    """Whether the text of a `cell` has to be cut short to fit in a spreadsheet.

    >>> _is_too_long("a" * 20_000), _is_too_long("\N{ROCKET}" * 20_000)
    (False, True)
    """
    return len(cell.encode("utf-16-le")) > 2 * _MAX_CELL_LENGTH


def _truncated(cell: str) -> str:
    cell = cell.replace("\0", "\N{REPLACEMENT CHARACTER}")
    if not _is_too_long(cell):
        return cell
    kept = cell.encode("utf-16-le")[: 2 * _MAX_CELL_LENGTH].decode("utf-16-le", "ignore")
    return f"{kept} [cut short]"


def _workbook(cells: Sequence[_Row], offered: _Row) -> bytes:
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
            style = blank if offered and name == "label" else flat if name == "rubric" else wrapped
            for place, row in enumerate(cells[1:], 1):
                if row[column]:
                    # XlsxWriter takes a text within <r> and </r> for markup of its own.
                    text = f"{row[column]} " if row[column].endswith("</r>") else row[column]
                    sheet.write_string(place, column, text, style)
                else:
                    sheet.write_blank(place, column, None, style)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, last, len(header) - 1)
        if offered and last:
            at = header.index("label")
            rule = {"validate": "list", "source": list(offered), "show_error": False}
            sheet.data_validation(1, at, last, at, rule)
    return file.getvalue()


def import_sheet(path: FileName, sheet: object, rater: str) -> Imported:
    """Add the labels in a `sheet` to the audit file at `path`, as those of a `rater`."""
    if is_audit(sheet):
        raise InputError(f"{sheet} is an audit file. Give the audit first, and then the sheet.")
    if is_page(sheet):
        raise InputError(
            f'{sheet} is the page, which holds no label. Import the file that its "Save as a file" '
            "button gives."
        )
    with open_audit(path, write=True) as audit:
        log, table = LabelLog(audit), _read_sheet(sheet)
        rater = log.rater(rater)
        try:
            rows = _checked_rows(table, audit)
        except InputError as error:
            # The error may quote a cell that holds a question or an answer.
            redact_error(error, text_tables([table], None, {}))
            raise
        labelled = {(row.item, row.rubric): row for row in rows if row.labelled}
        if rows and not labelled:
            allowed = allowed_labels(audit.scale)
            raise InputError(f'{table.name} has no labels. In the column "label", write {allowed}.')
        stored = {
            (entry.item, entry.rubric): (entry.value, entry.comment)
            for entry in log.standing(rater)
            if entry.kind == "label"
        }
        new = [row for key, row in labelled.items() if stored.get(key) != (row.value, row.comment)]
        source = f"{PurePath(table.name).name} ({table.sha256[:8]})" if table.sha256 else table.name
        for row in new:
            log.record(
                "label",
                row.item,
                rater,
                row.value,
                comment=row.comment,
                rubric=row.rubric,
                source=source,
            )
        added = len(labelled.keys() - stored.keys())
        notes = _import_notes(log, rows, rater, source if table.sha256 else None)
        return Imported(
            file=audit.name,
            rater=rater,
            added=added,
            changed=len(new) - added,
            unchanged=len(labelled) - len(new),
            blank=sum(not row.labelled for row in rows),
            notes=(*table.notes, *notes),
        )


def _read_sheet(sheet: object) -> Table:
    tables = read_tables([sheet], {})
    if len(tables) != 1:
        raise InputError(f"{sheet} holds {len(tables)} tables. Give one sheet.")
    return tables[0]


def _checked_rows(table: Table, audit: Audit) -> list[_SheetRow]:
    """Every row of a sheet, checked against the audit."""

    def where(row: int) -> str:
        return f"{table.name}, {table.locate(row)}"

    def column(name: str, required: bool = False) -> pl.Series:
        if match := match_name(name, table.frame.columns):
            return as_text(table.frame[match])
        if required:
            raise InputError(
                "{} has no column {}; its columns are {}. Use a sheet from truegap audit export.",
                table.name,
                UserText(name),
                listing(table.frame.columns, 12),
            )
        return pl.repeat("", table.frame.height, eager=True)

    scale, rubrics = audit.scale, rubric_texts(audit)
    ids, cells = column("item", required=True), column("label", required=True)
    comments = column("comment")
    if set(column("truegap_audit")) - {"", audit.id}:
        raise InputError(
            f"{table.name} was saved from the page of another audit than {audit.name}. Import it "
            "into the file that the page was exported from."
        )
    labels = to_labels(cells, scale, where, table.decimal_comma)
    items = {item.id: item for item in audit.items([split_id(cell)[0] for cell in ids])}
    seen: dict[tuple[str, int], tuple[int, float | None]] = {}
    rows = []
    for row, (value, ambiguous) in enumerate(labels.iter_rows()):
        item, rubric = key = split_id(ids[row])
        if item not in items or rubric not in rubrics:
            raise InputError(
                "{}: the item {} is not in {}. Use a sheet that was exported from this audit, and "
                'leave its column "item" as it is.',
                where(row),
                UserText(ids[row]),
                audit.name,
            )
        labelled = ambiguous or value is not None
        if not is_valid_label(value, scale) or (not labelled and cells[row].strip()):
            raise off_scale_error(where(row), cells[row], scale)
        if labelled and seen.setdefault(key, (row, value))[1] != value:
            raise InputError(
                f"{where(row)}: this item has another label on {table.locate(seen[key][0])}. "
                "Keep one of them."
            )
        rows.append(_SheetRow(item, rubric, labelled, value, comments[row].strip()))
    for name in ("question", "answer", FIRST, "case", "version", CODE_NAME):
        exported = [items[row.item].texts.get(name, "") for row in rows]
        misaligned = _first_misaligned_row(column(name), exported, digits=name == "case")
        if misaligned is not None:
            raise InputError(
                f"{where(misaligned)}: the {name} is that of another item, so the columns were "
                "sorted apart. Undo the sort and select every column, or export the sheet again."
            )
    return rows


def _first_misaligned_row(cells: pl.Series, exported: list[str], digits: bool) -> int | None:
    """The first row that holds the text that another row was exported with.

    A spreadsheet program rewrites texts and numbers, so only letters are compared; and `digits` in
    ids, which often differ in nothing else.
    """

    def normalised(text: str) -> str:
        return "".join(filter(str.isalnum if digits else str.isalpha, text)).casefold()

    rows = list(zip(map(normalised, exported), map(normalised, cells), strict=True))
    # A rewritten text may equal another by chance. That other one is then still in its own row.
    displaced = {expected for expected, actual in rows if expected != actual} - {""}
    misaligned = (actual != expected and actual in displaced for expected, actual in rows)
    return next((row for row, is_misaligned in enumerate(misaligned) if is_misaligned), None)


def _import_notes(
    log: LabelLog, rows: list[_SheetRow], rater: str, source: str | None
) -> Iterator[Note]:
    if stale := sum(row.labelled and row.rubric != log.rubric.version for row in rows):
        yield Note(
            "stale_labels",
            f"The rubric has changed since this sheet was exported, so {counted(stale, 'label')} "
            "went into the history but will not count. Export again to regrade them.",
        )
    if comments_only := sum(bool(row.comment) and not row.labelled for row in rows):
        message = f"Left out {counted(comments_only, 'comment')} with no label beside it."
        yield Note("comments_only", message)
    if others := {entry.rater for entry in log.standing() if entry.source == source} - {rater}:
        message = "This very sheet was also imported as " + listing(sorted(others))
        yield Note("same_sheet", message + ", so the agreement between these raters means nothing.")
    if disputes := len(log.unsettled()):
        message = f"Raters disagree on {counted(disputes, 'answer')}, counted as ambiguous until "
        message += Message("you settle with truegap audit label {}.", Option("settle", True))
        yield Note("unsettled_disputes", message)
