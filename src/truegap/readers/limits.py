"""The most that truegap reads. Each limit is far above what an eval writes."""

from truegap.errors import InputError

MB, GB = 2**20, 2**30

# A table is held whole. A harness's log is read one record at a time.
TABLE = 4 * GB
LOG = 64 * GB
RECORD = 256 * MB
# Results pack by 5 to 50 times, and one byte over and over by 1,000.
RATIO, RATIO_FROM = 500, 64 * MB
NESTING = 100
COLUMNS = 2_000
# Records that share few fields make a table that is mostly empty cells.
EMPTY_CELLS = 100_000_000
FILES = 10_000


def size(count: int) -> str:
    """
    >>> size(RECORD), size(TABLE)
    ('256 MB', '4 GB')
    """
    return f"{count // GB} GB" if count >= GB else f"{count // MB} MB"


def too_large(where: str, what: str, limit: int) -> InputError:
    return InputError(
        f"{where}: {what} is past the limit of {size(limit)}. Export only the ids and the scores."
    )


def too_deep(where: str) -> InputError:
    return InputError(
        f"{where}: the nesting is past the limit of {NESTING} levels. Export a flat table."
    )
