"""A nested table from a tool that we do not know: its paths, and which are no sure score."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl

from truegap.formats import limits
from truegap.formats.literals import Unreadable, literal
from truegap.formats.records import record_frame, stacked
from truegap.formats.table import Table
from truegap.spec.metric_names import is_bookkeeping, is_expense, lower_by_name, words_of
from truegap.spec.roles import find_roles, key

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
