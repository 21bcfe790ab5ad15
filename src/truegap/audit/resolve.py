"""Reading the results that an audit is about."""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from truegap.audit import DrawOptions
from truegap.audit_file.pool import answer_columns, pair_scores
from truegap.audit_file.store import is_audit
from truegap.core.cases import group_columns, grouped
from truegap.core.messages import InputError, Option, flag
from truegap.core.names import key
from truegap.core.options import ReadOptions, StudyOptions, declared, flag_words, only
from truegap.core.scores import Scores
from truegap.core.spec import Metric, Scale
from truegap.formats.frames import is_path
from truegap.formats.read import read_tables
from truegap.infer.layout import Wanted
from truegap.infer.resolve import read
from truegap.infer.verdicts import read_verdicts
from truegap.infer.versions import choose, version_names

# MERGED: Reading the results that an audit is about.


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
            "{} is an audit file, not results. Name it with {} or {}.",
            audits[0],
            Option("labels"),
            Option("out"),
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


# MERGED: The command that corrects results with an audit's labels, whole, so that it runs as it
# is.


_READING = (*declared(ReadOptions), "cluster", "verdict_column", "order_column", "letters")


def reading_flags(given: Mapping[str, object]) -> tuple[str, ...]:
    """The options that say how to read the results, as a shell takes them.

    >>> reading_flags({"version_column": "run", "where": ["a=1"], "map": {"ok": 1}, "seed": 3})
    ('--version-column', 'run', '--where', 'a=1', '--map', 'ok=1')
    """
    words, options = [], declared(DrawOptions)
    for name, value in given.items():
        # Each metric's own settings have no flag.
        if name not in _READING or name == "metrics":
            continue
        if isinstance(value, bool):
            words.append(flag(name) if value else options[name].opposite or "")
        elif name == "scale" and isinstance(value, list | tuple):
            words += ["--scale", "..".join(map(str, value))]
        else:
            words += flag_words(name, value)
    return tuple(filter(None, words))


def correcting_command(
    files: Sequence[str],
    flags: Sequence[str],
    pair: Sequence[str],
    labels: str,
    pairs: bool = False,
) -> str:
    """`pair` is the old and the new version, if there are just those and their order is known."""
    if len(pair) != 2:
        return shlex.join(["truegap", "score", *files, *flags, "--labels", labels])
    question, versions = (
        "side-by-side" if pairs else "compare",
        ["--old", pair[0], "--new", pair[1]],
    )
    return shlex.join(["truegap", question, *files, *flags, *versions, "--labels", labels])
