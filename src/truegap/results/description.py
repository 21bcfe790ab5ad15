"""The result of `describe`."""

from collections.abc import Iterator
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
class Suggestion:
    question: str
    command: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Description(Result):
    """What was understood. `assumed` are the flags that were taken to get past `problems`."""

    formats: tuple[str, ...]
    cases: int | None = None
    versions: tuple[VersionSeen, ...] = ()
    metrics: tuple[MetricSeen, ...] = ()
    columns: tuple[ColumnSeen, ...] = ()
    problems: tuple[str, ...] = ()
    assumed: str | None = None
    commands: tuple[Suggestion, ...] = ()
    written: str | None = None

    def body(self) -> Iterator[Block]:
        yield self._headline()
        yield from (Text(line) for problem in self.problems for line in problem.split("\n"))
        if self.assumed:
            yield Text(f"What follows is for {self.assumed}, the first choice.")
        dated = any(one.date for one in self.versions)
        yield from _table(
            "Versions",
            ("version", "cases", "answers", "unscored", *["date"] * dated),
            [
                (one.version, *(f"{n:,}" for n in (one.cases, one.answers, one.unscored)))
                + (one.date or "",) * dated
                for one in self.versions
            ],
            "lrrr" + "l" * dated,
        )
        yield from _table(
            "Metrics (choose with --metric)" if len(self.metrics) > 1 else "Metric",
            (),
            [(one.name, one.scale, "used" * one.used) for one in self.metrics],
            "lll",
        )
        yield from _table(
            "Columns",
            ("column", "role", "filled", "holds"),
            [(one.name, one.role or "", f"{one.filled:,}", one.content) for one in self.columns],
            "llrl",
        )
        if self.written:
            yield Text(f"Wrote the tidy table to {self.written}.")
        for suggestion in self.commands:
            yield Text(suggestion.question)
            yield Command(suggestion.command)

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
