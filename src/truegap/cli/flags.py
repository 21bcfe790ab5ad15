"""From declared options to a command's flags, and from typed flags and settings to keywords."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import click

from truegap.core.messages import InputError, flag
from truegap.core.options import (
    Declaration,
    OutputOptions,
    ReadOptions,
    StudyOptions,
    declared,
    several,
)

# The heading under which --help lists a flag that several commands share. The first to fit wins.
_HEADINGS = {
    "Reading the results": ReadOptions,
    "Method": StudyOptions,
    "Output": OutputOptions,
}


class DeclaredCommand(click.Command):
    """A command whose flags are those of the `kinds` of option."""

    def __init__(self, name: str, kinds: tuple[type, ...], **details: Any) -> None:
        super().__init__(name, **details)
        self.options = {name: option for kind in kinds for name, option in declared(kind).items()}
        self.params += [
            _flag(name, option) for name, option in self.options.items() if option.has_flag
        ]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {
            heading: [] for heading in ("Options", "Method", "Reading the results", "Output")
        }
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections[self._heading(param.name or "")].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)

    def _heading(self, name: str) -> str:
        for heading, kind in _HEADINGS.items():
            if name in declared(kind) and declared(kind).keys() <= self.options.keys():
                return heading
        return "Options"

    def typed(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        """The flags that were typed, as keywords."""
        keywords = {}
        for name, option in self.options.items():
            if (value := flags.get(name)) is None or value == ():
                continue
            if not (option.is_switch or option.repeats):
                # Whoever repeats a flag expects both to count, so the last must not win silently.
                if len(set(value)) > 1:
                    raise InputError(
                        f"{flag(name)} is given twice, and takes only one value. Choose one."
                    )
                value = value[0]
            keywords[name] = value
        return keywords

    def spelt(self, keywords: Mapping[str, Any]) -> list[str]:
        """Keywords as they would be typed."""
        return [word for name in keywords for word in self._words(name, keywords[name])]

    def _words(self, name: str, value: Any) -> Iterator[str]:
        option = self.options[name]
        if option.is_switch:
            yield from filter(None, [flag(name) if value else option.opposite])
        elif option.has_flag:
            for item in several(value):
                yield from (flag(name), item)


def _flag(name: str, option: Declaration) -> click.Option:
    if option.is_switch:
        spelling = f"{flag(name)}/{option.opposite}" if option.opposite else flag(name)
        return click.Option([spelling, name], is_flag=True, default=None, help=option.help)
    kind: click.ParamType[Any] | None = None
    if option.choices:
        kind = click.Choice(option.choices, case_sensitive=False)
    elif "FILE" in option.metavar:
        kind = click.Path(readable=False)
    return click.Option(
        [flag(name), name],
        type=kind,
        metavar=option.metavar or None,
        multiple=True,
        help=f"{option.help} [required]" if option.required else option.help,
    )


def examples(lines: Collection[str]) -> str:
    """A command's epilog."""
    title = "Examples:" if len(lines) > 1 else "Example:"
    return "\n".join(["\b", title, *(f"  {line}" for line in lines)])


def settings_line(words: list[str], tables: Collection[str]) -> str:
    """What the team's settings filled in: flags, and the `tables` that have none."""
    parts = [shlex.join(words), *(f"[tool.truegap.{name}]" for name in tables)]
    return f"From pyproject.toml: {' '.join(filter(None, parts))}"
