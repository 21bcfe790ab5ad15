"""The most that truegap reads. Each limit is far above what an eval writes."""

from truegap.core.messages import InputError

MB, GB = 2**20, 2**30

# A table is held whole. A harness's log is read one record at a time.
TABLE = 4 * GB
LOG = 64 * GB
RECORD = 256 * MB
# Results pack by 5 to 50 times, and one byte over and over by 1,000.
RATIO, RATIO_FROM = 500, 64 * MB
# An agent's log repeats its messages at every turn, which zstd packs far better.
ZSTD_RATIO = 5_000
NESTING = 100
COLUMNS = 2_000
# Records that share few fields make a table that is mostly empty cells.
EMPTY_CELLS = 100_000_000
PARQUET_CELLS = 500_000_000
# A sheet is held as a full rectangle, so one far cell can ask for more memory than there is.
SHEET_CELLS = 50_000_000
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


def check_unpacked(name: str, unpacked: int, packed: int, most: int, ratio: int) -> None:
    if unpacked > most:
        raise too_large(name, "the unpacked size", most)
    if unpacked > max(RATIO_FROM, ratio * packed):
        raise InputError(
            f"{name} unpacks to over {ratio:,} times its size, which is the limit. If it really "
            "holds results, give them in a form that is not packed."
        )


def too_deep(where: str) -> InputError:
    return InputError(
        f"{where}: the nesting is past the limit of {NESTING} levels. Export a flat table."
    )
