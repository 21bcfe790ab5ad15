"""`audit import`: the labels of a filled-in sheet, all of them or none."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

import polars as pl

from truegap.audit_file.identity import CODE_NAME, FIRST
from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.rubrics import rubric_texts
from truegap.audit_file.sheets import is_page, split_id
from truegap.audit_file.store import Audit, Item, is_audit, opened
from truegap.errors import InputError, listing, quoted
from truegap.files import FileName
from truegap.formats.table import Table
from truegap.infer.read import read_tables
from truegap.labels.values import allowed_labels, fits, off_scale, to_labels
from truegap.render.blocks import Note
from truegap.results.audit_steps import Imported
from truegap.scores.answers import as_text
from truegap.spec.names import match_name
from truegap.units import counted


@dataclass(frozen=True)
class Filled:
    """A row of a sheet. Unless it is `labelled`, its `value` means nothing."""

    item: str
    rubric: int
    labelled: bool
    value: float | None
    comment: str


def import_(audit: FileName, sheet: object, *, rater: str) -> Imported:
    if is_audit(sheet):
        raise InputError(f"{sheet} is an audit file. Give the audit first, and then the sheet.")
    if is_page(sheet):
        raise InputError(
            f'{sheet} is the page, which holds no label. Import the file that its "Save as a file" '
            "button gives."
        )
    with opened(audit, write=True) as file:
        log, table = LabelLog(file), read_sheet(sheet)
        name, rows = log.rater(rater), filled_rows(table, file)
        given = {(row.item, row.rubric): row for row in rows if row.labelled}
        if rows and not given:
            allowed = allowed_labels(file.scale)
            raise InputError(f'{table.name} has no labels. In the column "label", write {allowed}.')
        had = {
            (entry.item, entry.rubric): (entry.value, entry.comment)
            for entry in log.standing(name)
            if entry.kind == "label"
        }
        fresh = [row for key, row in given.items() if had.get(key) != (row.value, row.comment)]
        source = (
            PurePath(table.name).name + f" ({table.sha256[:8]})" if table.sha256 else table.name
        )
        for row in fresh:
            log.record(
                "label",
                row.item,
                name,
                row.value,
                comment=row.comment,
                rubric=row.rubric,
                source=source,
            )
        added = len(given.keys() - had.keys())
        return Imported(
            file=os.fspath(audit),
            rater=name,
            added=added,
            changed=len(fresh) - added,
            unchanged=len(given) - len(fresh),
            blank=sum(not row.labelled for row in rows),
            notes=(
                *table.notes,
                *_notes(LabelLog(file), rows, name, source if table.sha256 else None),
            ),
        )


def read_sheet(sheet: object) -> Table:
    tables = read_tables([sheet], {})
    if len(tables) != 1:
        raise InputError(f"{sheet} holds {len(tables)} tables. Give one sheet.")
    return tables[0]


def filled_rows(table: Table, audit: Audit) -> list[Filled]:
    """Every row of a sheet, checked against the audit."""

    def where(row: int) -> str:
        return f"{table.name}, {table.locate(row)}"

    def column(name: str, needed: bool = False) -> pl.Series:
        if found := match_name(name, table.frame.columns):
            return as_text(table.frame[found])
        if needed:
            raise InputError(
                f"{table.name} has no column {quoted(name)}; its columns are "
                f"{listing(table.frame.columns, 12)}. Use a sheet from truegap audit export."
            )
        return pl.repeat("", table.frame.height, eager=True)

    scale, rubrics = audit.scale, rubric_texts(audit)
    ids, cells, comments = column("item", True), column("label", True), column("comment")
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
                f"{where(row)}: the item {quoted(ids[row])} is not in {audit.name}. Use a sheet "
                'that was exported from this audit, and leave its column "item" as it is.'
            )
        labelled = ambiguous or value is not None
        if not fits(value, scale) or (not labelled and cells[row].strip()):
            raise off_scale(where(row), cells[row], scale)
        if labelled and seen.setdefault(key, (row, value))[1] != value:
            raise InputError(
                f"{where(row)}: this item has another label on {table.locate(seen[key][0])}. "
                "Keep one of them."
            )
        rows.append(Filled(item, rubric, labelled, value, comments[row].strip()))
    for name in ("question", "answer", FIRST, "case", "version", CODE_NAME):
        if (slip := _slipped(column(name), [items[row.item] for row in rows], name)) is not None:
            raise InputError(
                f"{where(slip)}: the {name} is that of another item, so the columns were sorted "
                "apart. Undo the sort and select every column, or export the sheet again."
            )
    return rows


def _slipped(cells: pl.Series, items: list[Item], name: str) -> int | None:
    """The first row whose text is another row's own. Saving alters texts, but swaps none."""

    def gist(text: str) -> str:
        # A spreadsheet rewrites numbers, but ids often differ in nothing else.
        return "".join(filter(str.isalnum if name == "case" else str.isalpha, text)).casefold()

    own = [gist(item.texts.get(name, "")) for item in items]
    found = [gist(cell) for cell in cells]
    # A text that a spreadsheet rewrote may happen to equal another; that other is then in place.
    lost = {mine for mine, text in zip(own, found, strict=True) if mine != text} - {""}
    return next((row for row, text in enumerate(found) if text != own[row] and text in lost), None)


def _notes(log: LabelLog, rows: list[Filled], rater: str, source: str | None) -> Iterator[Note]:
    if old := sum(row.labelled and row.rubric != log.rubric.version for row in rows):
        yield Note(
            "stale_labels",
            f"The rubric has changed since this sheet was exported, so {counted(old, 'label')} "
            "went into the history but will not count. Export again to regrade them.",
        )
    if mute := sum(bool(row.comment) and not row.labelled for row in rows):
        yield Note("comments_only", f"Left out {counted(mute, 'comment')} with no label beside it.")
    if others := {entry.rater for entry in log.standing() if entry.source == source} - {rater}:
        yield Note(
            "same_sheet",
            f"This very sheet was also imported as {listing(sorted(others))}, so the agreement "
            "between these raters means nothing.",
        )
    if disputes := len(log.unsettled()):
        yield Note(
            "unsettled_disputes",
            f"Raters disagree on {counted(disputes, 'answer')}, counted as ambiguous until you "
            "settle with truegap audit label --settle.",
        )
