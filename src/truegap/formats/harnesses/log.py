"""What the readers of harnesses share: answers go in one at a time, and a table comes out."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from truegap.core.messages import InputError, Message, Note, UserText
from truegap.core.names import ROLES
from truegap.formats import limits
from truegap.formats.harnesses.spill import Spill
from truegap.formats.json_stream import JsonStream
from truegap.formats.records import encodable, record_frame, stacked, text
from truegap.formats.source import Source, opened
from truegap.formats.table import NO_METRIC, LogHeader, Table

_BATCH, _BATCH_TEXT = 2_000, 4 * limits.MB
_LONGEST_DETAIL, _LONGEST_TAG, _MOST_ITEMS = 200, 100, 50
# Past this much text, the rest of these columns goes to a temporary file.
_TEXT_IN_MEMORY = 32 * limits.MB
_TEXTS = tuple(f"own.{name}" for name in ("question", "reference", "answer", "messages", "reason"))


class Log:
    """The answers of one log. Only what a table needs is kept, so a large log takes little room."""

    def __init__(self, source: Source, harness: str) -> None:
        self._source, self._harness = source, harness
        self._rows: list[dict[str, Any]] = []
        self._frames: list[pl.DataFrame] = []
        self._text = self._all_text = 0
        self._spill = Spill()
        # The batch of each column that went to the file.
        self._spilt: list[int] = []
        self._notes: list[Note] = []
        self._finished = True

    @contextmanager
    def reading(self, where: Callable[[], str] | None = None) -> Iterator[None]:
        """A field that is missing, or of the wrong kind, is a fault of the file."""
        try:
            yield
        except InputError:
            raise
        except RecursionError:
            raise limits.too_deep(self._source.name) from None
        except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
            lacks = isinstance(error, KeyError)
            what = (
                Message("lacks the field {}", UserText(error.args[0]))
                if lacks
                else "has an unknown layout"
            )
            raise InputError(
                "{}: this looks like a log of {}, but {}. Give the file as the harness wrote it.",
                where() if where else self._source.name,
                self._harness,
                what,
            ) from error

    def add(
        self, case: object, scores: Mapping[str, Any], metadata: object = None, **fields: Any
    ) -> None:
        """One answer. `fields` are its roles, such as `question`, and other columns of our own.

        An answer with an `error` and no `scores` is unscored.
        """
        own = {key: text(value) for key, value in {"case": case, **fields}.items()}
        if own.get("error"):
            own["error"] = short(own["error"])
        self._text += sum(len(cell) for cell in own.values() if cell)
        details = _trimmed(metadata) if isinstance(metadata, dict) else {}
        self._rows.append({"own": own, "scores": dict(scores), "metadata": details})
        if len(self._rows) >= _BATCH or self._text > _BATCH_TEXT:
            self._flush()

    def metrics(self) -> list[str]:
        """The names of the scores so far; that of a part of one is dotted."""
        self._flush()
        names = dict.fromkeys(column for frame in self._frames for column in frame.columns)
        return [name.removeprefix("scores.") for name in names if name.startswith("scores.")]

    def note(self, code: str, message: str) -> None:
        self._notes.append(Note(code, message))

    def unfinished(self, why: str) -> None:
        """The log holds only part of its run, and so can pass no gate."""
        self._finished = False
        self.note("run_unfinished", f"The run in {self._source.name} is not whole: {why}.")

    def table(self, run: LogHeader, main: str | None = None, **known: Any) -> Table:
        """`main` is the metric that the harness puts first; `known` are fields of `Table`."""
        name = self._source.name
        self._flush()
        if not self._frames:
            raise InputError(f"{name} is a log of {self._harness} that holds no answers.")
        for batch, cells in zip(self._spilt, self._spill.columns(), strict=True):
            self._frames[batch] = self._frames[batch].with_columns(cells)
        frame = stacked(self._frames, name)
        empty = (cells.name for cells in frame if not cells.count())
        dropped = {column for column in empty if not column.startswith(("scores.", "own.case"))}
        names = _plain_names([column for column in frame.columns if column not in dropped])
        frame = pl.DataFrame({plain: frame[column] for column, plain in names.items()})
        metrics = [plain for column, plain in names.items() if column.startswith("scores.")]
        main = main if main in metrics else None
        if not metrics:
            # Every answer ended in an error.
            metrics.append(main := NO_METRIC)
            frame = frame.with_columns(pl.lit(None, pl.String).alias(main))
        roles = {
            role: names[f"own.{role}"] for role in (*ROLES, "content") if f"own.{role}" in names
        }
        if names.get("metadata.cluster") == "cluster":
            roles["cluster"] = "cluster"
        if main is not None or len(metrics) == 1:
            roles["score"] = main or metrics[0]
        cases = frame[roles["case"]]
        run = LogHeader(*(value and encodable(value) for value in map(text, vars(run).values())))
        return Table(
            frame,
            name,
            self._harness,
            lambda row: (
                Message("case {}", UserText(cases[row])) if cases[row] else f"record {row + 1}"
            ),
            run.model or self._source.stem,
            roles,
            tuple(metrics),
            notes=tuple(self._notes),
            run=replace(run, date=_date(run.date)),
            finished=self._finished,
            aliases={path: plain for path, plain in names.items() if not path.startswith("own.")},
            **known,
        )

    def _flush(self) -> None:
        if self._rows:
            frame = record_frame(self._rows, self._source.name)
            self._all_text += self._text
            if self._all_text > _TEXT_IN_MEMORY:
                for column in filter(frame.columns.__contains__, _TEXTS):
                    self._spill.put(frame[column])
                    self._spilt.append(len(self._frames))
                    frame = frame.with_columns(pl.lit(None, pl.String).alias(column))
            self._frames.append(frame)
        self._rows, self._text = [], 0


def _plain_names(columns: list[str]) -> dict[str, str]:
    """A column goes by its own name; where two share one, a metric has the first claim."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for kind, spare in (("scores", "{}"), ("own", "{} (log)"), ("metadata", "metadata.{}")):
        for column in columns:
            prefix, _, name = column.partition(".")
            if prefix == kind:
                while name in taken:
                    name = spare.format(name)
                names[column] = name
                taken.add(name)
    return {column: names[column] for column in columns if column in names}


def _trimmed(metadata: dict[str, Any]) -> dict[str, Any]:
    """Metadata is for slicing and clustering, so long text need only stay distinct."""
    return {key: _detail(value) for key, value in metadata.items()}


def _detail(value: Any) -> Any:
    if isinstance(value, dict) and len(value) <= _MOST_ITEMS:
        return _trimmed(value)
    few = isinstance(value, list) and len(value) <= _MOST_ITEMS
    if few and all(isinstance(tag, str) and len(tag) <= _LONGEST_TAG for tag in value):
        return text(value)
    return short(value)


def _date(spelt: str | None) -> str | None:
    try:
        return datetime.fromisoformat(spelt or "").isoformat(timespec="seconds")
    except ValueError:
        return None


def digest(value: object) -> str:
    """A few characters that tell one question from another, whatever its spacing."""
    spelt = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return hashlib.sha256(ascii(spelt.split()).encode()).hexdigest()[:16]


def short(value: object, width: int = _LONGEST_DETAIL) -> str | None:
    """A value as text of a handy length. Different values stay different."""
    whole = text(value)
    return (
        whole if whole is None or len(whole) <= width else f"{whole[:width]}… {digest(whole)[:8]}"
    )


def case_from(question: object) -> str:
    """An id for a case that has only a position. Ids are shown even where questions may not be."""
    return f"q-{digest(question)[:12]}"


def only(value: Any) -> Any:
    """The item of a list of one, and anything else as it is."""
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    return None if value == [] else value


def beside(source: Source, name: str) -> Any:
    """A JSON file that the harness writes next to this one, or {} if it was not kept."""
    for spelt in (name, f"{name}.gz"):
        if source.path and os.path.isfile(path := source.path.parent / spelt):  # noqa: PTH113
            with opened(str(path)) as other:
                return JsonStream(other).value()
    return {}
