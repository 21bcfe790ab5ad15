"""A message refers to an option by its flag. Each door spells that as its own users type it."""

import re
from collections.abc import Callable
from functools import cache

from truegap.core.messages import flag
from truegap.core.options import Declaration, declared

# A user's own text is in quotes, and stays as it is.
_REFERENCE = re.compile(
    r"""
    "[^"\n]*"
    | (?P<lead>\b(?:as\ in|with|[Uu]se|[Aa]dd|[Ww]rite|out|or)\ )?
      (?<![\w/-])(?P<flag>--[a-z][a-z-]*[a-z])(?![\w/-]|\.\w)
      (?:\ (?P<next>"[^"\n]*"|'[^'\n]*'|(?!--)[^\s(]*[^\s.,;:)])(?=(?P<end>[.,;:)]|$)?))?
    """,
    re.VERBOSE | re.MULTILINE,
)


@cache
def _by_flag() -> dict[str, tuple[str, Declaration]]:
    from truegap.settings import OPTIONS

    options = [pair for kind in reversed(OPTIONS.values()) for pair in declared(kind).items()]
    opposites = {option.opposite: (name, option) for name, option in options if option.opposite}
    return {flag(name): (name, option) for name, option in options} | opposites


def respelt(message: str, spell: Callable[[str, str | bool | None], str]) -> str:
    """The message with `spell(keyword, value)` for each flag and the value that follows it.

    The value of a switch is True or False, and that of a flag which stands alone is None.
    """

    def replace(found: re.Match[str]) -> str:
        if found["flag"] not in _by_flag():
            return found[0]
        name, option = _by_flag()[found["flag"]]
        lead, word = found["lead"] or "", found["next"]
        if word is not None and not option.is_switch and _is_value(found, option):
            return lead + spell(name, word.strip("\"'"))
        value = found["flag"] != option.opposite if option.is_switch else None
        return lead + spell(name, value) + ("" if word is None else f" {word}")

    return _REFERENCE.sub(replace, message)


def _is_value(found: re.Match[str], option: Declaration) -> bool:
    """A plain word goes on with the sentence, unless it ends advice: "choose with --by task."."""
    word = found["next"]
    if not (word.isalpha() and word.islower()) or word in option.choices:
        return True
    return found["lead"] is not None and found["end"] is not None


def for_python(message: str) -> str:
    """
    >>> print(for_python("Add --unpaired, or name it with --case-column, as in --case-column id."))
    Add unpaired=True, or name it with case_column=, as in case_column="id".
    >>> print(for_python('--gate is "--by". Use --missing drop or --scale LOW-HIGH, or --tried 5.'))
    gate= is "--by". Use missing="drop" or scale="LOW-HIGH", or tried=5.
    """

    def keyword(name: str, value: str | bool | None) -> str:
        if isinstance(value, str) and not value.isdigit():
            return f'{name}="{value}"'
        return f"{name}={'' if value is None else value}"

    return respelt(message, keyword)
