"""How an option is declared: as a field of a TypedDict, annotated with an `Option`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, TypeVar, cast, get_args, get_origin, get_type_hints

from truegap.errors import InputError, quoted

Names = str | Sequence[str]
Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Option:
    """An option with no `metavar` and no `choices` is a switch."""

    help: str
    metavar: str = ""
    choices: tuple[str, ...] = ()
    repeats: bool = False
    required: bool = False
    # The flag that turns a switch off, where off is not the same as leaving it out.
    opposite: str = ""
    # Whether Python may give data for it: a table, a mapping, a pair of numbers.
    data: bool = False
    # Whether it may name a file, which a setting does from the folder of its pyproject.toml.
    file: bool = False
    # False for a table that only a setting or Python can give.
    has_flag: bool = True

    @property
    def is_switch(self) -> bool:
        return self.has_flag and not (self.metavar or self.choices)


@cache
def declared(options: type) -> dict[str, Option]:
    """The options of a TypedDict, by keyword."""
    hints = get_type_hints(options, include_extras=True)
    return {
        name: get_args(hint)[1] for name, hint in hints.items() if get_origin(hint) is Annotated
    }


def only(kind: type[Kind], given: Mapping[str, object]) -> Kind:
    """Those of the `given` options that are of this `kind`."""
    return cast(Kind, {name: given[name] for name in declared(cast(type, kind)) if name in given})


def flag(keyword: str) -> str:
    """
    >>> flag("case_column"), flag("from_")
    ('--case-column', '--from')
    """
    return "--" + keyword.rstrip("_").replace("_", "-")


def several(given: Names | None) -> list[str]:
    """The values of an option that repeats.

    >>> several("a"), several(("a", "b")), several(None)
    (['a'], ['a', 'b'], [])
    """
    return [given] if isinstance(given, str) else list(given or ())


def one_of(value: str, choices: tuple[str, ...], flag: str) -> str:
    if (name := str(value).strip().lower()) not in choices:
        raise InputError(f"{flag} is {quoted(value)}, but must be one of {', '.join(choices)}.")
    return name


def flag_words(name: str, value: object) -> list[str]:
    """An option that is no switch, as it is typed.

    >>> flag_words("where", ["a=1", "b=2"]), flag_words("map", {"ok": 1, "bad": 0})
    (['--where', 'a=1', '--where', 'b=2'], ['--map', 'ok=1,bad=0'])
    """
    if isinstance(value, Mapping):
        value = ",".join(f"{word}={score}" for word, score in value.items())
    values = value if isinstance(value, list | tuple) else [value]
    return [word for one in values for word in (flag(name), str(one))]
