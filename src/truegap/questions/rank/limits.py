"""How many versions can be ranked."""

from truegap.errors import InputError

MOST_VERSIONS = 2000


def refuse_too_many(versions: int, advice: str = "") -> None:
    if versions > MOST_VERSIONS:
        raise InputError(
            f"There are {versions:,} versions, and rank takes {MOST_VERSIONS:,} at most.{advice}"
        )
