"""Flatten nested values into columns of text.

`record_frame` turns records into a frame, in which a nested field becomes a dotted column such as
`scores.tone`. `parse_literal` recovers a list or mapping that was saved in a cell as text.
`with_nested_columns` uses both to find the scores in the table of a tool that we do not know.
"""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import polars as pl

from truegap.core.messages import InputError, UserText
from truegap.core.names import CALL_STATUS, NOT_A_GRADE, find_roles, key, names_a_score, words_of
from truegap.formats import limits
from truegap.formats.table import Table

# An object with more keys than this is keyed by data, such as ids of documents, and stays one cell.
_MAX_FIELDS = 300
_NO_FIELDS: Mapping[Any, Any] = {}

# Python's parser needs some hundreds of bytes of memory for each value in the text.
_LONGEST_LITERAL = 4 * limits.MB
_STRING_OR_REPR = re.compile(r"""('(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)|<[^<>]*+>""")
_ESCAPE = re.compile(r"""\\[\\'"nrtxuU]""")
_NUMPY_SCALAR = re.compile(r"(np|numpy)\.(float|int|uint|bool|str)\w*")
_CONSTANTS = {"nan": None, "np.True_": True, "np.False_": False}
_TOO_DEEP = f"is nested past the limit of {limits.NESTING} levels"
_DAMAGED = "is damaged or cut short"

_SCORE_NAME = re.compile(r"score|pass(ed)?|(is)?correct|accuracy|acc|rating|grade|resolved|reward")
# The inputs, messages and metadata of a case may be nested in any file, and hold no score.
_CASE_CONTENT = re.compile(
    r"meta|\w*metadata|tags|usage|config|params|inputs?|vars|messages|toolcalls|sources|hits|http"
    r"|(retrieved)?(contexts?|docs|documents|chunks)"
)
# The dot in "gpt-4.1" does not separate the parts of a path.
_PATH_DOT = re.compile(r"(?<!\d)\.|\.(?!\d)")
_NAME_FIELD = re.compile(r"(\w*_)?(name|key)|\w*Name|metric|scorer|evaluator|criterion|id|type")
_MAX_ITEMS, _MAX_PATHS, _BATCH_ROWS = 30, 300, 2_000


class UnreadableCell(ValueError):
    """A cell that `parse_literal` cannot read. Its text completes the sentence "The cell ..."."""


def cell_text(value: object) -> str | None:
    """Any `value` as the text of a cell. Lists and mappings become JSON, and None stays None.

    >>> cell_text(True), cell_text(["é", 1]), cell_text(None)
    ('true', '["é", 1]', None)
    """
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | dict) or getattr(value, "ndim", False):
        return json.dumps(value, ensure_ascii=False, default=_jsonable, skipkeys=True)
    return str(value)


def encodable(text: str) -> str:
    r"""`text` with lone surrogates escaped. JSON can hold one, as in `\ud83d`, but UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


def record_frame(records: Sequence[Any], name: str) -> pl.DataFrame:
    """A frame of text with a row for each of the `records`, which come from the source `name`.

    A record that is a bare value, and no mapping, is taken to be a score.
    """
    if set(map(type, records)) != {dict}:
        records = [row if isinstance(row, Mapping) else {"score": row} for row in records]
    columns: dict[str, pl.Series] = {}
    try:
        for column, cells in _flatten(records, "", 1, name):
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
    return pl.DataFrame(columns or {"score": _text_series([None] * len(records))})


def stack_frames(frames: Sequence[pl.DataFrame], name: str) -> pl.DataFrame:
    """Join the `frames` of the source `name`, whose columns may differ, one below another."""
    width = len({column for frame in frames for column in frame.columns})
    _check_size(width, sum(map(len, frames)), chain.from_iterable(frames), name)
    # In one chunk, rows can be picked and reordered without copying their text.
    return pl.concat(frames, how="diagonal", rechunk=True) if frames else pl.DataFrame()


def parse_literal(cell: str) -> Any:
    """The value in a `cell`, written as JSON or as Python prints it. Nothing is evaluated.

    An object that is not plain data stays as its text.

    Raises:
        UnreadableCell: If the text is neither, or is too long or too deeply nested.

    >>> parse_literal("{'n': np.float64(0.5), 'by': Model(name='a'), 'state': <State.OK: 1>}")
    {'n': 0.5, 'by': "Model(name='a')", 'state': '<State.OK: 1>'}
    """
    try:
        return json.loads(cell)
    except RecursionError:
        raise UnreadableCell(_TOO_DEEP) from None
    except ValueError:
        if len(cell) > _LONGEST_LITERAL:
            limit = limits.size(_LONGEST_LITERAL)
            why = f"is not JSON, and is past the limit of {limit} for Python text"
            raise UnreadableCell(why) from None
    # Python prints no other escape, and its parser would warn of one.
    if "\\" in _ESCAPE.sub("", cell):
        raise UnreadableCell(_DAMAGED)
    if "<" in cell:
        cell = _STRING_OR_REPR.sub(lambda match: match[1] or repr(match[0]), cell)
    try:
        return _node_value(ast.parse(cell.strip(), mode="eval").body, 1)
    except UnreadableCell:
        raise
    except (RecursionError, MemoryError):
        raise UnreadableCell(_TOO_DEEP) from None
    except (SyntaxError, ValueError) as error:
        too_deep = "too many nested" in str(error)
        raise UnreadableCell(_TOO_DEEP if too_deep else _DAMAGED) from None


def with_nested_columns(table: Table, named: Sequence[str]) -> Table:
    """Add a column for each path into the lists and mappings that a plain table holds as text.

    Args:
        table: Any table. A log or an export is returned as it is.
        named: The columns that the user named. If the table has an obvious score column, only the
            paths that lead to these, or to named scores, are added.

    Returns:
        The wider table. If it has no obvious score column, its `unsure` field lists the columns
        whose place shows that they are not the score.
    """
    if table.roles or table.run:
        return table
    frame, roles = table.frame, find_roles(table.frame.columns, ())
    has_score = any(_SCORE_NAME.fullmatch(key(column)) for column in frame.columns)
    texts = [
        column for role in ("question", "answer", "reference") for column in roles.get(role, ())
    ]
    added: list[str] = []
    for column in frame.columns:
        is_named = any(name.startswith(f"{column}.") for name in named)
        if is_named or not (column in texts or describes_case(f"{column}.")):
            paths = _path_columns(frame[column], table.name)
            if has_score and not is_named:
                paths = pl.DataFrame([cells for cells in paths if _names_a_grade(cells.name)])
            new = pl.DataFrame([cells for cells in paths if cells.name not in frame])
            if 0 < new.width <= min(_MAX_PATHS, limits.COLUMNS - frame.width):
                frame, added = frame.hstack(new), [*added, *new.columns]
    if has_score:
        return replace(table, frame=frame)
    return replace(table, frame=frame, unsure=(*table.unsure, *_no_grades(frame.columns)))


def describes_case(path: str) -> bool:
    """Whether a dotted `path` leads into a case's inputs, messages or metadata."""
    return any(_CASE_CONTENT.fullmatch(key(part)) for part in _PATH_DOT.split(path)[:-1])


def naming_field(items: Sequence[Mapping[str, Any]]) -> str | None:
    """The field by which each of a few objects has a name, as metrics and checks do."""
    for field in sorted(filter(_NAME_FIELD.fullmatch, items[0]), key=("id", "type").__contains__):
        names = [item.get(field) for item in items]
        if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
            return field
    return None


def _jsonable(value: Any) -> Any:
    # pandas holds a list as an array, which would print with no commas.
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _flatten(
    records: Sequence[Mapping[Any, Any]], prefix: str, depth: int, name: str
) -> Iterator[tuple[str, pl.Series]]:
    if depth > limits.NESTING:
        raise limits.too_deep(name)
    fields = dict.fromkeys(chain.from_iterable(records))
    _check_size(len(fields), 0, (), name)
    for field in fields:
        column = encodable(f"{prefix}{field}")
        cells = [record.get(field) for record in records]
        kinds = set(map(type, cells)) - {type(None)}
        if any(issubclass(kind, Mapping) for kind in kinds):
            inner = [cell if isinstance(cell, Mapping) else _NO_FIELDS for cell in cells]
            if len(set(chain.from_iterable(inner))) <= _MAX_FIELDS:
                yield from _flatten(inner, f"{column}.", depth + 1, name)
                if all(issubclass(kind, Mapping) for kind in kinds):
                    continue
                cells = [None if isinstance(cell, Mapping) else cell for cell in cells]
        if kinds == {bool}:
            yield column, pl.Series(cells, dtype=pl.Boolean).cast(pl.String)
        else:
            yield column, _text_series(cells if kinds <= {str} else list(map(cell_text, cells)))


def _text_series(cells: list[str | None]) -> pl.Series:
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


def _node_value(node: ast.expr, depth: int) -> Any:
    if depth > limits.NESTING:
        raise UnreadableCell(_TOO_DEEP)
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_node_value(item, depth + 1) for item in items]
        case ast.Dict(fields, values):
            return {
                str(field and _node_value(field, depth + 1)): _node_value(item, depth + 1)
                for field, item in zip(fields, values, strict=True)
            }
        case ast.Call(function, [number], []) if _NUMPY_SCALAR.fullmatch(ast.unparse(function)):
            return _node_value(number, depth + 1)
        case ast.Call(ast.Name(), [ast.List() | ast.Dict() as inner]):
            # Such as `array([1, 2], dtype=object)` or `OrderedDict({...})`.
            return _node_value(inner, depth + 1)
    text = ast.unparse(node)
    return _CONSTANTS.get(text, text)


def _path_columns(cells: pl.Series, name: str) -> pl.DataFrame:
    """A column for each path into the cells; none if they hold no objects, or too many paths."""
    # Polars takes a name such as "^a.*$" for a pattern.
    first = next(iter(cells.alias("").drop_nulls().head(1)), None)
    if not isinstance(first, str) or not first.startswith(("{", "[")):
        return pl.DataFrame()
    if not cells.str.contains(r"""^(\[\s*)?\{\s*["']""").any():
        return pl.DataFrame()
    records = ({cells.name: _cell_mapping(cell)} for cell in cells)
    frames: list[pl.DataFrame] = []
    paths: set[str] = set()
    while len(paths) <= _MAX_PATHS and (batch := list(islice(records, _BATCH_ROWS))):
        frames.append(record_frame(batch, name))
        paths.update(frames[-1].columns)
    return stack_frames(frames, name) if len(paths) <= _MAX_PATHS else pl.DataFrame()


def _cell_mapping(cell: str | None) -> Mapping[str, Any] | None:
    try:
        value = _lists_to_mappings(parse_literal(cell)) if cell else None
    except (UnreadableCell, RecursionError):
        return None
    return value if isinstance(value, Mapping) else None


def _lists_to_mappings(value: Any) -> Any:
    """Key each object in a list by its name, or else by its index.

    >>> _lists_to_mappings([{"name": "tone", "score": 1}]), _lists_to_mappings([{"score": 1}])
    ({'tone': {'score': 1}}, {'0': {'score': 1}})
    """
    if isinstance(value, dict):
        return {name: _lists_to_mappings(part) for name, part in value.items()}
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return value
    if not 0 < len(value) <= _MAX_ITEMS:
        return None
    if field := naming_field(value):
        rests = ({other: item[other] for other in item if other != field} for item in value)
        return {
            item[field]: _lists_to_mappings(rest) for item, rest in zip(value, rests, strict=True)
        }
    return {str(index): _lists_to_mappings(item) for index, item in enumerate(value)}


def _no_grades(columns: list[str]) -> Iterator[str]:
    """The columns of a nested table whose place shows that they are not the score."""
    paths = {column: _PATH_DOT.split(column) for column in columns}
    nested = [column for column in columns if len(paths[column]) > 1]
    grades = [column for column in nested if _names_a_grade(column) and not describes_case(column)]
    # What lies deeper in the object that holds a plain score is that score's breakdown.
    holders = [paths[name][:-1] for name in grades if _SCORE_NAME.fullmatch(key(paths[name][-1]))]
    for column in nested:
        parts, words = paths[column], words_of(column)
        is_status = grades and any(map(CALL_STATUS.fullmatch, words[-1:]))
        is_other = is_status or any(map(NOT_A_GRADE.fullmatch, words))
        is_breakdown = any(parts[: len(holder)] == holder != parts[:-1] for holder in holders)
        is_placed = describes_case(column) or any(map(str.isdigit, parts)) or is_breakdown
        if is_placed or (is_other and column not in grades):
            yield column


def _names_a_grade(path: str) -> bool:
    """Whether a path leads to a score that has a name of its own, and not a place in a list."""
    return names_a_score(path) and not any(map(str.isdigit, _PATH_DOT.split(path)))
