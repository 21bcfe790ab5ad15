"""Finding the column or version that a user names."""

from collections.abc import Iterable


def match_name(name: str, known: Iterable[str]) -> str | None:
    """The one of `known` that a user means: the same, or else the only one that differs in case."""
    choices = list(known)
    if name in choices:
        return name
    alike = [choice for choice in choices if choice.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None
