"""The question, answer and reference within whatever mapping a user's task took or returned."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from truegap.core.names import find_roles
from truegap.formats.harnesses.conversation import asked
from truegap.formats.records import text
from truegap.formats.tools.row import data, is_empty

# A longer field, such as a document, is part of what was asked, and no label of the case.
_LABEL = 200


@lru_cache(maxsize=256)
def roles_among(names: tuple[str, ...]) -> dict[str, str]:
    return {role: found[0] for role, found in find_roles(names, ()).items()}


def filled(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if not is_empty(value)}


def main_part(value: Any, role: str) -> str | None:
    """
    >>> main_part({"answer": "4", "unused": None}, "reference")
    '4'
    >>> main_part({"question": "2 + 2?", "topic": "sums"}, "question")
    '2 + 2?'
    """
    if not isinstance(value, Mapping):
        return asked(value) if role == "question" and _is_chat(data(value)) else text(value)
    parts = filled(value)
    if len(parts) < 2:
        [part] = parts.values() or [None]
        return main_part(data(part) if role == "question" else part, role)
    named = roles_among(tuple(parts)).get(role)
    if role != "question":
        return text(parts[named] if named else parts)
    shown = {key: main_part(data(part), role) or "" for key, part in parts.items()}
    if named and all(len(part) <= _LABEL for key, part in shown.items() if key != named):
        return shown[named]
    return "\n\n".join(f"{key}: {part}" for key, part in shown.items())


def identity(value: Any) -> Any:
    """What was asked, the same whether it was saved as JSON, as CSV or by way of pandas.

    >>> identity({"n": 2.0, "hard": True, "hint": None}) == identity({"hard": "True", "n": "2"})
    True
    """
    value = data(value)
    if isinstance(value, Mapping):
        parts = {key: identity(part) for key, part in filled(value).items()}
        return next(iter(parts.values())) if len(parts) == 1 else parts
    if isinstance(value, list):
        return asked(value) if _is_chat(value) else list(map(identity, value))
    spelt = text(value) or ""
    return spelt.lower() if spelt in ("True", "False") else spelt.removesuffix(".0")


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(turn, dict) and "role" in turn for turn in value or [None]
    )
