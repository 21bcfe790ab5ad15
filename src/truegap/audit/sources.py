"""Reading the results that an audit is about."""

from collections.abc import Iterable, Sequence

from truegap.audit.store import is_audit
from truegap.errors import InputError
from truegap.readers.options import ReadOptions, Wanted
from truegap.readers.read import read
from truegap.scores.cases import grouped
from truegap.scores.table import Scores


def names_in(given: str | Sequence[str]) -> list[str]:
    """Column names from a flag that may be repeated, or have commas.

    >>> names_in(["sql, result", "plan"])
    ['sql', 'result', 'plan']
    """
    words = [given] if isinstance(given, str) else given
    return [name.strip() for word in words for name in word.split(",") if name.strip()]


def read_results(
    sources: Sequence[object],
    reading: ReadOptions,
    versions: Iterable[str | None],
    by: str | None,
    cluster: str | None,
    columns: Iterable[str],
) -> Scores:
    """The results, with `_slice` and `_cluster`. The user named `versions` and `columns`."""
    if unknown := sorted(set(reading) - set(ReadOptions.__annotations__)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    if audits := [source for source in sources if is_audit(source)]:
        raise InputError(
            f"{audits[0]} is an audit file, not results. Name it with --labels or --out."
        )
    wanted = Wanted(
        tuple(name for name in versions if name is not None),
        tuple(name for name in (by, cluster, *columns) if name and name.casefold() != "score"),
    )
    scores = read(sources, reading, wanted)
    column = "cluster" if "cluster" in scores.frame else None
    if cluster is not None:
        off = cluster.lower() == "none" and scores.find(cluster) is None
        column = None if off else scores.column(cluster, "--cluster")
    return grouped(scores, column, None if by is None else scores.column(by, "--by"))
