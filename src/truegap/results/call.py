"""The Python call that made a result, kept so that its report can say how to make it again."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from numbers import Real
from typing import ParamSpec, TypeVar

from truegap.results.base import Result

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found", bound=Result)
# Keywords that hold a user's data, which a report must not spell out.
_DATA = ("labels", "cases", "old", "new")


def reproducible(name: str) -> Callable[[Callable[Arguments, Found]], Callable[Arguments, Found]]:
    """Record each call of the public function `truegap.<name>` in its result."""

    def decorate(verb: Callable[Arguments, Found]) -> Callable[Arguments, Found]:
        @wraps(verb)
        def run(*sources: Arguments.args, **options: Arguments.kwargs) -> Found:
            words = [_literal(source, data=True) for source in sources]
            words += [f"{key}={_literal(value, key in _DATA)}" for key, value in options.items()]
            return replace(verb(*sources, **options), call=f"truegap.{name}({', '.join(words)})")

        return run

    return decorate


def _literal(value: object, data: bool = False) -> str:
    """Python source for an option. What lives only in memory is named by its type.

    >>> _literal({"sql": 0.7}), _literal([1, 0, 1], data=True)
    ("{'sql': 0.7}", '<list>')
    """
    if isinstance(value, str | os.PathLike):
        return repr(str(os.fspath(value)))
    if value is None or isinstance(value, Real):
        return str(value)
    if isinstance(value, list | tuple) and not data:
        items = ", ".join(map(_literal, value))
        return f"({items})" if isinstance(value, tuple) and len(value) > 1 else f"[{items}]"
    if isinstance(value, Mapping) and not data:
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    return f"<{type(value).__name__}>"
