"""`audit export`: a blind sheet to label, or every label with its history."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import NamedTuple

import polars as pl

from truegap.audit.rounds import _what_raters_see, audit_command
from truegap.audit_file.identity import CODE_NAME, FIRST, answer_id
from truegap.audit_file.label_log import LabelLog, rubric_texts
from truegap.audit_file.sheets import Row, is_page, is_too_long, sheet_id, split_id, write_sheet
from truegap.audit_file.shown import code_names
from truegap.audit_file.store import Audit, Item, is_audit, opened
from truegap.core.files import FileName
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import match_name
from truegap.core.scores import TEXTS, as_text
from truegap.core.units import counted
from truegap.formats.read import read_tables
from truegap.formats.table import Table
from truegap.labels.values import allowed_labels, choices, fits, label_name, off_scale, to_labels
from truegap.render.blocks import Block, Headline, Text
from truegap.render.result import HIDDEN, Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Exported(Result):
    """A blind sheet of `rows` answers, or the `history` of the labels."""

    file: str
    sheet: str
    rows: int
    history: bool
    shown: tuple[str, ...] = field(metadata=HIDDEN)
    code_names: Mapping[str, str]
    allowed: str = field(metadata=HIDDEN)
    rater: str | None = field(metadata=HIDDEN)
    # The file that an offline page saves; None for a sheet.
    labels_file: str | None = field(metadata=HIDDEN)
    pairs: bool = field(metadata=HIDDEN)

    def body(self) -> Iterator[Block]:
        what = "pair to label" if self.pairs else "answer to label"
        what = "line of history" if self.history else what
        yield Headline(
            "EXPORTED", f"{counted(self.rows, what, what.replace(' ', 's ', 1))}, in {self.sheet}"
        )
        if self.rows and not self.history:
            yield from _what_raters_see(self.shown, self.code_names)
            if self.labels_file:
                yield Text("Send it to a rater. It opens in any browser, and saves a file. Then:")
            else:
                yield Text(f'In the column "label", write {self.allowed}. Then:')
            filled = self.labels_file or self.sheet
            yield audit_command("import", self.file, filled, Option("rater"), self.rater or "NAME")


@dataclass(frozen=True, kw_only=True, repr=False)
class Imported(Result):
    """The rows of a sheet that `added` a label, `changed` one, were `unchanged`, or `blank`."""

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


# MERGED: `audit import`: the labels of a filled-in sheet, all of them or none.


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
                "{} has no column {}; its columns are {}. Use a sheet from truegap audit export.",
                table.name,
                UserText(name),
                listing(table.frame.columns, 12),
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
                "{}: the item {} is not in {}. Use a sheet that was exported from this audit, and "
                'leave its column "item" as it is.',
                where(row),
                UserText(ids[row]),
                audit.name,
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
            Message(
                "This very sheet was also imported as {}, so the agreement between these raters "
                "means nothing.",
                listing(sorted(others)),
            ),
        )
    if disputes := len(log.unsettled()):
        yield Note(
            "unsettled_disputes",
            Message(
                "Raters disagree on {}, counted as ambiguous until you settle with truegap audit "
                "label {}.",
                counted(disputes, "answer"),
                Option("settle", True),
            ),
        )


# MERGED: `audit export`: a blind sheet to label, or every label with its history.


_TO_FILL = ("label", "comment", "rubric")
_HISTORY = (
    *("item", "case", "version", "round", "rater", "kind", "label", "comment", "counts"),
    *("final_label", "time", "source", "rubric_version", "rubric", "answer_id", "shown"),
)


def export(
    audit: FileName, sheet: FileName, *, rater: str | None = None, history: bool = False
) -> Exported:
    with opened(audit) as file:
        log, scale = LabelLog(file), file.scale
        name = None if rater is None else log.rater(rater)
        _refuse_losing(Path(sheet), log)
        header, rows = _history(log, name) if history else _blind(log, name)
        found = exported(log, sheet, len(rows), name)
    offered = [choice.name for choice in choices(scale) if not history]
    write_sheet(sheet, header, rows, offered)
    notes = []
    if long := sum(is_too_long(cell) for row in rows for cell in row):
        message = (
            f"Cut {counted(long, 'text')} short, to fit in a spreadsheet's cell. "
            "truegap audit label shows them whole."
        )
        notes.append(Note("long_texts", message))
    return replace(found, history=history, notes=tuple(notes))


def exported(
    log: LabelLog, target: FileName, rows: int, rater: str | None, labels_file: str | None = None
) -> Exported:
    return Exported(
        file=log.audit.name,
        sheet=os.fspath(target),
        rows=rows,
        history=False,
        shown=log.audit.settings.shown,
        code_names=code_names(log.audit),
        allowed=allowed_labels(log.audit.scale),
        rater=rater,
        labels_file=labels_file,
        pairs=log.audit.pairs,
    )


def items_for(log: LabelLog, rater: str | None) -> list[Item]:
    """All that raters are asked for, or what is left to one of them."""
    return log.audit.items(log.asked() if rater is None else log.queue("label", rater))


def _blind(log: LabelLog, rater: str | None) -> tuple[Row, list[Row]]:
    audit, rubric, items = log.audit, log.rubric, items_for(log, rater)
    # Every sheet has the three texts, even if empty, so that a script can rely on its columns.
    texts = (name for item in items for name in item.texts)
    shown = list(dict.fromkeys((*(() if audit.pairs else TEXTS), *audit.settings.shown, *texts)))
    header = [
        f"{name} (evidence)" if name.casefold() in ("item", *_TO_FILL) else name for name in shown
    ]
    rows: list[Row] = [
        (
            sheet_id(item.id, rubric.version),
            *(item.texts.get(name, "") for name in shown),
            "",
            "",
            rubric.text,
        )
        for item in items
    ]
    return ("item", *header, *_TO_FILL), rows


class _Use(NamedTuple):
    """An answer that an item stands for. A pair also has its versions, in the `order` shown."""

    case: str
    version: str
    answer_id: str
    shown: str
    order: tuple[str, ...]


def _uses(audit: Audit) -> dict[str, dict[_Use, int]]:
    """The answers that each item stands for, and the round that first drew each."""
    found: dict[str, dict[_Use, int]] = defaultdict(dict)
    for row in audit.db.execute(
        "SELECT * FROM answers JOIN picks USING (draw, case_id, version) "
        "WHERE picked AND round IS NOT NULL ORDER BY draw"
    ):
        draw = audit.draws[row["draw"] - 1]
        tie = answer_id(row["fingerprint"], row["score"], draw.looked_up)
        order = draw.versions[:: -1 if row["swapped"] else 1] if draw.pairs else ()
        use = _Use(row["case_id"], row["version"], tie, json.dumps(draw.columns), order)
        found[row["item"]].setdefault(use, row["round"])
    return found


def _history(log: LabelLog, rater: str | None) -> tuple[Row, list[Row]]:
    """A row for each label and each answer that it stands for."""
    uses, rubrics, final = _uses(log.audit), rubric_texts(log.audit), log.final()
    settled = {entry.item: entry.id for entry in log.current("settle")}
    current = {*(entry.id for entry in log.current("label")), *settled.values()}

    def named(value: float | None, use: _Use) -> str:
        if use.order and value in (0, 1):
            return use.order[int(value or 0)]
        return label_name(value, log.audit.scale)

    rows: list[Row] = [
        (
            *(entry.item, use.case, use.version, str(drawn_in), entry.rater, entry.kind),
            "undone" if entry.status == "withdrawn" else named(entry.value, use),
            entry.comment,
            "yes" if entry.id in current else "no",
            named(final[entry.item], use) if entry.item in final else "",
            *(entry.created, entry.source, str(entry.rubric), rubrics[entry.rubric]),
            *(use.answer_id, use.shown),
        )
        for entry in log.history()
        if rater in (None, entry.rater)
        for use, drawn_in in uses[entry.item].items()
    ]
    return _HISTORY, rows


def _refuse_losing(path: Path, log: LabelLog) -> None:
    """Only an earlier export is replaced, and only if the audit holds all that it does."""
    if not os.path.isfile(path) or not path.stat().st_size:  # noqa: PTH113
        return
    try:
        table = read_sheet(path)
        history = tuple(table.frame.columns) in (_HISTORY, _HISTORY[:-2])
        if history and set(table.frame["item"]) <= set(log.audit.item_ids()):
            return
        rows = filled_rows(table, log.audit)
    except InputError:
        raise InputError(f"{path} exists, and would be lost. Choose another name.") from None
    pasted = table.frame.get_column("answer", default=None)
    if log.audit.settings.looked_up and pasted is not None and (as_text(pasted) != "").any():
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
