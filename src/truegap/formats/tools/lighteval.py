"""lighteval: the details of a task, which `--save-details` writes as Parquet."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from truegap.formats.harnesses.log import beside, only
from truegap.formats.source import Source
from truegap.formats.table import Table
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.row import Row, data
from truegap.formats.tools.settle import with_run

_DETAILS = re.compile(r"(.*)/details/(.+)/(\d{4}-\d\d-\d\dT[-.\d]+)/details_[^/]+")


def _scores(row: Row) -> Iterator[ScoreField]:
    """A metric of the whole set, such as BLEU, leaves its inputs here and no score."""
    for name, value in row.mapping("metric").items():
        part = re.search(r"\.(golds|preds|logprobs|weights)$", name)
        if not part and not isinstance(data(value), dict | list):
            yield ScoreField(name, value)


def _reference(row: Row) -> Any:
    choices, gold = row.nested("doc.choices") or [], row.nested("doc.gold_index")
    places = gold if isinstance(gold, list) else [gold]
    return only([choice for place, choice in enumerate(choices) if place in places])


def _answer(row: Row) -> Any:
    """In multiple choice there is no text, and the answer is the likeliest choice."""
    if said := row.nested("model_response.text"):
        return only(said)
    chances = zip(row.nested("model_response.logprobs") or (), row.nested("doc.choices") or ())  # noqa: B905
    return max(chances, key=lambda pair: pair[0], default=(0, None))[1]


def _in_its_run(table: Table, source: Source) -> Table:
    """The model and the directions are in the run's summary, if that was kept."""
    summary = beside(source, f"results_{source.stem}.json")
    if source.path and (found := _DETAILS.fullmatch(source.path.absolute().as_posix())):
        folder, model, time = found.groups()
        summary = beside(source, str(Path(folder, "results", model, f"results_{time}.json")))
        table = with_run(
            table, model=model, id=time, date=time[:11] + time[11:19].replace("-", ":")
        )
    higher: dict[str, bool] = {}
    for task in summary.get("config_tasks", {}).values():
        for metric in task.get("metrics", ()):
            way = metric.get("higher_is_better")
            names = metric["metric_name"]
            names = names if isinstance(names, list) else [names]
            higher |= way if isinstance(way, dict) else dict.fromkeys(names, way)
    table = replace(
        table,
        higher_is_better=tuple(name for name in table.metrics if higher.get(name) is True),
        lower_is_better=tuple(
            name for name in table.metrics if higher.get(name) is False or name == "edit_distance"
        ),
    )
    if model := summary.get("config_general", {}).get("model_name"):
        table = with_run(table, model=model)
    if "task" not in table.frame:
        return table
    if len(tasks := table.frame["task"].unique()) == 1:
        return with_run(table, task=tasks[0])
    case = table.roles["case"]
    return replace(
        table, frame=table.frame.with_columns(pl.format("{}/{}", "task", case).alias(case))
    )


EXPORT = Export(
    "lighteval",
    _scores,
    {
        "case": "doc.id",
        # The number of shots belongs to the version.
        "task": lambda row: re.sub(r"\|\d+$", "", row["doc.task_name"] or "") or None,
        "question": "doc.query",
        "answer": _answer,
        "reference": _reference,
    },
    metadata="doc.specific",
    own="doc|metric|model_response",
    path="metric.{}",
    finish=_in_its_run,
)
