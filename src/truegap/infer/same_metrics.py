"""Several tables, each read so that all have the same metrics in the same order."""

from dataclasses import replace

from truegap.errors import InputError, listing
from truegap.formats.table import NO_METRIC, Table
from truegap.infer.choices import chosen, chosen_tasks
from truegap.infer.layout import Wanted
from truegap.infer.tidy import Tidy, tidy
from truegap.spec.options.option import several
from truegap.spec.options.reading import ReadOptions
from truegap.spec.roles import find_roles, key


def tidy_all(tables: list[Table], options: ReadOptions, wanted: Wanted) -> list[Tidy]:
    named = several(options.get("metric"))
    if len(named) > 1 and not wanted.several:
        raise InputError(f"--metric names {listing(named)}, and this command takes one.")
    tables = chosen_tasks(tables, options)

    def tidied(table: Table, metrics: list[str]) -> Tidy:
        scorers = [name for name in table.metrics if table.frame[name].count()]
        if not metrics and wanted.several and len(scorers) > 1 and "score" not in table.roles:
            # Which of a log's scorers to take is the layout's to say, as for any table.
            table, own = chosen(table, {**options, "metric": scorers[0]})
            return tidy(table, {**own, "metric": None}, wanted, len(tables) == 1)
        table, own = chosen(table, {**options, "metric": metrics[0] if metrics else None})
        own["metric"] = (*several(own.get("metric")), *metrics[1:])
        return tidy(table, own, wanted, len(tables) == 1)

    parts = [tidied(table, named) for table in tables]
    scored = [part for part in parts if part.metric != NO_METRIC]
    if named or not wanted.several or len({tuple(map(key, one.metrics)) for one in scored}) < 2:
        return parts
    # What one file takes for a metric, any other that has the column must too.
    every = list(dict.fromkeys(key(name) for part in scored for name in part.metrics))
    held = {part: _held(part, every) for part in scored}
    shared = [name for name in every if all(name in own for own in held.values())]
    synonyms = all(
        _is_plain(part) and part.layout.first_decides and key(part.metric) not in shared
        for part in scored
    )
    lacking = any(_is_plain(part) and key(part.metric) not in shared for part in scored)
    if not shared or (lacking and not synonyms and len(shared) == 1):
        return parts
    decides = synonyms or all(
        part.layout.first_decides and key(part.metric) == shared[0] for part in scored
    )
    for place, (table, part) in enumerate(zip(tables, parts, strict=True)):
        if own := held.get(part):
            first = part.metric if synonyms else own[shared[0]]
            others = tuple(name for name in own.values() if name != first)
            read = part if first == part.metric else tidied(table, [first, *others])
            layout = replace(read.layout, others=others, first_decides=decides)
            parts[place] = replace(read, layout=layout)
    return parts


def _held(part: Tidy, metrics: list[str]) -> dict[str, str]:
    """A table's own name for each of those metrics that it has."""
    columns = {key(column): column for column in part.table.frame.columns}
    return {name: columns[name] for name in metrics if name in columns}


def _is_plain(part: Tidy) -> bool:
    """Whether a table's score has a plain name, such as "correct" or "passed"."""
    return "score" in find_roles([part.metric], ())
