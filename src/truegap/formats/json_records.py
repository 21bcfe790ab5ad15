"""JSON and JSON Lines from any tool."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import chain, islice
from typing import Any

from truegap.core.messages import Ambiguous, InputError, Message, Note, Option, UserText, listing
from truegap.core.names import UNSCORED, WORDS, find_roles, main_roles_named
from truegap.formats.json_stream import JsonStream
from truegap.formats.records import encodable, record_frame, stacked
from truegap.formats.source import Source, to_utf8
from truegap.formats.table import Table

# MERGED: Where the records are in a JSON object: in a list, in columns, or under each case's id.


Path = tuple[str | int, ...]
Rows = list[tuple[Path, Any]]

# How far down a list of records is looked for.
_DEPTH = 4


@dataclass(frozen=True)
class Found:
    """`path` leads from the top of the document to a record."""

    records: list[Any]
    path: Callable[[int], Path]
    version: str | None = None
    notes: tuple[Note, ...] = ()


def find_records(document: Any, name: str, wanted: str | None = None) -> Found:
    """
    >>> find_records({"v1": {"a": 1}}, "file").records
    [{'version': 'v1', 'case': 'a', 'score': 1}]
    """
    lists = dict(_lists(document, ())) if isinstance(document, dict) else {}
    dotted = {".".join(map(str, path)): path for path in lists}
    if wanted is not None:
        if wanted not in dotted:
            offered = Message(" It has {}.", listing(dotted)) if dotted else ""
            raise InputError("{} has no list of records at {}.{}", name, UserText(wanted), offered)
        return _listed(document, dotted[wanted], lists)
    likely = [path for path, records in lists.items() if _names(records[0], "case", "score")]
    scored = [path for path in likely if _names(lists[path][0], "score")]
    if not scored and _is_record(document):
        return Found([document], lambda row: ())
    if len(lists) > 1 and _per_key(document, lists):
        return _of_rows(_keyed(document, ()))
    if len(best := scored or likely or list(lists)) > 1:
        choices = [key for key, path in dotted.items() if path in best]
        raise Ambiguous.among(f"{name} holds several lists of records", "records", choices)
    if not best:
        return _unlisted(document, (), name)
    found = _listed(document, best[0], lists)
    if not (others := [key for key, path in dotted.items() if path != best[0]]):
        return found
    message = Message(
        "Read the records at {best} in {name}, and not those at {others}. Choose with {records}.",
        best=UserText(".".join(map(str, best[0]))),
        name=name,
        others=listing(others),
        records=Option("records"),
    )
    return replace(found, notes=(Note("other_records", message),))


def frame_records(document: Any, known: Callable[[list[str]], object]) -> Found | None:
    """The rows of a frame whose columns are `known`. pandas maps each one from the rows' index."""
    if not (isinstance(document, dict) and _all(dict, document.values()) and known([*document])):
        return None
    first, index = next((key, list(cells)) for key, cells in document.items())
    rows = [{key: cells.get(at) for key, cells in document.items()} for at in index]
    return Found(rows, lambda row: (first, index[row]))


def _lists(value: dict[str, Any], path: Path) -> Iterator[tuple[Path, list[Any]]]:
    # This many objects are a mapping from case to record, and their lists are details.
    if len(value) > 20 and _all(dict, value.values()):
        return
    for key, item in value.items():
        if isinstance(item, list) and item and isinstance(item[0], dict):
            if not {"role", "content"} <= set(item[0]):
                yield (*path, key), item
        elif isinstance(item, dict) and len(path) < _DEPTH - 1 and not _holds_score(value, item):
            yield from _lists(item, (*path, key))


def _holds_score(mapping: dict[str, Any], item: dict[str, Any]) -> bool:
    """Whether `item` is itself one of a mapping of records."""
    return _names(item, "score") and all(isinstance(x, dict) for x in islice(mapping.values(), 9))


def _names(keys: Iterable[str], *roles: str) -> bool:
    return not find_roles(list(islice(keys, 200)), ()).keys().isdisjoint(roles)


def _is_record(value: dict[str, Any]) -> bool:
    """Whether a lone object is one row, as in a JSON Lines file of one line."""
    plain = [key for key, item in value.items() if not isinstance(item, list | dict)]
    rest = [item for item in value.values() if isinstance(item, list) and len(item) > 9]
    if len(value) > 200 or (rest and not _names(plain, "score")):
        return False
    sure = [key for key in plain if main_roles_named([key, "id"]) > 1 or main_roles_named([key])]
    return _names(sure, "case") or (_names(sure, "score") and len(plain) == len(value))


def _per_key(document: dict[str, Any], lists: dict[Path, list[Any]]) -> bool:
    """Whether every key has a list of like records: a version's cases, or a case's answers."""
    fields = {frozenset(records[0]) for records in lists.values()}
    whole = set(lists) == {(key,) for key in document}
    return whole and len(fields) == 1


def _listed(document: dict[str, Any], path: Path, lists: dict[Path, list[Any]]) -> Found:
    records = lists[path]
    return _with_header(Found(records, lambda row: (*path, row)), document)


def _with_header(found: Found, document: dict[str, Any]) -> Found:
    """A model and a date that stand beside the records belong to all of them."""
    plain = {key: item for key, item in document.items() if isinstance(item, str) and item.strip()}
    # A version that is only a number is that of the file's layout.
    named = [key for key in plain if not plain[key].replace(".", "").isdigit()]
    if len(keys := find_roles(named, ()).get("version", [])) == 1:
        found = replace(found, version=encodable(plain[keys[0]].strip()))
    dates = find_roles(list(plain), ()).get("date", [])
    records = found.records
    if len(dates) == 1 and records and _all(dict, records) and not _names(records[0], "date"):
        found = replace(found, records=[{"date": plain[dates[0]], **row} for row in records])
    return found


def _unlisted(value: dict[str, Any], path: Path, name: str) -> Found:
    """An object with no list of records."""
    if {"columns", "data"} <= set(value) and _all(list, [value["columns"], value["data"]]):
        return _split(value, path, name)
    nested = {key: item for key, item in value.items() if isinstance(item, list | dict)}
    if len(nested) > 1 and (columns := _columns(nested, path, name)):
        return _with_header(columns, value)
    if len(nested) == 1 and len(path) < _DEPTH:
        [(key, inner)] = nested.items()
        wraps = any(map(_is_label, value.values())) or key.lower() in (
            "results",
            "scores",
            "cases",
            "data",
        )
        if wraps and isinstance(inner, dict):
            return _with_header(_unlisted(inner, (*path, key), name), value)
        if wraps and isinstance(inner, list):
            return _with_header(Found(inner, lambda row: (*path, key, row)), value)
    return _of_rows(_keyed(value, path))


def _is_label(item: object) -> bool:
    """Text such as a model's name, which cannot be the score of a case."""
    word = item.strip().lower() if isinstance(item, str) else ""
    return word[:1].isalpha() and word not in WORDS and word.partition(":")[0] not in UNSCORED


def _all(kind: type, values: Iterable[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)


def _split(value: dict[str, Any], path: Path, name: str) -> Found:
    """The names of the columns, and then a list for each row."""
    names, rows = list(map(str, value["columns"])), value["data"]
    if len(set(names)) < len(names) or not _all(list, rows) or {*map(len, rows)} - {len(names)}:
        raise InputError(f'{name}: each row of "data" needs a cell for each name in "columns".')
    records = [dict(zip(names, row, strict=True)) for row in rows]
    return Found(records, lambda row: (*path, "data", row))


def _columns(columns: dict[str, Any], path: Path, name: str) -> Found | None:
    """Columns as lists, or as mappings from each row's index, which is how pandas writes them."""
    if _all(list, columns.values()) and main_roles_named(islice(columns, 200)):
        if len({len(cells) for cells in columns.values()}) > 1:
            sizes = ", ".join(f"{key} has {len(columns[key]):,}" for key in islice(columns, 8))
            raise InputError(f"The columns of {name} differ in length: {sizes}.")
        index: list[Any] = list(range(len(next(iter(columns.values())))))
        records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values())]  # noqa: B905
    elif _all(dict, columns.values()) and main_roles_named(islice(columns, 200)):
        index = list(next(iter(columns.values())))
        if any(cells.keys() != set(index) for cells in columns.values()):
            return None
        ids = {} if _names(columns, "case") else {"case": dict(zip(index, index, strict=True))}
        records = [{key: cells[at] for key, cells in (ids | columns).items()} for at in index]
    else:
        return None
    shown = find_roles(list(columns), ()).get("score", list(columns))[0]
    return Found(records, lambda row: (*path, shown, index[row]))


def _keyed(value: dict[str, Any], path: Path) -> Rows:
    """A mapping from case to its scores or records, or from version to its cases."""
    if not _by_version(value):
        return list(_cases(value, path))
    return [
        (at, _beside("version", version, record))
        for version, cases in value.items()
        for at, record in (
            _cases(cases, (*path, version))
            if isinstance(cases, dict)
            else (((*path, version, place), record) for place, record in enumerate(cases))
        )
    ]


def _by_version(value: dict[str, Any]) -> bool:
    """Whether the keys are versions, and not cases. An eval has more cases than versions."""
    if not value or not (_all(dict, value.values()) or _all(list, value.values())):
        return False
    first = next(iter(value.values()))
    if isinstance(first, list):
        return bool(first) and isinstance(first[0], dict) and _names(first[0], "case")
    if len(first) < 50 and _names(first, "score"):
        return False
    return len(value) <= len(set(chain.from_iterable(value.values())))


def _cases(value: dict[str, Any], path: Path) -> Iterator[tuple[Path, Any]]:
    for case, item in value.items():
        if isinstance(item, list) and item:
            for place, answer in enumerate(item):
                record = answer if isinstance(answer, dict) else {"score": answer, "repeat": place}
                yield (*path, case, place), _beside("case", case, record)
        else:
            yield (*path, case), _beside("case", case, None if item == [] else item)


def _beside(role: str, key: str, record: Any) -> dict[str, Any]:
    """A record with the key that it stood under. A field of the same name is kept as well."""
    if not isinstance(record, dict):
        return {role: key, "score": record}
    if record.get(role, key) != key:
        return {f"{role} (2)": key, **record}
    return {role: key, **record}


def _of_rows(rows: Rows) -> Found:
    paths = [path for path, _ in rows]
    return Found([record for _, record in rows], paths.__getitem__)


# MERGED: JSON and JSON Lines from any tool.


_BATCH = 20_000


def json_table(source: Source, wanted: str | None, known: Callable[[list[str]], object]) -> Table:
    """`wanted` is the dotted path of the records, in an object that holds several lists.

    `known` tells whether names are those of a tool's columns.
    """
    name = source.name
    # A copy, since the line of a row is found only when an error needs it.
    source = replace(source, file=BytesIO(to_utf8(source.read(), name)))
    stream = _stream(source)
    if stream.peek() == "[" and wanted is None:
        items = (stream.value() for _ in stream.items())
        frames = [record_frame(batch, name) for batch in _batched(items)]
        if stream.peek():
            raise InputError(
                f"{stream.where}: more follows the end of the list. Write one list of records, or "
                "one record a line."
            )
        frame = stacked(frames, name)
        return Table(frame, name, "JSON", lambda row: _line_at(source, (row,)), source.stem)
    first = stream.value()
    if stream.peek():
        if wanted is not None:
            raise InputError(
                "{} has one record a line, so {} has nothing to choose.", name, Option("records")
            )
        batches = stream.batches()
        frames = [record_frame(one, name) for one in chain([[first, *next(batches)]], batches)]
        frame = stacked(frames, name)
        return Table(frame, name, "JSON Lines", lambda row: _line_of(source, row), source.stem)
    found = frame_records(first, known) or find_records(first, name, wanted)
    frame = stacked([record_frame(batch, name) for batch in _batched(iter(found.records))], name)
    return Table(
        frame,
        name,
        "JSON",
        lambda row: _line_at(source, found.path(row)),
        found.version or source.stem,
        notes=found.notes,
    )


def _stream(source: Source) -> JsonStream:
    # Numbers stay text, so that the ids 1.1 and 1.10 stay apart.
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_without_loss
    )
    return JsonStream(source, decoder)


def _without_loss(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(
            Message(
                "the key {} appears twice in one object, here or within. Keep one of them, or "
                "give the repeats of a case as a list.",
                UserText(key),
            )
        )
    return found


def _batched(records: Iterator[Any]) -> Iterator[list[Any]]:
    while batch := list(islice(records, _BATCH)):
        yield batch


def _line_of(source: Source, row: int) -> str:
    """Where a record of JSON Lines starts."""
    stream = _stream(source)
    for _ in range(row):
        stream.value()
    stream.peek()
    return f"line {stream.line}"


def _line_at(source: Source, path: Path) -> str:
    """Where the value at a path of keys and positions starts."""
    stream = _stream(source)
    for step in path:
        steps = stream.members() if stream.peek() == "{" else enumerate(stream.items())
        for here in steps:
            if here in (step, (step, None)):
                break
            stream.value()
    stream.peek()
    return f"line {stream.line}"
