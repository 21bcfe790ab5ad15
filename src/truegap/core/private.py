"""The tables of text that a call has read, so that `--no-text` can tell what to leave out."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from truegap.core.names import find_roles, key, match_name

if TYPE_CHECKING:
    import polars as pl

# The roles of what a user, a model or a judge wrote. An error may quote any of them.
TEXT_ROLES = ("question", "reference", "answer", "messages", "reason", "error", "content")
# A column of one of these names may tell versions apart, but as an id it is the question.
_ASKED = ("prompt", "text", "instruction", "problem", "message", "utterance")


@dataclass(frozen=True, eq=False)
class Texts:
    """A table, and the role of each of its columns that holds text."""

    frame: "pl.DataFrame"
    roles: Mapping[str, str]


_watchers: ContextVar[tuple[list[Texts], ...]] = ContextVar("watchers", default=())


@contextmanager
def watching() -> Iterator[list[Texts]]:
    """The list fills with each table that is remembered inside the block."""
    read: list[Texts] = []
    token = _watchers.set((*_watchers.get(), read))
    try:
        yield read
    finally:
        _watchers.reset(token)


def remember_source(
    frame: "pl.DataFrame", known: Mapping[str, str], options: Mapping[str, object]
) -> None:
    """Note a source's cells, before any error can quote them. `known` maps a role to its column."""
    roles = {column: role for column in frame.columns if (role := _role_of(column))}
    typed = {
        role: match_name(str(options.get(f"{role}_column")), frame.columns) for role in TEXT_ROLES
    }
    for role, column in (*known.items(), *typed.items()):
        if column and role in TEXT_ROLES:
            roles[column] = role
    _remember(frame, roles)


def remember(frame: "pl.DataFrame", ids: Iterable[str] = ()) -> None:
    """Note a table whose columns go by their roles. Its `case` is made from the columns `ids`."""
    roles = {role: role for role in TEXT_ROLES}
    if any(_role_of(column) or key(column) in _ASKED for column in ids):
        roles["case"] = "question"
    _remember(frame, roles)


def _role_of(column: str) -> str | None:
    found = find_roles([column.rpartition(".")[2]], ())
    return next((role for role in TEXT_ROLES if role in found), None)


def _remember(frame: "pl.DataFrame", roles: Mapping[str, str]) -> None:
    if present := {column: role for column, role in roles.items() if column in frame}:
        for read in _watchers.get():
            read.append(Texts(frame, present))
