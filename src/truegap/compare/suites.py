"""Two folders as suites: files are matched by name, and each is a slice of the column `suite`."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import polars as pl

from truegap.compare import CompareOptions
from truegap.compare.scorecard import Card
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import key, match_name
from truegap.core.options import several
from truegap.core.scores import Scores
from truegap.core.spec import Metric
from truegap.estimate.assemble import open_studies, statistics_named
from truegap.formats.read import read_tables
from truegap.formats.table import Table
from truegap.gate.completeness import Runs
from truegap.infer.logs import task_of

# MERGED: Suites in one table, where metrics that are alike are pooled and no others.


def bare_name(typed: str) -> str:
    """What a column would be called, for a `--metric` that may give a direction."""
    return key(re.sub(r"(?i):(lower|higher)$", "", typed))


def pooled(suites: Mapping[str, Scores], versions: tuple[str, str], named: list[str]) -> Scores:
    """One table, with a column for each kind of metric that is empty in suites that lack it."""
    kinds = _kinds(suites, named)
    cluster = next(filter(None, (scores.cluster for scores in suites.values())), None)
    frames, origins, unfinished = [], list[Any](), set[str]()
    for suite, scores in suites.items():
        names = dict(zip(scores.versions, versions, strict=True))
        frame = scores.frame.rename({"suite": "metadata.suite"}, strict=False)
        values = [frame[own[suite].column].alias(one.column) for one, own in kinds if suite in own]
        frame = frame.select(pl.exclude("^_metric .*$")).with_columns(
            *values,
            case=f"{suite}/" + pl.col("case"),
            version=pl.col("version").replace_strict(names),
            suite=pl.lit(suite),
            _suite=pl.lit(suite),
            _origin=pl.col("_origin") + len(origins),
        )
        if cluster and cluster not in frame:
            frame = frame.with_columns(pl.col("case").alias(cluster))
        frames.append(frame)
        origins += scores.origins
        unfinished |= {names[version] for version in scores.unfinished}
    first, metrics = next(iter(suites.values())), [metric for metric, _ in kinds]
    frame = pl.concat(frames, how="diagonal_relaxed")
    everywhere = all(one.first_decides and suite in kinds[0][1] for suite, one in suites.items())
    return replace(
        first,
        frame=frame.with_columns(score=pl.col(metrics[0].column)),
        versions=versions,
        metric=metrics[0],
        others=tuple(metrics[1:]),
        first_decides=bool(named) or everywhere,
        origins=tuple(origins),
        names={
            own: column
            for scores in suites.values()
            for own, column in scores.names.items()
            if own != "suite"
        },
        notes=tuple(dict.fromkeys(note for scores in suites.values() for note in scores.notes)),
        ordered=True,
        unpairable=next(filter(None, (scores.unpairable for scores in suites.values())), None),
        unfinished=tuple(sorted(unfinished)),
        cluster=cluster,
        left_out={
            f"{metric} of {suite}": tuple(versions[one.versions.index(name)] for name in lacking)
            for suite, one in suites.items()
            for metric, lacking in one.left_out.items()
        },
    )


def _kinds(
    suites: Mapping[str, Scores], named: list[str]
) -> list[tuple[Metric, dict[str, Metric]]]:
    """Each kind of metric, and its form in each suite. Alike are name, scale and direction."""
    groups: dict[tuple[object, ...], dict[str, Metric]] = {}
    for suite, scores in suites.items():
        for one in scores.metrics:
            kind = key(one.name), one.scale.bounds, one.scale.lower_is_better, one.statistic
            groups.setdefault(kind, {})[suite] = one
    found = [str(kind[0]) for kind in groups]
    order = [key(typed) if key(typed) in found else bare_name(typed) for typed in named]
    for typed, name in zip(named, order, strict=True):
        if not any(one == name or one.endswith(name) for one in found):
            raise InputError("{} names {}, which no suite has.", Option("metric"), UserText(typed))
    kinds = sorted(groups, key=lambda kind: [*order, kind[0]].index(kind[0]))
    return [(_joined(groups[kind], found.count(str(kind[0])) > 1), groups[kind]) for kind in kinds]


def _joined(own: Mapping[str, Metric], name_is_shared: bool) -> Metric:
    first = next(iter(own.values()))
    name = f"{first.name} ({', '.join(own)})" if name_is_shared else first.name
    scale = replace(first.scale, pass_fail=all(one.scale.pass_fail for one in own.values()))
    return replace(first, name=name, scale=scale, column=f"_metric {name}")


# MERGED: Two folders as suites: files are matched by name, and each is a slice of the column
# `suite`.


Load = Callable[[Sequence[object], CompareOptions], Scores]


def read_folders(old: str, new: str, given: CompareOptions, load: Load) -> tuple[Scores, list[str]]:
    """The scores of two folders, and the suites that the new one lacks.

    A harness's logs or a run's shards already make one run to a folder, and are read as that.
    """
    tables = read_tables([old, new], given)
    before, after = (_by_name(tables, folder) for folder in (old, new))
    given, picked = _picked_suites(given, tables)
    shared = [name for name in before if name in after]
    refusal = None
    try:
        whole = load([old, new], given)
        if len(whole.versions) == 2:
            return _only(picked, *_logs_as_suites(whole, before, after))
        chosen = {given.get("old"), given.get("new")} - {None, *_version_names(old, new)}
        if chosen or (len(before) == len(after) == 1):
            return _only(picked, whole, [])
    except InputError as error:
        if not shared or len(before) == len(after) == 1 or given.get("task"):
            raise
        # Where tasks cannot be read one by one either, the choice among them comes first.
        refusal = error if any(map(task_of, tables)) else None
    if picked:
        shared = _among(picked, shared)
        before, after = ({name: files[name] for name in shared} for files in (before, after))
    if not shared:
        raise InputError(
            "Files are matched by name, and {old} ({before}) and {new} ({after}) share none. Name "
            "each suite's file the same in both, or give two files.",
            old=old,
            before=listing(before, 3),
            new=new,
            after=listing(after, 3),
        )
    try:
        suites = {name: _suite(name, [before[name], after[name]], given, load) for name in shared}
    except InputError as error:
        raise refusal or error from None
    scores = pooled(suites, _version_names(old, new), several(given.get("metric")))
    if added := [name for name in after if name not in before]:
        message = Message(
            "Left out {}, which {} lacks. Add it to the baseline.", listing(added), old
        )
        scores = replace(scores, notes=(*scores.notes, Note("suite_unmatched", message)))
    return scores, [name for name in before if name not in after]


def sliced_by_suite(card: Card, given: CompareOptions) -> Card:
    """The same metrics by suite, for where `--by` has taken the slices."""
    by_suite: CompareOptions = {**given, "by": "suite", "weights": None}
    return Card.of(open_studies(card.scores, by_suite), card.scores)


def short_suites(card: Card) -> Iterator[str]:
    """A suite whose baseline is broken, or whose run is cut short, must not hide among the rest."""
    for row in card.rows:
        for name in row.everything.new.frame["slice"].unique().sort():
            runs = Runs(row.study, row.everything.where(pl.col("slice") == name), row.family)
            if not runs.everything.old.frame["answers"].sum():
                continue
            if not (new := runs.everything.new).frame["score"].count():
                metric = row.study.scores.metric.name
                yield Message(
                    "In the suite {}, no answer of {} has a {}.",
                    UserText(name),
                    new.version,
                    metric,
                )
                continue
            runs.refuse_thin_baseline(Message("{} in the suite {}", row.place, UserText(name)))
            if advice := runs.cut_short():
                yield Message("The suite {} is cut short. {}", UserText(name), advice)


def _picked_suites(
    given: CompareOptions, tables: Sequence[Table]
) -> tuple[CompareOptions, list[str]]:
    """The options less each `--where suite=NAME`, and those names. A file's own column wins."""
    if any(match_name("suite", table.frame.columns) for table in tables):
        return given, []
    picked, rest = [], []
    for condition in several(given.get("where")):
        column, equals, value = condition.partition("=")
        if equals and key(column) == "suite":
            picked.append(value.strip())
        else:
            rest.append(condition)
    return ({**given, "where": rest} if picked else given), picked


def _among(picked: Sequence[str], suites: Sequence[str]) -> list[str]:
    found = {name: match_name(name, suites) for name in picked}
    if unknown := [name for name, suite in found.items() if suite is None]:
        raise InputError(
            "{} names the suite {}, but the suites that both folders have are: {}.",
            Option("where"),
            UserText(unknown[0]),
            listing(suites, 20) or "none",
        )
    return [suite for suite in suites if suite in found.values()]


def _only(picked: Sequence[str], scores: Scores, lacking: list[str]) -> tuple[Scores, list[str]]:
    """Folders that were read as one run each, less the suites that were not picked."""
    if not picked:
        return scores, lacking
    suites = set(scores.frame["_suite"].unique()) if "_suite" in scores.frame else set()
    kept = pl.col("_suite").is_in(_among(picked, sorted(suites - set(lacking))))
    return replace(scores, frame=scores.frame.filter(kept)), []


def _by_name(tables: Sequence[Table], folder: str) -> dict[str, Path]:
    """A folder's files by their place in it, with their ending only where that tells two apart.

    A harness puts the time in a log's name, so its logs go by their tasks.
    """
    tasks = {one.path: task_of(one) for one in tables if one.found_in == folder and one.path}
    if len(named := {task: path for path, task in tasks.items() if task}) == len(tasks):
        return named
    paths = list(tasks)
    whole = [Path(os.path.relpath(path, folder)).as_posix() for path in paths]
    stems = [re.sub(r"\.\w+(\.gz)?$", "", name) for name in whole]
    return dict(zip(stems if len(set(stems)) == len(stems) else whole, paths, strict=True))


def _version_names(old: str, new: str) -> tuple[str, str]:
    first, second = (Path(folder).resolve().name for folder in (old, new))
    if first and second and first != second:
        return first, second
    first, second = os.path.normpath(old), os.path.normpath(new)
    return (first, second) if first != second else ("old", "new")


def _logs_as_suites(
    scores: Scores, before: Mapping[str, Path], after: Mapping[str, Path]
) -> tuple[Scores, list[str]]:
    """Each task of a harness is a suite, or else each log, if both folders name it alike."""
    frame = scores.frame
    if len(scores.origins) < 3 or "suite" in frame or not scores.origins[0].is_log:
        return scores, []
    suite = pl.col("task").cast(pl.String)
    if "task" not in frame or frame["task"].n_unique() < 2:
        names = {str(path): name for files in (before, after) for name, path in files.items()}
        own = [names.get(os.path.normpath(one.name)) for one in scores.inputs]
        if None in own or not before.keys() & after.keys():
            return scores, []
        suite = pl.col("_origin").replace_strict(range(len(own)), own)
    frame = frame.with_columns(suite=suite, _suite=suite)
    if frame["suite"].null_count() or frame.n_unique(["case", "suite"]) > frame["case"].n_unique():
        return scores, []
    old, new = (set(frame.filter(version=name)["suite"].unique()) for name in scores.versions)
    return replace(scores, frame=frame), sorted(old - new)


def _suite(name: str, files: list[Path], given: CompareOptions, load: Load) -> Scores:
    """One suite's two versions."""
    given = cast(CompareOptions, {k: v for k, v in given.items() if k not in ("old", "new")})
    try:
        scores = load(files, given)
    except InputError:
        if (own := _fitted(given, read_tables(files, given)[0])) == given:
            raise
        scores = load(files, own)
    if len(scores.versions) != 2:
        raise InputError(
            "The suite {} has the versions {}, but each folder must hold one. Choose its rows "
            "with {}.",
            UserText(name),
            listing(scores.versions),
            Option("where"),
        )
    if scores.keyed != "id" and not given.get("unpaired"):
        raise InputError(
            "The cases of the suite {} have no ids to pair them by. Name the id column with {}, "
            "or add {}.",
            UserText(name),
            Option("case_column"),
            Option("unpaired", True),
        )
    if not scores.frame["score"].count():
        raise InputError("No answer of the suite {} has a score. Look for errors.", UserText(name))
    return scores


def _fitted(given: CompareOptions, table: Table) -> CompareOptions:
    """The options, less the metrics and the filter that only other suites have."""
    own: dict[str, Any] = dict(given)
    cells = table.frame
    named, columns = several(given.get("metric")), set(map(key, cells.columns))
    columns |= {bare_name(one) for one in statistics_named(named, [table])}
    if (kept := [one for one in named if {key(one), bare_name(one)} & columns]) != named:
        own["metric"] = kept or None
        if named[0] not in kept:
            own |= {"scale": None, "lower_is_better": None}
    if "filter" in cells and cells["filter"].n_unique() == 1:
        own.pop("filter", None)
    return cast(CompareOptions, own)
