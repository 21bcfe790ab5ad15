"""How a tool's export is declared."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from truegap.core.names import key
from truegap.formats.harnesses.log import Log
from truegap.formats.source import Source
from truegap.formats.table import Table
from truegap.formats.tools.row import Row

# Dotted paths to try, set apart by `|`; or a function, where a path will not do.
Field = str | Callable[[Row], Any]
_SCORES = ("score", "passed", "pass", "correct", "iscorrect", "accuracy")


class ScoreField(NamedTuple):
    """One grader's mark. With an `error`, the answer is unscored on this metric alone."""

    name: str
    value: Any
    reason: Any = None
    error: Any = None


@dataclass(frozen=True, eq=False)
class Export:
    """`fields` maps each role, or other column, to where a row holds it.

    With no `case`, cases are known by their question. `run` tells apart versions of one name.
    """

    name: str
    scores: Callable[[Row], Iterable[ScoreField]]
    fields: Mapping[str, Field]
    # The path of the case's metadata, and what to keep of it if not all.
    metadata: str | None = None
    details: Callable[[Row], Mapping[str, Any]] | None = None
    # A pattern for the tool's own columns. Any other is its user's, and is kept.
    own: str = ".*"
    # What the tool calls a metric's column, as a template.
    path: str = "{}"
    # The metric that decides, where the tool has one.
    main: str | None = None
    # Patterns for the metrics whose direction the tool defines.
    higher: str = "(?!)"
    lower: str = "(?!)"
    # Whether an answer that ended in an error keeps the score that the tool gave it.
    scores_errors: bool = False
    # The dotted path of the version's name, beside the list of rows.
    title: str | None = None
    # Whether a table with these columns is the tool's, where its marks leave room for doubt.
    claims: Callable[[Sequence[str]], bool] | None = None
    # The records of a file that is no list of them.
    records: Callable[[Source, Log], Iterator[Any]] | None = None
    # One row for each answer, where the export has more or fewer.
    answers: Callable[[Iterator[Row]], Iterator[Row]] = iter
    finish: Callable[[Table, Source], Table] = lambda table, source: table

    def is_own(self, column: str) -> bool:
        return bool(re.fullmatch(rf"(?s)({self.own})(\..*)?", column))

    def wrote(self, columns: Sequence[str]) -> bool:
        """Unless the tool says otherwise, a table that has a score of its user's is a plain one."""
        if self.claims:
            return self.claims(columns)
        return not any(key(name) in _SCORES for name in columns if not self.is_own(name))


def under(path: str, name: str = "{}") -> Callable[[Row], Iterator[ScoreField]]:
    """Scores that are the entries of a mapping."""
    return lambda row: (
        ScoreField(name.format(one), value) for one, value in row.mapping(path).items()
    )


def seconds(path: str) -> Callable[[Row], float | None]:
    """A time that the tool gives in milliseconds."""
    return lambda row: None if (time := row.number(path)) is None else time / 1000
