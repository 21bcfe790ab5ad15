"""Finding the column or version that a user names."""

from collections.abc import Iterable
from unicodedata import normalize


def match_name(name: str, known: Iterable[str]) -> str | None:
    """The one of `known` that a user means: the same, or else the only one that differs in case."""
    choices = list(known)
    if name in choices:
        return name
    alike = [choice for choice in choices if folded(choice) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def folded(name: str) -> str:
    """A name without its letter case, outer spaces, and choice of how to encode an accent."""
    return normalize("NFC", name.strip().casefold())
