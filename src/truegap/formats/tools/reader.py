"""The one reader of exports: rows go through a tool's declaration, and a table comes out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from io import BytesIO
from statistics import fmean
from typing import Any

from truegap.core.messages import InputError
from truegap.core.names import WORDS, main_roles_named
from truegap.formats.harnesses.conversation import reasons
from truegap.formats.harnesses.log import Log, case_from, digest
from truegap.formats.json_stream import JsonStream
from truegap.formats.records import Unreadable, text
from truegap.formats.source import Source
from truegap.formats.table import LogHeader, Table
from truegap.formats.tools.contents import filled, identity, main_part, roles_among
from truegap.formats.tools.export import Export, Field, ScoreField
from truegap.formats.tools.row import Row, data, is_empty
from truegap.formats.tools.settle import settled

# The row numbers that pandas writes in front.
_INDEX = ("column 1", "Unnamed: 0", "__index_level_0__")
_NO_ERROR = ("none", "null", "nan", "false", "")
_ADDED = ("repeat", "cost", "latency", "error", "date")


def read_json(export: Export, source: Source, at: str | None, named: Sequence[str]) -> Table | None:
    """`at` is the key of the list of rows, if they are within an object."""
    answers, stream = _Answers(export, source, named), JsonStream(source)
    header: dict[str, Any] = {}
    if export.records:
        answers.add(export.records(source, answers.log), lambda: source.name)
    else:
        kept = [export.title.partition(".")[0]] if export.title else []
        records = stream.records([at], kept, header) if at else stream.values()
        answers.add(records, lambda: stream.where)
    return answers.table(export.title and Row(header)[export.title])


def read_cells(export: Export, cells: Table, named: Sequence[str]) -> Table | None:
    """`cells` is the export as a plain table."""
    answers, place = _Answers(export, Source(cells.name, BytesIO(), cells.path), named), 0

    def records() -> Iterator[dict[str, Any]]:
        nonlocal place
        for place, record in enumerate(cells.frame.iter_rows(named=True)):  # noqa: B007
            yield record

    answers.add(records(), lambda: f"{cells.name}, {cells.locate(place)}")
    if (table := answers.table(None)) is None:
        return None
    return replace(
        table,
        version=(table.run and table.run.model) or cells.version,
        format=f"workbook of {export.name}" if "workbook" in cells.format else export.name,
        decimal_comma=cells.decimal_comma,
        notes=(*cells.notes, *table.notes),
    )


class _Answers:
    """`named` are the paths that the user gave for a column, which are kept under those names."""

    def __init__(self, export: Export, source: Source, named: Sequence[str]) -> None:
        self.log = Log(source, export.name)
        self._export, self._source, self._named = export, source, named
        self._graded, self._ids = False, False
        self._start: str | None = None

    def add(self, records: Iterable[Any], where: Callable[[], str]) -> None:
        with self.log.reading(where), _cells_at(where):
            for row in self._export.answers(Row({**record}) for record in records):
                self._add(row)

    def table(self, title: str | None) -> Table | None:
        """None if the rows hold neither the tool's scores nor its errors, and so are not its."""
        if not self._graded:
            return None
        export = self._export
        with self.log.reading():
            table = self.log.table(LogHeader(title, date=self._start), export.main)
            return export.finish(settled(table, export, self._ids), self._source)

    def _add(self, row: Row) -> None:
        export = self._export
        extra, roles = _users_columns(export, tuple(row.cells))
        fields = {role: _value(row, field) for role, field in {**export.fields, **roles}.items()}
        asked, marks = data(fields.pop("question", None)), list(export.scores(row))
        content = fields.pop("content", None) or identity(asked)
        if is_empty(case := fields.pop("case", None)):
            case = case_from(content) if content else None
        else:
            self._ids = True
        scores = _by_name(marks)
        error = None if str(fields.get("error")).lower() in _NO_ERROR else fields["error"]
        self._graded |= bool(marks or error)
        if date := fields.get("date"):
            self._start = min(self._start or date, date)
        fields |= {
            "question": main_part(asked, "question"),
            "answer": main_part(fields.get("answer"), "answer"),
            "reference": main_part(fields.get("reference"), "reference"),
            "content": digest(content) if content else None,
            "error": error or reasons((mark.name, mark.error) for mark in marks),
            "reason": reasons((mark.name, mark.reason) for mark in marks),
        }
        kept = {name: row.cells[name] for name in extra if name not in scores}
        kept |= {path: row[path] for path in self._named if path not in scores}
        if error and not export.scores_errors:
            scores = dict.fromkeys(scores)
        self.log.add(case, scores, {**_metadata(export, row, asked), **kept}, **fields)


def _metadata(export: Export, row: Row, asked: Any) -> dict[str, Any]:
    """What the tool says of the case, and whatever the task was given beside its question."""
    found = {}
    if isinstance(asked, Mapping) and len(filled(asked)) > 1:
        question = roles_among(tuple(asked)).get("question")
        found = {key: value for key, value in asked.items() if key != question}
    field = export.details or export.metadata
    details = data(_value(row, field)) if field else None
    return {**details, **found} if isinstance(details, Mapping) else found


@contextmanager
def _cells_at(where: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise InputError(f"{where()}: the cell {error}. Export it again, as JSON.") from None


def _value(row: Row, field: Field) -> Any:
    return row[field] if isinstance(field, str) else field(row)


@lru_cache(maxsize=64)
def _users_columns(export: Export, columns: tuple[str, ...]) -> tuple[list[str], dict[str, str]]:
    """The columns that a user added to the export: the rest, and those that surely have a role."""
    extra = [name for name in columns if not export.is_own(name) and name not in _INDEX]
    taken = {
        role: column
        for role, column in roles_among(tuple(extra)).items()
        if (role in ("case", "version") and main_roles_named([column])) or column in _ADDED
        if role == "version" or role not in export.fields
    }
    return [name for name in extra if name not in taken.values()], taken


def _by_name(marks: list[ScoreField]) -> dict[str, Any]:
    """Each metric's value. Several marks under one name, as for each passage, are averaged."""
    values: dict[str, list[Any]] = {mark.name: [] for mark in marks}
    for mark in marks:
        if not mark.error and not is_empty(mark.value):
            values[mark.name].append(mark.value)
    return {name: _mean(own) if own else None for name, own in values.items()}


def _mean(values: list[Any]) -> Any:
    if len(values) == 1:
        return values[0]
    try:
        return fmean(float(WORDS.get(str(value).lower(), value)) for value in values)
    except (TypeError, ValueError):
        return text(values)
