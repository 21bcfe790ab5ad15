"""`audit export`: a blind sheet to label, or every label with its history."""

import json
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from truegap.audit_file.identity import answer_id
from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.rubrics import rubric_texts
from truegap.audit_file.sheets import Row, is_too_long, sheet_id, write_sheet
from truegap.audit_file.shown import code_names
from truegap.audit_file.store import Audit, Item, opened
from truegap.errors import InputError
from truegap.files import FileName
from truegap.labels.values import allowed_labels, choices, label_name
from truegap.questions.audit.import_ import filled_rows, read_sheet
from truegap.render.blocks import Note
from truegap.results.audit_steps import Exported
from truegap.scores.answers import as_text
from truegap.scores.table import TEXTS
from truegap.units import counted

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
