"""EvalPlus: `*_eval_results.json`, which lists each task's samples."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from truegap.formats.harnesses.log import Log
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.row import Row


def _samples(source: Source, log: Log) -> Iterator[dict[str, Any]]:
    stream = JsonStream(source)
    header: dict[str, Any] = {}
    for key in stream.members():
        if key == "eval":
            for task in stream.members():
                for place, sample in enumerate(stream.value(), 1):
                    yield {**sample, "task_id": task, "repeat": place, **header}
        elif key in ("date", "hash"):
            header[key] = stream.value()
        else:
            stream.skip()
    stream.finish()


def _scores(row: Row) -> Iterator[ScoreField]:
    """The extra tests are passed only along with the base ones. They may not have been run."""
    base = row.cells["base_status"] == "pass"
    if row["plus_status"] is not None:
        yield ScoreField("plus", base and row["plus_status"] == "pass")
    yield ScoreField("base", base)


EXPORT = Export(
    "EvalPlus",
    _scores,
    {
        "case": "task_id",
        # The hash changes with the tests.
        "content": lambda row: [row["task_id"], row["hash"]],
        "answer": "solution",
    },
    own=r"task_id|hash|solution|(base|plus)_\w+",
    main="plus",
    higher=".*",
)
RESULTS = replace(EXPORT, records=_samples)
