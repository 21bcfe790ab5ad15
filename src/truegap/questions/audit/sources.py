"""Reading the results that an audit is about."""

from collections.abc import Iterable, Sequence

from truegap.audit_file.store import is_audit
from truegap.errors import InputError
from truegap.infer.layout import Wanted
from truegap.infer.read import read
from truegap.scores.cases import group_columns, grouped
from truegap.scores.table import Scores
from truegap.spec.options.reading import ReadOptions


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
    if audits := [source for source in sources if is_audit(source)]:
        raise InputError(
            f"{audits[0]} is an audit file, not results. Name it with --labels or --out."
        )
    wanted = Wanted(
        tuple(name for name in versions if name is not None),
        tuple(name for name in (by, cluster, *columns) if name and name.casefold() != "score"),
    )
    scores = read(sources, reading, wanted)
    return grouped(scores, *group_columns(scores, cluster, by))
