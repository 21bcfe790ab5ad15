"""The result of `describe`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from truegap.render.blocks import Block, Command, Grid, Heading, Headline, Text
from truegap.results.base import Result
from truegap.units import counted

_MOST_ROWS = 40


@dataclass(frozen=True)
class VersionSeen:
    version: str
    cases: int
    answers: int
    unscored: int
    date: str | None


@dataclass(frozen=True)
class MetricSeen:
    """A column that `--metric` could name."""

    name: str
    scale: str
    used: bool


@dataclass(frozen=True)
class ColumnSeen:
    """`values` lists those of a column that has only a few short ones."""

    name: str
    role: str | None
    filled: int
    distinct: int
    values: tuple[str, ...]

    @property
    def content(self) -> str:
        return ", ".join(self.values) or counted(self.distinct, "value")


@dataclass(frozen=True)
class ReadingSeen:
    """`rivals` are the other plausible values, which a verdict would have to survive."""

    what: str
    value: str
    because: str
    rivals: tuple[str, ...] = ()

    @property
    def reason(self) -> str:
        return f"{self.because}; or {' or '.join(self.rivals)}" if self.rivals else self.because


@dataclass(frozen=True)
class Suggestion:
    question: str
    command: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Description(Result):
    """What was understood. `assumed` are the flags that were taken to get past `problems`.

    `settings` is the text for pyproject.toml that would say outright what `readings` inferred.
    """

    formats: tuple[str, ...]
    cases: int | None = None
    versions: tuple[VersionSeen, ...] = ()
    metrics: tuple[MetricSeen, ...] = ()
    columns: tuple[ColumnSeen, ...] = ()
    readings: tuple[ReadingSeen, ...] = ()
    settings: str | None = None
    problems: tuple[str, ...] = ()
    assumed: str | None = None
    commands: tuple[Suggestion, ...] = ()
    written: str | None = None

    def body(self) -> Iterator[Block]:
        yield self._headline()
        yield from (Text(line) for problem in self.problems for line in problem.split("\n"))
        if self.assumed:
            yield Text(f"What follows is for {self.assumed}, the first choice.")
        width = 5 if any(one.date for one in self.versions) else 4
        rows = [
            (one.version, f"{one.cases:,}", f"{one.answers:,}", f"{one.unscored:,}", one.date or "")
            for one in self.versions
        ]
        columns = ("version", "cases", "answers", "unscored", "date")
        yield from _table(
            "Versions", columns[:width], [row[:width] for row in rows], "lrrrl"[:width]
        )
        yield from _table(
            "Metrics (choose with --metric)" if len(self.metrics) > 1 else "Metric",
            (),
            [(one.name, one.scale, "used" if one.used else "") for one in self.metrics],
            "lll",
        )
        yield from _table(
            "Columns",
            ("column", "role", "filled", "holds"),
            [(one.name, one.role or "", f"{one.filled:,}", one.content) for one in self.columns],
            "llrl",
        )
        yield from _table(
            "How it was read",
            ("what", "read as", "because"),
            [(one.what, one.value, one.reason) for one in self.readings],
            "lll",
        )
        if self.settings:
            yield Text("To pin these readings, put this in pyproject.toml:")
            yield from map(Command, self.settings.splitlines())
        if self.written:
            yield Text(f"Wrote the tidy table to {self.written}.")
        for suggestion in self.commands:
            yield Text(suggestion.question)
            yield Command(suggestion.command)

    def frame_rows(self) -> Iterable[object]:
        return self.versions

    def _headline(self) -> Headline:
        form = " and ".join(self.formats)
        if self.cases is None:
            return Headline("NOT USABLE", f"as it stands ({form})", "bad")
        held = counted(len(self.versions), "version") if self.versions else "side-by-side verdicts"
        found = f"{form}: {held}, {counted(self.cases, 'case')}"
        if self.problems:
            return Headline("NEEDS A CHOICE" if self.assumed else "HAS A PROBLEM", found, "unsure")
        return Headline("READY", found, "good")


def _table(
    title: str, columns: tuple[str, ...], rows: list[tuple[str, ...]], align: str
) -> Iterator[Block]:
    if rows:
        yield Heading(title)
        yield Grid(columns, tuple(rows[:_MOST_ROWS]), align)
    if len(rows) > _MOST_ROWS:
        yield Text(f"And {len(rows) - _MOST_ROWS:,} more, which --json lists.")
