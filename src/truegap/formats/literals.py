"""A cell that holds a list or a mapping, as JSON or as Python prints it. Nothing is evaluated."""

import ast
import json
import re
from typing import Any

from truegap.formats import limits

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
