"""Langfuse: what `run_experiment` returns, as JSON; and the server's table of scores."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from truegap.core.messages import Message, Option
from truegap.formats.source import Source
from truegap.formats.table import Table
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.row import Row
from truegap.formats.tools.settle import with_run


def _scores(row: Row) -> Iterator[ScoreField]:
    return (
        ScoreField(one["name"], one["value"], one["comment"]) for one in row.rows("evaluations")
    )


EXPORT = Export(
    "Langfuse",
    _scores,
    {
        # Only the items of a hosted data set have an id.
        "case": "item.id",
        "question": "item.input",
        "answer": "output",
        "reference": "item.expected_output",
    },
    metadata="item.metadata",
    own="item|output|evaluations|trace_id|experiment_id|dataset_run_id",
    title="run_name",
)


def _traces(rows: Iterator[Row]) -> Iterator[Row]:
    """The table has a row for each score. One of a whole run or session has no trace."""
    traces = defaultdict(list)
    for row in rows:
        # The number of a category is only its place in a list.
        value = row["value" if row["dataType"] in ("NUMERIC", "BOOLEAN") else "stringValue"]
        if row["traceId"]:
            mark = {"name": row["name"], "value": value, "comment": row["comment"]}
            traces[row["traceId"]].append(mark)
    return (Row({"traceId": trace, "evaluations": marks}) for trace, marks in traces.items())


def _unpaired(table: Table, source: Source) -> Table:
    message = Message(
        "Langfuse's table of scores names no case, so its rows cannot be paired. Compare them "
        "with {}, or save the result of run_experiment as JSON.",
        Option("unpaired", True),
    )
    # Its ids are new in every run, so two files with none in common are no shards of one.
    table = with_run(table, model=source.stem if source.path else None)
    return replace(table, unpairable=message)


SCORES = Export("Langfuse", _scores, {"case": "traceId"}, answers=_traces, finish=_unpaired)
