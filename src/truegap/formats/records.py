"""Records to columns of text. Nested fields become dotted columns."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import polars as pl

from truegap.core.messages import InputError, UserText
from truegap.core.metric_names import is_bookkeeping, is_expense, lower_by_name, words_of
from truegap.core.names import find_roles, key
from truegap.formats import limits
from truegap.formats.table import Table

# MERGED: Records to columns of text. Nested fields become dotted columns.


# An object with more keys than this is keyed by data, such as the ids of documents.
_MOST_FIELDS = 300
_NOTHING: Mapping[Any, Any] = {}


def text(value: object) -> str | None:
    """Any value as a cell.

    >>> text(True), text(["é", 1]), text(None)
    ('true', '["é", 1]', None)
    """
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | dict) or getattr(value, "ndim", False):
        return json.dumps(value, ensure_ascii=False, default=_plain, skipkeys=True)
    return str(value)


def _plain(value: Any) -> Any:
    """pandas holds a list as an array, which prints with no commas."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def encodable(cell: str) -> str:
    r"""JSON can spell half of an emoji, as `\ud83d`, and UTF-8 cannot."""
    return cell.encode(errors="backslashreplace").decode()


def record_frame(records: Sequence[Any], name: str) -> pl.DataFrame:
    """A row for each record. One that is a bare value is a score."""
    if set(map(type, records)) != {dict}:
        records = [row if isinstance(row, Mapping) else {"score": row} for row in records]
    columns: dict[str, pl.Series] = {}
    try:
        for column, cells in _columns(records, "", 1, name):
            if column in columns:
                if (cells != columns[column]).any():
                    raise InputError(
                        "{} has two fields called {}. Rename one.", name, UserText(column)
                    )
                cells = cells.fill_null(columns[column])
            columns[column] = cells
            _check_size(len(columns), len(records), columns.values(), name)
    except RecursionError:
        raise limits.too_deep(name) from None
    return pl.DataFrame(columns or {"score": _series([None] * len(records))})


def stacked(frames: Sequence[pl.DataFrame], name: str) -> pl.DataFrame:
    """Batches of records as one table."""
    width = len({column for frame in frames for column in frame.columns})
    _check_size(width, sum(map(len, frames)), chain.from_iterable(frames), name)
    # In one chunk, rows can be picked and reordered without copying their text.
    return pl.concat(frames, how="diagonal", rechunk=True) if frames else pl.DataFrame()


def _columns(
    records: Sequence[Mapping[Any, Any]], prefix: str, depth: int, name: str
) -> Iterator[tuple[str, pl.Series]]:
    if depth > limits.NESTING:
        raise limits.too_deep(name)
    keys = dict.fromkeys(chain.from_iterable(records))
    _check_size(len(keys), 0, (), name)
    for field_name in keys:
        column, cells = (
            encodable(f"{prefix}{field_name}"),
            [record.get(field_name) for record in records],
        )
        kinds = set(map(type, cells)) - {type(None)}
        if any(issubclass(kind, Mapping) for kind in kinds):
            inner = [cell if isinstance(cell, Mapping) else _NOTHING for cell in cells]
            if len(set(chain.from_iterable(inner))) <= _MOST_FIELDS:
                yield from _columns(inner, f"{column}.", depth + 1, name)
                if all(issubclass(kind, Mapping) for kind in kinds):
                    continue
                cells = [None if isinstance(cell, Mapping) else cell for cell in cells]
        if kinds == {bool}:
            yield column, pl.Series(cells, dtype=pl.Boolean).cast(pl.String)
        else:
            yield column, _series(cells if kinds <= {str} else list(map(text, cells)))


def _series(cells: list[str | None]) -> pl.Series:
    try:
        return pl.Series(cells, dtype=pl.String)
    except UnicodeError:
        return pl.Series([cell and encodable(cell) for cell in cells], dtype=pl.String)


def _check_size(width: int, height: int, columns: Iterable[pl.Series], name: str) -> None:
    cells = width * height
    if width > limits.COLUMNS or (
        cells > limits.EMPTY_CELLS
        and cells - sum(column.count() for column in columns) > limits.EMPTY_CELLS
    ):
        raise InputError(
            f"{name} has too many different fields: the limits are {limits.COLUMNS:,} columns and "
            f"{limits.EMPTY_CELLS:,} empty cells. Give every record the same few fields."
        )


# MERGED: A cell that holds a list or a mapping, as JSON or as Python prints it. Nothing is
# evaluated.


# Python's parser takes some hundreds of bytes for each value in the text.
_LONGEST = 4 * limits.MB
_STRING_OR_OBJECT = re.compile(r"""('(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)|<[^<>]*+>""")
_ESCAPE = re.compile(r"""\\[\\'"nrtxuU]""")
_NUMPY_SCALAR = re.compile(r"(np|numpy)\.(float|int|uint|bool|str)\w*")
_NAMED = {"nan": None, "np.True_": True, "np.False_": False}
_TOO_DEEP = f"is nested past the limit of {limits.NESTING} levels"
_DAMAGED = "is damaged or cut short"


class Unreadable(ValueError):
    """Says what is wrong with the cell, as the end of a sentence."""


def literal(cell: str) -> Any:
    """The value that a cell spells. An object that is not plain data stays as its text.

    >>> literal("{'ok': True, 'n': np.float64(0.5), 'by': Model(name='a'), 'state': <State.OK: 1>}")
    {'ok': True, 'n': 0.5, 'by': "Model(name='a')", 'state': '<State.OK: 1>'}
    """
    try:
        return json.loads(cell)
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except ValueError:
        if len(cell) > _LONGEST:
            why = f"is not JSON, and is past the limit of {limits.size(_LONGEST)} for Python text"
            raise Unreadable(why) from None
    # Python prints no other escape, and its parser would warn of one.
    if "\\" in _ESCAPE.sub("", cell):
        raise Unreadable(_DAMAGED)
    if "<" in cell:
        cell = _STRING_OR_OBJECT.sub(lambda found: found[1] or repr(found[0]), cell)
    try:
        return _value(ast.parse(cell.strip(), mode="eval").body, 1)
    except Unreadable:
        raise
    except (RecursionError, MemoryError):
        raise Unreadable(_TOO_DEEP) from None
    except (SyntaxError, ValueError) as error:
        deep = "too many nested" in str(error)
        raise Unreadable(_TOO_DEEP if deep else _DAMAGED) from None


def _value(node: ast.expr, depth: int) -> Any:
    if depth > limits.NESTING:
        raise Unreadable(_TOO_DEEP)
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_value(item, depth + 1) for item in items]
        case ast.Dict(keys, values):
            return {
                str(key and _value(key, depth + 1)): _value(item, depth + 1)
                for key, item in zip(keys, values, strict=True)
            }
        case ast.Call(function, [number], []) if _NUMPY_SCALAR.fullmatch(ast.unparse(function)):
            return _value(number, depth + 1)
        case ast.Call(ast.Name(), [ast.List() | ast.Dict() as inner]):
            # Such as `array([1, 2], dtype=object)` or `OrderedDict({...})`.
            return _value(inner, depth + 1)
    spelt = ast.unparse(node)
    return _NAMED.get(spelt, spelt)


# MERGED: A nested table from a tool that we do not know: its paths, and which are no sure score.


_SCORE = r"score|pass(ed)?|(is)?correct|accuracy|acc|rating|grade|resolved|reward"
_SCORE_WORD = re.compile(rf"{_SCORE}|scores|grades|ratings|rewards|feedback|verdict")
# These say how a call went, or whose mark it is, however good they sound.
_OF_A_CALL = re.compile(
    r"succe\w+|ok|status|results?|value|outcome|complete\w?|hits?|valid|errors?|fail\w*|timeouts?"
)
_BESIDE_THE_POINT = re.compile(r"retriev\w+|rerank\w*|search|cache\w*|settings|count|max")
# What was asked and said may be nested in any file, and holds no score.
_CONTENTS = re.compile(
    r"meta(data)?|tags|usage|config|params|inputs?|vars|messages|toolcalls|sources"
    r"|(retrieved)?(contexts?|docs|documents|chunks)"
)
# The dot in "gpt-4.1" is no step down.
_STEP = re.compile(r"(?<!\d)\.|\.(?!\d)")
_NAMES = re.compile(r"(\w*_)?(name|key)|\w*Name|metric|scorer|evaluator|criterion|id|type")
_MOST_ITEMS, _MOST_PATHS, _BATCH = 30, 300, 2_000


def with_paths(table: Table, named: Sequence[str]) -> Table:
    """The table with a column for each path into its lists, where the score may be among them.

    `named` are the columns that the user gave.
    """
    if table.roles or table.run:
        return table
    frame, roles = table.frame, find_roles(table.frame.columns, ())
    plain = any(re.fullmatch(_SCORE, key(column)) for column in frame.columns)
    texts = [
        column for role in ("question", "answer", "reference") for column in roles.get(role, ())
    ]
    listed: list[str] = []
    for column in frame.columns:
        asked = any(name.startswith(f"{column}.") for name in named)
        if asked or not (plain or column in texts or _is_contents(column)):
            paths = pl.DataFrame(
                [one for one in _paths(frame[column], table.name) if one.name not in frame]
            )
            if 0 < paths.width <= min(_MOST_PATHS, limits.COLUMNS - frame.width):
                frame, listed = frame.hstack(paths), [*listed, *paths.columns]
    if plain:
        return replace(table, frame=frame)
    return replace(
        table, frame=frame, unsure=(*table.unsure, *listed, *_unsure(table.frame.columns, listed))
    )


def _paths(cells: pl.Series, name: str) -> pl.DataFrame:
    first = next(iter(cells.drop_nulls().head(1)), None)
    if not isinstance(first, str) or not first.startswith(("{", "[")):
        return pl.DataFrame()
    if not cells.str.contains(r"""^(\[\s*)?\{\s*["']""").any():
        return pl.DataFrame()
    records, frames, seen = ({cells.name: _opened(cell)} for cell in cells), [], set[str]()
    while len(seen) <= _MOST_PATHS and (batch := list(islice(records, _BATCH))):
        frames.append(record_frame(batch, name))
        seen.update(frames[-1].columns)
    return stacked(frames, name) if len(seen) <= _MOST_PATHS else pl.DataFrame()


def _opened(cell: str | None) -> Any:
    try:
        value = _keyed(literal(cell)) if cell else None
    except (Unreadable, RecursionError):
        return None
    return value if isinstance(value, Mapping) else None


def _keyed(value: Any) -> Any:
    """Each object of a list under its own name, or else under its place.

    >>> _keyed([{"name": "tone", "score": 1}]), _keyed([{"score": 1}])
    ({'tone': {'score': 1}}, {'0': {'score': 1}})
    """
    if isinstance(value, dict):
        return {name: _keyed(part) for name, part in value.items()}
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return value
    if not 0 < len(value) <= _MOST_ITEMS:
        return None
    for field in sorted(
        filter(_NAMES.fullmatch, value[0]), key=lambda name: name in ("id", "type")
    ):
        names = [item.get(field) for item in value]
        if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
            rests = ({key: item[key] for key in item if key != field} for item in value)
            return dict(zip(names, map(_keyed, rests), strict=True))
    return {str(place): _keyed(item) for place, item in enumerate(value)}


def _unsure(columns: list[str], listed: list[str]) -> list[str]:
    """Only its name can tell a score from the counters and flags that a tool keeps round it."""
    if any(map(_names_a_score, listed)):
        return columns
    deep = [column for column in columns if _STEP.search(column)]
    inner = [column for column in (*deep, *listed) if not _is_contents(column)]
    if not inner:
        return [column for column in deep if not _names_a_score(column)]
    # With no score further down, a "success" or a "result" at the top is the outcome.
    outcomes = [] if any(map(_names_a_score, inner)) else find_roles(columns, ()).get("score", [])
    return [column for column in columns if not _names_a_score(column) and column not in outcomes]


def _is_contents(column: str) -> bool:
    return bool(_CONTENTS.fullmatch(key(_STEP.split(column)[0])))


def _names_a_score(column: str) -> bool:
    """
    >>> _names_a_score("scores.tone"), _names_a_score("scores.count"), _names_a_score("run.shard")
    (True, False, False)
    """
    words = words_of(column)
    if is_bookkeeping(column) or is_expense(column) or any(map(_BESIDE_THE_POINT.fullmatch, words)):
        return False
    known = lower_by_name(column) is not None and not _OF_A_CALL.fullmatch(words[-1])
    return known or any(map(_SCORE_WORD.fullmatch, words))
