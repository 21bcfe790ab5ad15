"""Which metrics the tables hold: the first, and any that stand beside it in every table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from truegap.core.cells import lenient_numbers, sampled, to_numbers
from truegap.core.messages import InputError, Message, Note, Option, UserText, joined, listing
from truegap.core.metric_settings import with_setting
from truegap.core.names import ROLES, find_roles, is_speed, key, lower_by_name
from truegap.core.options import ReadOptions, several
from truegap.core.scores import Scores
from truegap.formats.table import NO_METRIC, Table
from truegap.infer.layout import AnalysisNeeds, Layout, find_layout, find_structures
from truegap.infer.long import with_metric_columns
from truegap.infer.maximums import is_maximum
from truegap.infer.metrics import (
    read_column,
    read_metric,
    stated_direction,
)
from truegap.infer.runs import select_rows_and_metric, select_tasks
from truegap.infer.score_columns import may_be_metric
from truegap.infer.source_names import find_source_metric
from truegap.infer.tidy import TidyTable, selected_rows, tidy
from truegap.infer.totals import without_totals

# A column of text with more distinct cells than this holds no grades.
_MOST_GRADES = 10


def tidy_all(tables: list[Table], options: ReadOptions, needs: AnalysisNeeds) -> list[TidyTable]:
    """Each table tidied, so that all have the same metrics in the same order."""
    named = several(options.get("metric"))
    if len(named) > 1 and not needs.several:
        raise InputError(
            "{} names {}, and this command takes one.", Option("metric"), listing(named)
        )
    selections = [_selection(table, options, needs) for table in select_tasks(tables, options)]
    tables, chosen = [table for table, _ in selections], [each for _, each in selections]
    structures = find_structures(tables, options, needs)
    reshaped = list(map(with_metric_columns, tables, chosen, structures))
    if any(inferences for _, inferences in reshaped):
        tables = [table for table, _ in reshaped]
        structures = find_structures(tables, options, needs)
    layouts = [
        find_layout(table, own, needs, structure)
        for table, own, structure in zip(tables, chosen, structures, strict=True)
    ]
    if needs.several and not named:
        layouts = _with_same_metrics(tables, layouts)
    return [
        tidy(_without_totals(table, layout), layout, own, inferences)
        for table, layout, own, (_, inferences) in zip(
            tables, layouts, chosen, reshaped, strict=True
        )
    ]


def _selection(
    table: Table, options: ReadOptions, needs: AnalysisNeeds
) -> tuple[Table, ReadOptions]:
    """A table's rows to read, and the options with the metrics by its own names."""
    named = several(options.get("metric"))
    scorers = [name for name in table.metrics if table.frame[name].count()]
    # The layout chooses among a log's scorers, as it does for any table.
    is_open = not named and needs.several and len(scorers) > 1 and "score" not in table.roles
    first = scorers[0] if is_open else next(iter(named), None)
    table, selected = select_rows_and_metric(table, {**options, "metric": first})
    selected["metric"] = () if is_open else (*several(selected.get("metric")), *named[1:])
    return selected_rows(table, selected), selected


def _without_totals(table: Table, layout: Layout) -> Table:
    scores = layout.stacking.scores.values() if layout.stacking else layout.scores.columns
    return without_totals(table, layout.case, layout.roles.get("version"), list(scores))


def _with_same_metrics(tables: Sequence[Table], layouts: list[Layout]) -> list[Layout]:
    """The layouts, in which a column that is a metric in one table is one in all that have it."""
    scored = [layout for layout in layouts if layout.metric != NO_METRIC]
    if len({tuple(map(key, layout.scores.columns)) for layout in scored}) < 2:
        return layouts
    metrics = list(dict.fromkeys(key(name) for layout in scored for name in layout.scores.columns))
    held = [
        {} if layout.metric == NO_METRIC else {key(name): name for name in table.frame.columns}
        for table, layout in zip(tables, layouts, strict=True)
    ]
    shared = [name for name in metrics if all(name in columns for columns in held if columns)]
    # Two files may have their own words for one plain score, such as "correct" and "passed".
    plain = [
        "score" in find_roles([each.metric], ()) and key(each.metric) not in shared
        for each in scored
    ]
    synonyms = all(plain) and all(layout.first_decides for layout in scored)
    if not shared or (any(plain) and not synonyms and len(shared) == 1):
        return layouts
    decides = synonyms or all(
        each.first_decides and key(each.metric) == shared[0] for each in scored
    )

    def aligned(layout: Layout, columns: dict[str, str]) -> Layout:
        first = layout.metric if synonyms else columns[shared[0]]
        names = tuple(dict.fromkeys([first, *filter(None, map(columns.get, metrics))]))
        return layout.with_scores(replace(layout.scores, columns=names, first_decides=decides))

    return [aligned(each, own) if own else each for each, own in zip(layouts, held, strict=True)]


def with_metrics(
    scores: Scores, parts: list[TidyTable], options: ReadOptions, needs: AnalysisNeeds
) -> Scores:
    """Read each metric's column, scale and direction. `parts` are the sources that have scores."""
    first = parts[0]
    named = several(options.get("metric"))
    scores, others = (scores, named[1:]) if named else _common_metrics(scores, parts)
    if needs.several and not named:
        others += _configured_metrics(
            scores, [first.metric, *others, *scores.left_out, *needs.columns]
        )
    decides = first.layout.first_decides or not others
    if not decides:
        scores = _with_shared_settings(scores, [first.metric, *others])
    scores = _with_first_metric(scores, parts, decides)
    if needs.by_answer or "labels" in options:
        # An audit records the grader's column, whatever its file is called later.
        scores = replace(scores, metric=replace(scores.metric, name=first.metric))
    if aside := tuple(dict.fromkeys(name for part in parts for name in part.layout.scores.aside)):
        aside = tuple(name for name in aside if name not in (first.metric, *others))
        scores = replace(scores, aside=aside, notes=(*scores.notes, *not_scores_notes(aside)))
    if needs.several and not named:
        unread = _unused_metric_columns(scores, [first.metric, *others, *aside, *needs.columns])
        scores = replace(scores, unread=_among_declared(unread, scores, parts))
    if not others:
        return scores
    metric = replace(scores.metric, column=f"_metric {scores.metric.name}")
    columns = {metric: scores.frame["score"].alias(metric.column)}
    columns |= dict(read_column(scores, name, Option("metric")) for name in others)
    return replace(
        scores.with_inferences(*(each for read in columns for each in read.inferences)),
        frame=scores.frame.with_columns(columns.values()),
        metric=metric,
        others=tuple(columns)[1:],
        first_decides=decides,
    )


def not_scores_notes(aside: Sequence[str]) -> list[Note]:
    """The note, if any is needed, on the columns of numbers that were set `aside`."""
    message = Message(
        "Left out {}: what never varies within a case or a version, or lies on no usual scale, was "
        "not taken for a score. See {}.",
        listing(aside),
        Option("metric"),
    )
    return [Note("not_scores", message)] if aside else []


def _with_first_metric(scores: Scores, parts: list[TidyTable], decides: bool) -> Scores:
    """Read the first metric. If its column's name is plain, its source gives its direction."""
    name, settings, values = parts[0].metric, scores.metric_settings, scores.frame["score"]
    overrides, scale = settings.of(name, main=decides), parts[0].table.scales.get(name)
    stated = stated_direction(scores.origins, list(dict.fromkeys(part.metric for part in parts)))
    doubts = []
    if stated is None and (source := find_source_metric(parts, values, settings)):
        own = settings.of(source.name, main=decides)
        if overrides.lower_is_better is None:
            overrides = replace(overrides, lower_is_better=own.lower_is_better)
        overrides = replace(overrides, scale=overrides.scale or own.scale)
        values = to_numbers(values, scores.where, unscored=own.unscored)
        lower = overrides.lower_is_better
        if lower or (source.sure and source.lower_is_better):
            name = source.name
        elif lower is None and source.lower_is_better:
            doubts.append(source.doubt(name))
        if source.sure or lower or doubts:
            scores = replace(scores, source_metric=source.name)
    scores = replace(scores, metric=replace(scores.metric, name=name))
    metric, values = read_metric(scores, values, name, overrides, stated, scale, main=decides)
    scores = replace(scores, frame=scores.frame.with_columns(score=values), metric=metric)
    return scores.with_inferences(*metric.inferences, *doubts)


def _configured_metrics(scores: Scores, taken: list[str]) -> list[str]:
    """The columns that the settings name as metrics, beside those that are `taken`."""
    columns = {scores.find(name) for name in taken}
    settings = scores.metric_settings.configured(scores.columns)
    return [
        name for name, chooses in settings.items() if chooses and scores.find(name) not in columns
    ]


def _unused_metric_columns(scores: Scores, taken: list[str]) -> list[str]:
    """The columns that have no role, and whose names allow that they hold scores."""
    used = {*map(scores.find, taken), *ROLES}
    return [
        name
        for name in scores.columns
        if scores.find(name) not in used
        and may_be_metric(name)
        and not (is_speed(name) or is_maximum(name, scores.columns))
    ]


def _as_codes(scores: Scores, name: str) -> pl.Series:
    """A column as numbers that change where it does, if it holds numbers or grades."""
    cells = scores.frame[scores.column(name, "")]
    # Most columns of text hold neither, which a sample shows in far less time.
    sample = sampled(cells.drop_nulls())
    if 2 * lenient_numbers(sample).count() > len(sample):
        return lenient_numbers(cells)
    is_graded = lower_by_name(name) is not None and sample.n_unique() <= _MOST_GRADES
    return cells.rank("dense") if is_graded else pl.Series(dtype=pl.Float64)


def is_setting(frame: pl.DataFrame, column: str) -> bool:
    """Whether a column holds one number for each version, too large for a share or a rating."""
    return bool((frame[column] > 5).any()) and not varying(frame, [column], "version")


def _among_declared(names: list[str], scores: Scores, parts: list[TidyTable]) -> tuple[str, ...]:
    """Those of the columns that are metrics, where the formats say which are."""
    if "versions" in scores.inputs[0].columns:
        return tuple(name for name in names if scores.find(name) in scores.origins[0].stacked)
    if not all(part.table.metrics for part in parts):
        return tuple(names)
    declared = {scores.find(name) for part in parts for name in part.table.metrics}
    return tuple(name for name in names if scores.find(name) in declared)


def note_ungated(scores: Scores, options: Mapping[str, object]) -> Scores:
    """Add a note on possible metrics that a gate ignores, so a pass does not vouch for them."""
    if not scores.unread or "gate" not in options:
        return scores
    numbers = {name: _as_codes(scores, name) for name in scores.unread}
    numbers = {name: values for name, values in numbers.items() if values.count()}
    if not numbers:
        return scores
    frame = scores.frame.select("case", "version", **numbers)
    rest = list(numbers)
    if len(scores.versions) > 1:
        # Where the versions have equal means, there is no drop for the gate to miss.
        means = frame.group_by("version").agg(pl.col(rest).mean().round_sig_figs(10))
        rest = [name for name in rest if means[name].n_unique() > 1]
    changing = varying(frame, rest) if rest else []
    if rest and not changing and len(scores.versions) > 1 and frame["case"].is_unique().all():
        changing = varying(frame, rest, "version")
    if not changing:
        return scores
    message = Message(
        "The gate did not look at {}. To gate a metric too, add {} and then {} or {}.",
        listing(changing),
        joined(Option("metric", metric.name) for metric in scores.metrics),
        *(Option("metric", f"NAME:{way}") for way in ("higher", "lower")),
    )
    return replace(scores, notes=(*scores.notes, Note("metrics_unchecked", message)))


def left_out_note(metric: str, lacking: Sequence[str]) -> Note:
    """The note on a metric that is left out, because these versions are `lacking` it."""
    message = Message("Left out {}, which {} lacks.", UserText(metric), listing(lacking, 3))
    return Note("metrics_left_out", message)


def varying(frame: pl.DataFrame, columns: list[str], within: str = "case") -> list[str]:
    """Those of the columns that differ between the rows of some case, or version."""
    values, frame = pl.col(columns), frame.select(within, *columns)
    # A sample of the groups nearly always settles it.
    for rows in (frame.filter(pl.col(within).hash() % 64 == 0), frame):
        differs = rows.group_by(within).agg(values.max() != values.min())
        if len(found := [column for column in columns if differs[column].any()]) == len(columns):
            break
    return found


def _common_metrics(scores: Scores, parts: list[TidyTable]) -> tuple[Scores, list[str]]:
    """The scores with a note on each metric that some file lacks, and the metrics that all have.

    The first metric is not among them.
    """
    held = [{key(name): name for name in part.layout.others} for part in parts]
    first_spellings = {name_key: names[name_key] for names in reversed(held) for name_key in names}
    left_out = {}
    for name_key, name in first_spellings.items():
        lacking = [
            scores.origins.index(part.origin)
            for part, names in zip(parts, held, strict=True)
            if name_key not in names
        ]
        if lacking:
            rows = scores.frame.filter(pl.col("_origin").is_in(lacking))
            left_out[name] = tuple(rows["version"].unique(maintain_order=True))
    notes = [left_out_note(name, versions) for name, versions in left_out.items()]
    shared = [name for name in held[0].values() if name not in left_out]
    return replace(scores, left_out=left_out, notes=(*scores.notes, *notes)), shared


def _with_shared_settings(scores: Scores, names: list[str]) -> Scores:
    """Spread the main metric's options over all the metrics, when none of them is the main one.

    `--scale` applies to each that has no scale setting, and `--lower-is-better` to each whose
    direction is otherwise unknown.
    """
    settings = scores.metric_settings
    by_name, lower = settings.by_name, settings.lower_is_better
    for name in names:
        overrides = settings.of(name, main=False)
        values: dict[str, object] = {}
        if settings.scale and overrides.scale is None:
            values["scale"] = settings.scale
        if lower is not None and overrides.lower_is_better is None and lower_by_name(name) is None:
            values["direction"] = "lower" if lower else "higher"
        if values:
            by_name = with_setting(by_name, name, values)
    return replace(scores, metric_settings=replace(settings, by_name=by_name))
