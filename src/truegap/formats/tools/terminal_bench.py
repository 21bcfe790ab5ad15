"""terminal-bench: the `results.json` of a run."""

import re
from dataclasses import replace

from truegap.core.messages import Note
from truegap.formats.harnesses.log import beside
from truegap.formats.source import Source
from truegap.formats.table import Table
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.row import Row


def _from_name(row: Row, part: int) -> str | None:
    """A trial is called TASK.TRY-of-TRIES.RUN."""
    found = re.search(r"\.(\d+)-of-\d+\.(.+)", row["trial_name"] or "")
    return found[part] if found else None


def _error(row: Row) -> str | None:
    mode = row["failure_mode"]
    return None if mode in ("unset", "none") else mode


def _if_whole(table: Table, source: Source) -> Table:
    """The results are written again after every trial, and the time of the end after the last."""
    if beside(source, "run_metadata.json").get("end_time", "unknown") is not None:
        return table
    message = f"The run in {table.name} is not whole: it was stopped, or is still running."
    return replace(table, finished=False, notes=(*table.notes, Note("run_unfinished", message)))


EXPORT = Export(
    "terminal-bench",
    # The benchmark counts a trial that never reached its tests as unresolved.
    lambda row: [ScoreField("is_resolved", row["is_resolved"] or False)],
    {
        "case": "task_id",
        "repeat": lambda row: _from_name(row, 1),
        "version": lambda row: _from_name(row, 2),
        "question": "instruction",
        "error": _error,
        "latency": lambda row: row.seconds("trial_started_at", "trial_ended_at"),
        "input_tokens": "total_input_tokens",
        "output_tokens": "total_output_tokens",
        "date": "trial_started_at",
    },
    own=(
        r"id|trial_name|task_id|instruction|is_resolved|failure_mode|parser_results|recording_path"
        r"|total_\w+_tokens|\w+_at"
    ),
    higher=".*",
    scores_errors=True,
    finish=_if_whole,
)
