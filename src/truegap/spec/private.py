"""The tables of text that a call has read, so that `--no-text` can tell what to leave out."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# The roles of what a user, a model or a judge wrote. An error may quote any of them.
TEXT_ROLES = ("question", "reference", "answer", "messages", "reason", "error", "content")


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


def remember(frame: "pl.DataFrame", roles: Iterable[tuple[str, str | None]] | None = None) -> None:
    """Note a table that was read. `roles` are (role, column), where columns go by other names."""
    named = ((role, role) for role in TEXT_ROLES) if roles is None else roles
    texts = {name: role for role, name in named if role in TEXT_ROLES and name and name in frame}
    if texts:
        for read in _watchers.get():
            read.append(Texts(frame, texts))
