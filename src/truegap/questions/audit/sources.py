"""Reading the results that an audit is about."""

from collections.abc import Iterable, Sequence

from truegap.audit_file.pairs import answer_columns, pair_scores
from truegap.audit_file.store import is_audit
from truegap.errors import InputError
from truegap.formats.frames.objects import is_path
from truegap.infer.layout import Wanted
from truegap.infer.read import read, read_tables
from truegap.infer.verdicts import read_verdicts
from truegap.infer.versions import choose, version_names
from truegap.scores.cases import group_columns, grouped
from truegap.scores.table import Scores
from truegap.spec.metric import Metric
from truegap.spec.options.audit import DrawOptions
from truegap.spec.options.option import only
from truegap.spec.options.reading import ReadOptions
from truegap.spec.options.study import StudyOptions
from truegap.spec.roles import key
from truegap.spec.scale import Scale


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
        by_answer=True,
    )
    told = only(StudyOptions, reading if cluster is None else {**reading, "cluster": cluster})
    scores = read(sources, told, wanted)
    return grouped(scores, *group_columns(scores, cluster, by))


def read_pairs(
    sources: Sequence[object], given: DrawOptions
) -> tuple[Scores, tuple[str, str]] | None:
    """The pairs of answers and their versions, if the source holds side-by-side verdicts."""
    told = "verdict_column" in given or "order_column" in given
    if (
        len(sources) != 1
        or is_audit(sources[0])
        or (is_path(sources[0]) and sources[0] == "-" and not told)
    ):
        return None
    table, *others = read_tables(sources, only(ReadOptions, given))
    columns = table.frame.columns
    if not told and (others or "winner" not in map(key, columns)) and not answer_columns(columns):
        return None
    names = version_names(given.get("old"), given.get("new"))
    named = given.get("verdict_column"), given.get("order_column"), given.get("case_column")
    verdicts = read_verdicts(table, names, *named, given.get("letters"))
    metric = Metric("wins", Scale(0, 1))
    sides = Scores(verdicts.frame, verdicts.versions, metric, (), ordered=verdicts.lettered)
    old, new = choose(sides, *names)
    scores = pair_scores(verdicts, old, new)
    return grouped(scores, *group_columns(scores, given.get("cluster"), given.get("by"))), (
        old,
        new,
    )
